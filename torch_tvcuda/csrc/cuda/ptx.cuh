// What only nvcc can compile. The emulator defines the same functions.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

namespace tvcuda::cuda {

// How many blocks a kernel's registers must leave room for. Older and smaller cards have shared
// memory for fewer. On sm_100 this spills a few words, where the alternative is half the warps.
constexpr int resident(int blocks, [[maybe_unused]] int on_small_cards = 2) {
#if __CUDA_ARCH__ / 100 >= 9 && __CUDA_ARCH__ / 100 <= 11
  return blocks;
#elif __CUDA_ARCH__ / 100 == 8
  return blocks < 4 ? blocks : 4;
#else
  return blocks < on_small_cards ? blocks : on_small_cards;
#endif
}

// Afresh at each use. Otherwise the compiler works out what every branch derives from these before
// the loop over tiles, and runs out of registers to hold it.
__device__ __forceinline__ uint32_t thread_index() {
  uint32_t index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

__device__ __forceinline__ uint32_t thread_count() {
  uint32_t count;
  asm volatile("mov.u32 %0, %%ntid.x;" : "=r"(count));
  return count;
}

// A 32-bit address in shared memory. Unlike an offset, it is used as it is, with no base to add.
__device__ __forceinline__ int address_of(const void* shared) {
  return __cvta_generic_to_shared(shared);
}

template <class T>
__device__ __forceinline__ T* at_address(int address) {
  return static_cast<T*>(__cvta_shared_to_generic(uint32_t(address)));
}

// Not through the read-only cache, since a kernel may overwrite its source.
template <class T>
__device__ __forceinline__ T load_global(const uint8_t* from) {
  __builtin_assume(__isGlobal(from));
  return *reinterpret_cast<const T*>(from);
}

template <class T>
__device__ __forceinline__ void store_global(uint8_t* to, T value) {
  __builtin_assume(__isGlobal(to));
  *reinterpret_cast<T*>(to) = value;
}

// Starts to copy 16 aligned bytes. Before sm_80 there is only the copy that waits.
__device__ __forceinline__ void copy_async(int address, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global) : "memory");
#else
  *at_address<uint4>(address) = __ldcg(static_cast<const uint4*>(global));
#endif
}

// For the calling thread's own copies.
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Adds the products of two signed 16-bit weights with the low two bytes, or with the high two.
__device__ __forceinline__ int dot_low(uint32_t weights, uint32_t bytes, int sum) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  return sum;
}

__device__ __forceinline__ int dot_high(uint32_t weights, uint32_t bytes, int sum) {
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(bytes));
  return sum;
}

// The four bytes that start `address % 4` bytes into `low`.
__device__ __forceinline__ uint32_t word_at(uint32_t low, uint32_t high, uint32_t address) {
  asm("prmt.b32.f4e %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(address));
  return low;
}

// Both saturate to 0 to 255, and take NaN to 0.
__device__ __forceinline__ uint32_t nearest_level(float value) {
  uint32_t level;
  asm("cvt.rni.u8.f32 %0, %1;" : "=r"(level) : "f"(value));
  return level;
}

__device__ __forceinline__ uint32_t truncated_level(float value) {
  uint32_t level;
  asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(level) : "f"(value));
  return level;
}

// Within one unit in the last place.
__device__ __forceinline__ float rough_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// The warp adds the product of 16x16 and 16x8 bytes to `sums`, on the tensor cores. Lane 4g + t
// holds bytes 4t to 4t + 3 of the first's rows g and g + 8, and of the second's column g. It gets
// columns 2t and 2t + 1 of row g, and then of row g + 8.
__device__ __forceinline__ void multiply_bytes(int (&sums)[4], uint2 rows, uint32_t column) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(rows.x), "r"(rows.y), "r"(column));
#else
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+r"(sums[2 * half]), "+r"(sums[2 * half + 1])
                 : "r"(half ? rows.y : rows.x), "r"(column));
  }
#endif
}

}  // namespace tvcuda::cuda
