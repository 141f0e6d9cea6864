// Crop, pad and flip, and the pixel family, which is the same with a window that changes nothing.
//
//   1. Copy the tile's source runs into shared memory, in chunks.
//   2. Each thread picks its pixels from there, which undoes interleaving and applies a flip.
//   3. Run the pixel program and store.
//
// In place is safe: a block reads each of its pixels before it writes it, and uses no others.
// Limited by: memory for floats; shared-memory traffic for uint8.
#include "epilogue.cuh"
#include "source.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kRows = 8;

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    gather_kernel(const __grid_constant__ Job job, const Tiling tiling) {
  using Finish = Epilogue<T, kChannels, kRows>;
  constexpr int kRowElements = kChannels * kTileColumns;
  constexpr int kPlaneChunks = kTileColumns * sizeof(T) / kChunkBytes;
  constexpr int kRowChunks = kChannels * kPlaneChunks, kTeam = kThreads / Finish::kTileRows;

  const Strip strip = tiling.strip(job);
  const View view = job.source[strip.image];
  const Source<T, kChannels> source(job, strip, view, job.window(strip.image, view));
  const Finish epilogue(job, strip);
  const Range columns = source.window.x.range.slice(strip.left, strip.columns);
  const int own = lesser<int>(threadIdx.x % kTileColumns, strip.columns - 1);
  const Storage<T>* pixel = shared_at<Storage<T>>(Finish::kTableBytes) +
                            threadIdx.x / kTileColumns * kRows * kRowElements +
                            (columns[own] - columns.start) * source.pixel();

  for (int top = strip.top; top < strip.bottom; top += Finish::kTileRows) {
    if (top > strip.top) block_barrier();
    if (const int row = threadIdx.x / kTeam; top + row < strip.bottom) {
      const int64_t offset = source.row_offset(top + row);
      Chunk* staged = shared_at<Chunk>(Finish::kTableBytes) + row * kRowChunks;
      for (int i = threadIdx.x % kTeam; i < kRowChunks; i += kTeam) {
        const int plane = source.interleaved ? 0 : i / kPlaneChunks;
        const auto place = source.place(columns, plane, i - plane * kPlaneChunks);
        if (place.count > 0) staged[i] = source.load(place, offset);
      }
    }
    block_barrier();

    // Rows past the image hold stale values, which are converted but never stored.
    uint32_t tile[kRows * kChannels];
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Storage<T>* first = pixel + c * (source.interleaved ? 1 : kTileColumns);
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) tile[row * kChannels + c] = first[row * kRowElements];
    }
    epilogue.finish(tile, top);
  }
}

}  // namespace

cudaError_t gather(const Job& job, cudaStream_t stream) {
  return with_type(job.source.dtype, [&](auto type) {
    return with_channels(job.channels, [&](auto channels) {
      using T = decltype(type);
      constexpr int kChannels = decltype(channels)::value;
      using Finish = Epilogue<T, kChannels, kRows>;
      const Tiling tiling(job, kChannels);
      const int widest = greater<int>(sizeof(T), size_of(job.target.dtype));
      return launch(gather_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                    Finish::kTableBytes + Finish::staging_bytes(widest), stream, job, tiling);
    });
  });
}

}  // namespace tvcuda::cuda
