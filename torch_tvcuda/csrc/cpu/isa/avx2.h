// The primitives for AVX2.
#pragma once

#include <immintrin.h>

#include "../kernels.h"
#include "../standard.h"

#pragma GCC target("bmi,bmi2,avx2,fma,f16c")
#define TV_VECTOR_BYTES 32
#define TV_WINDOW_BYTES 16
#include "../vectors.h"

namespace tvcuda::cpu {
namespace {

Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]) {
  const __m256i low = _mm256_castsi128_si256(load<__m128i>(base + offsets[0]));
  return Bytes(_mm256_inserti128_si256(low, load<__m128i>(base + offsets[1]), 1));
}

Bits load_quads(const uint8_t* base, const uint32_t* offsets) {
  return Bits(load_windows(base, {offsets[0], offsets[4]}));
}

Bytes pick(Bytes windows, Bytes choice) {
  return Bytes(_mm256_shuffle_epi8(__m256i(windows), __m256i(choice)));
}

Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

Shorts narrowed(Ints a, Ints b) { return Shorts(_mm256_packs_epi32(__m256i(a), __m256i(b))); }
Bytes narrowed(Shorts a, Shorts b) { return Bytes(_mm256_packus_epi16(__m256i(a), __m256i(b))); }
Shorts load_shorts(const uint8_t* from) {
  return Shorts(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}
int first_true(Bytes mask) { return _tzcnt_u32(_mm256_movemask_epi8(__m256i(mask))); }

// Sixteen shuffles of sixteen entries. The saturating add zeroes the lanes of all other rows.
Bytes look_up(const uint8_t* table, Bytes levels) {
  Bytes result{};
  TV_UNROLL
  for (int row = 0; row < 16; ++row, levels -= 16) {
    const __m256i entries = _mm256_broadcastsi128_si256(load<__m128i>(table + 16 * row));
    result |=
        pick(Bytes(entries), Bytes(_mm256_adds_epu8(__m256i(levels), _mm256_set1_epi8(0x70))));
  }
  return result;
}

bool all_lanes(Ints mask) { return _mm256_movemask_ps(__m256(mask)) == 0xff; }
Floats minimum(Floats a, Floats b) { return _mm256_min_ps(b, a); }
Floats maximum(Floats a, Floats b) { return _mm256_max_ps(b, a); }
Doubles widened(Floats values, int half) {
  return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(values, 1) : _mm256_castps256_ps128(values));
}
Doubles widened(Ints values, int half) {
  const __m256i all = __m256i(values);
  return _mm256_cvtepi32_pd(half ? _mm256_extracti128_si256(all, 1) : _mm256_castsi256_si128(all));
}
Ints truncated(Doubles lower, Doubles upper) {
  return Ints(_mm256_set_m128i(_mm256_cvttpd_epi32(upper), _mm256_cvttpd_epi32(lower)));
}
Floats round_down(Floats values) { return _mm256_floor_ps(values); }
Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

TV_INLINE __m128i narrow(Bits bits) {
  const __m256i wide = __m256i(bits);
  return _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
}

Bits load_bits(const uint8_t* from) {
  return Bits(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

Bits load_bits(const uint16_t* from) { return Bits(_mm256_cvtepu16_epi32(load<__m128i>(from))); }

void store_bits(uint8_t* to, Bits bits) {
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(narrow(bits), __m128i{}));
}

void store_bits(uint16_t* to, Bits bits) { store(to, narrow(bits)); }

void store_three_quarters(uint8_t* to, Bytes bytes) {
  const __m256i joined = __m256i(__builtin_shuffle(Ints(bytes), Ints{0, 1, 2, 4, 5, 6, 0, 0}));
  store(to, _mm256_castsi256_si128(joined));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to + 16), _mm256_extracti128_si256(joined, 1));
}

Bits to_halves(Floats values) {
  return Bits(_mm256_cvtepu16_epi32(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)));
}

Floats from_halves(Bits bits) { return _mm256_cvtph_ps(narrow(bits)); }

}  // namespace
}  // namespace tvcuda::cpu
