// A block's histogram of levels, and the table that equalises it.
//
// Lanes that count in the same bank wait for each other. So where shared memory allows, each lane
// has a copy of the counters in a bank of its own. Counters have 16 bits, two to a word.
#pragma once

#include "tile.cuh"

namespace tvcuda::cuda {

template <int kChannels>
class Counters {
 public:
  static constexpr int kWords = kChannels * kLevels / 2;  // of each copy
  static constexpr int kMostCount = 0xffff;

  // There are 2^`copy_bits` copies. Every thread must call `clear`, and then wait at a barrier.
  TV_DEVICE Counters(int address, int copy_bits) : address_(address), copy_bits_(copy_bits) {}

  TV_DEVICE void clear() const {
#pragma unroll 1
    for (int i = own_thread(); i < kWords / 4 << copy_bits_; i += block_threads())
      *at_address<Chunk>(address_ + i * kChunkBytes) = make_uint4(0, 0, 0, 0);
  }

  // The most that a counter can gain from a tile.
  TV_DEVICE int most_gain(int rows, int columns) const {
    return rows * (divide_up<uint32_t>(columns, kWarp) * kWarp >> copy_bits_);
  }

  // Returns the function of a channel and a level that counts it.
  TV_DEVICE auto counter() const {
    const int own = address_ + 4 * (own_lane() & ((1 << copy_bits_) - 1)), pitch = 2 << copy_bits_;
    return [=](int channel, uint32_t level) {
      const int address = own + channel * kLevels * pitch + (level & ~1) * pitch;
      atomicAdd(at_address<uint32_t>(address), (level & 1) * 0xffff + 1);
    };
  }

  // Every thread must call this, between barriers. Each starts at another copy, for the banks'
  // sake.
  TV_DEVICE void add_to(uint32_t* bins) const {
    const int copies = 1 << copy_bits_;
#pragma unroll 1
    for (int word = own_thread(); word < kWords; word += block_threads()) {
      uint32_t all = 0, odd = 0;
#pragma unroll 8
      for (int i = 0; i < copies; ++i) {
        const uint32_t both =
            *at_address<uint32_t>(address_ + 4 * (word * copies + ((word + i) & (copies - 1))));
        all += both, odd += both >> 16;
      }
      bins[2 * word] += all - (odd << 16), bins[2 * word + 1] += odd;
    }
  }

 private:
  int address_, copy_bits_;
};

// One whole warp must call this. It turns a channel's counts into its levels, where they lie.
TV_DEVICE void equalise(uint32_t* bins) {
  constexpr int kEach = kLevels / kWarp;
  const int first = own_lane() * kEach;
  uint32_t below[kEach + 1] = {};
  TV_UNROLL
  for (int i = 0; i < kEach; ++i) below[i + 1] = below[i] + bins[first + i];
  uint32_t through = below[kEach];
  TV_UNROLL
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t earlier = __shfl_up_sync(kAllLanes, through, distance);
    if (own_lane() >= distance) through += earlier;
  }
  const uint32_t before = through - below[kEach];
  uint32_t below_highest = 0;
  TV_UNROLL
  for (int i = 0; i < kEach; ++i) {
    if (below[i + 1] > below[i]) below_highest = before + below[i];
  }
  below_highest = merged_over_warp(
      below_highest, [](uint32_t& own, uint32_t other) { own = greater(own, other); });
  TV_UNROLL
  for (int i = 0; i < kEach; ++i)
    bins[first + i] = bit_cast<uint32_t>(equalised(first + i, before + below[i], below_highest));
}

}  // namespace tvcuda::cuda
