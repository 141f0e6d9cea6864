// Vector types of TV_VECTOR_BYTES bytes, and the primitives that each instruction set defines.
#pragma once

#include "../core/job.h"

// For a loop whose iterations are independent.
#define TV_VECTORISE _Pragma("GCC ivdep") _Pragma("GCC unroll 1")

namespace tvcuda::cpu {
namespace {

constexpr int kBytes = TV_VECTOR_BYTES;
constexpr int kLanes = kBytes / 4;

// A byte shuffle reaches across one window. A vector is loaded from kWindows of them.
constexpr int kWindowBytes = TV_WINDOW_BYTES;
constexpr int kWindows = kBytes / kWindowBytes;
constexpr uint8_t kPickZero = 0x80;

#ifdef __FP_FAST_FMAF
constexpr bool kFusesMultiplyAdd = true;
#else
constexpr bool kFusesMultiplyAdd = kBytes > 16;
#endif

using Bytes = uint8_t __attribute__((vector_size(kBytes)));
using Shorts = int16_t __attribute__((vector_size(kBytes)));
using Ints = int32_t __attribute__((vector_size(kBytes)));
using Bits = uint32_t __attribute__((vector_size(kBytes)));
using Longs = uint64_t __attribute__((vector_size(kBytes)));
using Floats = float __attribute__((vector_size(kBytes)));
using Doubles = double __attribute__((vector_size(kBytes)));

TV_INLINE Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]);
// Each 16 bytes come from every fourth of `offsets`.
TV_INLINE Bits load_quads(const uint8_t* base, const uint32_t* offsets);
// Each byte of `choice` is an index into its window, or has the bit kPickZero.
TV_INLINE Bytes pick(Bytes windows, Bytes choice);
// sum + a[2i] * b[2i] + a[2i + 1] * b[2i + 1]
TV_INLINE Ints add_pair_products(Ints sum, Shorts a, Shorts b);
// Saturates. Each 16 bytes of the result come from the same 16 bytes of `a`, then of `b`.
TV_INLINE Shorts narrowed(Ints a, Ints b);
TV_INLINE Bytes narrowed(Shorts a, Shorts b);
// Or kBytes if there is none.
TV_INLINE int first_true(Bytes mask);
TV_INLINE Shorts load_shorts(const uint8_t* from);
TV_INLINE Bytes look_up(const uint8_t* table, Bytes levels);
// b < a ? b : a, and b > a ? b : a. GCC would compile those to a comparison and a blend.
TV_INLINE Floats minimum(Floats a, Floats b);
TV_INLINE Floats maximum(Floats a, Floats b);
TV_INLINE bool all_lanes(Ints mask);
// The lower or the upper half.
TV_INLINE Doubles widened(Floats values, int half);
TV_INLINE Doubles widened(Ints values, int half);
// What does not fit gives any value.
TV_INLINE Ints truncated(Doubles lower, Doubles upper);
TV_INLINE Floats round_down(Floats values);
TV_INLINE Floats multiply_add(Floats a, Floats b, Floats c);
TV_INLINE Bits load_bits(const uint8_t* from);
TV_INLINE Bits load_bits(const uint16_t* from);
TV_INLINE void store_bits(uint8_t* to, Bits bits);
TV_INLINE void store_bits(uint16_t* to, Bits bits);
// Stores the first three quarters of each window, end to end.
TV_INLINE void store_three_quarters(uint8_t* to, Bytes bytes);
TV_INLINE Bits to_halves(Floats values);
TV_INLINE Floats from_halves(Bits bits);

template <class Vector>
TV_INLINE Vector load(const void* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
TV_INLINE void store(void* to, Vector vector) {
  memcpy(to, &vector, sizeof vector);
}

// For a loop with more runs, or shorter ones, than the processor foresees.
TV_INLINE void fetch_ahead(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address + 2048));
}

// Of kPiece to twice as many bytes.
template <size_t kPiece>
TV_INLINE void copy_ends(uint8_t* to, const uint8_t* from, size_t count) {
  memcpy(to, from, kPiece);
  memcpy(to + count - kPiece, from + count - kPiece, kPiece);
}

// A row is often so short that calling memcpy takes longer than the copy.
TV_INLINE void copy_bytes(void* target, const void* source, size_t count) {
  auto* const to = static_cast<uint8_t*>(target);
  const auto* const from = static_cast<const uint8_t*>(source);
  if (count < 16 || count > 32 * kBytes) return void(memcpy(to, from, count));
  if (count <= 32) return copy_ends<16>(to, from, count);
  if (count <= 64) return copy_ends<32>(to, from, count);
  copy_ends<kBytes>(to, from, count);
  for (size_t i = kBytes - uintptr_t(to) % kBytes; i < count - kBytes; i += kBytes) {
    fetch_ahead(uintptr_t(from + i)), fetch_ahead(uintptr_t(to + i));
    store(to + i, load<Bytes>(from + i));
  }
}

TV_INLINE Bits load_bits(const uint32_t* from) { return load<Bits>(from); }
TV_INLINE void store_bits(uint32_t* to, Bits bits) { store(to, bits); }

TV_INLINE Floats broadcast(float value) { return splat<Floats>(value); }

TV_INLINE Ints lane_numbers() {
  Ints numbers{};
  TV_UNROLL
  for (int i = 0; i < kLanes; ++i) numbers[i] = i;
  return numbers;
}

TV_INLINE Bytes byte_numbers() { return Bytes(lane_numbers() * 0x04040404 + 0x03020100); }

// The same as `pick`, across two vectors that are one window each.
TV_INLINE Bytes pick(Bytes low, Bytes high, Bytes choice) {
  return choice < kPickZero ? __builtin_shuffle(low, high, choice) : Bytes{};
}

// Within each 16 bytes, takes the lanes of one half of `a` and `b` in turn.
template <int kHalf, class Vector>
TV_INLINE Vector zipped(Vector a, Vector b) {
  constexpr int kCount = kBytes / sizeof a[0], kGroup = 16 / sizeof a[0];
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) TV_INLINE_LAMBDA {
    return __builtin_shuffle(a, b,
                             Vector{kLane / kGroup * kGroup +
                                    (kHalf * kGroup + kLane % kGroup) / 2 + kLane % 2 * kCount...});
  }(std::make_integer_sequence<int, kCount>());
}

// Saturates. Each 16 bytes of the result are four lanes of each of `values` in turn.
TV_INLINE Bytes pack(const Ints (&values)[4]) {
  return narrowed(narrowed(values[0], values[1]), narrowed(values[2], values[3]));
}

TV_INLINE Bytes saturate_to_bytes(const Ints (&values)[4]) {
  constexpr int kGroups = kLanes / 4;
  const Ints lanes = lane_numbers();
  return Bytes(__builtin_shuffle(Ints(pack(values)), lanes % kGroups * 4 + lanes / kGroups));
}

// Stores four vectors that lie kStride apart. Bytes saturate.
template <int kStride, class Element>
TV_INLINE void store_four(Element* out, const Bits* bits) {
  const Ints four[4] = {Ints(bits[0]), Ints(bits[kStride]), Ints(bits[2 * kStride]),
                        Ints(bits[3 * kStride])};
  if (sizeof(Element) == 1) return store(out, saturate_to_bytes(four));
  TV_UNROLL
  for (int i = 0; i < 4; ++i) store_bits(out + i * kLanes, Bits(four[i]));
}

// Transposes each square of kRows lanes, by swapping off-diagonal blocks of each size in turn.
template <class Vector, int kRows, int kBlock = kRows / 2>
TV_INLINE void transpose(Vector (&square)[kRows]) {
  Ints upper{};
  TV_UNROLL
  for (int i = 0; i < kLanes; ++i) upper[i] = i & kBlock ? i - kBlock + kLanes : i;
  TV_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i & kBlock) continue;
    const Vector a = square[i], b = square[i + kBlock];
    square[i] = __builtin_shuffle(a, b, upper);
    square[i + kBlock] = __builtin_shuffle(a, b, upper + kBlock);
  }
  if constexpr (kBlock > 1) transpose<Vector, kRows, kBlock / 2>(square);
}

// In power.h.
TV_INLINE Floats raise(Floats bases, float exponent);

// Uninitialised and aligned, with room for the last vectors of a loop to overhang.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : memory_(new uint8_t[count * sizeof(T) + kOverhang + kAlignment]),
        data_(reinterpret_cast<T*>(round_up(uintptr_t(memory_.get()), kAlignment))) {}

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr uintptr_t kAlignment = 64, kOverhang = 4 * kBytes;
  std::unique_ptr<uint8_t[]> memory_;
  T* data_;
};

}  // namespace
}  // namespace tvcuda::cpu

namespace tvcuda {

template <>
TV_INLINE cpu::Floats lesser(cpu::Floats a, cpu::Floats b) {
  return cpu::minimum(a, b);
}

template <>
TV_INLINE cpu::Floats greater(cpu::Floats a, cpu::Floats b) {
  return cpu::maximum(a, b);
}

template <>
struct Native<cpu::Floats> {
  using Bits = cpu::Bits;

  static TV_INLINE Bits truncate(cpu::Floats values) {
    return Bits(__builtin_convertvector(values, cpu::Ints));
  }
  static TV_INLINE cpu::Floats from_integer(Bits values) {
    return __builtin_convertvector(cpu::Ints(values), cpu::Floats);
  }
  static TV_INLINE cpu::Floats floor(cpu::Floats values) { return cpu::round_down(values); }
  static TV_INLINE cpu::Floats fma(cpu::Floats a, cpu::Floats b, cpu::Floats c) {
    return cpu::multiply_add(a, b, c);
  }
  static TV_INLINE cpu::Floats power(cpu::Floats bases, float exponent) {
    return cpu::raise(bases, exponent);
  }
  static TV_INLINE cpu::Floats look_up(const float* table, Bits indices) {
    cpu::Floats values{};
    for (int i = 0; i < cpu::kLanes; ++i) values[i] = table[indices[i]];
    return values;
  }
  static TV_INLINE Bits to_half(cpu::Floats values) { return cpu::to_halves(values); }
  static TV_INLINE cpu::Floats from_half(Bits bits) { return cpu::from_halves(bits); }
};

}  // namespace tvcuda
