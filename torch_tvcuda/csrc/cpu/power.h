// A vector power function: within about one unit in the last place, or three for an exponent of 63.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

template <size_t kCount>
TV_INLINE Floats polynomial(Floats x, const double (&highest_first)[kCount]) {
  Floats sum = broadcast(highest_first[0]);
  TV_UNROLL
  for (size_t i = 1; i < kCount; ++i) sum = multiply_add(sum, x, broadcast(highest_first[i]));
  return sum;
}

__attribute__((noinline)) Floats raise_each(Floats bases, float exponent) {
  float values[kLanes];
  store(values, bases);
  for (float& value : values) value = powf(value, exponent);
  return load<Floats>(values);
}

// The logarithm is kept as a sum of two floats, of which a fused multiply-add finds the lower.
Floats raise(Floats bases, float exponent) {
  if (exponent == 1) return bases;
  if (exponent == 2) return bases * bases;
  if (!kFusesMultiplyAdd || !(exponent > 0 && exponent < 64)) return raise_each(bases, exponent);
  // base = 2^octave * (1 + f), with 1 + f between the square roots of 1/2 and of 2.
  const Ints octave = (Ints(bases) - 0x3f3504f3) >> 23;
  const Floats f = Floats(Bits(bases) - (Bits(octave) << 23)) - 1;
  // ln(1 + f) = 2 (s + s^3 / 3 + ...), where s = f / (2 + f).
  const Floats inverse = 1 / (f + 2), s = f * inverse, square = s * s;
  const Floats s_low = multiply_add(-s, f, multiply_add(s, broadcast(-2), f)) * inverse;
  const Floats rest =
      multiply_add(s * square, polynomial(square, {1. / 9, 1. / 7, 1. / 5, 1. / 3}), s_low);

  const double to_octaves = 2 / M_LN2 * exponent;
  const Floats factor = broadcast(to_octaves),
               factor_low = broadcast(to_octaves - float(to_octaves));
  const Floats octaves = __builtin_convertvector(octave, Floats), power = broadcast(exponent);
  const Floats large = octaves * power, small = s * factor;
  const Floats low =
      multiply_add(rest, factor, multiply_add(s, factor_low, multiply_add(s, factor, -small))) +
      multiply_add(octaves, power, -large);
  const Floats sum = large + small, whole = sum + low + 0x1.8p23f - 0x1.8p23f;
  const Floats fraction = (sum - whole) + ((large - sum + small) + low);

  constexpr double k = M_LN2;
  const Floats growth = polynomial(
      fraction, {k * k * k * k * k * k * k / 5040, k * k * k * k * k * k / 720,
                 k * k * k * k * k / 120, k * k * k * k / 24, k * k * k / 6, k * k / 2, k, 1.});
  // In two halves, since 2^whole itself may not fit a float.
  const Ints all = __builtin_convertvector(clamp(whole, broadcast(-200), broadcast(200)), Ints),
             half = all >> 1;
  const Floats result =
      growth * Floats(Bits(half + 127) << 23) * Floats(Bits(all - half + 127) << 23);
  const Ints is_zero = Ints(bases) == 0,
             is_usual = is_zero | ((bases >= 0x1p-126f) & (bases < INFINITY));
  const Floats usual = is_zero ? 0 : result;
  return all_lanes(is_usual) ? usual : is_usual ? usual : raise_each(bases, exponent);
}

}  // namespace
}  // namespace tvcuda::cpu
