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

constexpr int kThreads = 128, kColumns = 64, kMaxTileRows = 32;
// Of each channel. It holds the taps of a tile at any angle, while the scale is near 1.
constexpr int kPatchBytes = 7040;

// The taps of a warp lie along a line, which `spans` so many bytes and rows. This picks the pitch
// at which the fewest of those rows share a bank.
TV_DEVICE int spread_pitch(int least, int most, Point<float> spans) {
  const int rows = lesser(int(fabsf(spans.y)), kWarp);
  const float drift = spans.x * rough_reciprocal(spans.y), width = fabsf(drift) + 3;
  int best = least, fewest = INT32_MAX;
#pragma unroll 1
  for (int pitch = least; pitch <= lesser(most, least + 3 * kChunkBytes); pitch += kChunkBytes) {
    int clashes = 0;
#pragma unroll 1
    for (int apart = 1; apart <= rows; ++apart) {
      const float turns = apart * (pitch + drift) / 128;
      if (fabsf(turns - rintf(turns)) * 128 < width) clashes += rows + 1 - apart;
    }
    if (clashes < fewest) best = pitch, fewest = clashes;
    if (clashes == 0) break;
  }
  return best;
}

// The corner of the rectangle that holds a tile's taps.
struct Patch {
  int top, left;
  bool fits;
};

template <class T, int kChannels, bool kMaps>
struct WarpBlock : Block<T, kChannels> {
  static constexpr bool kStages = sizeof(T) == 1 && !kMaps;
  using Block<T, kChannels>::reader, Block<T, kChannels>::strip;

  Warp warp;
  bool skips, stages;
  float fill[kChannels];
  Patch patches[kPlans];

  TV_DEVICE void prepare(const WarpJob& job, const Strip& own) {
    const View image = job.source[own.image];
    reader.open(image, own, Border::Constant);
    const Warp mapping(job.projection, job.parameters[own.image], image, own.height, own.width);
    warp = mapping, skips = job.skips(own.image);
    stages = kStages && mapping.is_affine() && job.filter != Filter::Bicubic;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fill[c] = job.fill(own.image)[own.channel + c];
  }

  // Every step of an affine position is monotonic, so a tile's corners bound it.
  TV_DEVICE void plan(int turn, Stretch outputs) {
    Range rows{outputs.first, outputs.count}, columns{strip.left, strip.columns};
    bool fits = skips;
    Point<float> step{};
    if (kStages && !skips && stages) {
      Point<float> low{INFINITY, INFINITY}, high{-INFINITY, -INFINITY};
      float distances = 0;
      TV_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const Point<float> at = warp.unbounded_position(columns[corner % 2 * (columns.length - 1)],
                                                        rows[corner / 2 * (rows.length - 1)]);
        if (corner < 2) step = {at.x - step.x, at.y - step.y};
        distances += fabsf(at.x) + fabsf(at.y);
        low = {fminf(low.x, at.x), fminf(low.y, at.y)};
        high = {fmaxf(high.x, at.x), fmaxf(high.y, at.y)};
      }
      const auto around = [](float first, float last) {
        return Range{int(floorf(first)), int(floorf(last)) + 2 - int(floorf(first))};
      };
      // Not if a position is a NaN, or too large for the taps' addresses.
      fits = distances < 0x1p21f;
      if (fits) rows = around(low.y, high.y), columns = around(low.x, high.x);
      fits = fits && int64_t(rows.length) * tile_row_bytes(columns.length, 1, 1) <= kPatchBytes;
    }
    patches[turn & (kPlans - 1)] = {rows.start, columns.start, fits};
    if (!fits) return;
    const float share = kWarp * rough_reciprocal(strip.columns);
    reader.plan(turn, rows, columns, [&](int pitch) {
      const int pixel = reader.source.image.is_interleaved(kChannels, 1) ? kChannels : 1;
      const int most = kStages && !skips ? pixel * kPatchBytes / rows.length : 0;
      return spread_pitch(pitch, most, {step.x * share * pixel, step.y * share});
    });
  }

  TV_DEVICE void request(int turn, int buffer) const {
    if (patches[turn & (kPlans - 1)].fits) reader.request(turn, buffer);
  }

  // A thread keeps to one column, so that its share of each position is worked out once.
  // `sample(row, column, bits)` makes a pixel. Without a canvas, that goes straight to the target.
  template <bool kMayStore, class Sample>
  TV_DEVICE void for_each_output(Stretch rows, const Tile& canvas, Sample sample) const {
    constexpr int kStep = kThreads / kColumns;
    const int column = thread_index() % kColumns, first = thread_index() / kColumns;
    if (column >= strip.columns) return;
    const float x = strip.left + column;
    const auto each_row = [&](auto put) {
      float row = rows.first + first;
#pragma unroll(kMayStore ? 2 : 1)
      for (uint32_t y = first; y < rows.count; y += kStep, row += kStep) {
        uint32_t bits[kChannels];
        sample(row, x, bits);
        put(y, bits);
      }
    };
    if (kMayStore && canvas.pixel == 0) {
      const View target = this->target.view();
      uint8_t* planes[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) planes[c] = target.at(c, rows.first + first, column);
      const int64_t step = kStep * target.row_stride;
      return each_row([&](int, const uint32_t (&bits)[kChannels]) {
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c)
          store_global<Storage<T>>(planes[c], bits[c]), planes[c] += step;
      });
    }
    each_row([&](int y, const uint32_t (&bits)[kChannels]) {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) canvas.bits<T>(c, y, column) = bits[c];
    });
  }

  template <int kTaps, bool kFills>
  TV_DEVICE void sample_patch(const Tile& patch, Stretch rows, const Tile& canvas) const {
    const Warp mapping = warp;
    const View image = reader.source.image;
    float fills[kChannels];
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fills[c] = fill[c];
    for_each_output<true>(rows, canvas, [&](float row, float column, uint32_t (&bits)[kChannels]) {
      const Point<float> at = mapping.unbounded_position(column, row);
      Footprint<float, kTaps> x(at.x, false), y(at.y, false);
      const float covered = kFills ? coverage(y, x, image) : 0;
      const Tile taps = patch.from(y.first, x.first);
      // A byte's bits are already a float, the subnormal byte * 2^-149, which a multiply-add takes
      // at full speed. Powers of two scale it back, so no tap needs a conversion.
      TV_UNROLL
      for (float& weight : y.weights) weight *= 0x1p120f;
      // A warp's interleaved taps seldom avoid each other's banks, so they take fewer, wider loads.
      const bool in_words = kTaps == 2 && !kFills && kChannels == 3 && taps.pixel == 3;
      uint32_t words[kTaps][2];
      TV_UNROLL
      for (int j = 0; j < kTaps * in_words; ++j) load_words<6>(taps.at(0, j, 0), words[j]);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const auto tap = [&](int j, int i) -> uint32_t {
          const int byte = 3 * i + c;
          return in_words ? __byte_perm(words[j][byte / 4], 0, 0x4440 + byte % 4)
                          : taps.bits<T>(c, j, i);
        };
        const auto subnormal = [&](int j, int i) { return bit_cast<float>(tap(j, i)); };
        const float value = kTaps == 1 ? float(tap(0, 0)) : interpolate(y, x, subnormal) * 0x1p29f;
        bits[c] = kFills       ? nearest_level(with_fill<kTaps>(value, covered, fills[c]))
                  : kTaps == 1 ? tap(0, 0)
                               : nearest_level(value);
      }
    });
  }

  TV_DEVICE void sample_patch(const WarpJob& job, Tile patch, Stretch rows,
                              const Tile& canvas) const {
    // Zeros need no fill, except for torchvision's second weighing of the edge.
    bool fills = job.has_fill && job.filter == Filter::Bilinear;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fills |= job.has_fill && fill[c] != 0;
    if (job.filter != Filter::Bilinear) {
      return fills ? sample_patch<1, true>(patch, rows, canvas)
                   : sample_patch<1, false>(patch, rows, canvas);
    }
    if (fills) return sample_patch<2, true>(patch, rows, canvas);
    with_layout<T, kChannels>(patch,
                              [&](const Tile& own) { sample_patch<2, false>(own, rows, canvas); });
  }

  template <int kTaps>
  TV_DEVICE void sample_image(const WarpJob& job, Stretch rows, const Tile& canvas) const {
    const View& image = reader.source.image;
    const Border border = kMaps ? job.border : Border::Constant;
    const bool has_fill = !kMaps && job.has_fill;
    for_each_output<false>(rows, canvas, [&](float row, float column, uint32_t (&bits)[kChannels]) {
      Point<float> shift{};
      if (warp.displaces()) {
        const auto* pair = reinterpret_cast<const uint8_t*>(job.pair_at(strip.image, row, column));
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
        bits[0] = filtered_bits<T>(has_fill ? with_fill<kTaps>(value, covered, fill[c]) : value);
        rotate<1>(bits);
      }
    });
  }
};

template <class T, int kChannels, bool kMaps>
__global__ void __launch_bounds__(kThreads, resident(sizeof(T) == 1 && !kMaps ? 6 : 4))
    warp_kernel(const __grid_constant__ WarpJob job, const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  auto& block = block_state<WarpBlock<T, kChannels, kMaps>>();
  if (leads_warp(kSourceWarp)) block.prepare(job, tiling.strip(job));
  block.open(job, tiling);
  block.walk(tiling, block, [&](const Turn& turn) {
    const Patch patch = block.patches[turn.index & (kPlans - 1)];
    const Tile canvas = patch.fits && block.target.is_direct(block.program)
                            ? Tile{}
                            : block.target.canvas(turn.rows, turn.spare);
    if (patch.fits) {
      const Tile tile = block.reader.complete(turn.index, turn.buffer);
      if (!block.kStages || block.skips) return tile;
      if constexpr (sizeof(T) == 1 && !kMaps)
        block.sample_patch(job, tile.from(-patch.top, -patch.left), turn.rows, canvas);
    } else {
      with_taps(job.filter, [&](auto taps) {
        block.template sample_image<decltype(taps)::value>(job, turn.rows, canvas);
      });
    }
    if (canvas.pixel != 0) block_barrier();
    return canvas;
  });
}

template <class T, int kChannels, bool kMaps>
cudaError_t warp(const WarpJob& job, Queue queue) {
  Tiling tiling(job, kChannels, 6, kColumns);
  tiling.cut(job, sizeof(T) == 1 ? kMaxTileRows : kMaxTileRows / 2, 3);
  if (WarpBlock<T, kChannels, kMaps>::kStages) tiling.set_first_buffer(kChannels * kPatchBytes);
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
