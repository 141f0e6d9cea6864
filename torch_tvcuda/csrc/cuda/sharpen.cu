// Sharpening: stages a tile with a margin, and slides a 3x3 window in registers down each column.
#include "epilogue.cuh"
#include "stage.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels>
struct SharpenBlock {
  using Finish = Epilogue<T, kChannels, kStagedRows>;
  using Staged = Stage<T, kChannels, 1>;

  Finish epilogue;
  Source<T, kChannels> source;

  TV_DEVICE SharpenBlock(const Job& job, const Strip& strip)
      : epilogue(job, strip),
        source(job.source[strip.image], with_margin(job.source[strip.image], 1), {}, strip) {}
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    sharpen_kernel(const __grid_constant__ SharpenJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  using Block = SharpenBlock<T, kChannels>;
  const Block& block = shared_by_block([&] { return Block(job, tiling.strip(job)); });
  const Strip& strip = block.epilogue.strip;
  const typename Block::Staged stage(block.source, strip, Block::Finish::kStagingOffset);
  const Sharpness amount = job.sharpness(strip.image);
  const bool skips = job.skips(strip.image);
  const int x = strip.left + own_column(), first_row = own_row(kStagedRows);
  block.epilogue.tabulate();
  for (int top = strip.top; top < strip.bottom; top += kStagedTileRows) {
    stage.load(top);
    uint32_t tile[kStagedRows * kChannels];
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      float around[9] = {};
      TV_UNROLL
      for (int row = 0; row < kStagedRows + 2; ++row) {
        TV_UNROLL
        for (int i = 0; i < 3; ++i) {
          around[i] = around[i + 3], around[i + 3] = around[i + 6];
          around[i + 6] = decode<T, float>(
              stage.column(own_column() + i, c)[(first_row + row) * stage.kRowElements]);
        }
        const int y = top + first_row + row - 2;
        const bool inner = x > 0 && x + 1 < strip.width && y > 0 && y + 1 < strip.height;
        if (row < 2) continue;
        tile[(row - 2) * kChannels + c] =
            skips ? encode<T>(around[4]) : sharpened<T>(around, amount, inner);
      }
    }
    block.epilogue.finish(tile, top);
  }
}

}  // namespace

cudaError_t run(const SharpenJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    using Block = SharpenBlock<T, kChannels>;
    const Tiling tiling(job, kChannels);
    return launch(sharpen_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                  Block::Finish::shared_bytes(job, Block::Staged::kBytes), queue.stream, job,
                  tiling);
  });
}

}  // namespace tvcuda::cuda
