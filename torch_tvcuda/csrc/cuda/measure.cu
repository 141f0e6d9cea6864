// The statistics of a region, in two launches.
//
//   1. Each block scans its strip of the region, and leaves its moments.
//   2. A block for each image merges those in a fixed order, and stores the results.
//
// Limited by: memory. Tiles are summed in integers, or in doubles for floats.
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 256, kMergeBytes = kThreads / kWarp * sizeof(Moments);

Tiling tiling_of(const Job& job) {
  const int channels = job.channels == 3 || job.channels == 4 ? job.channels : 1;
  Tiling tiling(job, channels, 3, widest_strip(channels, size_of(job.source.dtype)), kMergeBytes);
  tiling.cut(job, tiling.fitting_rows());
  return tiling;
}

TV_DEVICE uint8_t* moments_at(uint8_t* scratch, const Job& job, const Tiling& tiling, int64_t image,
                              int channel, int cell) {
  return scratch + ((image * job.channels + channel) * tiling.cells + cell) * sizeof(Moments);
}

TV_DEVICE void merge(Moments& own, const Moments& other) { own.merge(other); }

template <class T, int kChannels>
struct RegionBlock {
  Strip strip;
  Reader<T, kChannels> reader;
};

template <class T, int kChannels>
TV_DEVICE void add_tile(const Tile& tile, int rows, int columns, uint8_t sign_bit,
                        Moments (&own)[kChannels]) {
  using Sum = std::conditional_t<sizeof(T) == 1, uint32_t, double>;
  Sum sums[kChannels] = {}, squares[kChannels] = {};
  read_pixels<T, kChannels>(tile, rows, columns, [&](const uint32_t* bits) {
    TV_UNROLL
    for (int i = 0; i < kChannels; ++i) {
      Moments& moments = own[i];
      Sum shifted;
      if constexpr (sizeof(T) == 1) {
        shifted = bits[i] ^ sign_bit;
        const float value = shifted + moments.pivot;
        moments.low = fminf(moments.low, value), moments.high = fmaxf(moments.high, value);
      } else {
        const float value = decode<T, float>(bits[i]);
        widen_extrema(moments.low, moments.high, value, value);
        shifted = double(value) - moments.pivot;
      }
      sums[i] += shifted, squares[i] += shifted * shifted;
    }
  });
  TV_UNROLL
  for (int c = 0; c < kChannels; ++c) own[c].sum += sums[c], own[c].squares += squares[c];
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    measure_kernel(const __grid_constant__ MeasureJob job, const __grid_constant__ Tiling tiling,
                   uint8_t* scratch) {
  auto& block = block_state<RegionBlock<T, kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const View region = job.region(tiling.image());
    const Strip strip = block.strip = tiling.strip(region);
    block.reader.open(region, strip);
  }
  block_barrier();
  const Strip& strip = block.strip;
  Moments own[kChannels];
  TV_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    own[c].pivot = -job.sign_bit;
    if (sizeof(T) == 1 || strip.height == 0) continue;
    own[c].pivot = pivot_from(
        decode<T, float>(load_global<Storage<T>>(block.reader.source.image.at(c, 0, 0))));
  }
  scan(tiling, strip, block.reader, [&](const Tile& tile, Stretch rows) {
    add_tile<T, kChannels>(tile, rows.count, strip.columns, job.sign_bit, own);
  });
  TV_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    const Moments total = merged_over_block(own[c], tiling.own_offset, merge);
    if (own_thread() == 0)
      store_record(moments_at(scratch, job, tiling, strip.image, strip.channel + c, tiling.cell()),
                   total);
  }
}

__global__ void __launch_bounds__(kThreads)
    report_kernel(const __grid_constant__ MeasureJob job, const __grid_constant__ Tiling tiling,
                  uint8_t* scratch) {
  Moments* channels = shared_at<Moments>(0);
  // A warp takes a channel. Each part carries the same pivot.
  for (int c = own_warp(); c < job.channels; c += kThreads / kWarp) {
    const auto part = [&](uint32_t cell) {
      return load_record<Moments>(moments_at(scratch, job, tiling, blockIdx.x, c, cell));
    };
    Moments own = own_lane() == 0 ? part(0) : Moments{};
    for (uint32_t cell = 1 + own_lane(); cell < tiling.cells; cell += kWarp) own.merge(part(cell));
    own = merged_over_warp(own, merge);
    if (own_lane() == 0) channels[c] = own;
  }
  block_barrier();
  if (own_thread() > 0) return;
  job.report(blockIdx.x, channels,
             [](auto* to, auto value) { store_global(reinterpret_cast<uint8_t*>(to), value); });
}

}  // namespace

int64_t scratch_bytes(const MeasureJob& job) {
  return int64_t(job.count) * job.channels * tiling_of(job).cells * sizeof(Moments);
}

cudaError_t run(const MeasureJob& job, Queue queue) {
  const Tiling tiling = tiling_of(job);
  const cudaError_t error =
      with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
        return launch(measure_kernel<T, kChannels>, tiling.blocks(job), kThreads,
                      tiling.shared_bytes, queue.stream, job, tiling, queue.scratch);
      });
  if (error != cudaSuccess) return error;
  return launch(report_kernel, job.count, kThreads, job.channels * sizeof(Moments), queue.stream,
                job, tiling, queue.scratch);
}

}  // namespace tvcuda::cuda
