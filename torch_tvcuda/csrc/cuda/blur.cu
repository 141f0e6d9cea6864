// Gaussian blur: the separable filter, at a scale of one.
#include "separable.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 3)
    blur_kernel(const __grid_constant__ BlurJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  using Block = SeparableBlock<T, kChannels, Gaussian>;
  static_assert(kTileColumns + 2 * kMaxBlurRadius <= Block::kSpan, "reflected taps need one span");
  shared_by_block([&] {
    const Strip strip = tiling.strip(job);
    const float* sigmas = job.parameters[strip.image];
    const Window window = whole(job.source[strip.image]);
    const int blurs = !job.skips(strip.image);
    return Block(job, strip, window,
                 {strip.height, blurs * job.y_radius, sigmas[0], job.source.dtype}, window.y.range,
                 {strip.width, blurs * job.x_radius, sigmas[1], job.source.dtype}, window.x.range);
  }).run();
}

}  // namespace

cudaError_t run(const BlurJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    const Tiling tiling(job, kChannels);
    return launch(blur_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                  SeparableBlock<T, kChannels, Gaussian>::kSharedBytes, queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
