// Affine, perspective and elastic warps, and maps. Each thread works out its own positions in
// registers; texture filtering's 8-bit fractions would not match torchvision.
//
// For uint8, each warp finds the rectangle that holds its taps, and copies that to shared memory in
// chunks. Floats, and rectangles too large for it, load their taps singly through the cache.
// Limited by: the number of taps.
#include "epilogue.cuh"
#include "patch.cuh"

namespace tvcuda::cuda {
namespace {

template <class T, int kChannels, bool kMaps>
class WarpBlock {
 public:
  static constexpr bool kStages = sizeof(T) == 1;
  static constexpr int kRows = kStages ? 8 : 4;
  using Finish = Epilogue<T, kChannels, kRows>;

  TV_DEVICE WarpBlock(const WarpJob& job, const Strip& strip)
      : epilogue_(job, strip),
        source_(job.source[strip.image], whole(job.source[strip.image]), {}, strip),
        warp_(job.projection, job.parameters[strip.image], source_.image, strip.height,
              strip.width),
        skips_(job.skips(strip.image)),
        filter_(skips_ ? Filter::Nearest : job.filter) {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fill_[c] = job.fill(strip.image)[strip.channel + c];
  }

  TV_DEVICE void run(const WarpJob& job) const {
    epilogue_.tabulate();
    for (int top = epilogue_.strip.top; top < epilogue_.strip.bottom; top += 2 * kRows) {
      uint32_t tile[kRows * kChannels];
      if (!sample_staged(job, top, tile)) {
        sample_rows(job, top, tile, [&](int c, int row, int column) -> uint32_t {
          return load_global<Storage<T>>(source_.image.at(source_.channel + c, row, column));
        });
      }
      epilogue_.finish(tile, top);
    }
  }

 private:
  TV_DEVICE Point<float> position(const WarpJob& job, int top, int row) const {
    const Strip& strip = epilogue_.strip;
    const int x = strip.left + lesser(own_column(), strip.columns - 1);
    const int y = lesser(top + own_row(kRows) + row, strip.bottom - 1);
    Point<float> shift{};
    if (warp_.displaces()) {
      const auto* pair = reinterpret_cast<const uint8_t*>(job.pair_at(strip.image, y, x));
      shift = {load_global<float>(pair), load_global<float>(pair + sizeof(float))};
    }
    return skips_ ? Point<float>{float(x), float(y)} : warp_.position(float(x), y, shift);
  }

  // The pixels of an axis that the warp's taps read, if they are one stretch; or else all.
  TV_DEVICE Range reached(float low, float high, Border border, int side) const {
    const int margin = filter_ == Filter::Bicubic;
    const int first = int(floorf(warp_least(low))) - margin;
    const int last = int(floorf(-warp_least(-high))) + 1 + margin;
    if (border > Border::Edge && (first < 0 || last >= side)) return {0, side, false};
    return {clamp(first, 0, side - 1), clamp(last, 0, side - 1) - clamp(first, 0, side - 1) + 1,
            false};
  }

  // Every thread must call this.
  TV_DEVICE bool sample_staged(const WarpJob& job, int top,
                               uint32_t (&tile)[kRows * kChannels]) const {
    if constexpr (kStages) {
      Point<float> low{INFINITY, INFINITY}, high{-INFINITY, -INFINITY};
#pragma unroll 1
      for (int row = 0; row < kRows; ++row) {
        const Point<float> at = position(job, top, row);
        low = {fminf(low.x, at.x), fminf(low.y, at.y)},
        high = {fmaxf(high.x, at.x), fmaxf(high.y, at.y)};
      }
      const Range rows = reached(low.y, high.y, border(job), source_.image.height);
      const Range columns = reached(low.x, high.x, border(job), source_.image.width);
      const Patch<kChannels> patch(source_, rows, columns, Finish::kStagingOffset);
      block_barrier();
      if (patch.fits()) patch.load();
      block_barrier();
      if (patch.fits()) sample_rows(job, top, tile, patch.reader());
      return patch.fits();
    } else {
      return false;
    }
  }

  template <class Reader>
  TV_DEVICE void sample_rows(const WarpJob& job, int top, uint32_t (&tile)[kRows * kChannels],
                             Reader read) const {
    // A pixel of bytes waits in one register.
    constexpr int kWords = kStages ? 1 : kChannels;
    uint32_t words[kRows * kWords] = {};
#pragma unroll 1
    for (int row = 0; row < kRows; ++row) {
      uint32_t pixel[kChannels] = {};
      const Point<float> at = position(job, top, row);
      with_taps(filter_, [&](auto taps) { sample<decltype(taps)::value>(job, at, read, pixel); });
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        if (kStages && c > 0)
          words[0] |= pixel[c] << 8 * c;
        else
          words[c] = pixel[c];
      }
      rotate<kWords>(words);
    }
    TV_UNROLL
    for (int i = 0; i < kRows * kChannels; ++i)
      tile[i] =
          kStages ? words[i / kChannels] >> 8 * (i % kChannels) & 255 : words[i % (kRows * kWords)];
  }

  template <int kTaps, class Reader>
  TV_DEVICE void sample(const WarpJob& job, Point<float> at, Reader read,
                        uint32_t (&pixel)[kChannels]) const {
    const View& image = source_.image;
    const Footprint<float, kTaps> x(at.x, kMaps), y(at.y, kMaps);
    const bool has_fill = !kMaps && job.has_fill;
    const float covered = has_fill ? coverage(y, x, image) : 0;
    int rows[kTaps], columns[kTaps];
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = apply_border(border(job), int(y.first) + k, image.height);
      columns[k] = apply_border(border(job), int(x.first) + k, image.width);
    }
    // All 48 taps of a bicubic pixel would not fit the registers.
#pragma unroll(kTaps == 4 ? 1 : kChannels)
    for (int c = 0; c < kChannels; ++c) {
      const float value = interpolate(y, x, [&](int j, int i) {
        if ((rows[j] | columns[i]) < 0) return kMaps ? fill_[c] : 0.f;
        return decode<T, float>(read(c, rows[j], columns[i]));
      });
      pixel[0] = quantize<T>(has_fill ? with_fill<kTaps>(value, covered, fill_[c]) : value);
      rotate<1>(pixel);
    }
  }

  static TV_DEVICE Border border(const WarpJob& job) {
    return kMaps ? job.border : Border::Constant;
  }

  Finish epilogue_;
  Source<T, kChannels> source_;
  Warp warp_;
  bool skips_;
  Filter filter_;
  float fill_[kChannels];
};

template <class T, int kChannels, bool kMaps>
__global__ void __launch_bounds__(kThreads, 2)
    warp_kernel(const __grid_constant__ WarpJob job, const Tiling tiling) {
  if (tiling.idles(job)) return;
  shared_by_block([&] { return WarpBlock<T, kChannels, kMaps>(job, tiling.strip(job)); }).run(job);
}

}  // namespace

cudaError_t run(const WarpJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    using Block = WarpBlock<T, kChannels, false>;
    const Tiling tiling(job, kChannels);
    const bool maps = job.projection == Projection::Map;
    return launch(maps ? warp_kernel<T, kChannels, true> : warp_kernel<T, kChannels, false>,
                  tiling.blocks(job), kThreads,
                  Block::Finish::shared_bytes(job, Block::kStages * Patch<kChannels>::kBlockBytes),
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
