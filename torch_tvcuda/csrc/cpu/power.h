// A vector power function. The work is done in double, so nearly every result is correctly rounded.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

Floats raise(Floats bases, float exponent) {
  using Doubles = double __attribute__((vector_size(2 * kBytes)));
  const Floats zero{}, one = zero + 1, infinity = zero + INFINITY;
  if (exponent == 0) return one;
  const Floats magnitude = bases < 0 ? -bases : bases;

  // magnitude = 2^octave * mantissa, with the mantissa between the square roots of 1/2 and of 2.
  const Ints subnormal = magnitude < 0x1p-126f;
  const Ints bits = Ints(subnormal ? magnitude * 0x1p24f : magnitude) & 0x7fffffff;
  const Ints octave = (bits - 0x3f3504f3) >> 23;
  const Doubles mantissa = __builtin_convertvector(Floats(bits - octave * (1 << 23)), Doubles);
  const Doubles s = (mantissa - 1) / (mantissa + 1), square = s * s;
  Doubles series{};
  TV_UNROLL
  for (int term = 11; term > 0; term -= 2) series = series * square + 1.0 / term;
  const Doubles octaves = __builtin_convertvector(octave - (subnormal & 24), Doubles);
  const Doubles logarithm = (octaves + series * s * (2 / M_LN2)) * double(exponent);

  const Floats rough = __builtin_convertvector(logarithm, Floats);
  const Floats whole = clamp(rough, zero - 200, zero + 200) + 0x1.8p23f - 0x1.8p23f;
  const Doubles rest = (logarithm - __builtin_convertvector(whole, Doubles)) * M_LN2;
  Doubles growth = Doubles{} + 1;
  TV_UNROLL
  for (int term = 9; term > 0; --term) growth = growth * rest * (1.0 / term) + 1;
  // In two halves, since 2^whole itself may not fit a float.
  const Ints all = __builtin_convertvector(whole, Ints), half = all >> 1;
  Floats result = __builtin_convertvector(growth, Floats) * Floats(Bits(half + 127) << 23) *
                  Floats(Bits(all - half + 127) << 23);

  result = rough > 200 ? infinity : rough < -200 ? zero : result;
  result = magnitude == 0 ? (exponent > 0 ? zero : infinity) : result;
  result = magnitude == infinity ? (exponent > 0 ? infinity : zero) : result;
  const float parity = std::fmod(std::fabs(exponent), 2.f);
  result = bases < 0 ? result * (parity == 0 ? 1 : parity == 1 ? -1 : NAN) : result;
  return bases == bases ? result : bases;
}

}  // namespace
}  // namespace tvcuda::cpu
