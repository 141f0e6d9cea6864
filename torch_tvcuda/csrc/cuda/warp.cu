// Affine, perspective and elastic warps, and maps. Each thread works out its own positions in
// registers, and loads the taps through the cache; texture filtering's 8-bit fractions would not
// match torchvision. Limited by: the number of loads, which are single elements.
#include "epilogue.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kRows = 4;

template <class T, int kChannels>
struct WarpBlock {
  using Finish = Epilogue<T, kChannels, kRows>;

  Finish epilogue;
  View source;
  Warp warp;
  bool skips;
  float fill[kChannels];

  TV_DEVICE WarpBlock(const WarpJob& job, const Strip& strip)
      : epilogue(job, strip),
        source(job.source[strip.image]),
        warp(job.projection, job.parameters[strip.image], source, strip.height, strip.width),
        skips(job.skips(strip.image)) {
    source.data = source.at(strip.channel, 0, 0);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fill[c] = job.fill(strip.image)[strip.channel + c];
  }

  template <int kTaps>
  TV_DEVICE void sample(Point<float> at, bool has_fill, uint32_t* pixel) const {
    const Footprint<float, kTaps> x(at.x, false), y(at.y, false);
    const float covered = has_fill ? coverage(y, x, source) : 0;
    const int64_t corner = int(y.first) * source.row_stride + int(x.first) * source.column_stride;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const float value = interpolate(y, x, [&](int j, int i) {
        const bool inside = y.is_inside(j, source.height) & x.is_inside(i, source.width);
        return inside ? decode<T, float>(load_global<Storage<T>>(source.at(c, j, i) + corner))
                      : 0.f;
      });
      pixel[c] = quantize<T>(has_fill ? with_fill<kTaps>(value, covered, fill[c]) : value);
    }
  }

  template <int kTaps>
  TV_DEVICE void sample_map(Point<float> at, Border border, uint32_t* pixel) const {
    const Footprint<float, kTaps> x(at.x, true), y(at.y, true);
    int rows[kTaps], columns[kTaps];
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = apply_border(border, int(y.first) + k, source.height);
      columns[k] = apply_border(border, int(x.first) + k, source.width);
    }
    uint32_t values[kChannels] = {};
    // All 48 taps of a bicubic pixel would not fit the registers.
#pragma unroll(kTaps == 4 ? 1 : kChannels)
    for (int c = 0; c < kChannels; ++c) {
      values[0] = quantize<T>(interpolate(y, x, [&](int j, int i) {
        if (rows[j] == kOutside || columns[i] == kOutside) return fill[c];
        return decode<T, float>(load_global<Storage<T>>(source.at(c, rows[j], columns[i])));
      }));
      rotate<1>(values);
    }
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) pixel[c] = values[c];
  }
};

template <class T, int kChannels, bool kMaps>
__global__ void __launch_bounds__(kThreads, 2)
    warp_kernel(const __grid_constant__ WarpJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  const auto& block =
      shared_by_block([&] { return WarpBlock<T, kChannels>(job, tiling.strip(job)); });
  const Strip& strip = block.epilogue.strip;
  const int x = strip.left + lesser(own_column(), strip.columns - 1);
  block.epilogue.tabulate();
  for (int top = strip.top; top < strip.bottom; top += 2 * kRows) {
    uint32_t tile[kRows * kChannels] = {};
#pragma unroll 1
    for (int row = 0; row < kRows; ++row) {
      const int y = lesser(top + own_row(kRows) + row, strip.bottom - 1);
      Point<float> shift{};
      if (block.warp.displaces()) {
        const auto* pair = reinterpret_cast<const uint8_t*>(job.pair_at(strip.image, y, x));
        shift = {load_global<float>(pair), load_global<float>(pair + sizeof(float))};
      }
      const Point<float> at =
          block.skips ? Point<float>{float(x), float(y)} : block.warp.position(float(x), y, shift);
      with_taps(block.skips ? Filter::Nearest : job.filter, [&](auto taps) {
        if constexpr (kMaps)
          return block.template sample_map<decltype(taps)::value>(at, job.border, tile);
        block.template sample<decltype(taps)::value>(at, job.has_fill, tile);
      });
      rotate<kChannels>(tile);
    }
    block.epilogue.finish(tile, top);
  }
}

}  // namespace

cudaError_t run(const WarpJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    const Tiling tiling(job, kChannels);
    const bool maps = job.projection == Projection::Map;
    return launch(maps ? warp_kernel<T, kChannels, true> : warp_kernel<T, kChannels, false>,
                  tiling.blocks(job), kThreads,
                  WarpBlock<T, kChannels>::Finish::shared_bytes(job, 0), queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
