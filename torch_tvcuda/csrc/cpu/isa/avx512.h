// The primitives for AVX-512 with VBMI and VNNI, whose byte shuffle reaches across the whole
// vector.
#pragma once

// GCC's own AVX-512 headers set off these warnings.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>

#include "../kernels.h"
#include "../standard.h"

#pragma GCC target( \
    "bmi,bmi2,avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni")
#define TV_VECTOR_BYTES 64
#define TV_WINDOW_BYTES 64
#include "../vectors.h"

namespace tvcuda::cpu {
namespace {

Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]) {
  return load<Bytes>(base + offsets[0]);
}

Bits load_quads(const uint8_t* base, const uint32_t* offsets) {
  __m512i quads = _mm512_castsi128_si512(load<__m128i>(base + offsets[0]));
  quads = _mm512_inserti32x4(quads, load<__m128i>(base + offsets[4]), 1);
  quads = _mm512_inserti32x4(quads, load<__m128i>(base + offsets[8]), 2);
  return Bits(_mm512_inserti32x4(quads, load<__m128i>(base + offsets[12]), 3));
}

Bytes pick(Bytes windows, Bytes choice) {
  const __mmask64 chosen = _mm512_testn_epi8_mask(__m512i(choice), _mm512_set1_epi8(kPickZero));
  return Bytes(_mm512_maskz_permutexvar_epi8(chosen, __m512i(choice), __m512i(windows)));
}

Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

Shorts narrowed(Ints a, Ints b) { return Shorts(_mm512_packs_epi32(__m512i(a), __m512i(b))); }
Bytes narrowed(Shorts a, Shorts b) { return Bytes(_mm512_packus_epi16(__m512i(a), __m512i(b))); }
Shorts load_shorts(const uint8_t* from) {
  return Shorts(_mm512_cvtepu8_epi16(load<__m256i>(from)));
}
int first_true(Bytes mask) { return _tzcnt_u64(_mm512_movepi8_mask(__m512i(mask))); }

Bytes look_up(const uint8_t* table, Bytes levels) {
  const auto half = [&](const uint8_t* first) {
    return _mm512_permutex2var_epi8(load<__m512i>(first), __m512i(levels),
                                    load<__m512i>(first + 64));
  };
  return Bytes(
      _mm512_mask_blend_epi8(_mm512_movepi8_mask(__m512i(levels)), half(table), half(table + 128)));
}

bool all_lanes(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)) == 0xffff; }
Floats minimum(Floats a, Floats b) { return _mm512_min_ps(b, a); }
Floats maximum(Floats a, Floats b) { return _mm512_max_ps(b, a); }
Doubles widened(Floats values, int half) {
  return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(values, 1) : _mm512_castps512_ps256(values));
}
Doubles widened(Ints values, int half) {
  const __m512i all = __m512i(values);
  return _mm512_cvtepi32_pd(half ? _mm512_extracti32x8_epi32(all, 1) : _mm512_castsi512_si256(all));
}
Ints truncated(Doubles lower, Doubles upper) {
  const __m512i first = _mm512_castsi256_si512(_mm512_cvttpd_epi32(lower));
  return Ints(_mm512_inserti32x8(first, _mm512_cvttpd_epi32(upper), 1));
}
Floats round_down(Floats values) { return _mm512_floor_ps(values); }
Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

Bits load_bits(const uint8_t* from) { return Bits(_mm512_cvtepu8_epi32(load<__m128i>(from))); }
Bits load_bits(const uint16_t* from) { return Bits(_mm512_cvtepu16_epi32(load<__m256i>(from))); }
void store_bits(uint8_t* to, Bits bits) { store(to, _mm512_cvtepi32_epi8(__m512i(bits))); }
void store_bits(uint16_t* to, Bits bits) { store(to, _mm512_cvtepi32_epi16(__m512i(bits))); }

void store_three_quarters(uint8_t* to, Bytes bytes) {
  _mm512_mask_storeu_epi32(to, 0xfff, __m512i(bytes));
}

Bits to_halves(Floats values) {
  return Bits(_mm512_cvtepu16_epi32(_mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)));
}

Floats from_halves(Bits bits) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(bits))); }

}  // namespace
}  // namespace tvcuda::cpu
