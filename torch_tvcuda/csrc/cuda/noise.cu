// Adds noise: gather, with the noise staged beside the image.
#include "gather.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels>
struct NoiseBlock : GatherBlock<T, kChannels> {
  Source<NoiseOf<T>, kChannels> normals;

  TV_DEVICE NoiseBlock(const NoiseJob& job, const Strip& strip)
      : GatherBlock<T, kChannels>(job, strip),
        normals(job.noise[strip.image], whole(job.noise[strip.image]), {}, strip) {}
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    noise_kernel(const __grid_constant__ NoiseJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  using Block = NoiseBlock<T, kChannels>;
  const Block& block = shared_by_block([&] { return Block(job, tiling.strip(job)); });
  const Strip& strip = block.epilogue.strip;
  const Stage<NoiseOf<T>, kChannels> normals(block.normals, strip, Block::Finish::kStagingOffset);
  block.epilogue.tabulate();
  for (int top = strip.top; top < strip.bottom; top += kStagedTileRows) {
    uint32_t tile[kStagedRows * kChannels], noise[kStagedRows * kChannels];
    block.stage().load(top);
    block.stage().read(tile);
    normals.load(top);
    normals.read(noise);
    const float* row = job.parameters[strip.image];
    TV_UNROLL
    for (int i = 0; i < kStagedRows * kChannels; ++i) {
      tile[i] = noised<T>(decode<T, float>(tile[i]), decode<NoiseOf<T>, float>(noise[i]), row[0],
                          row[1], row[2] != 0);
    }
    block.epilogue.finish(tile, top);
  }
}

}  // namespace

cudaError_t run(const NoiseJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    const Tiling tiling(job, kChannels);
    const int shared_bytes =
        NoiseBlock<T, kChannels>::Finish::shared_bytes(job, Stage<NoiseOf<T>, kChannels>::kBytes);
    return launch(noise_kernel<T, kChannels>, tiling.blocks(job), kThreads, shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
