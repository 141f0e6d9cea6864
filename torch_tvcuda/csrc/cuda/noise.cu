// Adds noise, which each lane loads for its own pixel.
// Limited by: reading the noise, which for uint8 is four times the image.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 256;

template <class T, int kChannels>
struct NoiseBlock : Block<T, kChannels> {
  View normals;
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 1 ? 4 : 2)
    noise_kernel(const __grid_constant__ NoiseJob job, const __grid_constant__ Tiling tiling) {
  auto& block = block_state<NoiseBlock<T, kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    block.reader = {whole_source<T, kChannels>(job.source[strip.image], strip), strip};
    block.normals = job.noise[strip.image];
  }
  block.open(job, tiling);
  const Strip& strip = block.strip;
  block.walk(
      tiling, [&](Stretch rows, int buffer) { block.reader.request(rows, buffer); },
      [&](Stretch rows, int buffer, int) {
        const Tile tile = block.reader.complete(rows, buffer);
        const float* row = job.parameters[strip.image];
        const float mean = row[0], sigma = row[1], clips = row[2];
        View normals = block.normals;
        normals.data = normals.at(strip.channel, rows.first, strip.left);
        for_each_pixel(rows.count, strip.columns, [&](int y, int x) {
          float noise[kChannels];
          TV_UNROLL
          for (int c = 0; c < kChannels; ++c)
            noise[c] = decode<NoiseOf<T>, float>(load_global<Storage<NoiseOf<T>>>(normals.at(c, y, x)));
          TV_UNROLL
          for (int c = 0; c < kChannels; ++c) {
            Storage<T>& bits = tile.bits<T>(c, y, x);
            bits = noised<T>(decode<T, float>(bits), noise[c], mean, sigma, clips != 0);
          }
        });
        block_barrier();
        return tile;
      });
}

}  // namespace

cudaError_t run(const NoiseJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    Tiling tiling(job, kChannels, widest_strip(kChannels, sizeof(T)));
    tiling.cut(job, tiling.fitting_rows(), 12);
    return launch(noise_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
