// CUDA's intrinsics, and those that csrc/cuda/ptx.cuh gives to nvcc. Part of cuda_runtime.h.
#pragma once

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "emulator.h"

namespace emulator {

// Fibers never interrupt each other.
template <class T, class Change>
T update_shared(T* address, Change change) {
  require_shared(address, sizeof(T));
  const T old = *address;
  *address = change(old);
  return old;
}

template <class T>
T shuffle(unsigned mask, T value, int source_lane) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  Offer offer{};
  memcpy(offer.words, &value, sizeof value);
  const Offer* offers = meet(Collective::Shuffle, mask, offer);
  require_in_thread(mask >> source_lane & 1, "a shuffle from a lane outside its mask");
  memcpy(static_cast<void*>(&value), offers[source_lane].words, sizeof value);
  return value;
}

// Volatile, so that the arithmetic stays between the changes of mode.
inline float fused(int rounding, float a, float b, float c) {
  volatile float values[] = {a, b, c};
  fesetround(rounding);
  values[0] = fmaf(values[0], values[1], values[2]);
  fesetround(FE_TONEAREST);
  return values[0];
}

inline int saturated(float whole) {
  return whole != whole ? 0 : int(fmin(fmax(whole, double(INT32_MIN)), double(INT32_MAX)));
}

inline float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

}  // namespace emulator

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return emulator::update_shared(address, [&](T old) { return old + value; });
}

inline void __syncthreads() { emulator::barrier(); }
inline void __syncwarp(unsigned mask = ~0u) {
  emulator::meet(emulator::Collective::Sync, mask, {});
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulator::shuffle(mask, value, (threadIdx.x % 32 & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const unsigned lane = threadIdx.x % 32;
  return emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = threadIdx.x % 32, other = lane ^ distance;
  return emulator::shuffle(mask, value, other <= (lane | (width - 1)) ? other : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const emulator::Offer* offers = emulator::meet(emulator::Collective::Vote, mask, {{vote != 0}});
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= (offers[lane].words[0] & 1) << lane;
  return votes & mask;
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

inline uint32_t __dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
  return sum;
}

inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }
inline int __clz(int value) { return std::countl_zero(uint32_t(value)); }
inline int __vimin_s32_relu(int a, int b) { return std::max(std::min(a, b), 0); }
inline int __popc(uint32_t value) { return std::popcount(value); }

inline float __saturatef(float value) { return value > 0 ? fminf(value, 1) : 0; }
inline float __fmul_rz(float a, float b) { return emulator::fused(FE_TOWARDZERO, a, b, -0.f); }
inline float __fadd_rz(float a, float b) { return emulator::fused(FE_TOWARDZERO, a, 1, b); }
inline int __float2int_rn(float value) { return emulator::saturated(rintf(value)); }

namespace tvcuda::cuda {

inline uint32_t thread_index() { return threadIdx.x; }
inline uint32_t thread_count() { return blockDim.x; }

extern uint4 shared_storage[];

// As on sm_90, where a block's own shared memory does not start at address 0.
constexpr int kFirstAddress = 1024;

inline int address_of(const void* shared) {
  return kFirstAddress + (uintptr_t(shared) - uintptr_t(shared_storage));
}

template <class T>
T* at_address(int address) {
  T* const shared = reinterpret_cast<T*>(uintptr_t(shared_storage) + address - kFirstAddress);
  emulator::require_shared(shared, alignof(T));
  return shared;
}

template <class T>
T load_global(const uint8_t* from) {
  emulator::check_global_access(from, sizeof(T), false);
  return *reinterpret_cast<const T*>(from);
}

template <class T>
void store_global(uint8_t* to, T value) {
  emulator::check_global_access(to, sizeof(T), true);
  *reinterpret_cast<T*>(to) = value;
}

inline void copy_async(int address, const void* global) {
  emulator::start_copy(at_address<uint8_t>(address), global);
}

inline void wait_for_copies() { emulator::land_copies(); }

inline uint32_t word_at(uint32_t low, uint32_t high, uint32_t address) {
  return __funnelshift_r(low, high, 8 * address);
}

inline uint32_t truncated_level(float value) { return value > 0 ? fminf(value, 255) : 0; }
inline uint32_t nearest_level(float value) { return truncated_level(rintf(value)); }

inline int dot_low(uint32_t two_s16, uint32_t four_u8, int sum) {
  return uint32_t(sum) + int16_t(two_s16) * uint8_t(four_u8) +
         int16_t(two_s16 >> 16) * uint8_t(four_u8 >> 8);
}

inline int dot_high(uint32_t two_s16, uint32_t four_u8, int sum) {
  return dot_low(two_s16, four_u8 >> 16, sum);
}

inline void multiply_bytes(int (&sums)[4], uint2 rows, uint32_t column) {
  const emulator::Offer* offers =
      emulator::meet(emulator::Collective::Multiply, ~0u, {{rows.x, rows.y, column}});
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 4; ++k) {
      sums[i] = __dp4a(offers[lane / 4 * 4 + k].words[i / 2],
                       offers[(lane % 4 * 2 + i % 2) * 4 + k].words[2], sums[i]);
    }
  }
}

inline float rough_reciprocal(float value) {
  return emulator::flushed(1 / emulator::flushed(value));
}

}  // namespace tvcuda::cuda
