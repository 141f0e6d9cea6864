// A vector power function. The leading terms are in double, so nearly every result is correctly
// rounded.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

template <class Half, size_t... kIndices>
TV_INLINE Floats join(Half lower, Half upper, std::index_sequence<kIndices...>) {
  return __builtin_shufflevector(lower, upper, kIndices...);
}

TV_INLINE Floats narrowed(Doubles lower, Doubles upper) {
  using Half = float __attribute__((vector_size(kBytes / 2)));
  const Half halves[2] = {__builtin_convertvector(lower, Half),
                          __builtin_convertvector(upper, Half)};
  return join(halves[0], halves[1], std::make_index_sequence<kLanes>{});
}

Floats raise(Floats bases, float exponent) {
  const Floats zero{}, one = zero + 1, infinity = zero + INFINITY;
  if (exponent == 0) return one;
  const Floats magnitude = bases < 0 ? -bases : bases;

  // magnitude = 2^octave * mantissa, with the mantissa between the square roots of 1/2 and of 2.
  const Ints subnormal = magnitude < 0x1p-126f;
  const Ints bits = Ints(subnormal ? magnitude * 0x1p24f : magnitude) & 0x7fffffff;
  const Ints octave = (bits - 0x3f3504f3) >> 23;
  const Floats mantissas = Floats(bits - octave * (1 << 23));
  const Floats octaves = __builtin_convertvector(octave - (subnormal & 24), Floats);
  // Only a series' first term needs double. s is (m - 1) / (m + 1), and its error is put back
  // below.
  const Floats inverse = 1 / (mantissas + 1), rough_s = (mantissas - 1) * inverse,
               square = rough_s * rough_s;
  Floats series{};
  TV_UNROLL
  for (int term = 9; term > 1; term -= 2) series = (series + 1.f / term) * square;
  Doubles logarithms[2];
  TV_UNROLL
  for (int i = 0; i < 2; ++i) {
    const Doubles m = widened(mantissas, i), rough = widened(rough_s, i);
    const Doubles s = rough + (m - 1 - rough * (m + 1)) * widened(inverse, i);
    logarithms[i] =
        (widened(octaves, i) + (s + widened(series * rough_s, i)) * (2 / M_LN2)) * double(exponent);
  }

  const Floats rough = narrowed(logarithms[0], logarithms[1]);
  const Floats whole = clamp(rough, zero - 200, zero + 200) + 0x1.8p23f - 0x1.8p23f;
  Doubles rests[2];
  TV_UNROLL
  for (int i = 0; i < 2; ++i) rests[i] = (logarithms[i] - widened(whole, i)) * M_LN2;
  const Floats rest = narrowed(rests[0], rests[1]);
  Floats tail{};  // of e^rest, after 1 + rest
  TV_UNROLL
  for (int term = 8; term > 1; --term) tail = (tail + 1) * rest * (1.f / term);
  tail *= rest;
  const Floats growth = narrowed(widened(tail, 0) + rests[0] + 1, widened(tail, 1) + rests[1] + 1);
  // In two halves, since 2^whole itself may not fit a float.
  const Ints all = __builtin_convertvector(whole, Ints), half = all >> 1;
  Floats result = growth * Floats(Bits(half + 127) << 23) * Floats(Bits(all - half + 127) << 23);

  result = rough > 200 ? infinity : rough < -200 ? zero : result;
  result = magnitude == 0 ? (exponent > 0 ? zero : infinity) : result;
  result = magnitude == infinity ? (exponent > 0 ? infinity : zero) : result;
  if (!all_lanes(bases >= 0)) {
    const float parity = std::fmod(std::fabs(exponent), 2.f);
    result = bases < 0 ? result * (parity == 0 ? 1 : parity == 1 ? -1 : NAN) : result;
  }
  return bases == bases ? result : bases;
}

}  // namespace
}  // namespace tvcuda::cpu
