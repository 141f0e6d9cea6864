// Statistics of a whole image, for the steps of a pixel program that need them.
#pragma once

#include "lane.h"

namespace tvcuda {

// These numbers are stored in exported programs.
enum class Reduction : int32_t {
  None,
  GreyMean,
  Extrema,
  Histogram,
  BrightenedMean,  // the grey mean after a program's first step, Brightness in the source's dtype
  PillowMean,      // of uint8, as is the next
  PillowStretch,
};

TV_INLINE bool is_pillows(Reduction kind) {
  return kind == Reduction::PillowMean || kind == Reduction::PillowStretch;
}

constexpr int kLevels = 256;

// `values` is the mean; or each channel's minimum and maximum; or what each level becomes.
struct Statistics {
  Reduction kind;
  const float* values;
  int first_channel;
};

// As in torch, a NaN stays.
template <class Lane>
TV_INLINE void widen_extrema(Lane& low, Lane& high, Lane other_low, Lane other_high) {
  low = other_low == other_low ? lesser(low, other_low) : other_low;
  high = other_high == other_high ? greater(high, other_high) : other_high;
}

// Pillow's rule, from the pixels below this level and below the highest level in use.
TV_INLINE float equalised(int level, uint32_t below, uint32_t below_highest) {
  const uint32_t step = below_highest / 255;
  return step == 0 ? level : lesser((below + step / 2) / step, 255u);
}

}  // namespace tvcuda
