// Gaussian blur. The radii and the dtype choose between two kernels, and nothing else does.
//
// uint8 with up to 25 taps runs on the tensor cores: see blur_bytes.cuh. The rest runs in float32:
//
//   1. A thread filters a column of 8 rows down, from global memory into shared memory.
//   2. A thread filters 8 pixels of a row across, into the canvas.
//
// Limited by: shared memory's banks for the first, multiply-adds for the second.
#include "blur_bytes.cuh"
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

struct Axes {
  Gaussian y, x;

  TV_DEVICE Axes(const BlurJob& job, const Strip& strip)
      : y(strip.height, !job.skips(strip.image) * job.y_radius, job.parameters[strip.image][0],
          job.source.dtype),
        x(strip.width, !job.skips(strip.image) * job.x_radius, job.parameters[strip.image][1],
          job.source.dtype) {}
};

constexpr int kMaxByteWarps = 8, kByteResident = 2;
constexpr int kMostPadding = 2 * kChunkBytes, kMaxTileRows = 128;

struct ByteTables {
  ByteWeights weights;
  uint8_t rows[kMaxTileRows + 3 * kGroup];  // of the fetched tile, counting from the top margin
};

// Only pixels of the image are fetched. The margins beside it are copied from those, and the
// filter itself finds the rows for those above and below.
template <int kChannels>
struct ByteBlock : Block<uint8_t, kChannels> {
  using Block<uint8_t, kChannels>::reader, Block<uint8_t, kChannels>::strip;

  int tile_rows, row_table;

  TV_DEVICE bool blurs() const { return reader.y_margin > 0 || reader.x_margin > 0; }
  // With few taps, an output's rows lie in two groups instead of four.
  TV_DEVICE bool is_short() const {
    return 2 * reader.x_margin <= kBand && 2 * reader.y_margin <= kGroup;
  }

  // The rows that a tile adds to those which the warps hold, and any that they reflect.
  TV_DEVICE Range fetched(Stretch rows) const {
    if (!blurs()) return {rows.first, rows.count};
    const int held = (is_short() ? 1 : 3) * kGroup, top = rows.first - reader.y_margin;
    const int last = top + held + round_up(rows.count, +kGroup) - 1;
    const int lowest =
        lesser(rows.first == strip.top ? top : top + held, 2 * strip.height - 2 - last);
    const int first = clamp(lowest, greater(top, 0), strip.height - 1);
    return {first, lesser(last + 1, strip.height) - first};
  }

  TV_DEVICE void plan(int turn, Stretch rows) {
    // Eight rows are read at once, and must not start in the same few banks.
    const auto padded = [&](int pitch) {
      for (int i = 0; i < 2 && reader.x_margin > 0 && (pitch + 10) % 64 <= 20; ++i)
        pitch += kChunkBytes;
      return pitch;
    };
    reader.plan(turn, fetched(rows), reader.columns, padded, false);
  }

  TV_DEVICE void request(int turn, int buffer) const {
    reader.request(turn, buffer);
    if (!blurs()) return;
    const int top = strip.top + turn * tile_rows;
    const Range own = fetched({top, lesser(tile_rows, strip.bottom - top)});
#pragma unroll 1
    for (int i = own_thread(); i < tile_rows + 3 * kGroup; i += block_threads()) {
      const int row = apply_border(Border::Reflect, top - reader.y_margin + i, strip.height);
      at_address<uint8_t>(row_table + i)[0] = lesser<uint32_t>(row - own.start, own.length - 1);
    }
  }

  TV_DEVICE void reflect_sides(const Tile& tile, int rows) const {
    const Range columns = reader.columns;
    const int before = greater(-columns.start, 0);
    const int after = greater(columns.start + columns.length - strip.width, 0);
    if (before + after == 0) return;
    const Divider width(before + after);
    const int first = width.quotient(own_thread()), step = width.quotient(block_threads());
    if (const int i = own_thread() - first * width.divisor; first < step && i < before + after) {
      const int x = i < before ? i : columns.length - 1 - (i - before);
      const int twin =
          apply_border(Border::Reflect, columns.start + x, strip.width) - columns.start;
      const int distance = (twin - x) * tile.pixel;
#pragma unroll 1
      for (int at = tile.at(0, first, x); at < tile.at(0, rows, x); at += step * tile.row) {
        uint8_t levels[kChannels];
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c)
          levels[c] = *at_address<uint8_t>(at + c * tile.plane + distance);
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) *at_address<uint8_t>(at + c * tile.plane) = levels[c];
      }
    }
    block_barrier();
  }
};

// On small cards a block of RGB has half the warps, so it may have twice the registers.
template <int kChannels>
__global__ void __launch_bounds__(kMaxByteWarps* kWarp,
                                  resident(kByteResident, 1 + (kChannels == 1)))
    blur_bytes_kernel(const __grid_constant__ BlurJob job, const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  auto& block = block_state<ByteBlock<kChannels>>();
  if (leads_warp(kSourceWarp) || own_warp() == kFamilyWarp) {
    const Strip strip = tiling.strip(job);
    const View image = job.source[strip.image];
    const Axes axes(job, strip);
    if (own_warp() == kFamilyWarp) {
      shared_at<ByteWeights>(tiling.own_offset)->fill(axes.y, axes.x);
    } else {
      block.reader.open(image, strip, Border::Reflect, axes.y.radius, axes.x.radius);
      block.tile_rows = tiling.tile_rows;
      block.row_table = shared_address(tiling.own_offset + offsetof(ByteTables, rows));
    }
  }
  block.open(job, tiling);
  auto& reader = block.reader;
  HeldRows<kChannels> held{};
  block.walk(tiling, block, [&](const Turn& turn) {
    const Tile from = reader.complete(turn.index, turn.buffer);
    if (!block.blurs()) return from;
    block.reflect_sides(from, reader.fetches[turn.index & (kPlans - 1)].rows());
    const int rows = turn.rows.count;
    const Tile to = block.target.canvas({turn.rows.first, round_up(rows, +kGroup)}, turn.spare);
    with_layout<uint8_t, kChannels>(to, [&](const Tile& canvas) {
      const auto blur = [&](auto kernel) {
        kernel.run(shared_address(tiling.own_offset), from, block.row_table, canvas, rows,
                   block.strip.columns, turn.index == 0, held);
      };
      block.is_short() ? blur(ByteBlur<kChannels, 2, 2>{}) : blur(ByteBlur<kChannels, 3, 4>{});
    });
    block_barrier();
    return to;
  });
}

// A warp has one piece of each tile's rows. With little shared memory, tiles of RGB are narrower so
// that they can be tall.
template <int kChannels>
cudaError_t blur_on_tensor_cores(const BlurJob& job, Queue queue) {
  const bool is_tight = kChannels > 1 && Card().shared_share(2) < 80 * 1024;
  const int most_columns = kMaxByteWarps * kPiece / (1 + is_tight);
  Tiling tiling(job, kChannels, kByteResident, most_columns, sizeof(ByteTables));
  tiling.padding = kMostPadding;
  tiling.cut(
      job,
      lesser(tiling.fitting_rows(kMaxByteRadius, job.x_radius), kMaxTileRows) / kGroup * kGroup,
      job.modes.fields ? 2 : 1, kMaxSide, kGroup);
  tiling.set_margins(kMaxByteRadius, job.x_radius);
  const int warps = divide_up(tiling.columns, +kPiece);
  return launch(blur_bytes_kernel<kChannels>, tiling.blocks(job),
                greater(warps * kWarp, +kFewestThreads), tiling.shared_bytes, queue.stream, job,
                tiling);
}

constexpr int kThreads = 256, kOutputs = 8, kMaxTaps = 2 * kMaxBlurRadius + 1;

struct FloatWeights {
  int64_t row_offsets[kMaxTaps + 2 * kOutputs];
  float down[kMaxTaps], across[kMaxTaps];
};

// One whole warp must call this.
TV_DEVICE void normalise(const Gaussian& axis, float* weights) {
  float total = 0;
  for (int k = own_lane(); k <= 2 * axis.radius; k += kWarp)
    total += weights[k] = axis.weight(axis.taps(0), k);
  total = warp_sum(total);
  for (int k = own_lane(); k <= 2 * axis.radius; k += kWarp) weights[k] /= total;
}

// Of kOutputs neighbours at once, so that each value is loaded once. It loads a few too many.
template <class Values>
TV_DEVICE void convolve(const float* weights, int taps, Values value, float (&sums)[kOutputs]) {
  float window[2 * kOutputs];
  TV_UNROLL
  for (int i = 0; i < kOutputs; ++i) sums[i] = -0.f, window[i] = value(i);
#pragma unroll 1
  for (int first = 0; first < taps; first += kOutputs) {
    TV_UNROLL
    for (int i = kOutputs; i < 2 * kOutputs; ++i) window[i] = value(first + i);
    TV_UNROLL
    for (int k = 0; k < kOutputs; ++k) {
      if (first + k >= taps) break;
      TV_UNROLL
      for (int i = 0; i < kOutputs; ++i) sums[i] = fmaf(window[k + i], weights[first + k], sums[i]);
    }
    rotate<kOutputs>(window);
  }
}

// In floats. It is odd, so that rows start in different banks.
TV_INLINE int filtered_pitch(int columns, int radius) { return (columns + 2 * radius) | 1; }

template <class T, int kChannels>
struct FloatBlock : Writer<T, kChannels> {
  View image;
  Axes axes;
};

// Nothing is fetched. Each tile only needs to know where its rows lie.
template <class T, int kChannels>
struct RowFinder {
  const FloatBlock<T, kChannels>& block;
  FloatWeights& weights;

  TV_DEVICE void plan(int, Stretch) const {}

  TV_DEVICE void request(int turn, int) const {
    if (own_thread() >= kMaxTaps + 2 * kOutputs) return;
    const Gaussian& axis = block.axes.y;
    const int row =
        block.strip.top + turn * kOutputs + lesser(own_thread(), kOutputs + 2 * axis.radius - 1);
    weights.row_offsets[own_thread()] = axis.inside(row - axis.radius) * block.image.row_stride;
  }
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    blur_kernel(const __grid_constant__ BlurJob job, const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  auto& block = block_state<FloatBlock<T, kChannels>>();
  FloatWeights& weights = *shared_at<FloatWeights>(tiling.own_offset);
  if (own_warp() == kFamilyWarp) {
    const Strip strip = tiling.strip(job);
    const Axes axes(job, strip);
    normalise(axes.y, weights.down), normalise(axes.x, weights.across);
    if (own_lane() == 0) block.image = job.source[strip.image], block.axes = axes;
  }
  block.open(job, tiling);
  const Strip& strip = block.strip;
  const Gaussian &y_axis = block.axes.y, &x_axis = block.axes.x;
  RowFinder<T, kChannels> finder{block, weights};
  block.walk(tiling, finder, [&](const Turn& turn) {
    const Stretch rows = turn.rows;
    const int width = strip.columns + 2 * x_axis.radius;
    const int pitch = filtered_pitch(strip.columns, x_axis.radius);
    float* const filtered = at_address<float>(turn.buffer);
    float sums[kOutputs];
    const bool interleaved = block.image.is_interleaved(kChannels, sizeof(T));
#pragma unroll 1
    for (uint32_t i = own_thread(); i < kChannels * width; i += kThreads) {
      const int c = interleaved ? i % kChannels : i / width;
      const int x = interleaved ? i / kChannels : i - c * width;
      const uint8_t* column =
          block.image.at(strip.channel + c, 0, x_axis.inside(strip.left + x - x_axis.radius));
      const auto value = [&](int row) {
        return decode<T, float>(load_global<Storage<T>>(column + weights.row_offsets[row]));
      };
      convolve(weights.down, 2 * y_axis.radius + 1, value, sums);
      TV_UNROLL
      for (int y = 0; y < kOutputs; ++y) filtered[(c * kOutputs + y) * pitch + x] = sums[y];
    }
    block_barrier();

    const Tile to = block.target.canvas(rows, turn.spare);
    constexpr int kLines = kChannels * kOutputs;
#pragma unroll 1
    for (uint32_t i = own_thread(); i / kLines * kOutputs < strip.columns; i += kThreads) {
      const int line = i % kLines, left = i / kLines * kOutputs;
      if (line % kOutputs >= rows.count) continue;
      const float* first = filtered + line * pitch + left;
      convolve(weights.across, 2 * x_axis.radius + 1, [&](int x) { return first[x]; }, sums);
      TV_UNROLL
      for (int x = 0; x < kOutputs; ++x) {
        if (left + x < strip.columns)
          to.bits<T>(line / kOutputs, line % kOutputs, left + x) = filtered_bits<T>(sums[x]);
      }
    }
    block_barrier();
    return to;
  });
}

template <class T, int kChannels>
cudaError_t blur_in_float(const BlurJob& job, Queue queue) {
  constexpr int kLines = kChannels * kOutputs, kRoom = 34 * 1024;
  const int columns = (kRoom / kLines - 8 * job.x_radius - 36) / (4 + sizeof(T));
  Tiling tiling(job, kChannels, 2, columns & -kChunkBytes, sizeof(FloatWeights));
  tiling.cut(job, kOutputs, 2, kMaxSide, kOutputs);
  tiling.set_first_buffer(kLines * filtered_pitch(tiling.columns, job.x_radius) * sizeof(float));
  return launch(blur_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                queue.stream, job, tiling);
}

}  // namespace

cudaError_t run(const BlurJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    if (sizeof(T) > 1 || greater(job.y_radius, job.x_radius) > kMaxByteRadius)
      return blur_in_float<T, kChannels>(job, queue);
    return blur_on_tensor_cores<kChannels>(job, queue);
  });
}

}  // namespace tvcuda::cuda
