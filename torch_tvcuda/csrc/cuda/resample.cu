// Resize, in float32, as torchvision does it on CUDA for every dtype. Taps are cut at the window,
// not at the image, because torchvision crops before it resizes.
#include "separable.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, kChannels == 4 ? 2 : 3)
    resample_kernel(const __grid_constant__ ResampleJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  shared_by_block([&] {
    const Strip strip = tiling.strip(job);
    const Resize resize =
        read_resize(job.windows[strip.image], job.source[strip.image], strip.height, strip.width);
    const Filter own = job.filter_of(strip.image);
    const Filter filter = own == Filter::NearestExactRounded ? Filter::NearestExact : own;
    return SeparableBlock<T, kChannels, Sampler<float>>(
        job, strip, resize.window, {filter, resize.y.inputs, resize.y.outputs}, resize.y.kept,
        {filter, resize.x.inputs, resize.x.outputs}, resize.x.kept);
  }).run();
}

}  // namespace

cudaError_t run(const ResampleJob& job, Queue queue) {
  return with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    const Tiling tiling(job, kChannels);
    return launch(resample_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                  SeparableBlock<T, kChannels, Sampler<float>>::kSharedBytes, queue.stream, job,
                  tiling);
  });
}

}  // namespace tvcuda::cuda
