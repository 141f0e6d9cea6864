// Separable resample in float32, as torchvision does it on CUDA for every dtype.
//
//   1. Each warp filters one output row vertically, from chunks of the source into shared memory.
//      Going down first treats a row as plain elements, so the layout does not matter.
//   2. Each thread filters one column of four rows horizontally, into registers. A weight is
//      computed as it is needed, and serves all those rows and channels.
//   3. Round to the source's dtype, run the pixel program and store.
//
// Steps 1 and 2 repeat over as many source columns as fit, so any scale needs the same shared
// memory and the host need not know the parameters. Taps are cut at the window, not at the image,
// because torchvision crops before it resizes.
// Limited by: instructions in step 1 for uint8, memory for floats.
#include "epilogue.cuh"
#include "source.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kRows = 4, kTileRows = 2 * kRows;
static_assert(kTileRows * kWarp == kThreads);

// Four spare floats after every 32 let neighbouring lanes store their chunks without conflicts.
constexpr int kRowElements = 1024;
TV_INLINE constexpr int padded(int element) { return element + (element >> 5 << 2); }
constexpr int kRowPitch = padded(kRowElements);
constexpr int kFilteredBytes = kTileRows * kRowPitch * sizeof(float);

struct alignas(16) RowTap {
  int64_t offset;
  float weight;
};

// A byte's bits are already a float, the subnormal byte * 2^-149, which a multiply-add takes at
// full speed. The two passes scale it back, so no conversion is needed.
template <class T>
struct Scaled {
  static constexpr bool kSubnormal = std::is_same_v<T, uint8_t>;
  static constexpr float kVertical = kSubnormal ? 0x1p100f : 1.f;
  static constexpr float kHorizontal = kSubnormal ? 0x1p49f : 1.f;

  static TV_DEVICE float value(uint32_t bits) {
    return kSubnormal ? bit_cast<float>(bits) : decode<T, float>(bits);
  }
};

template <class T, int kChannels>
class VerticalFilter {
 public:
  // Every lane of the warp must call this. `table` holds the first kWarp taps, after a barrier.
  TV_DEVICE VerticalFilter(const Source<T, kChannels>& source, const Sampler<float>& sampler,
                           int output, RowTap* table)
      : source_(source), sampler_(sampler), taps_(sampler.taps(output)), table_(table) {
    const int lane = threadIdx.x % kWarp;
    float own = 0, total = 0;
    for (int k = lane; k < taps_.count; k += kWarp) {
      const float weight = sampler.weight(taps_, k);
      if (k == lane) own = weight;
      total += weight;
    }
    total = warp_sum(total);
    factor_ = Scaled<T>::kVertical / (sampler.antialiases() ? total : 1.f);
    if (lane < taps_.count) table[lane] = tap(lane, own);
  }

  TV_DEVICE void run(Range columns, int plane_pitch, float* row) const {
    constexpr int kElements = Source<T, kChannels>::kChunkElements;
    const int chunks = divide_up(columns.length * source_.pixel(), kElements);
    for (int i = threadIdx.x % kWarp; i < chunks * source_.planes(); i += kWarp) {
      int plane = 0;
      TV_UNROLL
      for (int c = 1; c < kChannels; ++c) plane += i >= c * chunks;
      const auto place = source_.place(columns, plane, i - plane * chunks);
      float sums[kElements];
      TV_UNROLL
      for (int e = 0; e < kElements; ++e) sums[e] = -0.f;
#pragma unroll 1
      for (int k = 0; k < taps_.count; ++k) {
        const RowTap next = k < kWarp ? table_[k] : tap(k, sampler_.weight(taps_, k));
        const Chunk chunk = source_.load(place, next.offset);
        TV_UNROLL
        for (int e = 0; e < kElements; ++e) {
          sums[e] = fmaf(Scaled<T>::value(element_of<T>(chunk, e)), next.weight, sums[e]);
        }
      }
      float4* to = reinterpret_cast<float4*>(row + padded(plane * plane_pitch + place.element));
      TV_UNROLL
      for (int e = 0; e < kElements; e += 4) {
        to[e / 4] = make_float4(sums[e], sums[e + 1], sums[e + 2], sums[e + 3]);
      }
    }
  }

 private:
  TV_DEVICE RowTap tap(int k, float weight) const {
    return {source_.row_offset(sampler_.inside(taps_.first + k)), weight * factor_};
  }

  const Source<T, kChannels>& source_;
  const Sampler<float>& sampler_;
  Taps<float> taps_;
  const RowTap* table_;
  float factor_;
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    resample_kernel(const __grid_constant__ Job job, const Tiling tiling, const Filter filter) {
  using Finish = Epilogue<T, kChannels, kRows>;
  static_assert(Finish::staging_bytes(sizeof(float)) <= kFilteredBytes);
  constexpr int kSpan = kRowElements / kChannels / kChunkBytes * kChunkBytes;
  float* const filtered = shared_at<float>(Finish::kTableBytes);
  RowTap* const row_taps = shared_at<RowTap>(Finish::kTableBytes + kFilteredBytes);

  const Strip strip = tiling.strip(job);
  const View view = job.source[strip.image];
  const Resize resize = read_resize(job.windows[strip.image], view, job.height, job.width);
  const Source<T, kChannels> source(job, strip, view, resize.window);
  const Finish epilogue(job, strip);
  const Sampler<float> down(filter, resize.y.inputs, resize.y.outputs);
  const Sampler<float> across(filter, resize.x.inputs, resize.x.outputs);

  const Range kept = resize.x.kept.slice(strip.left, strip.columns);
  const Stretch inputs = across.inputs_of(kept);
  const int warp = threadIdx.x / kWarp, column = threadIdx.x % kTileColumns;
  Taps<float> taps = across.taps(kept[lesser(column, strip.columns - 1)]);
  if (column >= strip.columns) taps.count = 0;
  const float* const own_rows = filtered + threadIdx.x / kTileColumns * kRows * kRowPitch;

  for (int top = strip.top; top < strip.bottom; top += kTileRows) {
    const int output = resize.y.kept[lesser(top + warp, strip.bottom - 1)];
    const VerticalFilter<T, kChannels> vertical(source, down, output, row_taps + warp * kWarp);
    float sums[kRows * kChannels], total = 0;
    TV_UNROLL
    for (int i = 0; i < kRows * kChannels; ++i) sums[i] = -0.f;

    int k = 0;
    for (int first = inputs.first; first < inputs.end(); first += kSpan) {
      const Range span = source.window.x.range.slice(first, lesser(kSpan, inputs.end() - first));
      block_barrier();
      if (top + warp < strip.bottom) vertical.run(span, kSpan, filtered + warp * kRowPitch);
      block_barrier();

#pragma unroll 1
      for (; k < taps.count; ++k) {
        const int input = across.inside(taps.first + k) - first;
        if (input >= kSpan) break;
        const float weight = across.weight(taps, k);
        total += weight;
        const int element = (span[input] - span.start) * source.pixel();
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          const float* values = own_rows + padded(element + c * (source.interleaved ? 1 : kSpan));
          TV_UNROLL
          for (int row = 0; row < kRows; ++row) {
            float& sum = sums[row * kChannels + c];
            sum = fmaf(values[row * kRowPitch], weight, sum);
          }
        }
      }
    }

    const float factor = Scaled<T>::kHorizontal / (across.antialiases() && k ? total : 1.f);
    uint32_t tile[kRows * kChannels];
    TV_UNROLL
    for (int i = 0; i < kRows * kChannels; ++i) tile[i] = quantize<T>(sums[i] * factor);
    epilogue.finish(tile, top);
  }
}

}  // namespace

cudaError_t resample(const ResampleJob& job, cudaStream_t stream) {
  const Filter filter =
      job.filter == Filter::NearestExactRounded ? Filter::NearestExact : job.filter;
  return with_type(job.source.dtype, [&](auto type) {
    return with_channels(job.channels, [&](auto channels) {
      using T = decltype(type);
      constexpr int kChannels = decltype(channels)::value;
      const Tiling tiling(job, kChannels);
      const int shared_bytes =
          Epilogue<T, kChannels, kRows>::kTableBytes + kFilteredBytes + kThreads * sizeof(RowTap);
      return launch(resample_kernel<T, kChannels>, tiling.blocks(job), kThreads, shared_bytes,
                    stream, static_cast<const Job&>(job), tiling, filter);
    });
  });
}

}  // namespace tvcuda::cuda
