// The moments of some rows of a region. Runs are read as plain elements, whatever their layout:
// a vector's lanes meet the same channels again every `pixel` vectors, and are sorted out at the
// end.
#pragma once

#include "reader.h"

namespace tvcuda::cpu {
namespace {

// A run is passed over once for each element of a pixel, and should stay in the nearest cache.
constexpr int kMeasuredRunBytes = 16 * 1024;

template <class T>
class LaneMoments {
 public:
  static constexpr int kElements = kLanes;

  // `first_of(lane)` gives the bits of the first value in that lane's channel.
  template <class Firsts>
  LaneMoments(Firsts first_of, uint8_t) {
    for (int i = 0; i < kLanes; ++i) {
      low_[i] = decode<T, float>(first_of(i));
      pivot_[i] = pivot_from(low_[i]);
    }
    high_ = low_;
  }

  void add(const Storage<T>* run, int64_t count, int step) {
    LaneMoments own = *this;
    int64_t x = 0;
    for (; x + kLanes <= count; x += step) own.add(decode<T, Floats>(load_bits(run + x)), ~Ints{});
    if (x < count) own.add(decode<T, Floats>(load_bits(run + x)), lane_numbers() < int(count - x));
    *this = own;
  }

  Moments lane(int i) const {
    const int half = i / (kLanes / 2), at = i % (kLanes / 2);
    return {sums_[half][at], squares_[half][at], low_[i], high_[i], pivot_[i]};
  }

 private:
  using Doubles = double __attribute__((vector_size(kBytes)));
  using Halves = float __attribute__((vector_size(kBytes / 2)));

  static TV_INLINE Doubles widened(const Floats& values, int half) {
    return __builtin_convertvector(load<Halves>(reinterpret_cast<const Halves*>(&values) + half),
                                   Doubles);
  }

  TV_INLINE void add(Floats values, Ints is_real) {
    widen_extrema(low_, high_, is_real ? values : low_, is_real ? values : high_);
    values = is_real ? values : pivot_;
    TV_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Doubles shifted = widened(values, half) - widened(pivot_, half);
      sums_[half] += shifted, squares_[half] += shifted * shifted;
    }
  }

  Doubles sums_[2] = {}, squares_[2] = {};
  Floats low_, high_, pivot_;
};

// It takes 65,000 vectors to overflow a lane.
template <>
class LaneMoments<uint8_t> {
 public:
  static constexpr int kElements = kBytes;

  template <class Firsts>
  LaneMoments(Firsts, uint8_t sign_bit) : sign_bit_(sign_bit) {}

  void add(const uint8_t* run, int64_t count, int step) {
    LaneMoments own = *this;
    int64_t x = 0;
    for (; x + kBytes <= count; x += step) own.add(load<Bytes>(run + x), ~Bytes{});
    const Bytes positions = Bytes(lane_numbers() * 0x04040404 + 0x03020100);
    if (x < count) own.add(load<Bytes>(run + x), Bytes(positions < uint8_t(count - x)));
    *this = own;
  }

  Moments lane(int i) const {
    const float pivot = -sign_bit_;
    return {double(sums_[i % 4][i / 4]), double(uint32_t(squares_[i % 4][i / 4])), low_[i] + pivot,
            high_[i] + pivot, pivot};
  }

 private:
  TV_INLINE void add(Bytes levels, Bytes is_real) {
    levels = (levels ^ sign_bit_) & is_real;
    low_ = lesser(low_, levels | ~is_real), high_ = greater(high_, levels);
    TV_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const Ints values = Ints(Bits(levels) >> 8 * byte & 255);
      sums_[byte] += values;
      squares_[byte] = add_pair_products(squares_[byte], Shorts(values), Shorts(values));
    }
  }

  Ints sums_[4] = {}, squares_[4] = {};
  Bytes low_ = ~Bytes{}, high_ = {};
  uint8_t sign_bit_;
};

template <class T>
void measure_strip(const MeasureJob& job, const View& region, int left, int columns, int top,
                   int bottom, Moments* moments) {
  constexpr int kElements = LaneMoments<T>::kElements;
  const RunLayout layout(job.channels, columns, region.is_interleaved(job.channels, sizeof(T)));
  const Reader<T> reader(region, whole(region), {}, left, layout);
  const int pixel = layout.pixel, reach = layout.length + kElements;
  const Scratch<Storage<T>> copy(reach);
  // Rows that adjoin are one run, up to those that keep its last vector inside the image.
  const int joined = reader.is_dense()
                         ? lesser(bottom, region.height - divide_up(kElements, layout.length)) - top
                         : 0;
  const int pieces =
      greater<int>(int64_t(joined) * layout.length * sizeof(T) / kMeasuredRunBytes, 1);

  const Scratch<LaneMoments<T>> lanes(pixel);
  for (int plane = 0; plane < layout.planes; ++plane) {
    const auto channel_of = [&](int vector, int lane) {
      return plane + (vector * kElements + lane) % pixel;
    };
    for (int v = 0; v < pixel; ++v) {
      const auto first_of = [&](int lane) {
        return load<Storage<T>>(region.at(channel_of(v, lane), 0, 0));
      };
      new (&lanes[v]) LaneMoments<T>(first_of, job.sign_bit);
    }
    for (int y = top, rows; y < bottom; y += rows) {
      rows = clamp(top + joined - y, 1, greater(divide_up(joined, pieces), 1));
      const Storage<T>* run = reader.read(y, plane, copy.data(), reach);
      for (int v = 0; v < pixel; ++v) {
        lanes[v].add(run + v * kElements, int64_t(rows) * layout.length - v * kElements,
                     pixel * kElements);
      }
    }
    for (int v = 0, c = 0; v < pixel; ++v) {
      for (int lane = 0; lane < kElements; ++lane, c = c + 1 < pixel ? c + 1 : 0) {
        const Moments own = lanes[v].lane(lane);
        moments[plane + c].merge(own);
        moments[plane + c].pivot = own.pivot;
      }
    }
  }
}

void measure(const MeasureJob& job, int image, int top, int bottom) {
  constexpr int kStripElements = 16 * 1024;
  const View region = job.region(image);
  const int strip = kStripElements / job.channels;
  with_type(job.source.dtype, [&]<class T>(T) {
    for (int left = 0; left < region.width; left += strip) {
      measure_strip<T>(job, region, left, lesser(strip, region.width - left), top, bottom,
                       job.partials);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
