// Crop, pad and flip, and the pixel family, which is the same with a window that changes nothing.
//
// In place is safe: a block reads each of its pixels before it writes it, and uses no others.
// Limited by: memory, or for hue instructions.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 192, kResident = 4;

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, resident(kResident))
    gather_kernel(const __grid_constant__ Job job, const __grid_constant__ Tiling tiling) {
  auto& block = block_state<Block<T, kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    const View image = job.source[strip.image];
    const Fill fill = job.windows.fields ? job.fill(strip.image) : Fill{};
    block.reader.open({image, job.window(strip.image, image), strip.channel, fill}, strip);
  }
  block.open(job, tiling);
  block.copy(tiling);
}

}  // namespace

cudaError_t run(const Job& job, Queue queue) {
  return with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    Tiling tiling(job, kChannels, kResident, widest_strip(kChannels, sizeof(T)));
    tiling.prepare_to_copy(job);
    tiling.cut(job, tiling.fitting_rows(), job.ragged ? 3 : 1);
    tiling.hurry_first_tile(tiling.fitting_rows());
    return launch(gather_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
