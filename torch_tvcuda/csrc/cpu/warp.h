// Affine, perspective and elastic warps, and maps. A vector is kLanes neighbouring pixels of one
// output row.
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

  RowWarper(const WarpJob& job, int image, const View& source)
      : job_(job),
        image_(image),
        source_(source),
        warp_(job.projection, job.parameters[image], source_, job.height, job.width),
        fill_(job.fill(image)),
        span_((kTaps - 1) * source_.column_stride + sizeof(T)),
        // Otherwise offsets would not fit 32 bits, or a footprint would not fit the image.
        packs_(span_ <= kWord && source_.width >= kTaps && source_.end - source_.begin >= kWord &&
               source_.end - source_.data <= INT32_MAX),
        channels_a_load_(packs_ ? channels_in_word() : 1) {}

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

  // Each tap's channels must lie within 32 bits.
  int channels_in_word() const {
    const int64_t room = lesser<int64_t>(kWord - span_, 4 - sizeof(T));
    return source_.channel_stride == 0 ? job_.channels : 1 + room / source_.channel_stride;
  }

  static TV_INLINE Ints clamped(Floats coordinate, int last) {
    return clamp(__builtin_convertvector(coordinate, Ints), Ints{}, Ints{} + last);
  }

  void locate(int y, int left, int columns, int vectors) {
    const Warp warp = warp_;
    const int last_row = source_.height - 1, last_start = source_.width - kTaps;
    const uint32_t row_stride = source_.row_stride, column_stride = source_.column_stride;
    if (warp.displaces()) {
      const float* pairs = job_.pair_at(image_, y, left);
      int i = 0;
      for (; i + kLanes <= columns; i += kLanes) {
        const Floats first = load<Floats>(pairs + 2 * i),
                     second = load<Floats>(pairs + 2 * i + kLanes);
        store(xs_ + i, __builtin_shuffle(first, second, 2 * lane_numbers()));
        store(ys_ + i, __builtin_shuffle(first, second, 2 * lane_numbers() + 1));
      }
      // Spare lanes repeat the last, so that they are no further outside.
      for (; i < vectors * kLanes; ++i) {
        xs_[i] = pairs[2 * lesser(i, columns - 1)], ys_[i] = pairs[2 * lesser(i, columns - 1) + 1];
      }
    }
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      const Floats x = __builtin_convertvector(lane_numbers() + (left + i), Floats);
      const Point<Floats> at = warp.position(x, y, {load<Floats>(xs_ + i), load<Floats>(ys_ + i)});
      store(xs_ + i, at.x);
      store(ys_ + i, at.y);
    }
    // A loop of its own: one long chain would leave the processor waiting.
    for (int i = 0; packs_ && i < vectors * kLanes; i += kLanes) {
      const Point<Floats> at{load<Floats>(xs_ + i), load<Floats>(ys_ + i)};
      const Bits start = Bits(clamped(Axis(at.x, warp.maps()).first, last_start)) * column_stride;
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        store(
            offsets_[j] + i,
            Bits(clamped(Axis(at.y, warp.maps()).first + float(j), last_row)) * row_stride + start);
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

  // One row of a footprint, 32 bits a tap.
  TV_INLINE void unpack_words(const uint64_t* words, const Axis& x, const View& source, bool inside,
                              Bits (&taps)[kTaps]) const {
    using Words = uint64_t __attribute__((vector_size(kBytes)));
    const Words a = load<Words>(words), b = load<Words>(words + kLanes / 2);
    Bits loaded[kTaps];
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      const Words shift = Words{} + 8 * k * source.column_stride;
      loaded[k] = __builtin_shuffle(Bits(a >> shift), Bits(b >> shift), 2 * lane_numbers());
    }
    // At the image's sides the word starts beside the footprint.
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      taps[k] = loaded[k];
      TV_UNROLL
      for (int other = 0; other < kTaps; ++other) {
        const int first = other < k ? other - k : source.width - kTaps + other - k;
        if (other != k && !inside) taps[k] = x.first == float(first) ? loaded[other] : taps[k];
      }
    }
  }

  TV_INLINE void load_elements(int channel, Floats row, const Axis& x, const View& source,
                               Bits (&taps)[kTaps]) const {
    const Ints rows = clamped(row, source.height - 1);
    for (int k = 0; k < kTaps; ++k) {
      const Ints columns = clamped(x.first + float(k), source.width - 1);
      uint32_t found[kLanes];
      for (int i = 0; i < kLanes; ++i)
        found[i] = load<Storage<T>>(source.at(channel, rows[i], columns[i]));
      taps[k] = load<Bits>(found);
    }
  }

  // For a map, where some tap of the vector needs the border.
  __attribute__((noinline)) void blend_at_border(int i, int first, int count, Storage<T>* out,
                                                 int64_t pitch) const {
    const Axis x(load<Floats>(xs_ + i), true), y(load<Floats>(ys_ + i), true);
    int64_t rows[kTaps][kLanes], columns[kTaps][kLanes];
    Ints row_outside[kTaps], column_outside[kTaps];
    const auto place = [&](Floats first_tap, int side, int64_t stride, int64_t* offsets) {
      Ints pixels = __builtin_convertvector(first_tap, Ints);
      for (int lane = 0; lane < kLanes; ++lane) {
        pixels[lane] = apply_border(job_.border, pixels[lane], side);
        offsets[lane] = greater(pixels[lane], 0) * stride;
      }
      return pixels == kOutside;
    };
    for (int k = 0; k < kTaps; ++k) {
      row_outside[k] = place(y.first + float(k), source_.height, source_.row_stride, rows[k]);
      column_outside[k] =
          place(x.first + float(k), source_.width, source_.column_stride, columns[k]);
    }
    for (int c = first; c < first + count; ++c) {
      const uint8_t* plane = source_.at(c, 0, 0);
      const Floats value = interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA {
        const Ints outside = row_outside[j] | column_outside[k];
        if (all_lanes(outside)) return broadcast(fill_[c]);
        Bits found;
        for (int lane = 0; lane < kLanes; ++lane)
          found[lane] = load<Storage<T>>(plane + rows[j][lane] + columns[k][lane]);
        return outside ? broadcast(fill_[c]) : decode<T, Floats>(found);
      });
      store_bits(out + c * pitch + i, quantize<T>(value));
    }
  }

  template <bool kPacked>
  void blend(int first, int count, int vectors, Storage<T>* out, int64_t pitch) const {
    const View source = source_;
    const bool maps = warp_.maps(), has_fill = job_.has_fill && !maps;
    // Picks the first channel from a tap's 32 bits.
    const Bits lowest = Bits(lane_numbers() % (kLanes / kWindows)) * 0x04040404 + 0x03020100;
    const Bytes choice = Bytes(
        lowest | (kPickZero * 0x01010101u & ~uint32_t(std::numeric_limits<Storage<T>>::max())));
    // Then a map's taps outside are masked like any warp's.
    bool zero_outside = !maps || job_.border == Border::Constant;
    for (int c = first; maps && c < first + count; ++c)
      zero_outside &= bit_cast<uint32_t>(fill_[c]) == 0;
    for (int i = 0; i < vectors * kLanes; i += kLanes) {
      const Axis x(load<Floats>(xs_ + i), maps), y(load<Floats>(ys_ + i), maps);
      const bool inside = all_lanes(x.is_all_inside(source.width) & y.is_all_inside(source.height));
      if (!inside && !zero_outside) {
        blend_at_border(i, first, count, out, pitch);
        continue;
      }
      Bits taps[kTaps][kTaps];
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        kPacked ? unpack_words(words_[j] + i, x, source, true, taps[j])
                : load_elements(first, y.first + float(j), x, source, taps[j]);
      }
      if (!inside) {
        TV_UNROLL
        for (int j = 0; j < kTaps; ++j) {
          if (kPacked) unpack_words(words_[j] + i, x, source, false, taps[j]);
          TV_UNROLL
          for (int k = 0; k < kTaps; ++k) {
            taps[j][k] =
                y.is_inside(j, source.height) & x.is_inside(k, source.width) ? taps[j][k] : 0;
          }
        }
      }
      const Floats covered = has_fill ? coverage(y, x, source) : Floats{};
      const auto finish = [&](int c) TV_INLINE_LAMBDA {
        const Floats value = interpolate(y, x, [&](int j, int k) TV_INLINE_LAMBDA {
          return decode<T, Floats>(
              Bits(pick(Bytes(taps[j][k]), choice + uint8_t(c * source.channel_stride))));
        });
        store_bits(
            out + (first + c) * pitch + i,
            quantize<T>(has_fill ? with_fill<kTaps>(value, covered, fill_[first + c]) : value));
      };
      if (count == 3) finish(0), finish(1), finish(2);  // side by side, which hides their latency
      for (int c = 0; count != 3 && c < count; ++c) finish(c);
    }
  }

  const WarpJob& job_;
  int image_;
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

// A copy in which a load brings all three channels.
View interleave(const View& source, const Scratch<uint8_t>& memory) {
  const RunLayout layout(3, source.width, true);
  Reader<uint8_t>(source, whole(source), {}, 0, layout).copy(0, source.height, 0, memory.data());
  const uint8_t* end = memory.data() + int64_t(source.height) * layout.length;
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
      RowWarper<T, taps> warper(job, image, source);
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
