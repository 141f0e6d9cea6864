// The moments of some rows of a region. Runs are read as plain elements, whatever their layout:
// a vector's lanes meet the same channels again every `pixel` vectors, and are sorted out at the
// end.
#pragma once

#include "reader.h"

namespace tvcuda::cpu {
namespace {

// Unless it is grey or RGB, a run is passed over once for each element of a pixel, and should stay
// in the nearest cache.
constexpr int kMeasuredRunBytes = 16 * 1024;

// What a pass gathers, as bits.
constexpr int kSums = 1, kSquares = 2, kExtrema = 4;

template <class T, int kGathers>
class LaneMoments {
 public:
  static constexpr int kElements = kLanes;

  // `first_of(lane)` gives the bits of the first value in that lane's channel.
  template <class Firsts>
  LaneMoments(Firsts first_of, uint8_t) {
    for (int i = 0; i < kLanes; ++i) {
      low_[i] = decode<T, float>(first_of(i));
      if (kGathers & kSquares) pivot_[i] = pivot_from(low_[i]);
    }
    high_ = low_;
  }

  TV_INLINE void add(const Storage<T>* from) { add(decode<T, Floats>(load_bits(from)), ~Ints{}); }
  TV_INLINE void add(const Storage<T>* from, int count) {
    add(decode<T, Floats>(load_bits(from)), lane_numbers() < count);
  }
  TV_INLINE void carry() {}

  Moments lane(int i) const {
    const int half = i / (kLanes / 2), at = i % (kLanes / 2);
    const float nan = is_nan_[i] ? NAN : -0.f;
    return {sums_[half][at], squares_[half][at], low_[i] + nan, high_[i] + nan, pivot_[i]};
  }

 private:
  TV_INLINE void add(Floats values, Ints is_real) {
    if (kGathers & kExtrema) {
      low_ = lesser(low_, is_real ? values : low_),
      high_ = greater(high_, is_real ? values : high_);
      is_nan_ |= is_real & (values != values);
    }
    values = is_real ? values : pivot_;
    TV_UNROLL
    for (int half = 0; half < 2 * (kGathers & kSums); ++half) {
      Doubles shifted = widened(values, half);
      if (kGathers & kSquares) {
        shifted -= widened(pivot_, half);
        squares_[half] += shifted * shifted;
      }
      sums_[half] += shifted;
    }
  }

  Doubles sums_[2] = {}, squares_[2] = {};
  Floats low_, high_, pivot_ = {};
  Ints is_nan_ = {};
};

// It takes 65,000 vectors to overflow a lane.
template <int kGathers>
class LaneMoments<uint8_t, kGathers> {
 public:
  static constexpr int kElements = kBytes;

  template <class Firsts>
  LaneMoments(Firsts, uint8_t sign_bit) : sign_bit_(sign_bit) {}

  TV_INLINE void add(const uint8_t* from) { add(load<Bytes>(from), ~Bytes{}); }
  TV_INLINE void add(const uint8_t* from, int count) {
    add(load<Bytes>(from), Bytes(byte_numbers() < uint8_t(count)));
  }

  // At least every 256 vectors, before 16 bits overflow.
  TV_INLINE void carry() {
    even_ -= odd_ << 8;
    sums_[0] += Bits(even_) & 0xffff, sums_[2] += Bits(even_) >> 16;
    sums_[1] += Bits(odd_) & 0xffff, sums_[3] += Bits(odd_) >> 16;
    even_ = odd_ = Words{};
  }

  Moments lane(int i) const {
    const float pivot = -sign_bit_;
    const uint32_t lower = squares_[i % 2][i / 4], both = squares_[2 + i % 2][i / 4];
    return {double(sums_[i % 4][i / 4]), double(i % 4 < 2 ? lower : both - lower), low_[i] + pivot,
            high_[i] + pivot, pivot};
  }

 private:
  using Words = uint16_t __attribute__((vector_size(kBytes)));

  TV_INLINE void add(Bytes levels, Bytes is_real) {
    levels = (levels ^ sign_bit_) & is_real;
    if (kGathers & kExtrema) low_ = lesser(low_, levels | ~is_real), high_ = greater(high_, levels);
    if (kGathers & kSums) even_ += Words(levels), odd_ += Words(levels) >> 8;
    TV_UNROLL
    for (int byte = 0; byte < (kGathers & kSquares); ++byte) {
      const Shorts pairs = Shorts(byte ? Words(levels) >> 8 : Words(levels) & 255);
      squares_[byte] = add_pair_products(squares_[byte], pairs, Shorts(Bits(pairs) & 0xffff));
      squares_[2 + byte] = add_pair_products(squares_[2 + byte], pairs, pairs);
    }
  }

  Words even_ = {}, odd_ = {};
  Bits sums_[4] = {};
  Ints squares_[4] = {};  // of bytes 0 and 1 of each four, then of 0 with 2 and 1 with 3
  Bytes low_ = ~Bytes{}, high_ = {};
  uint8_t sign_bit_;
};

// Gives each of kAtOnce lanes one vector in every `step` elements.
template <int kAtOnce, class Lanes, class Element>
void add_run(Lanes* lanes, const Element* run, int64_t count, int step) {
  constexpr int kElements = Lanes::kElements;
  Lanes first = lanes[0], second = lanes[kAtOnce / 3], third = lanes[kAtOnce - 1];
  const auto each = [&](auto visit) TV_INLINE_LAMBDA {
    visit(first, 0);
    if (kAtOnce == 3) visit(second, kElements), visit(third, 2 * kElements);
  };
  for (int64_t x = 0; x < count;) {
    const int64_t end = lesser(x + 256 * int64_t(step), count);
    for (; x + kAtOnce * kElements <= end; x += step)
      each([&](Lanes& own, int at) TV_INLINE_LAMBDA { own.add(run + x + at); });
    each([&](Lanes& own, int at) TV_INLINE_LAMBDA {
      if (x + at < end) own.add(run + x + at, lesser<int64_t>(end - x - at, kElements));
      own.carry();
    });
    x = end;
  }
  each([&](Lanes& own, int at) TV_INLINE_LAMBDA { lanes[at / kElements] = own; });
}

template <class T, int kGathers>
void measure_strip(const MeasureJob& job, const View& region, int left, int columns, int top,
                   int bottom, Moments* moments) {
  constexpr int kElements = LaneMoments<T, kGathers>::kElements;
  const RunLayout layout(job.channels, columns, region.is_interleaved(job.channels, sizeof(T)));
  const Reader<T> reader(region, whole(region), {}, left, layout);
  const int pixel = layout.pixel, reach = layout.length + kElements;
  const Scratch<Storage<T>> copy(reach);
  // Rows that adjoin are one run, up to those that keep its last vector inside the image.
  const int joined = reader.is_dense()
                         ? lesser(bottom, region.height - divide_up(kElements, layout.length)) - top
                         : 0;
  const int pieces =
      pixel == 1 || pixel == 3
          ? 1
          : greater<int64_t>(int64_t(joined) * layout.length * int(sizeof(T)) / kMeasuredRunBytes,
                             1);

  const int period = pixel == 1 ? 3 : pixel;  // in vectors
  const Scratch<LaneMoments<T, kGathers>> lanes(period);
  for (int plane = 0; plane < layout.planes; ++plane) {
    const auto channel_of = [&](int vector, int lane) {
      return plane + (vector * kElements + lane) % pixel;
    };
    for (int v = 0; v < period; ++v) {
      const auto first_of = [&](int lane) {
        return load<Storage<T>>(region.at(channel_of(v, lane), 0, 0));
      };
      new (&lanes[v]) LaneMoments<T, kGathers>(first_of, job.sign_bit);
    }
    for (int y = top, rows; y < bottom; y += rows) {
      rows = clamp(top + joined - y, 1, greater(divide_up(joined, pieces), 1));
      const Storage<T>* run = reader.read(y, plane, copy.data(), reach);
      const int64_t count = int64_t(rows) * layout.length;
      if (period == 3) add_run<3>(lanes.data(), run, count, 3 * kElements);
      for (int v = 0; period != 3 && v < period; ++v)
        add_run<1>(&lanes[v], run + v * kElements, count - v * kElements, period * kElements);
    }
    for (int c = 0; c < pixel; ++c) {
      Moments total = moments[plane + c];
      for (int i = c; i < period * kElements; i += pixel) {
        const Moments own = lanes[i / kElements].lane(i % kElements);
        if (kGathers & kSums) total.sum += own.sum;
        if (kGathers & kSquares) total.squares += own.squares;
        if (kGathers & kExtrema) widen_extrema(total.low, total.high, own.low, own.high);
      }
      total.pivot = lanes[c / kElements].lane(c % kElements).pivot;
      moments[plane + c] = total;
    }
  }
}

void measure(const MeasureJob& job, int image, int top, int bottom) {
  constexpr int kStripElements = 16 * 1024;
  const View region = job.region(image);
  const int strip = kStripElements / job.channels;
  with_type(job.source.dtype, [&]<class T>(T) {
    const bool extrema = job.lows || job.highs, sums = job.sums || job.means || job.deviations;
    const auto pass =
        extrema ? sums ? measure_strip<T, kSums | kSquares | kExtrema> : measure_strip<T, kExtrema>
        : job.deviations ? measure_strip<T, kSums | kSquares>
                         : measure_strip<T, kSums>;
    for (int left = 0; left < region.width; left += strip) {
      pass(job, region, left, lesser(strip, region.width - left), top, bottom, job.partials);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
