// Stands in for CUDA's header, so that g++ compiles the real .cu files and their launch code.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string>

#include "emulator.h"

#define __global__
#define __device__
#define __forceinline__ inline
// Empty, since libstdc++ writes __attribute__((__noinline__)).
#define __noinline__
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
  Vector4(const Vector4& other) { *this = other; }

  Vector4& operator=(const Vector4& other) {
    emulator::check_shared_access(this, sizeof *this);
    emulator::check_shared_access(&other, sizeof other);
    x = other.x, y = other.y, z = other.z, w = other.w;
    return *this;
  }
};

template <class T>
struct Vector2 {
  T x, y;

  Vector2() = default;
  Vector2(T x, T y) : x(x), y(y) {}
  Vector2(const Vector2& other) { *this = other; }

  Vector2& operator=(const Vector2& other) {
    emulator::check_shared_access(this, sizeof *this);
    emulator::check_shared_access(&other, sizeof other);
    x = other.x, y = other.y;
    return *this;
  }
};

using uint2 = Vector2<uint32_t>;
using float2 = Vector2<float>;
inline uint2 make_uint2(uint32_t x, uint32_t y) { return {x, y}; }
inline float2 make_float2(float x, float y) { return {x, y}; }

using uint4 = Vector4<uint32_t>;
using float4 = Vector4<float>;
inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
using cudaStream_t = struct Stream*;

enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerMultiprocessor };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

inline void cudaGetDevice(int*) {}

inline void cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const emulator::Card card = emulator::card();
  *value = attribute == cudaDevAttrMultiProcessorCount ? card.multiprocessors : card.shared_bytes;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel kernel, cudaFuncAttribute, int bytes) {
  emulator::allow_shared(reinterpret_cast<const void*>(kernel), bytes);
  return cudaSuccess;
}

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  [&](const Parameters&... values) {
    emulator::launch({reinterpret_cast<const void*>(kernel), config->gridDim.x, config->blockDim.x,
                      config->dynamicSmemBytes},
                     {emulator::Region::of(values)...}, [&] { kernel(values...); });
  }(arguments...);
  return cudaSuccess;
}

#include "intrinsics.h"
