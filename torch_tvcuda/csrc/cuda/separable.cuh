// A separable filter in float32. `Axis` gives each output its taps and their weights.
//
//   1. Each warp filters one output row vertically, from chunks of the source into shared memory.
//      Going down first treats a row as plain elements, so the layout does not matter.
//   2. Each thread filters one column of four rows horizontally, into registers. A weight is
//      computed as it is needed, and serves all those rows and channels.
//   3. Round to the source's dtype, run the pixel program and store.
//
// Steps 1 and 2 repeat over as many source columns as fit, so any scale needs the same shared
// memory and the host need not know the parameters.
// Limited by: instructions in step 1 for uint8, memory for floats.
#pragma once

#include "epilogue.cuh"
#include "source.cuh"

namespace tvcuda::cuda {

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

template <class T, int kChannels, class Axis>
class VerticalFilter {
 public:
  // Every lane of the warp must call this. `table` holds the first kWarp taps, after a barrier.
  TV_DEVICE VerticalFilter(const Source<T, kChannels>& source, const Axis& sampler, int output,
                           RowTap* table)
      : source_(source), sampler_(sampler), taps_(sampler.taps(output)), table_(table) {
    const int lane = threadIdx.x % kWarp;
    float own = 0, total = 0;
    for (int k = lane; k < taps_.count; k += kWarp) {
      const float weight = sampler.weight(taps_, k);
      if (k == lane) own = weight;
      total += weight;
    }
    total = warp_sum(total);
    factor_ = Scaled<T>::kVertical / (sampler.needs_normalising() ? total : 1.f);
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
  const Axis& sampler_;
  Taps<float> taps_;
  const RowTap* table_;
  float factor_;
};

template <class T, int kChannels, class Axis>
class SeparableBlock {
 public:
  using Finish = Epilogue<T, kChannels, kRows>;
  static constexpr int kSpan = kRowElements / kChannels / kChunkBytes * kChunkBytes;
  static constexpr int kTapsOffset = Finish::kStagingOffset + kFilteredBytes;
  static constexpr int kSharedBytes = kTapsOffset + kThreads * sizeof(RowTap);
  static_assert(Finish::staging_bytes(sizeof(float)) <= kFilteredBytes);

  // `rows` and `columns` are the outputs that make up the target.
  TV_DEVICE SeparableBlock(const Job& job, const Strip& strip, const Window& window,
                           const Axis& down, Range rows, const Axis& across, Range columns)
      : epilogue_(job, strip),
        source_(job.source[strip.image], window, job.fill(strip.image), strip),
        down_(down),
        across_(across),
        rows_(rows),
        columns_(columns.slice(strip.left, strip.columns)),
        inputs_(across.inputs_of(columns_)) {}

  TV_DEVICE void run() const {
    const Strip& strip = epilogue_.strip;
    float* const filtered = shared_at<float>(Finish::kStagingOffset);
    const int warp = threadIdx.x / kWarp;
    Taps<float> taps = across_.taps(columns_[lesser(own_column(), strip.columns - 1)]);
    if (own_column() >= strip.columns) taps.count = 0;
    epilogue_.tabulate();

    for (int top = strip.top; top < strip.bottom; top += kTileRows) {
      const VerticalFilter<T, kChannels, Axis> vertical(
          source_, down_, rows_[lesser(top + warp, strip.bottom - 1)],
          shared_at<RowTap>(kTapsOffset) + warp * kWarp);
      float sums[kRows * kChannels], total = 0;
      TV_UNROLL
      for (int i = 0; i < kRows * kChannels; ++i) sums[i] = -0.f;

      int k = 0;
      for (int first = inputs_.first; first < inputs_.end(); first += kSpan) {
        const Range span =
            source_.window.x.range.slice(first, lesser(kSpan + 0, inputs_.end() - first));
        block_barrier();
        if (top + warp < strip.bottom) vertical.run(span, kSpan, filtered + warp * kRowPitch);
        block_barrier();
#pragma unroll 1
        for (; k < taps.count; ++k) {
          const int input = across_.inside(taps.first + k) - first;
          if (input >= kSpan) break;
          const float weight = across_.weight(taps, k);
          total += weight;
          add_column(filtered + own_row(kRows) * kRowPitch, span[input] - span.start, weight, sums);
        }
      }

      const float factor =
          Scaled<T>::kHorizontal / (across_.needs_normalising() && k ? total : 1.f);
      uint32_t tile[kRows * kChannels];
      TV_UNROLL
      for (int i = 0; i < kRows * kChannels; ++i) tile[i] = quantize<T>(sums[i] * factor);
      epilogue_.finish(tile, top);
    }
  }

 private:
  TV_DEVICE void add_column(const float* rows, int column, float weight,
                            float (&sums)[kRows * kChannels]) const {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const float* values =
          rows + padded(source_.interleaved ? column * kChannels + c : c * kSpan + column);
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float& sum = sums[row * kChannels + c];
        sum = fmaf(values[row * kRowPitch], weight, sum);
      }
    }
  }

  Finish epilogue_;
  Source<T, kChannels> source_;
  Axis down_, across_;
  Range rows_, columns_;
  Stretch inputs_;
};

}  // namespace tvcuda::cuda
