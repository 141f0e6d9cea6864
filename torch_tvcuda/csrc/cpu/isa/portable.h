// The primitives for any processor, on GCC's generic 16-byte vectors. On x86 it makes scalar code
// of a few primitives, so those name their instruction.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "../kernels.h"
#include "../standard.h"

#define TV_VECTOR_BYTES 16
#define TV_WINDOW_BYTES 16
#include "../vectors.h"

namespace tvcuda::cpu {
namespace {

TV_INLINE Shorts low_halves(Bits first, Bits second) {
  return __builtin_shuffle(Shorts(first), Shorts(second), Shorts{0, 2, 4, 6, 8, 10, 12, 14});
}

TV_INLINE Bits zero_extended(Shorts values) {
  return Bits(__builtin_shuffle(values, Shorts{}, Shorts{0, 8, 1, 9, 2, 10, 3, 11}));
}

// Lane by lane, in a loop that the compiler may vectorise.
template <class To, class From, class Function>
TV_INLINE To each(From vector, Function function) {
  constexpr int kCount = kBytes / sizeof vector[0];
  std::remove_reference_t<decltype(vector[0])> in[kCount];
  decltype(function(in[0])) out[kCount];
  store(in, vector);
  TV_VECTORISE
  for (int i = 0; i < kCount; ++i) out[i] = function(in[i]);
  return load<To>(out);
}

Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]) {
  return load<Bytes>(base + offsets[0]);
}

Bits load_quads(const uint8_t* base, const uint32_t* offsets) {
  return load<Bits>(base + offsets[0]);
}

[[maybe_unused]] __attribute__((noinline)) Bytes pick_by_byte(Bytes windows, Bytes choice) {
  return choice < kPickZero ? __builtin_shuffle(windows, choice) : Bytes{};
}

Bytes pick(Bytes windows, Bytes choice) {
#ifdef __SSE2__
  if (__builtin_expect(__builtin_cpu_supports("ssse3") != 0, true)) {
    asm volatile("pshufb %1, %0" : "+x"(windows) : "x"(choice));
    return windows;
  }
  return pick_by_byte(windows, choice);
#else
  return choice < kPickZero ? __builtin_shuffle(windows, choice) : Bytes{};
#endif
}

Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
#ifdef __SSE2__
  return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  const Ints even = (Ints(Bits(a) << 16) >> 16) * (Ints(Bits(b) << 16) >> 16);
  return sum + even + (Ints(a) >> 16) * (Ints(b) >> 16);
#endif
}

Shorts narrowed(Ints a, Ints b) {
#ifdef __SSE2__
  return Shorts(_mm_packs_epi32(__m128i(a), __m128i(b)));
#else
  const Ints low = Ints{} + INT16_MIN, high = Ints{} + INT16_MAX;
  return low_halves(Bits(clamp(a, low, high)), Bits(clamp(b, low, high)));
#endif
}

Bytes narrowed(Shorts a, Shorts b) {
#ifdef __SSE2__
  return Bytes(_mm_packus_epi16(__m128i(a), __m128i(b)));
#else
  const Shorts low{}, high = low + 255;
  return __builtin_shuffle(Bytes(clamp(a, low, high)), Bytes(clamp(b, low, high)),
                           2 * byte_numbers());
#endif
}

Shorts load_shorts(const uint8_t* from) {
  return Shorts(zipped<0>(Bytes(Longs{load<uint64_t>(from)}), Bytes{}));
}

int first_true(Bytes mask) {
  const Longs halves = Longs(mask);
  return (halves[0] ? std::countr_zero(halves[0]) : 64 + std::countr_zero(halves[1])) / 8;
}

Bytes look_up(const uint8_t* table, Bytes levels) {
  Longs halves = Longs(levels);
  TV_UNROLL
  for (int half = 0; half < 2; ++half) {
    uint64_t found = 0;
    TV_UNROLL
    for (int bit = 0; bit < 64; bit += 8)
      found |= uint64_t(table[halves[half] >> bit & 255]) << bit;
    halves[half] = found;
  }
  return Bytes(halves);
}

bool all_lanes(Ints mask) { return (Longs(mask)[0] & Longs(mask)[1]) == ~uint64_t{}; }
Floats minimum(Floats a, Floats b) { return b < a ? b : a; }
Floats maximum(Floats a, Floats b) { return b > a ? b : a; }

Doubles widened(Ints values, int half) {
  return Doubles{double(values[2 * half]), double(values[2 * half + 1])};
}

Ints truncated(Doubles lower, Doubles upper) {
  using Four = double __attribute__((vector_size(32)));
  return __builtin_convertvector(Four{lower[0], lower[1], upper[0], upper[1]}, Ints);
}

Doubles widened(Floats values, int half) { return Doubles{values[2 * half], values[2 * half + 1]}; }

Floats round_down(Floats values) {
  const Floats whole = __builtin_convertvector(__builtin_convertvector(values, Ints), Floats);
  return (values < 0x1p23f) & (values > -0x1p23f) ? whole > values ? whole - 1 : whole : values;
}

// Fused only where the processor can, as in torch.
Floats multiply_add(Floats a, Floats b, Floats c) {
  if (!kFusesMultiplyAdd) return a * b + c;
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

Bits load_bits(const uint8_t* from) {
  const Bytes bytes = Bytes(Bits{load<uint32_t>(from)});
  return zero_extended(
      Shorts(__builtin_shuffle(bytes, Bytes{}, byte_numbers() / 2 + byte_numbers() % 2 * 16)));
}

Bits load_bits(const uint16_t* from) { return zero_extended(Shorts(Longs{load<uint64_t>(from)})); }

void store_bits(uint8_t* to, Bits bits) {
  store(to, Bits(pack({Ints(bits), Ints(bits), Ints(bits), Ints(bits)}))[0]);
}

void store_bits(uint16_t* to, Bits bits) { store(to, Longs(low_halves(bits, bits))[0]); }

void store_three_quarters(uint8_t* to, Bytes bytes) { memcpy(to, &bytes, 12); }

Bits to_halves(Floats values) { return each<Bits>(values, Native<float>::to_half); }
Floats from_halves(Bits bits) { return each<Floats>(bits, Native<float>::from_half); }

}  // namespace
}  // namespace tvcuda::cpu
