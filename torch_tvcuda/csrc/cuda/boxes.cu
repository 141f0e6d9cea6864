// Random boxes: drawing them, where a graph must replay with fresh ones, and erasing them.
// Limited by: nothing that matters. A box is a small part of its image, and is only written.
#include "device.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarp;

__global__ void __launch_bounds__(kThreads) draw_kernel(const __grid_constant__ DrawJob job) {
  const int64_t image = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (image >= job.count) return;
  job.draw(image,
           [](int32_t* to, int32_t value) { store_global(reinterpret_cast<uint8_t*>(to), value); });
}

// A warp takes a row at a time.
template <class Element>
__global__ void __launch_bounds__(kThreads)
    erase_kernel(const __grid_constant__ EraseJob job, const int blocks_an_image) {
  const Erasure erasure = job.erasure(blockIdx.x / blocks_an_image);
  const View &from = erasure.values, &to = erasure.box;
  for (int row = blockIdx.x % blocks_an_image * kWarps + threadIdx.x / kWarp;
       row < job.channels * to.height; row += blocks_an_image * kWarps) {
    const int c = row / to.height, y = row % to.height;
    for (int x = threadIdx.x % kWarp; x < to.width; x += kWarp) {
      store_global(to.at(c, y, x), load_global<Element>(from.at(c, y, x)));
    }
  }
}

}  // namespace

cudaError_t run(const DrawJob& job, Queue queue) {
  return launch(draw_kernel, divide_up<int64_t>(job.count, kThreads), kThreads, 0, queue.stream,
                job);
}

cudaError_t run(const EraseJob& job, Queue queue) {
  const int blocks_an_image = divide_up(job.height, 2 * kWarps);
  return with_type(job.target.dtype, [&]<class T>(T) {
    return launch(erase_kernel<Storage<T>>, int64_t(job.count) * blocks_an_image, kThreads, 0,
                  queue.stream, job, blocks_an_image);
  });
}

}  // namespace tvcuda::cuda
