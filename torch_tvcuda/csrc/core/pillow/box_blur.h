// Pillow's GaussianBlur: three box filters across and then three down, each rounded to levels.
// Each repeats the image's edge.
#pragma once

#include "../lane.h"

namespace tvcuda::pillow {

constexpr int kBoxPasses = 3;
constexpr int kMaxBoxSigma = 8, kMaxBoxReach = 8;

// Taps up to `reach - 1` away have one weight, and the two at `reach` a smaller one.
struct BoxFilter {
  int reach;
  uint32_t inner, outer;

  static TV_INLINE BoxFilter for_sigma(float sigma) {
    const float variance = sigma * sigma / kBoxPasses;
    const float whole = floor((float(sqrt(12.0 * variance + 1)) - 1.0) / 2), next = whole + 1;
    const float radius =
        whole + (2 * whole + 1) * (whole * next - 3 * variance) / (6 * (variance - next * next));
    const int reach = int(radius) + 1;
    const uint32_t inner = 0x1p24f / (2 * radius + 1);
    return {reach, inner, ((1 << 24) - (2 * reach - 1) * inner) / 2};
  }

  TV_INLINE int margin() const { return kBoxPasses * reach; }

  template <class Bits>
  TV_INLINE Bits level(Bits inner_sum, Bits outer_sum) const {
    return (inner_sum * inner + outer_sum * outer + (1 << 23)) >> 24;
  }
};

}  // namespace tvcuda::pillow
