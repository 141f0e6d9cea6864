// Pillow's colour arithmetic, on levels.
#pragma once

#include "../colour.h"

namespace tvcuda::pillow {

// Its 16-bit weights leave every sum exact in a float.
template <class Lane>
TV_INLINE Lane grey(Rgb<Lane> p) {
  constexpr float kUnit = 0x1p-16f;
  return Native<Lane>::floor(p.r * (19595 * kUnit) + p.g * (38470 * kUnit) + p.b * (7471 * kUnit) +
                             0.5f);
}

// The sum of ImageEnhance, before it is clamped and truncated. From Pillow 13.1 the bias is a half.
template <class Lane>
TV_INLINE Lane enhanced(Lane value, Lane base, float factor, float bias) {
  return base + (value - base) * factor + bias;
}

template <class Lane>
TV_INLINE Rgb<Lane> saturated(Rgb<Lane> p, float factor, float bias) {
  const Lane base = grey(p);
  return {enhanced(p.r, base, factor, bias), enhanced(p.g, base, factor, bias),
          enhanced(p.b, base, factor, bias)};
}

TV_INLINE float mean_level(double sum, int height, int width) {
  return float(floor(sum / (double(height) * width) + 0.5));
}

// autocontrast before Pillow 13, whose doubles leave some whole results a level short.
TV_INLINE float stretched(int level, double low, double high) {
  if (!(high > low)) return level;
  const double scale = 255 / (high - low);
  return float(clamp(floor(level * scale - low * scale), 0.0, 255.0));
}

// Goes to 8-bit HSV, adds `shift` to the hue modulo 256, and comes back. These float32 steps give
// the levels of Pillow's mixture of floats and doubles, for each of the 2^24 colours.
template <class Lane>
TV_HEAVY Rgb<Lane> shift_hue(Rgb<Lane> pixel, float shift) {
  const auto [r, g, b] = pixel;
  const auto whole = [](Lane value) TV_INLINE_LAMBDA { return Native<Lane>::floor(value); };
  const Lane zero{}, one = zero + 1;
  const Lane value = greater(greater(r, g), b), lowest = lesser(lesser(r, g), b);
  const Lane chroma = value - lowest, saturation = whole(chroma / greater(value, one) * 255);
  const Lane base = value == r ? zero : value == g ? zero + 2 : zero + 4;
  const Lane behind = value == r ? b : value == g ? r : g;
  const Lane ahead = value == r ? g : value == g ? b : r;
  const Lane part = (value - greater(behind, ahead)) / greater(chroma, one);
  Lane turn = (ahead == lowest ? base - 1 + part : base + 1 - part) / 6;
  turn = turn < 0 ? turn + 1 : turn;
  // Pillow multiplies by 255 exactly. Here the product may round up to a whole number.
  Lane hue = whole(turn * 255);
  hue = (turn * 256 - hue < turn ? hue - 1 : hue) + shift;
  hue = hue >= 256 ? hue - 256 : hue;
  hue = hue == 255 ? zero : hue;

  const Lane sector = whole(hue * (6.f / 255) + 0.001f), past = hue * 6 - sector * 255;
  const auto less = [&](Lane share) TV_INLINE_LAMBDA {
    return value - whole(value * saturation * share * (1.f / (255 * 255)) + 0.5f);
  };
  return in_sector(sector, value, less(past), less(zero + 255), less(255 - past));
}

}  // namespace tvcuda::pillow
