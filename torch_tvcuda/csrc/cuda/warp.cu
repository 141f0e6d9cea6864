// Affine, perspective and elastic warps, and maps. Each thread works out its own positions in
// registers; texture filtering's 8-bit fractions would not match torchvision.
//
// An affine warp of uint8 copies the rectangle that holds a tile's taps to shared memory, zeros
// around the image included, so no tap needs a check. The rest, and rectangles too large, load
// their taps singly through the cache. Both take the same steps, and give the same bits.
// Limited by: the number of taps.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 128, kColumns = 64, kMaxTileRows = 32, kMaxTiles = 8;
// Holds the taps of a tile at any angle, while the scale is near 1.
constexpr int kPatchBytes = 7168;

template <class T, int kChannels>
struct Patch {
  Columns<T, kChannels> columns;
  Range rows;
  int left;
  bool fits;
};

template <class T, int kChannels, bool kMaps>
struct WarpBlock : Writer<T, kChannels> {
  static constexpr bool kStages = sizeof(T) == 1 && !kMaps;
  using Patches = Patch<T, kChannels>[kMaxTiles];

  Source<T, kChannels> source;
  Warp warp;
  bool skips;
  float fill[kChannels];

  // A lane for each tile of the strip. Every step of an affine position is monotonic, so a tile's
  // corners bound it.
  TV_DEVICE void prepare(const WarpJob& job, const Tiling& tiling) {
    const Strip strip = tiling.strip(job);
    const auto own = whole_source<T, kChannels>(job.source[strip.image], strip, Border::Constant);
    const Warp mapping(job.projection, job.parameters[strip.image], own.image, strip.height,
                       strip.width);
    const bool copies = job.skips(strip.image);
    if (own_lane() == 0) {
      source = own, warp = mapping, skips = copies;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) fill[c] = job.fill(strip.image)[strip.channel + c];
    }
    const int top = strip.top + own_lane() * tiling.tile_rows;
    if (top >= strip.bottom || strip.is_empty()) return;
    Range rows{top, lesser(tiling.tile_rows, strip.bottom - top)}, columns{strip.left, strip.columns};
    bool fits = copies;
    if (kStages && !copies && mapping.is_affine() && job.filter != Filter::Bicubic) {
      Point<float> low{INFINITY, INFINITY}, high{-INFINITY, -INFINITY};
      TV_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const Point<float> at = mapping.affine_position<float>(
            columns[corner % 2 * (columns.length - 1)], rows[corner / 2 * (rows.length - 1)]);
        low = {fminf(low.x, at.x), fminf(low.y, at.y)};
        high = {fmaxf(high.x, at.x), fmaxf(high.y, at.y)};
      }
      const auto around = [](float first, float last) {
        return Range{int(floorf(first)), int(floorf(last)) + 2 - int(floorf(first))};
      };
      rows = around(low.y, high.y), columns = around(low.x, high.x);
      fits = mapping.is_tame() && int64_t(rows.length) * tile_row_bytes(columns.length, 1, 1) <=
                                      kPatchBytes;
    }
    (*shared_at<Patches>(tiling.own_offset))[own_lane()] = {{own, columns}, rows, columns.start, fits};
  }

  // A thread keeps to one column, so that its share of each position is worked out once.
  template <class Visitor>
  TV_DEVICE void for_each_output(Stretch rows, const Tile& canvas, Visitor visit) const {
    constexpr int kStep = kThreads / kColumns;
    const int column = threadIdx.x % kColumns, first = threadIdx.x / kColumns;
    if (column >= this->strip.columns) return;
    const int x = this->strip.left + column;
    Tile to = canvas.from(first, column);
#pragma unroll 1
    for (int y = rows.first + first; y < rows.end(); y += kStep, to = to.from(kStep, 0))
      visit(y, x, to);
  }

  template <int kTaps, bool kFills>
  TV_DEVICE void sample_patch(const Tile& patch, Stretch rows, const Tile& canvas) const {
    const Warp mapping = warp;
    const View image = source.image;
    float fills[kChannels];
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fills[c] = fill[c];
    for_each_output(rows, canvas, [&](int row, int column, const Tile& to) {
      const Point<float> at = mapping.affine_position<float>(column, row);
      Footprint<float, kTaps> x(at.x, false), y(at.y, false);
      const float covered = kFills ? coverage(y, x, image) : 0;
      const Tile taps = patch.from(y.first, x.first);
      // A byte's bits are already a float, the subnormal byte * 2^-149, which a multiply-add takes
      // at full speed. Powers of two scale it back, so no tap needs a conversion.
      TV_UNROLL
      for (float& weight : y.weights) weight *= 0x1p120f;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const auto tap = [&](int j, int i) -> uint32_t { return taps.bits<T>(c, j, i); };
        const float value =
            kTaps == 1 ? float(tap(0, 0))
                       : interpolate(y, x, [&](int j, int i) { return bit_cast<float>(tap(j, i)); }) *
                             0x1p29f;
        to.bits<T>(c, 0, 0) =
            filtered_bits<T>(kFills ? with_fill<kTaps>(value, covered, fills[c]) : value);
      }
    });
  }

  TV_DEVICE void sample_patch(const WarpJob& job, Tile patch, Stretch rows, const Tile& canvas) const {
    // Zeros need no fill, except for torchvision's second weighing of the edge.
    bool fills = job.has_fill && job.filter == Filter::Bilinear;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fills |= job.has_fill && fill[c] != 0;
    if (job.filter != Filter::Bilinear) {
      return fills ? sample_patch<1, true>(patch, rows, canvas)
                   : sample_patch<1, false>(patch, rows, canvas);
    }
    if (fills) return sample_patch<2, true>(patch, rows, canvas);
    // With constant pitches, most taps share their address with another.
    if (kChannels > 1 && patch.pixel > 1)
      return sample_patch<2, false>({patch.origin, 1, patch.row, kChannels}, rows, canvas);
    sample_patch<2, false>({patch.origin, patch.plane, patch.row, 1}, rows, canvas);
  }

  template <int kTaps>
  TV_DEVICE void sample_image(const WarpJob& job, Stretch rows, const Tile& canvas) const {
    const View& image = source.image;
    const Border border = kMaps ? job.border : Border::Constant;
    const bool has_fill = !kMaps && job.has_fill;
    for_each_output(rows, canvas, [&](int row, int column, const Tile& to) {
      Point<float> shift{};
      if (warp.displaces()) {
        const auto* pair = reinterpret_cast<const uint8_t*>(job.pair_at(this->strip.image, row, column));
        shift = {load_global<float>(pair), load_global<float>(pair + sizeof(float))};
      }
      const Point<float> at = warp.position<float>(column, row, shift);
      const Footprint<float, kTaps> x(at.x, kMaps), y(at.y, kMaps);
      const float covered = has_fill ? coverage(y, x, image) : 0;
      int ys[kTaps], xs[kTaps];
      TV_UNROLL
      for (int k = 0; k < kTaps; ++k) {
        ys[k] = apply_border(border, int(y.first) + k, image.height);
        xs[k] = apply_border(border, int(x.first) + k, image.width);
      }
      // All 48 taps of a bicubic pixel would not fit the registers.
#pragma unroll(kTaps == 4 ? 1 : kChannels)
      for (int c = 0; c < kChannels; ++c) {
        const float value = interpolate(y, x, [&](int j, int i) {
          if ((ys[j] | xs[i]) < 0) return kMaps ? fill[c] : 0.f;
          return decode<T, float>(load_global<Storage<T>>(image.at(c, ys[j], xs[i])));
        });
        to.bits<T>(c, 0, 0) =
            filtered_bits<T>(has_fill ? with_fill<kTaps>(value, covered, fill[c]) : value);
      }
    });
  }
};

template <class T, int kChannels, bool kMaps>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 1 && !kMaps ? 6 : 4)
    warp_kernel(const __grid_constant__ WarpJob job, const __grid_constant__ Tiling tiling) {
  using Block = WarpBlock<T, kChannels, kMaps>;
  Block& block = block_state<Block>();
  if (own_warp() == kSourceWarp) block.prepare(job, tiling);
  block.open(job, tiling);
  const Patch<T, kChannels>* next = shared_at<Patch<T, kChannels>>(tiling.own_offset);
  block.walk(
      tiling,
      [&](Stretch, int buffer) {
        if (next->fits) next->columns.request(block.source, next->rows, buffer);
      },
      [&](Stretch rows, int buffer, int spare) {
        const Patch<T, kChannels>& patch = *next++;
        const Tile canvas = block.target.canvas(rows, spare);
        if (patch.fits) {
          const Tile tile = patch.columns.complete(block.source, patch.rows, buffer);
          if (!Block::kStages || block.skips) return tile;
          if constexpr (Block::kStages)
            block.sample_patch(job, tile.from(-patch.rows.start, -patch.left), rows, canvas);
        } else {
          with_taps(job.filter, [&](auto taps) {
            block.template sample_image<decltype(taps)::value>(job, rows, canvas);
          });
        }
        block_barrier();
        return canvas;
      });
}

template <class T, int kChannels, bool kMaps>
cudaError_t warp(const WarpJob& job, Queue queue) {
  using Block = WarpBlock<T, kChannels, kMaps>;
  Tiling tiling(job, kChannels, kColumns, sizeof(typename Block::Patches));
  constexpr int kTileRows = sizeof(T) == 1 ? kMaxTileRows : kMaxTileRows / 2;
  tiling.cut(job, kTileRows, 28, kMaxTiles * kTileRows);
  if (Block::kStages) tiling.set_first_buffer(kChannels * kPatchBytes);
  return launch(warp_kernel<T, kChannels, kMaps>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                queue.stream, job, tiling);
}

}  // namespace

cudaError_t run(const WarpJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    return job.projection == Projection::Map ? warp<T, kChannels, true>(job, queue)
                                             : warp<T, kChannels, false>(job, queue);
  });
}

}  // namespace tvcuda::cuda
