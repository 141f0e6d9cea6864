// The end of every family, and the whole of the pixel family: runs the program on a tile that is
// in registers, lays it out in shared memory as the target is laid out, and stores it in chunks.
//
// For uint8 the program is run once per block, on all 256 levels, and then looked up.
// Requires: `staging` is free, or will be once every thread has called `finish`.
#pragma once

#include "tiling.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels, int kRows>
class Epilogue {
 public:
  static constexpr bool kTabulates = std::is_same_v<T, uint8_t>;
  static constexpr int kTileRows = 2 * kRows;
  static constexpr int kTableBytes = kTabulates ? kChannels * 256 * 4 : 0;

  static constexpr int staging_bytes(int element_bytes) {
    return kTileRows * kChannels * kTileColumns * element_bytes + kChunkBytes;
  }

  // The table starts shared memory, and the staging area follows it.
  TV_DEVICE Epilogue(const Job& job, const Strip& strip) : job_(job), strip_(strip) {
    if (kTabulates && job.converts()) tabulate();
  }

  // `tile[row * kChannels + channel]` holds the bits of a T. Every thread must call this.
  TV_DEVICE void finish(uint32_t (&tile)[kRows * kChannels], int top) const {
    block_barrier();
    if (job_.converts()) {
      if constexpr (kTabulates) {
        TV_UNROLL
        for (int i = 0; i < kRows * kChannels; ++i)
          tile[i] = table()[i % kChannels * 256 + tile[i]];
      } else {
        convert(tile);
      }
    }
    const int size = size_of(job_.target.dtype);
    if (size == 1) store<uint8_t>(tile, top);
    if (size == 2) store<uint16_t>(tile, top);
    if (size == 4) store<uint32_t>(tile, top);
  }

 private:
  static TV_DEVICE uint32_t* table() { return shared_at<uint32_t>(0); }

  TV_DEVICE void tabulate() const {
    static_assert(kThreads == 256);
    uint32_t levels[kChannels];
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) levels[c] = threadIdx.x;
    convert(levels);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) table()[c * 256 + threadIdx.x] = levels[c];
  }

  template <int kCount>
  TV_DEVICE void convert(uint32_t (&bits)[kCount]) const {
    float values[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = decode<T, float>(bits[i]);
    const Program program = job_.program(strip_.image);
    for (int s = 0; s < program.steps; ++s) {
      const Step step = program[s];
      float operands[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) operands[c] = step.operand(strip_.channel + c);
      step.apply(values, [&](int i) { return operands[i % kChannels]; });
    }
    with_type(job_.target.dtype, [&](auto type) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<decltype(type)>(values[i]);
    });
  }

  template <class Out>
  TV_DEVICE void store(const uint32_t (&tile)[kRows * kChannels], int top) const {
    const View target = job_.target[strip_.image];
    const bool interleaved = kChannels > 1 && target.is_interleaved(kChannels, sizeof(Out));
    constexpr int kRowElements = kChannels * kTileColumns;
    const int column = threadIdx.x % kTileColumns, first_row = threadIdx.x / kTileColumns * kRows;
    Out* staged = shared_at<Out>(kTableBytes) + first_row * kRowElements;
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
    if (top + row >= strip_.bottom) return;
    const int staged_row = kTableBytes + row * kRowElements * sizeof(Out);
    uint8_t* to = target.at(strip_.channel, top + row, strip_.left);
    if (interleaved) {
      return store_run<Out, kTeam>(staged_row, to, strip_.columns * kChannels, sizeof(Out));
    }
    // A planar run of bytes has few chunks, so the team splits up over the channels.
    constexpr int kSquad = sizeof(Out) == 1 && kChannels > 1 ? kTeam / 4 : kTeam;
#pragma unroll 1
    for (int c = threadIdx.x % kTeam / kSquad; c < kChannels; c += kTeam / kSquad) {
      store_run<Out, kSquad>(staged_row + c * kTileColumns * sizeof(Out),
                             to + c * target.channel_stride, strip_.columns, target.column_stride);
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

  const Job& job_;
  Strip strip_;
};

}  // namespace tvcuda::cuda
