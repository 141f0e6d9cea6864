// A block's histogram of levels, and the table that equalises it.
//
// Lanes that count in the same bank wait for each other. So where shared memory allows, they count
// in a LaneTable, whose words each hold a level's count for every channel.
#pragma once

#include "program.cuh"

namespace tvcuda::cuda {

constexpr int kCountBits = 10, kMostCount = (1 << kCountBits) - 1;

// The most that a lane's counter can gain from a row.
TV_INLINE int most_gain(int columns) { return divide_up<uint32_t>(columns, kWarp); }

template <int kChannels>
class LaneCounters {
 public:
  TV_DEVICE explicit LaneCounters(LaneTable table) : table_(table) {}

  // Every thread must call this, and then wait at a barrier.
  TV_DEVICE void clear() const {
#pragma unroll 1
    for (int i = own_thread(); i < LaneTable::kBytes / kChunkBytes; i += block_threads())
      *at_address<Chunk>(table_.address + i * kChunkBytes) = make_uint4(0, 0, 0, 0);
  }

  // Returns the function of a channel and a level that counts it.
  TV_DEVICE auto counter() const {
    return [own = table_.own()](int channel, uint32_t level) {
      atomicAdd(at_address<uint32_t>(own + level * LaneTable::kPitch), 1u << channel * kCountBits);
    };
  }

  // Leaves the counters clear. Every thread must call this, between barriers.
  TV_DEVICE void move_to(uint32_t* bins) const {
#pragma unroll 1
    for (int level = own_thread(); level < kLevels; level += block_threads()) {
      uint32_t sums[kChannels + 1] = {};  // of each channel's field and those above it
      TV_UNROLL
      for (int i = 0; i < LaneTable::kChunks; ++i) {
        Chunk& four = table_.chunk(level, i);
        const uint32_t words[4] = {four.x, four.y, four.z, four.w};
        four = make_uint4(0, 0, 0, 0);
        TV_UNROLL
        for (int j = 0; j < 4 * kChannels; ++j) sums[j / 4] += words[j % 4] >> j / 4 * kCountBits;
      }
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        bins[c * kLevels + level] += sums[c] - (sums[c + 1] << kCountBits);
    }
  }

 private:
  LaneTable table_;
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
