// Element types, and their conversions to and from float32 over a lane type: one float in a CUDA
// thread, a GCC vector on the CPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define TV_INLINE __host__ __device__ __forceinline__
// Called, not copied into every element of every kernel's tile.
#define TV_HEAVY __host__ __device__ __noinline__
#define TV_INLINE_LAMBDA
#define TV_UNROLL _Pragma("unroll")
#else
// Core code is compiled once per instruction set, so the linker must never see a copy of it.
#define TV_INLINE inline __attribute__((always_inline))
#define TV_HEAVY TV_INLINE
#define TV_INLINE_LAMBDA __attribute__((always_inline))
#define TV_UNROLL _Pragma("GCC unroll 16")
#endif

namespace tvcuda {

// These numbers are stored in exported programs.
enum class Dtype : int32_t { UInt8, Float16, BFloat16, Float32 };

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Calls `visit` with a value of the element type that `dtype` names.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
TV_INLINE auto with_type(Dtype dtype, Visitor visit) {
  switch (dtype) {
    case Dtype::UInt8: return visit(uint8_t{});
    case Dtype::Float16: return visit(Float16{});
    case Dtype::BFloat16: return visit(BFloat16{});
    default: return visit(float{});
  }
}

template <class T>
TV_INLINE Dtype dtype_of() {
  if (sizeof(T) == 2) return std::is_same_v<T, Float16> ? Dtype::Float16 : Dtype::BFloat16;
  return sizeof(T) == 1 ? Dtype::UInt8 : Dtype::Float32;
}

TV_INLINE int size_of(Dtype dtype) {
  return dtype == Dtype::UInt8 ? 1 : dtype == Dtype::Float32 ? 4 : 2;
}

// The unsigned integer that holds one T.
template <class T>
using Storage = std::conditional_t<sizeof(T) == 1, uint8_t,
                                   std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;

template <class To, class From>
TV_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
TV_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TV_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

// NaN survives, as it does in torch.
template <class T>
TV_INLINE T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

template <class T>
TV_INLINE T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

// A GPU has no instruction that divides, so the usual cases are told apart first.
TV_INLINE uint32_t quotient(uint32_t value, uint32_t divisor) {
  return divisor == 1 ? value : value < divisor ? 0 : value / divisor;
}

template <class T>
TV_INLINE T round_up(T value, T multiple) {
  return divide_up(value, multiple) * multiple;
}

// Subtracting zero keeps the sign of -0, which adding would lose.
template <class Lane>
TV_INLINE Lane splat(float value) {
  return value - Lane{};
}

// The operations that C++ operators cannot express for every lane type.
template <class Lane>
struct Native;

template <>
struct Native<float> {
  using Bits = uint32_t;

  // To int32. Only the low byte is defined past its range, and there it is 0.
  static TV_INLINE Bits truncate(float value) {
    return fabsf(value) < 0x1p31f ? int32_t(value) : 0;
  }
  static TV_INLINE float look_up(const float* table, Bits index) { return table[index]; }
  static TV_INLINE float floor(float value) { return floorf(value); }
  static TV_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }
  static TV_INLINE float power(float base, float exponent) { return powf(base, exponent); }
  static TV_INLINE float from_integer(Bits value) { return float(int32_t(value)); }

  static TV_INLINE Bits to_half(float value) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(value));
#else
    const Bits bits = bit_cast<Bits>(value), magnitude = bits & 0x7fffffff;
    // Adding 0.5 leaves a subnormal half, correctly rounded, in the low bits.
    const Bits subnormal = bit_cast<Bits>(bit_cast<float>(magnitude) + 0.5f) - 0x3f000000;
    const Bits normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const Bits number = magnitude < (113u << 23) ? subnormal : lesser(normal, 0x7c00u);
    return (bits >> 16 & 0x8000) | (magnitude > 0x7f800000 ? 0x7e00 : number);
#endif
  }

  static TV_INLINE float from_half(Bits bits) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(uint16_t(bits)));
#else
    const Bits magnitude = bits & 0x7fff;
    const Bits subnormal = bit_cast<Bits>(from_integer(magnitude) * 0x1p-24f);
    const Bits rebased = (magnitude << 13) + (magnitude < 0x7c00 ? 112u << 23 : 224u << 23);
    return bit_cast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : rebased));
#endif
  }
};

template <class Lane>
using BitsOf = typename Native<Lane>::Bits;

// The bits of `value` cast to T as torch casts: floats round to even, uint8 truncates and wraps.
template <class T, class Lane>
TV_INLINE BitsOf<Lane> encode(Lane value) {
  using Bits = BitsOf<Lane>;
  const Bits bits = bit_cast<Bits>(value);
  if constexpr (std::is_same_v<T, uint8_t>) {
    return Native<Lane>::truncate(value) & 255;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return Native<Lane>::to_half(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : Bits{} + 0x7fc0;
  } else {
    return bits;
  }
}

template <class T, class Lane>
TV_INLINE Lane decode(BitsOf<Lane> bits) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return Native<Lane>::from_integer(bits);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return Native<Lane>::from_half(bits);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<Lane>(bits << 16);
  } else {
    return bit_cast<Lane>(bits);
  }
}

// The bits of a filtered value as T. Unlike a cast, uint8 saturates and rounds to even.
template <class T, class Lane>
TV_INLINE BitsOf<Lane> quantize(Lane value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return bit_cast<BitsOf<Lane>>(clamp(value, Lane{}, Lane{} + 255.f) + 0x1p23f) & 255;
  } else {
    return encode<T>(value);
  }
}

}  // namespace tvcuda
