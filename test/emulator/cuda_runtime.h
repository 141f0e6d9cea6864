// Stands in for CUDA's header, so that g++ compiles the real .cu files and their launch code.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#include "emulator.h"

#define __global__
#define __device__
#ifdef TV_TRACES
#define __forceinline__ \
  inline __attribute__((always_inline))  // so that each access is its own instruction
#else
#define __forceinline__ inline
#endif
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

// Copying one is a vector access, which hardware refuses unless it is aligned.
template <class T>
struct Vector4 {
  T x, y, z, w;

  Vector4() = default;
  Vector4(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
  __forceinline__ Vector4(const Vector4& other) { *this = other; }

  __forceinline__ Vector4& operator=(const Vector4& other) {
    emulator::check_shared_access(this, sizeof *this);
    emulator::check_shared_access(&other, sizeof other);
    struct Whole {
      T parts[4];
    };  // so that a trace sees one access
    *reinterpret_cast<Whole*>(this) = *reinterpret_cast<const Whole*>(&other);
    return *this;
  }
};

using uint4 = Vector4<uint32_t>;
using float4 = Vector4<float>;
inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
using cudaStream_t = struct Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  emulator::launch(config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes,
                   (sizeof(Parameters) + ... + 0), [&] { kernel(arguments...); });
  return cudaSuccess;
}

template <class T>
T __ldg(const T* from) {
  emulator::check_global_access(from, sizeof(T), false);
  return *from;
}

template <class T>
void __stwb(T* to, T value) {
  emulator::check_global_access(to, sizeof(T), true);
  *to = value;
}

// Fibers never interrupt each other.
inline uint32_t atomicAdd(uint32_t* address, uint32_t value) { return (*address += value) - value; }

inline void __syncthreads() { emulator::barrier(); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  static_assert(sizeof(T) == sizeof(uint32_t));
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits = emulator::shuffle(bits, threadIdx.x % 32 ^ distance);
  memcpy(&value, &bits, sizeof bits);
  return value;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, unsigned shift) {
  return (uint64_t(high) << 32 | low) >> shift % 32;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, unsigned selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i)
    result |= uint32_t(uint8_t(bytes >> 8 * (selector >> 4 * i & 7))) << 8 * i;
  return result;
}
