// Affine, perspective and elastic warps. A vector is kLanes neighbouring pixels of one output row.
//
// A row goes in three loops: positions to offsets, scalar loads at those offsets, and the blend.
// Scalar loads beat gather instructions on many processors, and need no mask. A load is 8 bytes
// when that brings two neighbouring taps, or all the channels of a pixel, at once.
// Limited by: the number of loads.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

template <class T, int kTaps>
class RowWarper {
 public:
  static constexpr int kColumns = 256;

  RowWarper(const WarpJob& job, int image)
      : job_(job),
        source_(job.source[image]),
        warp_(job.projection, job.parameters[image], source_, job.height, job.width),
        fill_(job.fill(image)),
        span_((kTaps - 1) * source_.column_stride + sizeof(T)),
        // Otherwise offsets would not fit 32 bits, or a footprint would not fit the image.
        packs_(span_ <= kWord && source_.width >= kTaps && source_.end - source_.begin >= kWord &&
               source_.end - source_.data <= INT32_MAX),
        channels_a_load_(!packs_ ? 1
                         : source_.channel_stride == 0
                             ? job.channels
                             : 1 + (kWord - span_) / source_.channel_stride) {}

  // Makes up to kColumns pixels from (`left`, `y`) on. Planes of `out` lie `pitch` apart.
  void run(int y, int left, int columns, Storage<T>* out, int64_t pitch) {
    const int vectors = divide_up(columns, kLanes);
    locate(y, left, columns, vectors);
    for (int first = 0; first < job_.channels; first += channels_a_load_) {
      const int count = lesser(channels_a_load_, job_.channels - first);
      if (packs_) load_words(first, vectors * kLanes);
      packs_ ? blend<true>(first, count, vectors, out, pitch)
             : blend<false>(first, count, vectors, out, pitch);
    }
  }

 private:
  static constexpr int kWord = 8;
  using Axis = Footprint<Floats, kTaps>;

  static TV_INLINE Ints clamped(Floats coordinate, int last) {
    return clamp(__builtin_convertvector(coordinate, Ints), Ints{}, Ints{} + last);
  }

  void locate(int y, int left, int columns, int vectors) {
    const Warp warp = warp_;
    const int last_row = source_.height - 1, last_start = source_.width - kTaps;
    const uint32_t row_stride = source_.row_stride, column_stride = source_.column_stride;
    if (warp.displaces()) {
      const float* pairs = job_.displacement + 2 * (int64_t(y) * job_.width + left);
      for (int i = 0; i < columns; ++i) xs_[i] = pairs[2 * i], ys_[i] = pairs[2 * i + 1];
    }
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      const Floats x = __builtin_convertvector(lane_numbers() + (left + i), Floats);
      const Point<Floats> at = warp.position(x, y, {load<Floats>(xs_ + i), load<Floats>(ys_ + i)});
      store(xs_ + i, at.x);
      store(ys_ + i, at.y);
      const Bits start = Bits(clamped(Axis(at.x).first, last_start)) * column_stride;
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        store(offsets_[j] + i,
              Bits(clamped(Axis(at.y).first + float(j), last_row)) * row_stride + start);
      }
    }
  }

  void load_words(int channel, int count) {
    const uint8_t* plane = source_.at(channel, 0, 0);
    const int32_t last = source_.end - plane - kWord;
    for (int j = 0; j < kTaps; ++j) {
      const int32_t* offsets = offsets_[j];
      uint64_t* words = words_[j];
      int32_t highest = 0;
      for (int i = 0; i < count; ++i) highest = greater(highest, offsets[i]);
      if (highest <= last) {
        _Pragma("GCC unroll 8") for (int i = 0; i < count; ++i) words[i] =
            load<uint64_t>(plane + offsets[i]);
        continue;
      }
      for (int i = 0; i < count; ++i) {
        const int32_t safe = lesser(offsets[i], last);
        words[i] = load<uint64_t>(plane + safe) >> 8 * (offsets[i] - safe);
      }
    }
  }

  // The element at `byte` of each word, of which `low` and `high` are the halves.
  static TV_INLINE Bits element_at(Bits low, Bits high, int byte) {
    const Bits bits = (byte < 4 ? low : high) >> 8 * (byte % 4);
    return bits & std::numeric_limits<Storage<T>>::max();
  }

  template <bool kPacked>
  void blend(int first, int count, int vectors, Storage<T>* out, int64_t pitch) const {
    const View source = source_;
    const bool has_fill = job_.has_fill;
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      const Axis x(load<Floats>(xs_ + i)), y(load<Floats>(ys_ + i));
      Bits lows[kTaps], highs[kTaps];
      TV_UNROLL
      for (int j = 0; kPacked && j < kTaps; ++j) {
        const Bits a = load<Bits>(words_[j] + i), b = load<Bits>(words_[j] + i + kLanes / 2);
        lows[j] = __builtin_shuffle(a, b, 2 * lane_numbers());
        highs[j] = __builtin_shuffle(a, b, 2 * lane_numbers() + 1);
      }
      const Floats covered = has_fill ? coverage(y, x, source) : Floats{};
      for (int c = 0; c < count; ++c) {
        const Floats value = interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA {
          Bits bits{};
          if constexpr (kPacked) {
            // At the image's sides the word starts beside the footprint.
            const auto tap = [&](int index) TV_INLINE_LAMBDA {
              return element_at(lows[j], highs[j],
                                c * source.channel_stride + index * source.column_stride);
            };
            bits = tap(k);
            TV_UNROLL
            for (int other = 0; other < kTaps; ++other) {
              const int moved = other < k ? other - k : source.width - kTaps + other - k;
              if (other != k) bits = x.first == float(moved) ? tap(other) : bits;
            }
          } else {
            const Ints rows = clamped(y.first + float(j), source.height - 1);
            const Ints columns = clamped(x.first + float(k), source.width - 1);
            uint32_t found[kLanes];
            for (int lane = 0; lane < kLanes; ++lane) {
              found[lane] = load<Storage<T>>(source.at(first, rows[lane], columns[lane]));
            }
            bits = load<Bits>(found);
          }
          return y.is_inside(j, source.height) & x.is_inside(k, source.width)
                     ? decode<T, Floats>(bits)
                     : 0;
        });
        store_bits(
            out + (first + c) * pitch + i,
            quantize<T>(has_fill ? with_fill<kTaps>(value, covered, fill_[first + c]) : value));
      }
    }
  }

  const WarpJob& job_;
  View source_;
  Warp warp_;
  PerChannel fill_;
  int64_t span_;  // of one channel's taps in a row, in bytes
  bool packs_;
  int channels_a_load_;
  alignas(kBytes) float xs_[kColumns] = {}, ys_[kColumns] = {};
  alignas(kBytes) int32_t offsets_[kTaps][kColumns];
  alignas(kBytes) uint64_t words_[kTaps][kColumns];
};

void warp(const WarpJob& job, int image, int top, int bottom) {
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    const Band<T> band(job, image, left, RunLayout(job.channels, columns, false));
    with_taps(job.filter, [&](auto taps) {
      RowWarper<T, taps> warper(job, image);
      for (int y = top; y < bottom; ++y) {
        Storage<T>* out = band.run((y - top) % band.kRows, 0);
        for (int x = 0; x < columns; x += warper.kColumns) {
          warper.run(y, left + x, lesser(warper.kColumns, columns - x), out + x,
                     band.plane_pitch());
        }
        band.row_done(y, top, bottom);
      }
    });
  });
}

}  // namespace
}  // namespace tvcuda::cpu
