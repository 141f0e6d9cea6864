// The end of every family, and the whole of the pixel family: runs the program on a tile that is
// in registers, lays it out in shared memory as the target is laid out, and stores it in chunks.
//
// For uint8, a program that keeps channels apart runs once per block, on all 256 levels, and is
// then looked up. Shared memory holds the block's state, that table, and then the staging area.
// Requires: the staging area is free, or will be once every thread has called `finish`.
#pragma once

#include "tiling.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels, int kRows>
class Epilogue {
 public:
  static constexpr bool kMayTabulate = std::is_same_v<T, uint8_t>;
  static constexpr int kTileRows = 2 * kRows;
  static constexpr int kStagingOffset =
      kBlockStateBytes + (kMayTabulate ? kChannels * kLevels * 4 : 0);

  static constexpr int staging_bytes(int element_bytes) {
    return kTileRows * kChannels * kTileColumns * element_bytes + kChunkBytes;
  }

  // For a kernel that itself uses `own_bytes` of the staging area.
  static int shared_bytes(const Job& job, int own_bytes) {
    return kStagingOffset + greater(own_bytes, staging_bytes(size_of(job.target.dtype)));
  }

  Strip strip;

  TV_DEVICE Epilogue(const Job& job, const Strip& own, Statistics statistics = {})
      : strip(own),
        target_(job.target[own.image]),
        program_(job.program(own.image, statistics)),
        dtype_(job.target.dtype),
        channels_(lesser(kChannels + 0, job.target_channels)),
        converts_(job.converts()),
        tabulates_(kMayTabulate && converts_ && !(kChannels == 3 && program_.mixes())) {}

  // Every thread must call this once, before `finish`.
  TV_DEVICE void tabulate() const {
    static_assert(kThreads == kLevels);
    if (!tabulates_) return;
    if constexpr (kMayTabulate) {
      uint32_t levels[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) levels[c] = threadIdx.x;
      convert<kChannels>(levels);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) table()[c * kLevels + threadIdx.x] = levels[c];
    }
  }

  // `tile[row * kChannels + channel]` holds the bits of a T. Every thread must call this.
  TV_DEVICE void finish(uint32_t (&tile)[kRows * kChannels], int top) const {
    block_barrier();
    if (kMayTabulate && tabulates_) {
      TV_UNROLL
      for (int i = 0; i < kRows * kChannels; ++i)
        tile[i] = table()[i % kChannels * kLevels + tile[i]];
    } else if ((!kMayTabulate || kChannels == 3) && converts_) {
      // Four pixels at a time, which is what the registers hold.
#pragma unroll 1
      for (int row = 0; row < kRows; row += 4) {
        convert<4 * kChannels>(tile);
        rotate<4 * kChannels>(tile);
      }
    }
    const int size = size_of(dtype_);
    if (size == 1) store<uint8_t>(tile, top);
    if (size == 2) store<uint16_t>(tile, top);
    if (size == 4) store<uint32_t>(tile, top);
  }

 private:
  static TV_DEVICE uint32_t* table() { return shared_at<uint32_t>(kBlockStateBytes); }

  template <int kCount>
  TV_DEVICE void convert(uint32_t* bits) const {
    float values[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = decode<T, float>(bits[i]);
#pragma unroll 1
    for (int s = 0; s < program_.steps; ++s) {
      if (program_.idles(s, dtype_of<T>())) continue;
      const Step step = program_[s];
      float operands[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) operands[c] = step.operand(strip.channel + c);
      step.apply<(kChannels == 3 && kCount > 3)>(values,
                                                 [&](int i) { return operands[i % kChannels]; });
      step.settle(values);
    }
    with_type(dtype_, [&](auto type) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<decltype(type)>(values[i]);
    });
  }

  template <class Out>
  TV_DEVICE void store(const uint32_t (&tile)[kRows * kChannels], int top) const {
    const bool interleaved = kChannels > 1 && target_.is_interleaved(channels_, sizeof(Out));
    constexpr int kRowElements = kChannels * kTileColumns;
    const int column = own_column(), first_row = own_row(kRows);
    Out* staged = shared_at<Out>(kStagingOffset) + first_row * kRowElements;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      Out* first = staged + (interleaved ? column * kChannels + c : c * kTileColumns + column);
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) first[row * kRowElements] = tile[row * kChannels + c];
    }
    block_barrier();

    // A team of threads stores each row.
    constexpr int kTeam = kThreads / kTileRows;
    const int row = threadIdx.x / kTeam;
    if (top + row >= strip.bottom) return;
    const int staged_row = kStagingOffset + row * kRowElements * sizeof(Out);
    uint8_t* to = target_.at(strip.channel, top + row, strip.left);
    if (interleaved) {
      return store_run<Out, kTeam>(staged_row, to, strip.columns * kChannels, sizeof(Out));
    }
    // A planar run of bytes has few chunks, so the team splits up over the channels.
    constexpr int kSquad = sizeof(Out) == 1 && kChannels > 1 ? kTeam / 4 : kTeam;
#pragma unroll 1
    for (int c = threadIdx.x % kTeam / kSquad; c < channels_; c += kTeam / kSquad) {
      store_run<Out, kSquad>(staged_row + c * kTileColumns * sizeof(Out),
                             to + c * target_.channel_stride, strip.columns, target_.column_stride);
    }
  }

  // Whole chunks where the target is aligned and gapless, single elements before and after.
  template <class Out, int kSquad>
  static TV_DEVICE void store_run(int staged, uint8_t* to, int count, int64_t stride) {
    constexpr int kSize = sizeof(Out), kPerChunk = kChunkBytes / kSize;
    const int member = threadIdx.x % kSquad, lead = -uintptr_t(to) % kChunkBytes;
    const int head = stride == kSize ? lesser(lead / kSize, count) : count;
    const int chunks = (count - head) / kPerChunk, body = chunks * kPerChunk;
    const Chunk* from = shared_at<Chunk>(staged);
#pragma unroll 1
    for (int i = member; i < chunks; i += kSquad) {
      store_global(to + lead + i * kChunkBytes,
                   lead ? chunk_at(from[i], from[i + 1], lead) : from[i]);
    }
#pragma unroll 1
    for (int i = member; i < count - body; i += kSquad) {
      const int element = i < head ? i : i + body;
      store_global(to + element * stride, shared_at<Out>(staged)[element]);
    }
  }

  View target_;
  Program program_;
  Dtype dtype_;
  int channels_;  // of the block's, those that the target has
  bool converts_, tabulates_;
};

}  // namespace tvcuda::cuda
