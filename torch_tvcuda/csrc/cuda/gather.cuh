// Crop, pad and flip, and the pixel family, which is the same with a window that changes nothing.
//
//   1. Copy the tile's source runs into shared memory, in chunks.
//   2. Each thread picks its pixels from there.
//   3. Run the pixel program and store.
//
// In place is safe: a block reads each of its pixels before it writes it, and uses no others.
// Limited by: memory for floats; shared-memory traffic and the program for uint8.
#pragma once

#include "epilogue.cuh"
#include "stage.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
struct GatherBlock {
  using Finish = Epilogue<T, kChannels, kStagedRows>;
  using Staged = Stage<T, kChannels>;

  Finish epilogue;
  Source<T, kChannels> source;

  TV_DEVICE GatherBlock(const Job& job, const Strip& strip, Statistics statistics = {})
      : epilogue(job, strip, statistics),
        source(job.source[strip.image], job.window(strip.image, job.source[strip.image]),
               job.fill(strip.image), strip) {}

  TV_DEVICE Staged stage() const { return {source, epilogue.strip, Finish::kStagingOffset}; }

  TV_DEVICE void run() const {
    for (int top = epilogue.strip.top; top < epilogue.strip.bottom; top += kStagedTileRows) {
      uint32_t tile[kStagedRows * kChannels];
      stage().load(top);
      stage().read(tile);
      epilogue.finish(tile, top);
    }
  }
};

}  // namespace tvcuda::cuda
