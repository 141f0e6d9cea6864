// torchvision's colour arithmetic, step for step. Its v1 API fuses no multiply-add, and orders a
// few steps differently.
#pragma once

#include "lane.h"

namespace tvcuda {

template <class Lane>
struct Rgb {
  Lane r, g, b;
};

template <class Lane>
TV_INLINE Lane limit(Lane value, float bound) {
  return clamp(value, Lane{}, splat<Lane>(bound));
}

template <class Lane>
TV_INLINE Lane add_product(Lane sum, Lane value, float factor, bool as_v1) {
  return as_v1 ? sum + value * factor : Native<Lane>::fma(value, splat<Lane>(factor), sum);
}

// The weights sum to 0.9999, and uint8 truncates, so a grey pixel loses a level.
template <class Lane>
TV_INLINE Lane grey(Rgb<Lane> pixel, bool is_integer, bool as_v1 = false) {
  const Lane value =
      add_product(add_product(pixel.r * 0.2989f, pixel.g, 0.587f, as_v1), pixel.b, 0.114f, as_v1);
  return is_integer ? Native<Lane>::floor(value) : value;
}

// `rest` is 1 - factor, formed in double.
template <class Lane>
TV_INLINE Lane blend(Lane value, float factor, Lane other, float rest, bool as_v1) {
  return add_product(value * factor, other, rest, as_v1);
}

template <class Lane>
TV_INLINE Rgb<Lane> saturated(Rgb<Lane> p, bool is_integer, float factor, float rest, bool as_v1) {
  const Lane other = grey(p, is_integer, as_v1);
  return {blend(p.r, factor, other, rest, as_v1), blend(p.g, factor, other, rest, as_v1),
          blend(p.b, factor, other, rest, as_v1)};
}

template <class Lane>
TV_INLINE Rgb<Lane> scaled(Rgb<Lane> p, float factor) {
  return {p.r * factor, p.g * factor, p.b * factor};
}

// On CUDA torch divides by a constant through its reciprocal.
template <class Lane>
TV_INLINE Lane divided_as_v1(Lane value, float divisor) {
#ifdef __CUDA_ARCH__
  return value * (1 / divisor);
#else
  return value / divisor;
#endif
}

// The pixel in one of the six sectors of the colour circle, from the values of its channels.
template <class Lane>
TV_INLINE Rgb<Lane> in_sector(Lane sector, Lane value, Lane falling, Lane low, Lane rising) {
  return {sector < 1   ? value
          : sector < 2 ? falling
          : sector < 4 ? low
          : sector < 5 ? rising
                       : value,
          sector < 1   ? rising
          : sector < 3 ? value
          : sector < 4 ? falling
                       : low,
          sector < 2   ? low
          : sector < 3 ? rising
          : sector < 5 ? value
                       : falling};
}

// Turns a pixel in [0, 1] by a fraction of the colour circle, through HSV.
template <class Lane>
TV_HEAVY Rgb<Lane> turn_hue(Rgb<Lane> pixel, float turn, bool as_v1) {
  const auto [r, g, b] = pixel;
  const Lane zero{}, one = zero + 1;
  const Lane value = greater(greater(r, g), b), chroma = value - lesser(lesser(r, g), b);
  const Lane saturation = chroma / ((chroma == 0) | (value == 0) ? one : value);
  const Lane divisor = chroma == 0 ? one : chroma;
  const Lane base = value == r ? zero : value == g ? zero + 2 : zero + 4;
  const Lane behind = value == r ? b : value == g ? r : g;
  const Lane ahead = value == r ? g : value == g ? b : r;
  const Lane sixths = (value - behind) / divisor + base - (value - ahead) / divisor;
  Lane hue = (as_v1 ? divided_as_v1(sixths, 6) : sixths * float(1.0 / 6)) + 1;
  hue = (hue >= 1 ? hue - 1 : hue) + turn;
  hue = (hue >= 1 ? hue - 1 : hue < 0 ? hue + 1 : hue) * 6;

  const Lane whole = Native<Lane>::floor(hue), sector = whole == 6 ? zero : whole;
  const Lane ramp = saturation * (hue - whole);
  const Lane low = limit((1 - saturation) * value, 1);
  const Lane falling = limit((1 - ramp) * value, 1);
  const Lane rising =
      limit((as_v1 ? 1 - saturation * (1 - (hue - whole)) : ramp + (1 - saturation)) * value, 1);
  return in_sector(sector, value, falling, low, rising);
}

template <class Lane>
TV_HEAVY Lane power(Lane base, float exponent) {
  return Native<Lane>::power(base, exponent);
}

}  // namespace tvcuda
