// Sharpening: stages a tile with a margin, and slides a 3x3 window in registers down each column.
// Limited by: instructions for uint8, memory for floats.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 256, kMaxColumns = 256, kSlide = 8;

template <class T, int kChannels>
TV_DEVICE void sharpen(const Tile& from, const Tile& to, const Strip& strip, Stretch rows,
                       Sharpness amount) {
  for_each_pixel(
      kChannels * divide_up(rows.count, kSlide), strip.columns, [&](uint32_t line, int x) {
        const int c = line % kChannels, top = line / kChannels * kSlide;
        const bool is_inner = strip.left + x > 0 && strip.left + x + 1 < strip.width;
        const int count = rows.count - top, last_inner = strip.height - 2 - rows.first - top;
        float around[9] = {};
        TV_UNROLL
        for (int y = -2; y < kSlide; ++y) {
          if (y >= count) break;
          rotate<3>(around);
          TV_UNROLL
          for (int i = 0; i < 3; ++i)
            around[6 + i] = decode<T, float>(from.bits<T>(c, top + y + 2, x + i));
          if (y < 0) continue;
          const bool inner = is_inner && rows.first + top + y > 0 && y <= last_inner;
          to.bits<T>(c, top + y, x) = sharpened<T>(around, amount, inner);
        }
      });
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, resident(sizeof(T) == 1 ? 3 : 2))
    sharpen_kernel(const __grid_constant__ SharpenJob job, const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  auto& block = block_state<Block<T, kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    const int margin = !job.skips(strip.image);
    block.reader.open(job.source[strip.image], strip, Border::Edge, margin, margin);
  }
  block.open(job, tiling);
  block.walk(tiling, block.reader, [&](const Turn& turn) {
    const Tile from = block.reader.complete(turn.index, turn.buffer);
    if (block.reader.y_margin == 0) return from;
    const Tile to = block.target.canvas(turn.rows, turn.spare);
    sharpen<T, kChannels>(from, to, block.strip, turn.rows, job.sharpness(block.strip.image));
    block_barrier();
    return to;
  });
}

}  // namespace

cudaError_t run(const SharpenJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    Tiling tiling(job, kChannels, 3, sizeof(T) == 1 ? kMaxColumns : kMaxColumns / 2);
    tiling.cut(job, tiling.fitting_rows(1, 1), job.modes.fields ? 4 : 1);
    tiling.set_margins(1, 1);
    return launch(sharpen_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
