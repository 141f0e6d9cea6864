// Pillow's affine and perspective warps, and its nearest resize, which is one of them. Each thread
// works out its own positions, and loads its taps singly through the cache.
// Limited by: the number of taps, and on small cards by arithmetic in double.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 128, kColumns = 64, kMaxTileRows = 32;

template <int kChannels>
struct PillowWarpBlock : Writer<uint8_t, kChannels> {
  using Way = pillow::Warp::Way;
  using Writer<uint8_t, kChannels>::strip;

  Source<uint8_t, kChannels> source;
  pillow::Warp warp;
  bool skips;
  int columns[kColumns], rows[kMaxTileRows];  // of the source, where positions are stepped

  // Nothing is fetched ahead.
  TV_DEVICE void plan(int, Stretch) const {}
  TV_DEVICE void request(int, int) const {}

  TV_DEVICE void prepare(const PillowWarpJob& job, const Strip& own) {
    const View image = job.source[own.image];
    const pillow::Warp mapping(job.projection, job.filter, job.parameters[own.image]);
    source = {image, whole(image), own.channel, job.fill(own.image)};
    warp = mapping, skips = job.skips(own.image);
    if (mapping.way() == Way::Stepped)
      mapping.stepped(false, {own.left, own.columns}, image.width,
                      [&](int x, int column) { columns[x] = column; });
  }

  // Every thread must call this.
  TV_DEVICE void make(Filter filter, Stretch wanted, const Tile& canvas) {
    if (skips) {
      return copy(wanted, canvas,
                  [&](int y, int x) { return Point<int>{strip.left + x, wanted.first + y}; });
    }
    if (warp.way() == Way::Stepped) {
      if (own_thread() == 0)
        warp.stepped(true, wanted, source.image.height, [&](int y, int row) { rows[y] = row; });
      block_barrier();
      return copy(wanted, canvas, [&](int y, int x) { return Point<int>{columns[x], rows[y]}; });
    }
    if (warp.way() == Way::Fixed) {
      const Point<pillow::Warp::Line> lines = warp.fixed();
      return copy(wanted, canvas, [&](int y, int x) {
        const uint32_t column = strip.left + x, row = wanted.first + y;
        return Point<int>{int(lines.x.index(column, row)), int(lines.y.index(column, row))};
      });
    }
    with_taps(filter, [&](auto taps) { sample<decltype(taps)::value>(wanted, canvas); });
  }

 private:
  template <class Locate>
  TV_DEVICE void copy(Stretch wanted, const Tile& canvas, Locate locate) const {
    const View& image = source.image;
    for_each_pixel(wanted.count, strip.columns, [&](int y, int x) {
      const Point<int> at = locate(y, x);
      const bool is_inside = uint32_t(at.x) < image.width && uint32_t(at.y) < image.height;
      uint32_t levels[kChannels];
      source.load(is_inside ? image.at(0, at.y, at.x) : nullptr, is_inside, levels);
      Piece<1>{y, x}.store<kChannels>(canvas, 0, levels);
    });
  }

  template <int kTaps>
  TV_DEVICE void sample(Stretch wanted, const Tile& canvas) const {
    const View& image = source.image;
    for_each_pixel(wanted.count, strip.columns, [&](int y, int x) {
      const Point<double> at = warp.exact<double>(strip.left + x, wanted.first + y);
      if (!(at.x >= 0 && at.x < image.width && at.y >= 0 && at.y < image.height))
        return Piece<1>{y, x}.store<kChannels>(canvas, 0, source.fill);
      const pillow::Footprint<double, kTaps> across(at.x), down(at.y);
      const int left = across.first, top = down.first;
#pragma unroll 1
      for (int c = 0; c < kChannels; ++c) {
        double values[kTaps];
        TV_UNROLL
        for (int j = 0; j < kTaps; ++j) {
          int levels[kTaps];
          TV_UNROLL
          for (int i = 0; i < kTaps; ++i) {
            levels[i] = load_global<uint8_t>(image.at(c, clamp(top + j, 0, image.height - 1),
                                                      clamp(left + i, 0, image.width - 1)));
          }
          values[j] = pillow::Polynomial(levels).at(across.fraction, [](int own) { return own; });
        }
        canvas.bits<uint8_t>(c, y, x) =
            clamp(int(pillow::between_rows(values, down.fraction)), 0, 255);
      }
    });
  }
};

template <int kChannels>
__global__ void __launch_bounds__(kThreads, resident(4))
    pillow_warp_kernel(const __grid_constant__ PillowWarpJob job,
                       const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  auto& block = block_state<PillowWarpBlock<kChannels>>();
  if (leads_warp(kSourceWarp)) block.prepare(job, tiling.strip(job));
  block.open(job, tiling);
  block.walk(tiling, block, [&](const Turn& turn) {
    const Tile canvas = block.target.canvas(turn.rows, turn.spare);
    block.make(job.filter, turn.rows, canvas);
    block_barrier();
    return canvas;
  });
}

}  // namespace

cudaError_t run(const PillowWarpJob& job, Queue queue) {
  return with_grey_or_rgb(job, [&]<int kChannels>(Number<kChannels>) {
    Tiling tiling(job, kChannels, 4, kColumns);
    tiling.cut(job, kMaxTileRows, 3);
    return launch(pillow_warp_kernel<kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
