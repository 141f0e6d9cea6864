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

constexpr int kByteThreads = 192, kByteColumns = 128;

template <int kChannels>
__global__ void __launch_bounds__(kByteThreads, 4)
    blur_bytes_kernel(const __grid_constant__ BlurJob job, const __grid_constant__ Tiling tiling) {
  auto& block = block_state<Block<uint8_t, kChannels>>();
  if (leads_warp(kSourceWarp) || own_warp() == kFamilyWarp) {
    const Strip strip = tiling.strip(job);
    const View image = job.source[strip.image];
    const Axes axes(job, strip);
    if (own_warp() == kFamilyWarp) {
      const int pixel = image.is_interleaved(kChannels, 1) ? kChannels : 1;
      shared_at<ByteWeights>(tiling.own_offset)->fill(axes.y, axes.x, pixel);
    } else {
      block.reader = {whole_source<uint8_t, kChannels>(image, strip, Border::Reflect), strip,
                      axes.y.radius, axes.x.radius};
    }
  }
  block.open(job, tiling);
  const auto& reader = block.reader;
  block.walk(
      tiling, [&](Stretch rows, int buffer) { reader.request(rows, buffer); },
      [&](Stretch rows, int buffer, int spare) {
        const Tile from = reader.complete(rows, buffer);
        if (reader.y_margin == 0 && reader.x_margin == 0) return from;
        const Tile to = block.target.canvas(rows, spare);
        const int reach = 2 * reader.x_margin * from.pixel;
        const bool is_short = 2 * reader.y_margin <= kGroup;
        const auto blur = reach <= kBand && is_short          ? 0
                          : reach <= 2 * kBand || kChannels == 1 ? 1
                                                                 : 2;
        const int source_rows = rows.count + 2 * reader.y_margin, columns = block.strip.columns;
        if (blur == 0)
          blur_bytes<kChannels, 2, 2>(tiling.own_offset, from, source_rows, to, rows.count, columns);
        if (blur == 1)
          blur_bytes<kChannels, 3, 4>(tiling.own_offset, from, source_rows, to, rows.count, columns);
        if (blur == 2)
          blur_bytes<kChannels, 6, 4>(tiling.own_offset, from, source_rows, to, rows.count, columns);
        block_barrier();
        return to;
      });
}

template <int kChannels>
cudaError_t blur_on_tensor_cores(const BlurJob& job, Queue queue) {
  Tiling tiling(job, kChannels, kByteColumns, sizeof(ByteWeights));
  const int rows = tiling.fitting_rows(job.y_radius, job.x_radius) / kGroup * kGroup;
  tiling.cut(job, rows, 8, kMaxSide, kGroup);
  tiling.set_margins(job.y_radius, job.x_radius);
  return launch(blur_bytes_kernel<kChannels>, tiling.blocks(job), kByteThreads, tiling.shared_bytes,
                queue.stream, job, tiling);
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

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    blur_kernel(const __grid_constant__ BlurJob job, const __grid_constant__ Tiling tiling) {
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
  block.walk(
      tiling,
      [&](Stretch rows, int) {
        if (const int i = own_thread(); i < kMaxTaps + 2 * kOutputs) {
          const int row = rows.first + lesser(i, rows.count + 2 * y_axis.radius - 1);
          weights.row_offsets[i] = y_axis.inside(row - y_axis.radius) * block.image.row_stride;
        }
      },
      [&](Stretch rows, int buffer, int spare) {
        const int width = strip.columns + 2 * x_axis.radius;
        const int pitch = filtered_pitch(strip.columns, x_axis.radius);
        float* const filtered = shared_at<float>(buffer);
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

        const Tile to = block.target.canvas(rows, spare);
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
  constexpr int kLines = kChannels * kOutputs, kRoom = 36 * 1024;
  const int columns = (kRoom / kLines - 8 * job.x_radius - 36) / (4 + sizeof(T));
  Tiling tiling(job, kChannels, columns & -kChunkBytes, sizeof(FloatWeights));
  tiling.cut(job, kOutputs, 8, kMaxSide, kOutputs);
  tiling.set_first_buffer(kLines * filtered_pitch(tiling.columns, job.x_radius) * sizeof(float));
  return launch(blur_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                queue.stream, job, tiling);
}

}  // namespace

cudaError_t run(const BlurJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    return sizeof(T) == 1 && greater(job.y_radius, job.x_radius) <= kMaxByteRadius
               ? blur_on_tensor_cores<kChannels>(job, queue)
               : blur_in_float<T, kChannels>(job, queue);
  });
}

}  // namespace tvcuda::cuda
