// Affine, perspective and elastic warps, and maps. A vector is kLanes neighbouring pixels of one
// output row.
//
// Each pixel loads the 16-byte quads that hold a row of its taps, and a transposition makes vectors
// of their words. That beats gather instructions, and serves any dtype and layout. Near the border
// each tap is loaded apart.
// Limited by: the number of loads.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

constexpr int kQuad = 16, kWarpChannels = 4;

// The quads that hold kTaps neighbouring pixels of up to kWarpChannels channels.
template <class T, int kTaps>
class Quads {
 public:
  static constexpr int kMostWords = 4 * kTaps * kWarpChannels;

  Quads(const View& source, int channels) {
    for (int c = 0; c < channels; ++c) {
      for (int k = 0; k < kTaps; ++k) {
        const int64_t byte = c * source.channel_stride + k * source.column_stride;
        int quad = 0;
        while (quad < count_ && (byte < starts_[quad] || byte >= starts_[quad] + kQuad)) ++quad;
        if (quad == count_) starts_[count_++] = byte, reach_ = greater(reach_, byte + kQuad);
        words_[c][k] = 4 * quad + (byte - starts_[quad]) / 4;
        shifts_[c][k] = Bits{} + uint32_t(byte - starts_[quad]) % 4 * 8;
      }
    }
  }

  // Bytes from a pixel to the end of its last quad.
  int64_t reach() const { return reach_; }

  TV_INLINE void load(const uint8_t* plane, const uint32_t* offsets, Bits* words) const {
    for (int quad = 0; quad < count_; ++quad, words += 4) {
      Bits square[4];
      TV_UNROLL
      for (int i = 0; i < 4; ++i) square[i] = load_quads(plane + starts_[quad], offsets + i);
      transpose(square);
      TV_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = square[i];
    }
  }

  // The processor does not foresee so many curved runs.
  TV_INLINE void prefetch(const uint8_t* pixel) const {
    for (int quad = 0; quad < count_; ++quad) __builtin_prefetch(pixel + starts_[quad]);
  }

  // The same as `load` for one lane, reading nothing at or past `end`.
  void load_lane(const uint8_t* pixel, const uint8_t* end, int lane, Bits* words) const {
    for (int quad = 0; quad < count_; ++quad) {
      uint32_t own[4] = {};
      memcpy(own, pixel + starts_[quad], lesser<int64_t>(kQuad, end - pixel - starts_[quad]));
      for (int i = 0; i < 4; ++i) words[4 * quad + i][lane] = own[i];
    }
  }

  TV_INLINE Bits bits(const Bits* words, int channel, int tap) const {
    const Bits word = words[words_[channel][tap]];
    return sizeof(T) == 4 ? word
                          : word >> shifts_[channel][tap] & std::numeric_limits<Storage<T>>::max();
  }

  TV_INLINE Floats value(const Bits* words, int channel, int tap) const {
    return decode<T, Floats>(bits(words, channel, tap));
  }

 private:
  int count_ = 0;
  int64_t starts_[kTaps * kWarpChannels], reach_ = 0;
  uint32_t words_[kWarpChannels][kTaps];
  Bits shifts_[kWarpChannels][kTaps];
};

template <class T, int kTaps>
class RowWarper {
 public:
  static constexpr int kColumns = 256;

  // Makes `count` channels from `first` on.
  RowWarper(const WarpJob& job, int image, const View& source, int first, int count)
      : job_(job),
        image_(image),
        count_(count),
        source_(source),
        warp_(job.projection, job.parameters[image], source, job.height, job.width),
        rows_(source, count),
        pixels_(source, count),
        has_fill_(job.has_fill && !warp_.maps()) {
    source_.data = source.at(first, 0, 0);
    for (int c = 0; c < count; ++c) {
      fill_[c] = job.fill(image)[first + c];
      outside_[c] = warp_.maps() ? fill_[c] : 0;
    }
    // Offsets are 32 bits.
    const int64_t plane = source.at(0, source.height - 1, source.width - 1) - source.data;
    room_ = plane > INT32_MAX ? -1 : source_.end - source_.data;
  }

  // Makes up to kColumns pixels from (`left`, `y`) on. Planes of `out` lie `pitch` apart.
  void run(int y, int left, int columns, Storage<T>* out, int64_t pitch) {
    const int vectors = divide_up(columns, kLanes);
    locate(y, left, columns, vectors);
    const bool maps = warp_.maps();
    const int count = count_;
    const int64_t row_stride = source_.row_stride;
    const uint8_t* const plane = source_.data;
    for (int v = 0; v < vectors; ++v, out += kLanes) {
      if (!all_lanes(load<Ints>(offsets_ + v * kLanes) >= 0)) {
        blend_at_border(v * kLanes, out, pitch);
        continue;
      }
      rows_.prefetch(plane + (kTaps + 1) * row_stride + offsets_[v * kLanes]);
      Bits words[kTaps][Quads<T, kTaps>::kMostWords];
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j)
        rows_.load(plane + j * row_stride, offsets_ + v * kLanes, words[j]);
      if constexpr (kTaps == 1) {
        for (int c = 0; c < count; ++c) store_bits(out + c * pitch, rows_.bits(words[0], c, 0));
        continue;
      }
      const Axis x(load<Floats>(xs_ + v * kLanes), maps), y(load<Floats>(ys_ + v * kLanes), maps);
      blend(y, x, true, out, pitch,
            [&](int c, int j, int k) TV_INLINE_LAMBDA { return rows_.value(words[j], c, k); });
    }
  }

 private:
  using Axis = Footprint<Floats, kTaps>;

  TV_INLINE Ints offsets_of(Ints rows, Ints columns) const {
    return Ints(Bits(rows) * uint32_t(source_.row_stride) +
                Bits(columns) * uint32_t(source_.column_stride));
  }

  // The highest offset from which a load may reach so far.
  int32_t last_offset(int64_t reach) const { return clamp<int64_t>(room_ - reach, -1, INT32_MAX); }

  void locate(int y, int left, int columns, int vectors) {
    const Warp warp = warp_;
    const float* pairs = warp.displaces() ? job_.pair_at(image_, y, left) : nullptr;
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      Point<Floats> shift{};
      if (pairs && i + kLanes <= columns) {
        const Floats first = load<Floats>(pairs + 2 * i),
                     second = load<Floats>(pairs + 2 * i + kLanes);
        shift = {__builtin_shuffle(first, second, 2 * lane_numbers()),
                 __builtin_shuffle(first, second, 2 * lane_numbers() + 1)};
      } else if (pairs) {
        shift = last_pairs(pairs + 2 * i, columns - i);
      }
      const Point<Floats> at =
          warp.position(__builtin_convertvector(lane_numbers() + (left + i), Floats), y, shift);
      store(xs_ + i, at.x), store(ys_ + i, at.y);
    }
    // A loop of its own: one long chain would leave the processor waiting.
    const int32_t last = last_offset((kTaps - 1) * source_.row_stride + rows_.reach());
    const uint32_t rows = greater(source_.height - kTaps + 1, 0),
                   starts = greater(source_.width - kTaps + 1, 0);
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      const Ints column =
          __builtin_convertvector(Axis(load<Floats>(xs_ + i), warp.maps()).first, Ints);
      const Ints row =
          __builtin_convertvector(Axis(load<Floats>(ys_ + i), warp.maps()).first, Ints);
      const Ints offsets = offsets_of(row, column);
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
    const bool has_fill = has_fill_;
    const int count = count_;
    Floats covered{};
    if (has_fill)
      covered = is_inner
                    ? interpolate(y, x, [&](int, int) TV_INLINE_LAMBDA { return broadcast(1); })
                    : coverage(y, x, source_);
    for (int c = 0; c < count; ++c) {
      const Floats sum =
          interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA { return value(c, j, k); });
      store_bits(out + c * pitch,
                 quantize<T>(has_fill ? with_fill<kTaps>(sum, covered, fill_[c]) : sum));
    }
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

  __attribute__((noinline)) void blend_at_border(int i, Storage<T>* out, int64_t pitch) const {
    const Axis x(load<Floats>(xs_ + i), warp_.maps()), y(load<Floats>(ys_ + i), warp_.maps());
    Ints rows[kTaps], columns[kTaps], outside[kTaps][kTaps];
    Bits words[kTaps][kTaps][Quads<T, 1>::kMostWords];
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = bordered(y.first + float(k), source_.height);
      columns[k] = bordered(x.first + float(k), source_.width);
    }
    const int32_t last = last_offset(pixels_.reach());
    for (int j = 0; j < kTaps; ++j) {
      for (int k = 0; k < kTaps; ++k) {
        outside[j][k] = (rows[j] | columns[k]) < 0;
        if (all_lanes(outside[j][k])) continue;  // its words are never chosen
        const Ints row = greater(rows[j], Ints{}), column = greater(columns[k], Ints{});
        alignas(kBytes) uint32_t offsets[kLanes];
        store(offsets, offsets_of(row, column));
        if (last >= 0 && all_lanes(offsets_of(row, column) <= last)) {
          pixels_.load(source_.data, offsets, words[j][k]);
          continue;
        }
        for (int lane = 0; lane < kLanes; ++lane) {
          pixels_.load_lane(source_.at(0, row[lane], column[lane]), source_.end, lane, words[j][k]);
        }
      }
    }
    blend(y, x, false, out, pitch, [&](int c, int j, int k) TV_INLINE_LAMBDA {
      return outside[j][k] ? broadcast(outside_[c]) : pixels_.value(words[j][k], c, 0);
    });
  }

  const WarpJob& job_;
  int image_, count_;
  View source_;
  Warp warp_;
  Quads<T, kTaps> rows_;
  Quads<T, 1> pixels_;
  bool has_fill_;
  int64_t room_;
  float fill_[kWarpChannels], outside_[kWarpChannels];
  alignas(kBytes) float xs_[kColumns], ys_[kColumns];
  alignas(kBytes) uint32_t offsets_[kColumns];  // of the first tap, or -1 if some tap needs care
};

// A copy in which a load brings all three channels.
View interleave(const View& source, const Scratch<uint8_t>& memory) {
  const RunLayout layout(3, source.width, true);
  Reader<uint8_t>(source, whole(source), {}, 0, layout).copy(0, source.height, 0, memory.data());
  const uint8_t* end = memory.data() + int64_t(source.height) * layout.length + kQuad;
  return {memory.data(), 1, layout.length, 3, source.height, source.width, memory.data(), end};
}

void warp(const WarpJob& job, int image, int top, int bottom) {
  View source = job.source[image];
  // The copy pays unless this call makes only a little of the image.
  const int64_t pixels = int64_t(source.height) * source.width;
  const bool interleaves = job.source.dtype == Dtype::UInt8 && job.channels == 3 &&
                           source.channel_stride > 1 &&
                           pixels <= 4 * int64_t(bottom - top) * job.width;
  const Scratch<uint8_t> copy(interleaves ? 3 * pixels : 0);
  if (interleaves) source = interleave(source, copy);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    const Band<T> band(job, image, left, RunLayout(job.channels, columns, false));
    with_taps(job.filter, [&](auto taps) {
      for (int first_row = top; first_row < bottom; first_row += band.kRows) {
        const int rows = lesser(band.kRows, bottom - first_row);
        for (int first = 0; first < job.channels; first += kWarpChannels) {
          RowWarper<T, taps> warper(job, image, source, first,
                                    lesser(kWarpChannels, job.channels - first));
          for (int row = 0; row < rows; ++row) {
            for (int x = 0; x < columns; x += warper.kColumns) {
              warper.run(first_row + row, left + x, lesser(warper.kColumns, columns - x),
                         band.run(row, first) + x, band.plane_pitch());
            }
          }
        }
        band.flush(first_row, rows);
      }
    });
  });
}

}  // namespace
}  // namespace tvcuda::cpu
