// Affine, perspective and elastic warps, and maps. A vector is kLanes neighbouring pixels of one
// output row.
// Limited by: the number of loads.
#pragma once

#include "gather.h"
#include "quads.h"

namespace tvcuda::cpu {
namespace {

template <class T, int kTaps, Arrangement kArrangement>
class TileWarper {
 public:
  static constexpr int kColumns = sizeof(T) == 1 ? 256 : 128;
  using Words = typename Quads<T, kTaps>::Words;

  // Makes `count` channels from `first` on.
  TileWarper(const WarpJob& job, int image, const View& source, int first, int count)
      : job_(job),
        image_(image),
        count_(count),
        source_(source),
        warp_(job.projection, job.parameters[image], source, job.height, job.width),
        rows_(source.channel_stride, source.column_stride, count),
        pixels_(source.channel_stride, source.column_stride, count),
        has_fill_(job.has_fill && !warp_.maps()),
        fills_as_v1_(job.fills_as_v1) {
    source_.data = source.at(first, 0, 0);
    for (int c = 0; c < count; ++c) {
      fill_[c] = job.fill(image)[first + c];
      outside_[c] = warp_.maps() ? fill_[c] : 0;
    }
    // Offsets are 32 bits.
    const int64_t plane = source.at(0, source.height - 1, source.width - 1) - source.data;
    room_ = plane > INT32_MAX ? -1 : source_.end - source_.data;
  }

  // Makes `rows` rows of up to kColumns pixels from (`left`, `top`) on.
  void run(int top, int rows, int left, int columns, Storage<T>* out, int64_t row_pitch,
           int64_t pitch) {
    const int length = round_up(columns, kLanes), rows_at_once = kCapacity / length;
    for (int first = 0; first < rows; first += rows_at_once) {
      const int count = lesser(rows_at_once, rows - first);
      for (int row = 0; row < count; ++row) {
        locate(top + first + row, left, columns, row * length);
        for (int x = 0; x < length; x += kLanes)
          targets_[(row * length + x) / kLanes] = out + (first + row) * row_pitch + x;
      }
      find_offsets(count * length);
      sample(count * length / kLanes, pitch);
    }
  }

 private:
  using Axis = Footprint<Floats, kTaps>;

  // Pixels that go through each phase together. In one long chain they would leave the processor
  // waiting.
  static constexpr int kCapacity = 512;
  static constexpr int kRowsAhead = 10;
  static constexpr bool kIsRgb = kArrangement != Arrangement::Any;

  // Planes of the targets lie `pitch` apart.
  void sample(int vectors, int64_t pitch) const {
    const bool maps = warp_.maps();
    const int count = kIsRgb ? 3 : count_;
    const Quads<T, kTaps>& quads = known(rows_);
    const int64_t row_stride = source_.row_stride;
    const uint8_t* const plane = source_.data;
    // Loading runs a vector ahead of blending.
    Words words[2][kTaps];
    bool was_inner = false;
    for (int64_t v = -1; v < vectors; ++v) {
      const uint32_t* const next = offsets_ + (v + 1) * kLanes;
      const bool is_inner =
          std::exchange(was_inner, v + 1 < vectors && all_lanes(load<Ints>(next) >= 0));
      if (was_inner) {
        rows_.prefetch(plane + kRowsAhead * row_stride + *next);
        rows_.template load<kTaps>(quads, plane, row_stride, next, words[(v + 1) & 1]);
      }
      const Words* const own = words[v & 1];
      if (!is_inner) {
        if (v >= 0) blend_at_border(v * kLanes, targets_[v], pitch);
      } else if constexpr (kTaps == 1) {
        for (int c = 0; c < count; ++c)
          store_bits(targets_[v] + c * pitch, quads.bits(own[0], c, 0));
      } else {
        const Axis x(load<Floats>(xs_ + v * kLanes), maps), y(load<Floats>(ys_ + v * kLanes), maps);
        blend(y, x, true, targets_[v], pitch,
              [&](int c, int j, int k) TV_INLINE_LAMBDA { return quads.value(own[j], c, k); });
      }
    }
  }

  template <int kPixels>
  static TV_INLINE const Quads<T, kPixels>& known(const Quads<T, kPixels>& own) {
    return kIsRgb ? kKnownQuads<T, kPixels, kArrangement> : own;
  }

  TV_INLINE Ints offsets_of(Ints rows, Ints columns) const {
    return Ints(Bits(rows) * uint32_t(source_.row_stride) +
                Bits(columns) * uint32_t(source_.column_stride));
  }

  // The highest offset from which a load may reach so far.
  int32_t last_offset(int64_t reach) const {
    return reach > INT32_MAX ? -1 : clamp<int64_t>(room_ - reach, -1, INT32_MAX);
  }

  TV_INLINE void locate(int y, int left, int columns, int64_t first) {
    const Warp warp = warp_;
    const float* pairs = warp.displaces() ? job_.pair_at(image_, y, left) : nullptr;
    Floats x = __builtin_convertvector(lane_numbers() + left, Floats);
    int64_t i = 0;
    const auto place = [&](Point<Floats> shift) TV_INLINE_LAMBDA {
      const Point<Floats> at = warp.position(x, y, shift);
      store(xs_ + first + i, at.x), store(ys_ + first + i, at.y);
      i += kLanes, x += float(kLanes);
    };
    while (warp.is_affine() && i < columns) place(Point<Floats>{});
    while (i < columns) {
      Point<Floats> shift{};
      if (pairs && i + kLanes <= columns) {
        const Floats low = load<Floats>(pairs + 2 * i), high = load<Floats>(pairs + 2 * i + kLanes);
        shift = {__builtin_shuffle(low, high, 2 * lane_numbers()),
                 __builtin_shuffle(low, high, 2 * lane_numbers() + 1)};
      } else if (pairs) {
        shift = last_pairs(pairs + 2 * i, columns - i);
      }
      place(shift);
    }
  }

  void find_offsets(int64_t count) {
    const bool maps = warp_.maps();
    const int32_t last = last_offset((kTaps - 1) * source_.row_stride + rows_.reach());
    const uint32_t rows = greater(source_.height - kTaps + 1, 0),
                   starts = greater(source_.width - kTaps + 1, 0);
    const Bits row_stride = Bits{} + uint32_t(source_.row_stride);
    const Bits column_stride =
        Bits{} + uint32_t(!kIsRgb                               ? source_.column_stride
                          : kArrangement == Arrangement::Planar ? sizeof(T)
                                                                : 3 * sizeof(T));
    for (int64_t i = 0; i < count; i += kLanes) {
      const Ints column = __builtin_convertvector(Axis(load<Floats>(xs_ + i), maps).first, Ints);
      const Ints row = __builtin_convertvector(Axis(load<Floats>(ys_ + i), maps).first, Ints);
      const Ints offsets = Ints(Bits(row) * row_stride + Bits(column) * column_stride);
      store(offsets_ + i,
            (Bits(row) < rows) & (Bits(column) < starts) & (offsets <= last) ? offsets : -1);
    }
  }

  // Spare lanes repeat the last, so that they are no further outside.
  static __attribute__((noinline)) Point<Floats> last_pairs(const float* pairs, int count) {
    float xs[kLanes], ys[kLanes];
    for (int i = 0; i < kLanes; ++i)
      xs[i] = pairs[2 * lesser(i, count - 1)], ys[i] = pairs[2 * lesser(i, count - 1) + 1];
    return {load<Floats>(xs), load<Floats>(ys)};
  }

  template <class Values>
  TV_INLINE void blend(const Axis& y, const Axis& x, bool is_inner, Storage<T>* out, int64_t pitch,
                       Values value) const {
    const int count = kIsRgb ? 3 : count_;
    Floats sums[kWarpChannels];
#pragma GCC unroll 3
    for (int c = 0; c < count; ++c)
      sums[c] = interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA { return value(c, j, k); });
    if (has_fill_) {
      const Floats covered =
          is_inner ? interpolate(y, x, [&](int, int) TV_INLINE_LAMBDA { return broadcast(1); })
                   : coverage(y, x, source_);
#pragma GCC unroll 3
      for (int c = 0; c < count; ++c)
        sums[c] = with_fill<kTaps>(sums[c], covered, fill_[c], fills_as_v1_);
    }
#pragma GCC unroll 3
    for (int c = 0; c < count; ++c) store_bits(out + c * pitch, quantize<T>(sums[c]));
  }

  // The pixel for each lane, or kOutside.
  TV_INLINE Ints bordered(Floats tap, int side) const {
    Ints pixels = __builtin_convertvector(tap, Ints);
    const Ints inside = Bits(pixels) < side;
    if (!warp_.maps() || job_.border == Border::Constant) return inside ? pixels : kOutside;
    if (job_.border == Border::Edge || all_lanes(inside))
      return clamp(pixels, Ints{}, Ints{} + (side - 1));
    int32_t own[kLanes];
    store(own, pixels);
    for (int32_t& pixel : own) pixel = apply_border(job_.border, pixel, side);
    return load<Ints>(own);
  }

  // Where the border is constant, a row of taps may run over the edge, so long as it stays in the
  // tensor.
  TV_INLINE bool load_rows(const Ints (&rows)[kTaps], Floats first_column, Words* words) const {
    if (warp_.maps() && job_.border != Border::Constant) return false;
    const Quads<T, kTaps>& quads = known(rows_);
    const Ints column = __builtin_convertvector(first_column, Ints);
    const Ints is_near = (column > -kTaps) & (column < source_.width);
    for (int j = 0; j < kTaps; ++j) {
      alignas(kBytes) uint32_t offsets[kLanes];
      const Ints own = is_near & (rows[j] >= 0) ? offsets_of(rows[j], column) : 0;
      if (!all_lanes((own >= 0) & (own <= last_offset(rows_.reach())))) return false;
      store(offsets, own);
      rows_.template load<1>(quads, source_.data, 0, offsets, words + j);
    }
    return true;
  }

  __attribute__((noinline)) void blend_at_border(int i, Storage<T>* out, int64_t pitch) const {
    const Axis x(load<Floats>(xs_ + i), warp_.maps()), y(load<Floats>(ys_ + i), warp_.maps());
    Ints rows[kTaps], columns[kTaps], outside[kTaps][kTaps], is_far = ~Ints{};
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = bordered(y.first + float(k), source_.height);
      columns[k] = bordered(x.first + float(k), source_.width);
    }
    TV_UNROLL
    for (int i = 0; i < kTaps * kTaps; ++i)
      is_far &= outside[i / kTaps][i % kTaps] = (rows[i / kTaps] | columns[i % kTaps]) < 0;
    if (all_lanes(is_far)) {
      return blend(y, x, false, out, pitch,
                   [&](int c, int, int) TV_INLINE_LAMBDA { return broadcast(outside_[c]); });
    }
    const auto blend_inside = [&](auto value) TV_INLINE_LAMBDA {
      blend(y, x, false, out, pitch, [&](int c, int j, int k) TV_INLINE_LAMBDA {
        return outside[j][k] ? broadcast(outside_[c]) : value(c, j, k);
      });
    };
    if (Words words[kTaps]; kTaps > 1 && load_rows(rows, x.first, words)) {
      const Quads<T, kTaps>& quads = known(rows_);
      return blend_inside([&](int c, int j, int k)
                              TV_INLINE_LAMBDA { return quads.value(words[j], c, k); });
    }
    typename Quads<T, 1>::Words words[kTaps][kTaps];
    const Quads<T, 1>& quads = known(pixels_);
    const int32_t last = last_offset(pixels_.reach());
    for (int j = 0; j < kTaps; ++j) {
      for (int k = 0; k < kTaps; ++k) {
        if (all_lanes(outside[j][k])) continue;  // its words are never chosen
        const Ints row = greater(rows[j], Ints{}), column = greater(columns[k], Ints{});
        alignas(kBytes) uint32_t offsets[kLanes];
        store(offsets, offsets_of(row, column));
        if (last >= 0 && all_lanes(offsets_of(row, column) <= last)) {
          pixels_.template load<1>(quads, source_.data, 0, offsets, &words[j][k]);
          continue;
        }
        for (int lane = 0; lane < kLanes; ++lane) {
          pixels_.load_lane(source_.at(0, row[lane], column[lane]), source_.end, lane, words[j][k]);
        }
      }
    }
    blend_inside([&](int c, int j, int k)
                     TV_INLINE_LAMBDA { return quads.value(words[j][k], c, 0); });
  }

  const WarpJob& job_;
  int image_, count_;
  View source_;
  Warp warp_;
  Quads<T, kTaps> rows_;
  Quads<T, 1> pixels_;
  bool has_fill_, fills_as_v1_;
  int64_t room_;
  float fill_[kWarpChannels], outside_[kWarpChannels];
  alignas(kBytes) float xs_[kCapacity], ys_[kCapacity];
  Storage<T>* targets_[kCapacity / kLanes];
  alignas(kBytes) uint32_t offsets_[kCapacity];  // of the first tap, or -1 if some tap needs care
};

// A copy of planar bytes in which a load brings all three channels.
View interleave(const View& source, const Scratch<uint8_t>& memory) {
  const int64_t width = source.width, pitch = 3 * width;
  for (int y = 0; y < source.height; ++y) {
    const uint8_t* const planes[3] = {source.at(0, y, 0), source.at(1, y, 0), source.at(2, y, 0)};
    uint8_t* const out = &memory[y * pitch];
    for (int64_t next = 0; next < width; next += kLanes) {
      const int64_t x = lesser(next, width - kLanes);
      store_rgb(out + 3 * x, load_pixels(planes, false, x));
    }
  }
  const uint8_t* end = memory.data() + source.height * pitch + kQuad;
  return {memory.data(), 1, pitch, 3, source.height, source.width, memory.data(), end};
}

template <class T, int kTaps, Arrangement kArrangement>
void warp_strip(const WarpJob& job, int image, const View& source, int top, int bottom, int left,
                int columns) {
  const Band<T> band(job, image, left, RunLayout(job.channels, columns, false));
  for (int first_row = top; first_row < bottom; first_row += band.kRows) {
    const int rows = lesser(band.kRows, bottom - first_row);
    for (int first = 0; first < job.channels; first += kWarpChannels) {
      TileWarper<T, kTaps, kArrangement> warper(job, image, source, first,
                                                lesser(kWarpChannels, job.channels - first));
      // By tiles, whose taps stay in cache; and leftwards, so that the stores that overhang come
      // first.
      for (int x = (columns - 1) / warper.kColumns * warper.kColumns; x >= 0;
           x -= warper.kColumns) {
        warper.run(first_row, rows, left + x, lesser(warper.kColumns, columns - x),
                   band.run(0, first) + x, columns, band.plane_pitch());
      }
    }
    band.flush(first_row, rows);
  }
}

void warp(const WarpJob& job, int image, int top, int bottom) {
  View source = job.source[image];
  // The copy pays unless this call makes only a little of the image.
  const int64_t pixels = int64_t(source.height) * source.width;
  const bool interleaves = job.source.dtype == Dtype::UInt8 && job.channels == 3 &&
                           source.column_stride == 1 && source.width >= kLanes &&
                           pixels <= 4 * int64_t(bottom - top) * job.width;
  const Scratch<uint8_t> copy(interleaves ? 3 * pixels : 0);
  if (interleaves) source = interleave(source, copy);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    with_taps(job.filter, [&](auto taps) {
      auto* run = warp_strip<T, taps, Arrangement::Any>;
      if constexpr (sizeof(T) != 2) {
        if (job.channels == 3 && source.is_interleaved(3, sizeof(T)))
          run = warp_strip<T, taps, Arrangement::Interleaved>;
      }
      if constexpr (sizeof(T) == 4) {
        if (job.channels == 3 && source.column_stride == 4 && source.channel_stride >= kQuad)
          run = warp_strip<T, taps, Arrangement::Planar>;
      }
      run(job, image, source, top, bottom, left, columns);
    });
  });
}

}  // namespace
}  // namespace tvcuda::cpu
