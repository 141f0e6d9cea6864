// Pillow's affine and perspective warps, and its nearest resize, which is one of them.
//
// A nearest warp that does not turn is one shuffle of each row. Any other first copies its source
// with a word for each pixel and a margin, so that one load brings a row of taps and none needs a
// check. Limited by: arithmetic in double.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

class WordImage {
 public:
  static constexpr int kMargin = 2;

  WordImage(const View& source, int channels)
      : pitch_(source.width + 2 * kMargin),
        words_(int64_t(pitch_) * (source.height + 2 * kMargin)) {
    const bool in_rgb = source.is_interleaved(channels, 1);
    const RunLayout layout(channels, source.width, in_rgb);
    const Reader<uint8_t> reader(source, with_margin(source, kMargin), {}, kMargin, layout);
    const int reach = layout.length + 2 * kBytes;
    const Scratch<uint8_t> copies(3 * reach);
    for (int y = 0; y < source.height + 2 * kMargin; ++y) {
      const uint8_t* runs[3];
      for (int c = 0; c < 3; ++c)
        runs[c] = c < layout.planes ? reader.read(y, c, &copies[c * reach], reach) : runs[0];
      uint32_t* const row = &words_[int64_t(y) * pitch_ + kMargin];
      for (int x = 0; x < source.width; x += kLanes) {
        const Rgb<Bits> pixels = load_pixels(runs, in_rgb, x);
        store(row + x, pixels.r | pixels.g << 8 | pixels.b << 16);
      }
      std::fill_n(row - kMargin, kMargin, row[0]);
      std::fill_n(row + source.width, kMargin, row[source.width - 1]);
    }
  }

  int pitch() const { return pitch_; }
  const uint32_t* words() const { return words_.data(); }

  template <class Index>
  TV_INLINE Index index(Index y, Index x) const {
    return (y + kMargin) * pitch_ + x + kMargin;
  }

 private:
  int pitch_;
  Scratch<uint32_t> words_;
};

class PillowWarper {
 public:
  PillowWarper(const PillowWarpJob& job, int image, const pillow::Warp& warp)
      : job_(job), warp_(warp), source_(job.source[image]), words_(source_, job.channels) {
    for (int c = 0; c < job.channels; ++c) fill_[c] = job.fill(image).bits<uint8_t>(c);
  }

  // The planes of `out` lie `pitch` apart.
  template <int kTaps>
  void make_row(int y, uint8_t* out, int64_t pitch) const {
    const pillow::Warp warp = warp_;
    if (kTaps == 1 && warp.way() == pillow::Warp::Way::Fixed) {
      const Point<pillow::Warp::Line> lines = warp.fixed();
      for (int x = 0; x < job_.width; x += kLanes) {
        const Bits columns = Bits(lane_numbers() + x);
        const Ints u = Ints(lines.x.index(columns, y)), v = Ints(lines.y.index(columns, y));
        const Ints inside = (u < source_.width) & (v < source_.height);
        copy(words_.index(v & inside, u & inside) | ~inside, out + x, pitch);
      }
      return;
    }
    for (int x = 0; x < job_.width; x += kLanes) {
      pillow::Footprint<Doubles, kTaps> across[2], down[2];
      Doubles firsts[2];
      TV_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Point<Doubles> at = warp.exact(widened(lane_numbers() + x, half), y);
        across[half] = pillow::Footprint<Doubles, kTaps>(at.x);
        down[half] = pillow::Footprint<Doubles, kTaps>(at.y);
        const auto inside = (at.x >= 0) & (at.x < double(source_.width)) & (at.y >= 0) &
                            (at.y < double(source_.height));
        firsts[half] = inside ? words_.index(down[half].first, across[half].first) : -1;
      }
      const Ints first = truncated(firsts[0], firsts[1]);
      if (kTaps == 1 || all_lanes(first < 0)) {
        copy(first, out + x, pitch);
      } else if constexpr (kTaps > 1) {
        blend(first, across, down, out + x, pitch);
      }
    }
  }

 private:
  // A negative index takes the fill.
  TV_INLINE void copy(Ints indices, uint8_t* out, int64_t pitch) const {
    alignas(kBytes) uint32_t places[kLanes];
    store(places, greater(indices, Ints{}));
    Bits words{};
    TV_UNROLL
    for (int i = 0; i < kLanes; ++i) words[i] = words_.words()[places[i]];
    for (int c = 0; c < job_.channels; ++c)
      store_bits(out + c * pitch, indices < 0 ? Bits{} + fill_[c] : words >> 8 * c & 255);
  }

  template <int kTaps>
  TV_INLINE void blend(Ints first, const pillow::Footprint<Doubles, kTaps> (&across)[2],
                       const pillow::Footprint<Doubles, kTaps> (&down)[2], uint8_t* out,
                       int64_t pitch) const {
    alignas(kBytes) uint32_t offsets[kLanes];
    store(offsets, 4 * greater(first, Ints{}));
    Bits taps[kTaps][4];
    TV_UNROLL
    for (int j = 0; j < kTaps; ++j) {
      const auto* row = reinterpret_cast<const uint8_t*>(words_.words() + j * words_.pitch());
      TV_UNROLL
      for (int i = 0; i < 4; ++i) taps[j][i] = load_quads(row, offsets + i);
      transpose(taps[j]);
    }
    for (int c = 0; c < job_.channels; ++c) {
      Doubles rows[2][kTaps];
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        Ints levels[kTaps];
        TV_UNROLL
        for (int i = 0; i < kTaps; ++i) levels[i] = Ints(taps[j][i] >> 8 * c & 255);
        const pillow::Polynomial curve(levels);
        TV_UNROLL
        for (int half = 0; half < 2; ++half) {
          rows[half][j] = curve.at(across[half].fraction,
                                   [&](Ints own) TV_INLINE_LAMBDA { return widened(own, half); });
        }
      }
      const Ints levels = truncated(pillow::between_rows(rows[0], down[0].fraction),
                                    pillow::between_rows(rows[1], down[1].fraction));
      store_bits(out + c * pitch,
                 first < 0 ? Bits{} + fill_[c] : Bits(clamp(levels, Ints{}, Ints{} + 255)));
    }
  }

  const PillowWarpJob& job_;
  pillow::Warp warp_;
  View source_;
  WordImage words_;
  uint32_t fill_[3];
};

void warp_by_steps(const PillowWarpJob& job, int image, const pillow::Warp& warp,
                   const Band<uint8_t>& band, int top, int bottom) {
  const View source = job.source[image];
  std::vector<int64_t> offsets;
  offsets.reserve(job.width);
  int lead = 0;  // steps all go one way, so the columns inside the image adjoin
  warp.stepped(false, {0, job.width}, source.width, [&](int x, int column) {
    if (column != kOutside) offsets.push_back(column * source.column_stride);
    if (offsets.empty()) lead = x + 1;
  });
  const int inner = offsets.size();
  const Shuffle<uint8_t> shuffle(std::move(offsets));
  warp.stepped(true, {top, bottom - top}, source.height, [&](int y, int row) {
    for (int c = 0; c < job.channels; ++c) {
      uint8_t* const out = band.run(y % band.kRows, c);
      if (row == kOutside || inner < job.width)
        memset(out, job.fill(image).bits<uint8_t>(c), job.width);
      if (row != kOutside && inner > 0)
        shuffle.run<1>(source.at(c, row, 0), 0, source.end, out + lead, 0);
    }
    band.row_done(top + y, top, bottom);
  });
}

void warp_as_pillow(const PillowWarpJob& job, int image, int top, int bottom) {
  const pillow::Warp warp(job.projection, job.filter, job.parameters[image]);
  const Band<uint8_t> band(job, image, 0, RunLayout(job.channels, job.width, false));
  if (warp.way() == pillow::Warp::Way::Stepped)
    return warp_by_steps(job, image, warp, band, top, bottom);
  const PillowWarper warper(job, image, warp);
  with_taps(job.filter, [&](auto taps) {
    for (int y = top; y < bottom; ++y) {
      warper.make_row<taps>(y, band.run((y - top) % band.kRows, 0), band.plane_pitch());
      band.row_done(y, top, bottom);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
