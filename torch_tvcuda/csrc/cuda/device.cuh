// Everything that kernels ask of the CUDA runtime: the launch, memory access and intrinsics.
#pragma once

#include <cstddef>
#include <new>

#include "kernels.h"

#define TV_DEVICE __device__ __forceinline__

namespace tvcuda::cuda {

constexpr int kWarp = 32;

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), int64_t blocks, int threads, int shared_bytes,
                   cudaStream_t stream, const Arguments&... arguments) {
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

extern __shared__ uint4 shared_storage[];

template <class T>
TV_DEVICE T* shared_at(int byte_offset) {
  return reinterpret_cast<T*>(reinterpret_cast<uint8_t*>(shared_storage) + byte_offset);
}

template <class T>
TV_DEVICE T load_global(const uint8_t* from) {
  return __ldg(reinterpret_cast<const T*>(from));
}

template <class T>
TV_DEVICE void store_global(uint8_t* to, T value) {
  __stwb(reinterpret_cast<T*>(to), value);
}

TV_DEVICE void block_barrier() { __syncthreads(); }

// What all threads of a block have in common starts its shared memory, which spares their
// registers.
constexpr int kBlockStateBytes = 512;

// One thread calls `make`. Every thread must call this.
template <class Maker>
TV_DEVICE const auto& shared_by_block(Maker make) {
  using State = decltype(make());
  static_assert(sizeof(State) <= kBlockStateBytes);
  if (threadIdx.x == 0) new (shared_at<State>(0)) State(make());
  block_barrier();
  return *shared_at<const State>(0);
}

TV_DEVICE void count_in_shared(uint32_t* counter) { atomicAdd(counter, 1u); }

// Moves the first kBy values to the end. A loop that is not unrolled works on the first and then
// rotates, since an index that varies would move the array out of registers.
template <int kBy, int kCount>
TV_DEVICE void rotate(uint32_t (&values)[kCount]) {
  uint32_t rotated[kCount];
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) rotated[i] = values[(i + kBy) % kCount];
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = rotated[i];
}

// Every lane of the warp must call this, and gets the same sum.
TV_DEVICE float warp_sum(float value) {
  TV_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xffffffff, value, distance);
  }
  return value;
}

// The same, for the least.
TV_DEVICE float warp_least(float value) {
  TV_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = fminf(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  return value;
}

// Sixteen bytes: the unit in which global memory is read and written.
using Chunk = uint4;
constexpr int kChunkBytes = sizeof(Chunk);

// The chunk that starts `offset` bytes, 0 to 15, into `low` and goes on into `high`.
TV_DEVICE Chunk chunk_at(Chunk low, Chunk high, int offset) {
  const bool two = offset & 8, one = offset & 4;
  const uint32_t a = two ? low.z : low.x, b = two ? low.w : low.y, c = two ? high.x : low.z;
  const uint32_t d = two ? high.y : low.w, e = two ? high.z : high.x, f = two ? high.w : high.y;
  const uint32_t words[5] = {one ? b : a, one ? c : b, one ? d : c, one ? e : d, one ? f : e};
  const int bits = offset * 8;  // the funnel shift takes it modulo 32
  return make_uint4(
      __funnelshift_r(words[0], words[1], bits), __funnelshift_r(words[1], words[2], bits),
      __funnelshift_r(words[2], words[3], bits), __funnelshift_r(words[3], words[4], bits));
}

// The bits of element `index`, which must be a compile-time constant to stay in registers.
template <class T>
TV_DEVICE uint32_t element_of(Chunk chunk, int index) {
  const int byte = index * sizeof(T);
  const uint32_t word = byte < 4 ? chunk.x : byte < 8 ? chunk.y : byte < 12 ? chunk.z : chunk.w;
  if (sizeof(T) == 1) return __byte_perm(word, 0, 0x4440 + byte % 4);
  return sizeof(T) == 4 ? word : byte % 4 ? word >> 16 : word & 0xffff;
}

}  // namespace tvcuda::cuda
