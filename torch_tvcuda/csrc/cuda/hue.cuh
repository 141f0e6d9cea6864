// Hue on uint8, in a third of the instructions of torchvision's steps, and with the same levels.
//
// The closed form differs from those steps by less than 2^-11 of a level. That can only change a
// value that lies so close to a whole level, so such a pixel, one in a thousand, takes the steps.
#pragma once

#include "device.cuh"

namespace tvcuda::cuda {

// Returns whether the result is sure. `turn` must lie in [-0.5, 0.5].
TV_DEVICE bool turn_hue_quickly(const uint32_t* levels, float turn, uint32_t* result) {
  const float r = levels[0], g = levels[1], b = levels[2];
  const float top = fmaxf(fmaxf(r, g), b), low = fminf(fminf(r, g), b), chroma = top - low;
  // From red, along a hexagon with sides of `chroma`.
  const float way = copysignf(fmaf(low, -2, top) + (g + b - r), g - b);
  float angle = fmaf(way, rough_reciprocal(fmaf(chroma, 6, 1e-9f)), turn);
  angle -= angle + 0x1.8p23f - 0x1.8p23f;

  constexpr float kGain = double(kUnitToLevels) / 255;
  const float highest = top * kGain, range = chroma * kGain;
  float values[3];
  TV_UNROLL
  for (int c = 0; c < 3; ++c) {
    // Red falls away from its own place; green and blue, towards the place opposite theirs.
    const float fall = c == 0 ? fmaf(fabsf(angle), 6, -1)
                              : fmaf(fabsf(angle + (c == 1 ? 1.f : -1.f) / 6), -6, 2);
    values[c] = fmaf(-range, __saturatef(fall), highest);
    result[c] = truncated_level(values[c]);
  }
  // The highest and the lowest channel are never near a whole level, unless that is 0.
  const float middle = fmaf(highest, -2, values[0] + values[1] + values[2] + range);
  return (bit_cast<uint32_t>(fmaxf(middle, 0.5f) + 0x1p13f) & 0x3ff) != 0;
}

}  // namespace tvcuda::cuda
