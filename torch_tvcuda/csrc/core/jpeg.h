// The lossy steps of baseline JPEG with 4:2:0 chroma, in the integer arithmetic that libjpeg uses,
// so that the result equals a real encode and decode. `Int` is int32_t or a vector of them.
#pragma once

#include "colour.h"

namespace tvcuda::jpeg {

constexpr int kBlock = 8;

// The example tables of ITU-T T.81, annex K, for luma and for chroma.
#define TV_JPEG_TABLES                                                                      \
  {{16, 11, 10, 16, 24,  40,  51,  61,  12, 12, 14, 19, 26,  58,  60,  55,                  \
    14, 13, 16, 24, 40,  57,  69,  56,  14, 17, 22, 29, 51,  87,  80,  62,                  \
    18, 22, 37, 56, 68,  109, 103, 77,  24, 35, 55, 64, 81,  104, 113, 92,                  \
    49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99},                 \
   {17, 18, 24, 47, 99, 99, 99, 99, 18, 21, 26, 66, 99, 99, 99, 99, 24, 26, 56, 99, 99, 99, \
    99, 99, 47, 66, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, \
    99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99}}

TV_INLINE int quantiser(int base, float quality_field) {
  const int quality = quality_field >= 1 ? int(lesser(quality_field, 100.f)) : 1;
  const int percent = quality < 50 ? 5000 / quality : 200 - 2 * quality;
  return clamp((base * percent + 50) / 100, 1, 255);
}

// Rounds a coefficient, which the forward transform leaves 8 times too large, to a multiple of
// `step`. The quotient is small enough for a float32 division to be exact.
template <class Lane, class Int>
TV_INLINE Int quantised(Int coefficient, Int step) {
  using Bits = BitsOf<Lane>;
  const Int rounded = coefficient < 0 ? coefficient - 4 * step : coefficient + 4 * step;
  const Lane quotient =
      Native<Lane>::from_integer(Bits(rounded)) / Native<Lane>::from_integer(Bits(8 * step));
  return Int(Native<Lane>::truncate(quotient)) * step;
}

TV_INLINE constexpr int32_t fixed16(double real) { return int32_t(real * (1 << 16) + 0.5); }
TV_INLINE constexpr int32_t fixed13(double real) { return int32_t(real * (1 << 13) + 0.5); }

template <class Int>
TV_INLINE Int descale(Int value, int bits) {
  return (value + (1 << bits >> 1)) >> bits;
}

template <class Int>
TV_INLINE Int to_level(Int value) {
  return clamp(value, Int{}, Int{} + 255);
}

template <class Int>
TV_INLINE Int luma(Rgb<Int> p) {
  return descale(fixed16(0.299) * p.r + fixed16(0.587) * p.g + fixed16(0.114) * p.b, 16);
}

// Just under a half, so that the result never reaches 256.
constexpr int32_t kChromaBias = (128 << 16) + (1 << 15) - 1;

template <class Int>
TV_INLINE Int blue_chroma(Rgb<Int> p) {
  return (fixed16(0.5) * p.b - fixed16(0.16874) * p.r - fixed16(0.33126) * p.g + kChromaBias) >> 16;
}

template <class Int>
TV_INLINE Int red_chroma(Rgb<Int> p) {
  return (fixed16(0.5) * p.r - fixed16(0.41869) * p.g - fixed16(0.08131) * p.b + kChromaBias) >> 16;
}

// From the sum of 2x2 samples. The bias alternates, so that it cancels.
template <class Int>
TV_INLINE Int downsampled(Int sum, Int chroma_column) {
  return (sum + 1 + (chroma_column & 1)) >> 2;
}

// The other chroma sample that an output row or column takes a quarter of.
TV_INLINE int further_sample(int output, int samples) {
  return clamp(output / 2 + (output % 2 ? 1 : -1), 0, samples - 1);
}

// So narrow an image only repeats its chroma.
TV_INLINE bool interpolates_chroma(int width) { return width > 4; }

// `near` and `far` are each 3 parts of the nearer row and 1 of the further. In 4:2:2, which has
// every row, they are 4 parts of it, and the rounding differs.
template <class Int, class Column>
TV_INLINE Int upsampled(Int near, Int far, Column column, bool has_every_row = false) {
  return (3 * near + far + (has_every_row ? 4 + 4 * (column & 1) : 8 - (column & 1))) >> 4;
}

// What a unit of blue and of red chroma adds to R, G and B, in units of 2^-16.
TV_INLINE constexpr Rgb<int32_t> per_blue() { return {0, -fixed16(0.34414), fixed16(1.772)}; }
TV_INLINE constexpr Rgb<int32_t> per_red() { return {fixed16(1.402), -fixed16(0.71414), 0}; }

template <class Int>
TV_INLINE Rgb<Int> to_rgb(Int y, Int blue, Int red) {
  blue -= 128, red -= 128;
  return {to_level(y + descale(per_red().r * red, 16)),
          to_level(y + descale(per_blue().g * blue + per_red().g * red, 16)),
          to_level(y + descale(per_blue().b * blue, 16))};
}

// The rotations of Loeffler, Ligtenberg and Moschytz's DCT. Each is its own transpose, so the
// forward and the inverse transform share them. Results are scaled by 2^13.
template <class Int>
TV_INLINE constexpr void rotate_even(Int& a, Int& b) {
  const Int shared = (a + b) * fixed13(0.541196100);
  a = shared + a * fixed13(0.765366865);
  b = shared - b * fixed13(1.847759065);
}

template <class Int>
TV_INLINE constexpr void rotate_odd(Int& a, Int& b, Int& c, Int& d) {
  const Int shared = (a + b + c + d) * fixed13(1.175875602);
  const Int ad = (a + d) * fixed13(0.899976223), bc = (b + c) * fixed13(2.562915447);
  const Int bd = shared - (b + d) * fixed13(1.961570560),
            ac = shared - (a + c) * fixed13(0.390180644);
  a = a * fixed13(1.501321110) - ad + ac;
  b = b * fixed13(3.072711026) - bc + bd;
  c = c * fixed13(2.053119869) - bc + ac;
  d = d * fixed13(0.298631336) - ad + bd;
}

// Rows go first, and keep two extra bits, which the columns drop.
template <bool kRows, class Int>
TV_INLINE void forward(Int (&v)[kBlock]) {
  Int sums[4], odd[4];
  TV_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = v[i] + v[7 - i], odd[i] = v[i] - v[7 - i];
  const Int outer = sums[0] + sums[3], inner = sums[1] + sums[2];
  Int second = sums[0] - sums[3], sixth = sums[1] - sums[2];
  rotate_even(second, sixth);
  rotate_odd(odd[0], odd[1], odd[2], odd[3]);
  constexpr int kBits = kRows ? 11 : 15;
  v[0] = kRows ? (outer + inner - kBlock * 128) * 4 : descale(outer + inner, 2);
  v[4] = kRows ? (outer - inner) * 4 : descale(outer - inner, 2);
  v[2] = descale(second, kBits), v[6] = descale(sixth, kBits);
  TV_UNROLL
  for (int i = 0; i < 4; ++i) v[2 * i + 1] = descale(odd[i], kBits);
}

// Columns go first. The rows then give levels.
template <bool kRows, class Int>
TV_INLINE void inverse(Int (&v)[kBlock]) {
  rotate_even(v[2], v[6]);
  rotate_odd(v[1], v[3], v[5], v[7]);
  const Int sum = (v[0] + v[4]) * (1 << 13), difference = (v[0] - v[4]) * (1 << 13);
  const Int even[4] = {sum + v[2], difference + v[6], difference - v[6], sum - v[2]};
  const Int odd[4] = {v[1], v[3], v[5], v[7]};
  TV_UNROLL
  for (int i = 0; i < kBlock; ++i) {
    const Int value = i < 4 ? even[i] + odd[i] : even[7 - i] - odd[7 - i];
    v[i] = kRows ? to_level(descale(value, 18) + 128) : descale(value, 11);
  }
}

}  // namespace tvcuda::jpeg
