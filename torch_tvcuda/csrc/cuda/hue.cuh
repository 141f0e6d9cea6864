// Hue on uint8, in a third of the instructions of torchvision's steps, and with the same levels.
//
// The closed form differs from those steps by less than 2^-11 of a level. That can only change a
// value that lies so close to a whole level, so such a pixel, one in a thousand, takes the steps.
#pragma once

#include "device.cuh"

namespace tvcuda::cuda {

// Returns whether the result is sure. `turn` must lie in [-0.5, 0.5].
TV_DEVICE bool turn_hue_quickly(uint32_t* levels, float turn) {
  // A level's bits are already a float, the subnormal level * 2^-149. Powers of two scale it to a
  // normal one and back, so nothing is converted.
  constexpr float kUp = 0x1p100f, kUnit = 0x1p-49f, kGain = double(kUnitToLevels) / 255;
  const uint32_t r = levels[0], g = levels[1], b = levels[2];
  const uint32_t highest = greater(greater(r, g), b), lowest = lesser(lesser(r, g), b);
  const uint32_t range = highest - lowest;
  const float top = bit_cast<float>(highest) * kUp;
  const float chroma = fmaf(bit_cast<float>(range), kUp, 0x1p-100f);
  // From red, along a hexagon with sides of `range`; then in sixths of a turn, times kSixth.
  const float way = copysignf(bit_cast<float>(g + b - r + range - lowest), bit_cast<float>(g - b));
  constexpr float kSixth = 1 / kUp;
  float angle = fmaf(way, rough_reciprocal(chroma), 6 * kSixth * turn);
  angle = fmaf(fmaf(angle, kUp / 6, 0x1.8p23f) - 0x1.8p23f, -6 * kSixth, angle);

  // Red falls away from its own place; green and blue, towards the place opposite theirs.
  const float falls[3] = {__saturatef(fmaf(fabsf(angle), kUp, -1)),
                          __saturatef(fmaf(fabsf(angle + kSixth), -kUp, 2)),
                          __saturatef(fmaf(fabsf(angle - kSixth), -kUp, 2))};
  TV_UNROLL
  for (int c = 0; c < 3; ++c) {
    const float value = fmaf(-chroma, falls[c], top);
    levels[c] = bit_cast<uint32_t>(__fmul_rz(fabsf(value), kGain / kUp));
  }
  // The highest and the lowest channel are never near a whole level, unless that is 0.
  const float middle = fmaf(-chroma, falls[0] + falls[1] + falls[2] - 1, top);
  return (bit_cast<uint32_t>(fmaf(fmaxf(middle, kUnit / 2), kGain / kUnit, 0x1p13f)) & 0x3ff) != 0;
}

}  // namespace tvcuda::cuda
