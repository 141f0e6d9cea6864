// Adds normal noise that torch has drawn.
#pragma once

#include "colour.h"

namespace tvcuda {

// Noise for uint8 is drawn in float32, and for a float in its own type.
template <class T>
using NoiseOf = std::conditional_t<std::is_same_v<T, uint8_t>, float, T>;

// A row is the mean and the sigma, in the image's units, then whether to clip.
constexpr int kNoiseFields = 3;

// uint8 truncates the noise before adding it, and wraps unless clipped.
template <class T, class Lane>
TV_INLINE BitsOf<Lane> noised(Lane value, Lane normal, float mean, float sigma, bool clips) {
  constexpr bool kInteger = std::is_same_v<T, uint8_t>;
  const Lane noise = normal * sigma + mean;
  const Lane sum =
      value + (kInteger ? Native<Lane>::from_integer(Native<Lane>::truncate(noise)) : noise);
  return encode<T>(clips ? limit(sum, kInteger ? 255 : 1) : sum);
}

}  // namespace tvcuda
