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
  using Words = Bits[4 * kTaps * kWarpChannels];

  constexpr Quads(int64_t channel_stride, int64_t column_stride, int channels) {
    for (int c = 0; c < channels; ++c) {
      for (int k = 0; k < kTaps; ++k) {
        const int64_t byte = c * channel_stride + k * column_stride;
        int quad = 0;
        while (quad < count_ && (byte < starts_[quad] || byte >= starts_[quad] + kQuad)) ++quad;
        if (quad == count_) starts_[count_++] = byte, reach_ = std::max(reach_, byte + kQuad);
        words_[c][k] = 4 * quad + (byte - starts_[quad]) / 4;
        used_ = std::max<int>(used_, words_[c][k] % 4 + 1);
        bytes_[c][k] = (byte - starts_[quad]) % 4;
      }
    }
  }

  // Bytes from a pixel to the end of its last quad.
  int64_t reach() const { return reach_; }

  // The words of kRows rows, which lie `row_stride` apart.
  template <int kRows>
  TV_INLINE void load(const uint8_t* plane, int64_t row_stride, const uint32_t* offsets,
                      Words* words) const {
    for (int quad = 0; quad < count_; ++quad) {
      Bits squares[kRows][4];
      TV_UNROLL
      for (int i = 0; i < 4 * kRows; ++i) {
        squares[i % kRows][i / kRows] =
            load_quads(plane + starts_[quad] + i % kRows * row_stride, offsets + i / kRows);
      }
      TV_UNROLL
      for (int j = 0; j < kRows; ++j) {
        transpose(squares[j]);
        TV_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (!__builtin_constant_p(used_) || i < used_) words[j][4 * quad + i] = squares[j][i];
        }
      }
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
    const uint32_t byte = bytes_[channel][tap];
    // A byte in the middle of its word takes one shuffle, where a shift would need a mask too.
    if (sizeof(T) == 1 && __builtin_constant_p(byte) && byte == 3) return word >> 24;
    if (sizeof(T) == 1 && __builtin_constant_p(byte) && byte > 0) {
      const Bits choice =
          (Bits(lane_numbers()) * 4 % kWindowBytes + byte) | kPickZero * 0x01010100u;
      return Bits(pick(Bytes(word), Bytes(choice)));
    }
    return sizeof(T) == 4 ? word : word >> 8 * byte & std::numeric_limits<Storage<T>>::max();
  }

  TV_INLINE Floats value(const Bits* words, int channel, int tap) const {
    return decode<T, Floats>(bits(words, channel, tap));
  }

 private:
  int count_ = 0, used_ = 0;  // quads, and words of each
  int64_t starts_[kTaps * kWarpChannels] = {}, reach_ = 0;
  uint32_t words_[kWarpChannels][kTaps] = {}, bytes_[kWarpChannels][kTaps] = {};
};

// With kPacked the source is interleaved RGB, so the compiler knows where each tap lies in a quad.
template <class T, int kTaps, bool kPacked>
class RowWarper {
 public:
  static constexpr int kColumns = 256;
  using Words = typename Quads<T, kTaps>::Words;

  // Makes `count` channels from `first` on.
  RowWarper(const WarpJob& job, int image, const View& source, int first, int count)
      : job_(job),
        image_(image),
        count_(count),
        source_(source),
        warp_(job.projection, job.parameters[image], source, job.height, job.width),
        rows_(source.channel_stride, source.column_stride, count),
        pixels_(source.channel_stride, source.column_stride, count),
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
    locate(y, left, columns);
    const bool maps = warp_.maps();
    const int count = kPacked ? 3 : count_;
    const Quads<T, kTaps>& quads = kPacked ? kPackedQuads<kTaps> : rows_;
    const int64_t row_stride = source_.row_stride;
    const uint8_t* const plane = source_.data;
    // Loading runs a vector ahead of blending: as one chain they would leave the processor waiting.
    Words words[2][kTaps];
    bool was_inner = false;
    for (int64_t v = -1; v < vectors; ++v) {
      const uint32_t* const next = offsets_ + (v + 1) * kLanes;
      const bool is_inner =
          std::exchange(was_inner, v + 1 < vectors && all_lanes(load<Ints>(next) >= 0));
      if (was_inner) {
        quads.prefetch(plane + (kTaps + 1) * row_stride + *next);
        quads.template load<kTaps>(plane, row_stride, next, words[(v + 1) & 1]);
      }
      const Words* const own = words[v & 1];
      if (!is_inner) {
        if (v >= 0) blend_at_border(v * kLanes, out + v * kLanes, pitch);
      } else if constexpr (kTaps == 1) {
        for (int c = 0; c < count; ++c)
          store_bits(out + v * kLanes + c * pitch, quads.bits(own[0], c, 0));
      } else {
        const Axis x(load<Floats>(xs_ + v * kLanes), maps), y(load<Floats>(ys_ + v * kLanes), maps);
        blend(y, x, true, out + v * kLanes, pitch,
              [&](int c, int j, int k) TV_INLINE_LAMBDA { return quads.value(own[j], c, k); });
      }
    }
  }

 private:
  using Axis = Footprint<Floats, kTaps>;

  template <int kPixels>
  static constexpr Quads<T, kPixels> kPackedQuads{sizeof(T), 3 * sizeof(T), 3};

  TV_INLINE Ints offsets_of(Ints rows, Ints columns) const {
    return Ints(Bits(rows) * uint32_t(source_.row_stride) +
                Bits(columns) * uint32_t(source_.column_stride));
  }

  // The highest offset from which a load may reach so far.
  int32_t last_offset(int64_t reach) const {
    return reach > INT32_MAX ? -1 : clamp<int64_t>(room_ - reach, -1, INT32_MAX);
  }

  void locate(int y, int left, int columns) {
    const Warp warp = warp_;
    const float* pairs = warp.displaces() ? job_.pair_at(image_, y, left) : nullptr;
    Floats x = __builtin_convertvector(lane_numbers() + left, Floats);
    int64_t i = 0;
    const auto place = [&](Point<Floats> shift) TV_INLINE_LAMBDA {
      const Point<Floats> at = warp.position(x, y, shift);
      store(xs_ + i, at.x), store(ys_ + i, at.y);
      i += kLanes, x += float(kLanes);
    };
    while (warp.is_affine() && i < columns) place(Point<Floats>{});
    while (i < columns) {
      Point<Floats> shift{};
      if (pairs && i + kLanes <= columns) {
        const Floats first = load<Floats>(pairs + 2 * i),
                     second = load<Floats>(pairs + 2 * i + kLanes);
        shift = {__builtin_shuffle(first, second, 2 * lane_numbers()),
                 __builtin_shuffle(first, second, 2 * lane_numbers() + 1)};
      } else if (pairs) {
        shift = last_pairs(pairs + 2 * i, columns - i);
      }
      place(shift);
    }
    // A loop of its own: one long chain would leave the processor waiting.
    const int32_t last = last_offset((kTaps - 1) * source_.row_stride + rows_.reach());
    const uint32_t rows = greater(source_.height - kTaps + 1, 0),
                   starts = greater(source_.width - kTaps + 1, 0);
    const Bits row_stride = Bits{} + uint32_t(source_.row_stride);
    const Bits column_stride = Bits{} + uint32_t(kPacked ? 3 * sizeof(T) : source_.column_stride);
    for (i = 0; i < columns; i += kLanes) {
      const Ints column =
          __builtin_convertvector(Axis(load<Floats>(xs_ + i), warp.maps()).first, Ints);
      const Ints row =
          __builtin_convertvector(Axis(load<Floats>(ys_ + i), warp.maps()).first, Ints);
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
    const int count = kPacked ? 3 : count_;
    Floats sums[kWarpChannels];
#pragma GCC unroll 3
    for (int c = 0; c < count; ++c)
      sums[c] = interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA { return value(c, j, k); });
    if (has_fill_) {
      const Floats covered =
          is_inner ? interpolate(y, x, [&](int, int) TV_INLINE_LAMBDA { return broadcast(1); })
                   : coverage(y, x, source_);
#pragma GCC unroll 3
      for (int c = 0; c < count; ++c) sums[c] = with_fill<kTaps>(sums[c], covered, fill_[c]);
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
    const Quads<T, kTaps>& quads = kPacked ? kPackedQuads<kTaps> : rows_;
    const Ints column = __builtin_convertvector(first_column, Ints);
    const Ints is_near = (column > -kTaps) & (column < source_.width);
    for (int j = 0; j < kTaps; ++j) {
      alignas(kBytes) uint32_t offsets[kLanes];
      const Ints own = is_near & (rows[j] >= 0) ? offsets_of(rows[j], column) : 0;
      if (!all_lanes((own >= 0) & (own <= last_offset(quads.reach())))) return false;
      store(offsets, own);
      quads.template load<1>(source_.data, 0, offsets, words + j);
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
      const Quads<T, kTaps>& quads = kPacked ? kPackedQuads<kTaps> : rows_;
      return blend_inside([&](int c, int j, int k)
                              TV_INLINE_LAMBDA { return quads.value(words[j], c, k); });
    }
    typename Quads<T, 1>::Words words[kTaps][kTaps];
    const Quads<T, 1>& quads = kPacked ? kPackedQuads<1> : pixels_;
    const int32_t last = last_offset(quads.reach());
    for (int j = 0; j < kTaps; ++j) {
      for (int k = 0; k < kTaps; ++k) {
        if (all_lanes(outside[j][k])) continue;  // its words are never chosen
        const Ints row = greater(rows[j], Ints{}), column = greater(columns[k], Ints{});
        alignas(kBytes) uint32_t offsets[kLanes];
        store(offsets, offsets_of(row, column));
        if (last >= 0 && all_lanes(offsets_of(row, column) <= last)) {
          quads.template load<1>(source_.data, 0, offsets, &words[j][k]);
          continue;
        }
        for (int lane = 0; lane < kLanes; ++lane) {
          quads.load_lane(source_.at(0, row[lane], column[lane]), source_.end, lane, words[j][k]);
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
  bool has_fill_;
  int64_t room_;
  float fill_[kWarpChannels], outside_[kWarpChannels];
  alignas(kBytes) float xs_[kColumns], ys_[kColumns];
  alignas(kBytes) uint32_t offsets_[kColumns];  // of the first tap, or -1 if some tap needs care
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

template <class T, int kTaps, bool kPacked>
void warp_strip(const WarpJob& job, int image, const View& source, int top, int bottom, int left,
                int columns) {
  const Band<T> band(job, image, left, RunLayout(job.channels, columns, false));
  for (int first_row = top; first_row < bottom; first_row += band.kRows) {
    const int rows = lesser(band.kRows, bottom - first_row);
    for (int first = 0; first < job.channels; first += kWarpChannels) {
      RowWarper<T, kTaps, kPacked> warper(job, image, source, first,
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
    const bool is_packed = sizeof(T) == 1 && job.channels == 3 && source.is_interleaved(3, 1);
    with_taps(job.filter, [&](auto taps) {
      (is_packed ? warp_strip<T, taps, sizeof(T) == 1>
                 : warp_strip<T, taps, false>)(job, image, source, top, bottom, left, columns);
    });
  });
}

}  // namespace
}  // namespace tvcuda::cpu
