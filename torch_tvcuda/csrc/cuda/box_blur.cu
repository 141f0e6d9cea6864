// Pillow's GaussianBlur: stages a tile with its margins, and takes each channel through the six
// passes in shared memory. Each pass spoils a little more of the margins.
// Limited by: instructions.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 256, kColumns = 64, kMaxTileRows = 32;

TV_INLINE int patch_bytes(const BoxBlurJob& job) {
  return (kMaxTileRows + 2 * job.down.margin()) * (kColumns + 2 * job.across.margin());
}

// The part of a tile with margins that lies inside the image.
TV_DEVICE Stretch inside(Stretch wanted, int margin, int side) {
  const int first = greater(margin - wanted.first, 0);
  return {first, margin + lesser(wanted.count + margin, side - wanted.first) - first};
}

// Takes the first channel of one tile to that of another. Every thread must call this.
TV_DEVICE void filter_box(const BoxBlurJob& job, bool is_across, Tile from, Tile to, Stretch down,
                          Stretch along, Stretch extent) {
  const pillow::BoxFilter box = is_across ? job.across : job.down;
  for_each_pixel(down.count, along.count, [&](int y, int x) {
    y += down.first, x += along.first;
    const auto tap = [&](int k) -> uint32_t {
      const int place = clamp((is_across ? x : y) + k, extent.first, extent.end() - 1);
      return from.bits<uint8_t>(0, is_across ? y : place, is_across ? place : x);
    };
    uint32_t sum = 0;
#pragma unroll 1
    for (int k = 1 - box.reach; k < box.reach; ++k) sum += tap(k);
    to.bits<uint8_t>(0, y, x) = box.level(sum, tap(-box.reach) + tap(box.reach));
  });
  block_barrier();
}

template <int kChannels>
__global__ void __launch_bounds__(kThreads, resident(3))
    box_blur_kernel(const __grid_constant__ BoxBlurJob job, const __grid_constant__ Tiling tiling) {
  auto& block = block_state<Block<uint8_t, kChannels>>();
  const int y_margin = job.down.margin(), x_margin = job.across.margin();
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    block.reader.open(job.source[strip.image], strip, Border::Edge, y_margin, x_margin);
  }
  block.open(job, tiling);
  block.walk(tiling, block.reader, [&](const Turn& turn) {
    const Strip& strip = block.strip;
    const Tile source = block.reader.complete(turn.index, turn.buffer);
    const Tile canvas = block.target.canvas(turn.rows, turn.spare);
    const Stretch down = inside(turn.rows, y_margin, strip.height);
    const Stretch along = inside({strip.left, strip.columns}, x_margin, strip.width);
    const Stretch rows{y_margin, turn.rows.count}, columns{x_margin, strip.columns};
#pragma unroll 1
    for (int c = 0; c < kChannels; ++c) {
      Tile from{source.at(c, 0, 0), 0, source.row, source.pixel};
#pragma unroll 1
      for (int pass = 0; pass < 2 * pillow::kBoxPasses; ++pass) {
        const bool is_across = pass < pillow::kBoxPasses,
                   is_last = pass + 1 == 2 * pillow::kBoxPasses;
        const Tile to = is_last
                            ? Tile{canvas.at(c, -y_margin, -x_margin), 0, canvas.row, canvas.pixel}
                            : Tile{shared_address(tiling.own_offset + pass % 2 * patch_bytes(job)),
                                   0, kColumns + 2 * x_margin, 1};
        filter_box(job, is_across, from, to, is_last ? rows : down, is_across ? along : columns,
                   is_across ? along : down);
        from = to;
      }
    }
    return canvas;
  });
}

}  // namespace

cudaError_t run(const BoxBlurJob& job, Queue queue) {
  return with_grey_or_rgb(job, [&]<int kChannels>(Number<kChannels>) {
    const int y_margin = job.down.margin(), x_margin = job.across.margin();
    Tiling tiling(job, kChannels, 3, kColumns, 2 * patch_bytes(job));
    tiling.cut(job, lesser(tiling.fitting_rows(y_margin, x_margin), +kMaxTileRows));
    tiling.set_margins(y_margin, x_margin);
    return launch(box_blur_kernel<kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
