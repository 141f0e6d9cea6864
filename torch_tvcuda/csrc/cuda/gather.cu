#include "gather.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, kChannels == 4 ? 2 : 3)
    gather_kernel(const __grid_constant__ Job job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  const auto& block =
      shared_by_block([&] { return GatherBlock<T, kChannels>(job, tiling.strip(job)); });
  block.epilogue.tabulate();
  block.run();
}

}  // namespace

cudaError_t run(const Job& job, Queue queue) {
  return with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    using Block = GatherBlock<T, kChannels>;
    const Tiling tiling(job, kChannels);
    return launch(gather_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                  Block::Finish::shared_bytes(job, Block::Staged::kBytes), queue.stream, job,
                  tiling);
  });
}

}  // namespace tvcuda::cuda
