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
__global__ void __launch_bounds__(kThreads, resident(sizeof(T) == 1 ? 3 : 2))
    noise_kernel(const __grid_constant__ NoiseJob job, const __grid_constant__ Tiling tiling) {
  auto& block = block_state<NoiseBlock<T, kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    block.reader.open(job.source[strip.image], strip);
    block.normals = job.noise[strip.image];
  }
  block.open(job, tiling);
  const Strip& strip = block.strip;
  block.template walk<true>(tiling, block.reader, [&](const Turn& turn) {
    const Tile tile = block.reader.complete(turn.index, turn.buffer);
    const float* row = job.parameters[strip.image];
    const float mean = row[0], sigma = row[1], clips = row[2];
    View normals = block.normals;
    normals.data = normals.at(strip.channel, turn.rows.first, strip.left);
    for_each_pixel(turn.rows.count, strip.columns, [&](int y, int x) {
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
    Tiling tiling(job, kChannels, 3, widest_strip(kChannels, sizeof(T)));
    tiling.prepare_to_copy(job);
    tiling.cut(job, tiling.fitting_rows(), 2);
    return launch(noise_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
