// The sum, extremes, mean and deviation of a region, from one pass over it.
#pragma once

#include "reduction.h"
#include "view.h"

namespace tvcuda {

// Which statistics a call wants, as bits. These numbers are stored in exported programs.
enum Statistic : int32_t { kSum = 1, kMinimum = 2, kMaximum = 4, kMean = 8, kDeviation = 16 };

// Of one channel's values less `pivot`. With a pivot among them, a large mean costs a float no
// precision. Sums of bytes are exact.
struct alignas(16) Moments {
  double sum = 0, squares = 0;
  float low = INFINITY, high = -INFINITY, pivot = 0;

  TV_INLINE void merge(const Moments& other) {
    sum += other.sum, squares += other.squares;
    widen_extrema(low, high, other.low, other.high);
  }

  TV_INLINE double mean(double count) const { return pivot + sum / count; }

  TV_INLINE double variance_about(double centre, double count) const {
    const double shifted = sum / count, distance = pivot + shifted - centre;
    return greater(squares / count - shifted * shifted, 0.0) + distance * distance;
  }
};

TV_INLINE float pivot_from(float first) { return fabsf(first) < INFINITY ? first : 0; }

// A row is x, y, then the width and height, or if `inclusive` the last column and row. The result
// is its intersection with the image, which may be empty.
TV_INLINE View region_of(View image, const int32_t* row, bool inclusive) {
  const int left = clamp(row[0], 0, image.width), top = clamp(row[1], 0, image.height);
  const int64_t right = row[2] + int64_t(inclusive ? 1 : row[0]);
  const int64_t bottom = row[3] + int64_t(inclusive ? 1 : row[1]);
  image.width = clamp<int64_t>(right, left, image.width) - left;
  image.height = clamp<int64_t>(bottom, top, image.height) - top;
  if (image.width == 0 || image.height == 0) image.width = image.height = 0;
  if (image.height > 0) image.data = image.at(0, top, left);
  return image;
}

}  // namespace tvcuda
