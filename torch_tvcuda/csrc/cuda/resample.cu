// Resize as torchvision does it on CUDA: in float32, with nothing rounded between the passes.
// resampler.cuh has the method.
#include "resampler.cuh"

namespace tvcuda::cuda {
namespace {

template <int kChannels>
constexpr int kResident = kChannels < 4 ? 4 : 2;

struct AsTorch {
  using FamilyJob = ResampleJob;
  using Axis = cuda::Axis;
  using Value = float;
  template <int kChannels, bool kInterleaved, int kTaps>
  using Across = ByteFilter<kChannels, kInterleaved, kTaps>;

  static constexpr float kEmptySum = -0.f, kNoWeight = NAN;

  static TV_DEVICE Axis axis(const ResampleJob& job, uint32_t image, bool, const ResizeAxis& whole,
                             Stretch part) {
    const Filter own = job.filter_of(image);
    const Filter filter = own == Filter::NearestExactRounded ? Filter::NearestExact
                          : own == Filter::BilinearAtOnce    ? Filter::Bilinear
                                                             : own;
    return {filter, whole, part.first, part.count};
  }

  static TV_DEVICE float add_product(float sum, float value, float weight) {
    return fmaf(value, weight, sum);
  }

  template <class T>
  static TV_DEVICE uint32_t bits(float sum, const Column& column) {
    return filtered_bits<T>(sum * column.factor);
  }

  // The lanes share out the columns.
  template <class T, int kChannels>
  static TV_DEVICE void filter_by_warp(const Source<T, kChannels>& source, const Axis& down,
                                       const Axis& across, Point<int> output, OutputRow row,
                                       const Tile& to) {
    const Taps<float> y_taps = down.sampler.taps(output.y), x_taps = across.sampler.taps(output.x);
    const Stretch inputs = across.inputs_of(x_taps);
    float sums[kChannels], total = 0;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) sums[c] = -0.f;
#pragma unroll 1
    for (int column = inputs.first + own_lane(); column < inputs.end(); column += kWarp) {
      const float x_weight = across.weight(x_taps, column);
      const int source_column = source.window.x.source_of(column);
      total += x_weight;
#pragma unroll 1
      for (int input = row.first; input < row.end; ++input) {
        uint32_t bits[kChannels];
        const int source_row = source.window.y.source_of(input);
        source.load(source.image.at(0, source_row, source_column),
                    (source_row | source_column) >= 0, bits);
        const float weight = row_weight(down, y_taps, row, input) * x_weight;
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c)
          sums[c] = fmaf(decode<T, float>(bits[c]), weight, sums[c]);
      }
    }
    const float factor = across.sampler.needs_normalising() ? 1 / warp_sum(total) : 1;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const float sum = warp_sum(sums[c]);
      if (own_lane() == 0) to.bits<T>(c, 0, 0) = filtered_bits<T>(sum * factor);
    }
  }
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kMaxThreads, resident(kResident<kChannels>))
    resample_kernel(const __grid_constant__ ResampleJob job,
                    const __grid_constant__ Tiling tiling) {
  if (tiling.idles(job)) return;
  Resampler<T, kChannels, AsTorch>(job, tiling).run();
}

}  // namespace

cudaError_t run(const ResampleJob& job, Queue queue) {
  return with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    return launch_resampler<kChannels>(resample_kernel<T, kChannels>, job, kResident<kChannels>,
                                       queue);
  });
}

}  // namespace tvcuda::cuda
