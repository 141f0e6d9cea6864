// The arithmetic of Gaussian blur and of sharpening.
#pragma once

#include "pillow/colour.h"
#include "sampler.h"

namespace tvcuda {

constexpr int kMaxBlurRadius = 63;

// One axis of a blur, with the interface of a Sampler. The border reflects.
struct Gaussian {
  int inputs, radius;
  float falloff;

  TV_INLINE Gaussian(int side, int requested_radius, float sigma, Dtype dtype) : inputs(side) {
    sigma = sigma > 1e-3f ? lesser(sigma, 1e6f) : 1e-3f;
    falloff = -0.5f / (sigma * sigma);
    // Past 5.7 sigma a weight is under 1e-7, which moves no level. In a float it would carry a NaN.
    radius = dtype == Dtype::UInt8 ? lesser(requested_radius, int(5.7f * sigma)) : requested_radius;
  }

  TV_INLINE bool needs_normalising() const { return true; }
  TV_INLINE int inside(int tap) const { return apply_border(Border::Reflect, tap, inputs); }
  TV_INLINE Taps<float> taps(int output) const {
    return {output - radius, 2 * radius + 1, float(-radius)};
  }

  TV_INLINE Stretch inputs_of(Range outputs) const {
    const int first = greater(outputs.start - radius, 0);
    return {first, lesser(outputs.start + outputs.length + radius, inputs) - first};
  }

  TV_INLINE float weight(const Taps<float>& taps, int k) const {
    return expf((taps.offset + k) * (taps.offset + k) * falloff);
  }
};

struct Sharpness {
  float rest, factor, bias;
  bool as_v1, as_pillow;
};

// The bits of a pixel moved away from its smoothed 3x3 neighbourhood. Pixels that are not `inner`
// lie on the image's edge, and count as smooth.
template <class T, class Lane, class Mask>
TV_INLINE BitsOf<Lane> sharpened(const Lane (&around)[9], Sharpness by, Mask inner) {
  constexpr bool kInteger = std::is_same_v<T, uint8_t>;
  Lane smooth{};
  TV_UNROLL
  for (int i = 0; i < 9; ++i) {
    smooth = Native<Lane>::fma(around[i], splat<Lane>((i == 4 ? 5.0 : 1.0) / 13), smooth);
  }
  if (kInteger) smooth = smooth + 0x1p23f - 0x1p23f;
  const Lane own = around[4], moved = Native<Lane>::fma(smooth - own, splat<Lane>(by.rest), own);
  const Lane result = kInteger && by.as_pillow
                          ? pillow::enhanced(own, inner ? smooth : own, by.factor, by.bias)
                      : by.as_v1 ? blend(own, by.factor, inner ? smooth : own, by.rest, true)
                      : inner    ? moved
                                 : own;
  return encode<T>(limit(result, kInteger ? 255 : 1));
}

}  // namespace tvcuda
