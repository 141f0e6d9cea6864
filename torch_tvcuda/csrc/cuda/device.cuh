// Everything that kernels ask of the CUDA runtime: the launch, memory access and intrinsics.
#pragma once

#include <cstddef>
#include <new>

#include "kernels.h"
#ifdef __CUDACC__
#include "ptx.cuh"
#endif

#define TV_DEVICE __device__ __forceinline__

namespace tvcuda::cuda {

constexpr int kWarp = 32;
constexpr uint32_t kAllLanes = 0xffffffff;
// What every card gives a block without being asked.
constexpr int kUsualSharedBytes = 48 * 1024;

// Sixteen bytes: the unit in which global memory is read and written.
using Chunk = uint4;
constexpr int kChunkBytes = sizeof(Chunk);

// The current device. Should a question fail, so will the launch.
struct Card {
  int multiprocessors = 1, shared_bytes = 0;  // of each multiprocessor

  Card() {
    int device = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
    cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device);
  }

  // For each of so many blocks, two or more. The driver keeps 1 KiB of each block's.
  int shared_share(int blocks) const {
    return greater((shared_bytes / blocks - 1024) & -1024, +kUsualSharedBytes);
  }
};

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), int64_t blocks, int threads, int shared_bytes,
                   cudaStream_t stream, const Arguments&... arguments) {
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  if (shared_bytes > kUsualSharedBytes) {
    // Always the same limit, since other threads launch the same kernel.
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, Card().shared_share(2));
    if (error != cudaSuccess) return error;
  }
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

TV_DEVICE int shared_address(int byte_offset) { return address_of(shared_storage) + byte_offset; }

// A struct of whole chunks.
template <class T>
TV_DEVICE T load_record(const uint8_t* from) {
  T record;
  TV_UNROLL
  for (size_t at = 0; at < sizeof(T); at += kChunkBytes) {
    const Chunk chunk = load_global<Chunk>(from + at);
    memcpy(reinterpret_cast<uint8_t*>(&record) + at, &chunk, kChunkBytes);
  }
  return record;
}

template <class T>
TV_DEVICE void store_record(uint8_t* to, const T& record) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &record, sizeof record);
  TV_UNROLL
  for (size_t i = 0; i < sizeof(T) / 4; i += 4)
    store_global(to + 4 * i, make_uint4(words[i], words[i + 1], words[i + 2], words[i + 3]));
}

TV_DEVICE int own_thread() { return thread_index(); }
TV_DEVICE int own_lane() { return thread_index() % kWarp; }
TV_DEVICE int own_warp() { return thread_index() / kWarp; }
TV_DEVICE int block_threads() { return thread_count(); }
TV_DEVICE int block_warps() { return thread_count() / kWarp; }
TV_DEVICE bool leads_warp(int warp) { return own_thread() == warp * kWarp; }

TV_DEVICE void block_barrier() { __syncthreads(); }

// Afterwards every thread sees what any has copied.
TV_DEVICE void await_copies() {
  wait_for_copies();
  block_barrier();
}

template <int kValue>
using Number = std::integral_constant<int, kValue>;

// Moves the first kBy values to the end. A loop that is not unrolled works on the first and then
// rotates, since an index that varies would move the array out of registers.
template <int kBy, class T, int kCount>
TV_DEVICE void rotate(T (&values)[kCount]) {
  T rotated[kCount];
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) rotated[i] = values[(i + kBy) % kCount];
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = rotated[i];
}

// Every lane of the warp must call this. `merge(own, other)` changes its first argument.
template <class T, class Merge>
TV_DEVICE T merged_over_warp(T value, Merge merge) {
  struct Words {
    uint32_t each[sizeof(T) / 4];
  };
  TV_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    Words words = bit_cast<Words>(value);
    TV_UNROLL
    for (uint32_t& word : words.each) word = __shfl_xor_sync(kAllLanes, word, distance);
    merge(value, bit_cast<T>(words));
  }
  return value;
}

template <class T>
TV_DEVICE T warp_sum(T value) {
  return merged_over_warp(value, [](T& own, T other) { own += other; });
}

// Every thread must call this. The first warp gets the result. `offset` has room for a T a warp.
template <class T, class Merge>
TV_DEVICE T merged_over_block(T value, int offset, Merge merge) {
  value = merged_over_warp(value, merge);
  block_barrier();
  if (own_lane() == 0) shared_at<T>(offset)[own_warp()] = value;
  block_barrier();
  if (own_warp() > 0) return value;
  return merged_over_warp(own_lane() < block_warps() ? shared_at<T>(offset)[own_lane()] : T{},
                          merge);
}

// The bits of a filtered value as T: `quantize`, in one instruction for uint8.
template <class T>
TV_DEVICE uint32_t filtered_bits(float value) {
  return sizeof(T) == 1 ? nearest_level(value) : quantize<T>(value);
}

}  // namespace tvcuda::cuda
