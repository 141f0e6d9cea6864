// Gathers an image's statistics, then runs the program that needs them.
//
//   1. Summarise: the block scans its strip.
//   2. Turn the summary into statistics, in shared memory.
//   3. Apply: walk the same strip again as gather does. Its first tiles are still in shared memory.
//
// In a large batch of small images, each is one block and all is one launch. Otherwise blocks share
// an image, so step 1 is a launch of its own, which leaves a summary for each in scratch. No atomic
// touches global memory, so nothing must be zeroed first, and a float mean is the same every run.
// Limited by: memory, which waits between the two passes.
#include "histogram.cuh"
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kThreads = 384;

struct alignas(16) Summary {
  double sum = 0;
  float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};

  static TV_DEVICE void merge(Summary& own, const Summary& other) {
    own.sum += other.sum;
    TV_UNROLL
    for (int c = 0; c < 3; ++c) widen_extrema(own.low[c], own.high[c], other.low[c], other.high[c]);
  }
};

// The histogram turns into the statistics where it lies.
struct Tally {
  union {
    uint32_t bins[3 * kLevels];
    float statistics[3 * kLevels];
  };
  Summary summaries[kThreads / kWarp];
};

struct Passes {
  bool summarises, applies, has_lane_table;
  int part_bytes;
  uint8_t* scratch;
};

bool may_count(const ReduceJob& job) {
  return job.modes.fields || job.reduction == Reduction::Histogram;
}

int part_bytes(const ReduceJob& job) {
  return may_count(job) ? sizeof(Tally::bins) : sizeof(Summary);
}

// It serves a histogram, and then a short program's look-ups. Few images or small ones do not repay
// filling it.
bool has_lane_table(const ReduceJob& job) {
  constexpr int64_t kFewestPixels = 16384;
  const Card card;
  const int64_t pixels = int64_t(job.height) * job.width;
  const bool is_large = pixels * lesser(job.count, 2 * card.multiprocessors) >=
                        kFewestPixels * 2 * card.multiprocessors;
  const bool looks_up =
      job.source.dtype == Dtype::UInt8 && job.target.dtype == Dtype::UInt8 && job.steps <= 2;
  return !job.modes.fields && (may_count(job) || looks_up) && is_large &&
         card.shared_share(2) >= 64 * 1024;
}

Tiling tiling_of(const ReduceJob& job) {
  constexpr int64_t kCachedPixels = 320 * 320, kFewestPixels = 1024;
  const int channels = job.channels == 3 ? 3 : 1;
  Tiling tiling(job, channels, 2, widest_strip(channels, size_of(job.source.dtype)),
                sizeof(Tally) + has_lane_table(job) * LaneTable::kBytes);
  tiling.prepare_to_copy(job);
  const int64_t pixels = int64_t(job.height) * job.width;
  const int64_t wanted = tiling.multiprocessors * (pixels <= kCachedPixels ? 2 : 8);
  // Every block reads all of its image's summaries, and a histogram is a long one.
  const int64_t most = lesser<int64_t>(pixels / kFewestPixels, may_count(job) ? 144 : 512);
  const int64_t parts = lesser(wanted / job.count / tiling.groups, most);
  const int tile_rows = lesser(tiling.fitting_rows(), kMostCount / most_gain(tiling.columns));
  tiling.cut_into(job, clamp<int64_t>(parts / tiling.across, 1, job.height), tile_rows);
  return tiling;
}

TV_DEVICE LaneTable lane_table(const Tiling& tiling, const Passes& passes) {
  return {passes.has_lane_table ? shared_address(tiling.own_offset + sizeof(Tally)) : 0};
}

template <class T, int kChannels>
class Reducer {
 public:
  TV_DEVICE Reducer(const Tiling& tiling, const Passes& passes, Reduction reduction)
      : tiling_(tiling),
        passes_(passes),
        reduction_(reduction),
        tally_(*shared_at<Tally>(tiling.own_offset)) {}

  TV_DEVICE bool counts() const { return reduction_ == Reduction::Histogram; }

  // The first warp gets the result, unless that is the histogram.
  TV_DEVICE Summary summarise(const ReduceJob& job, Block<T, kChannels>& block) const {
    Summary own;
    int most_count = 0;
    if (counts_by_lane()) counters().clear();
    scan(tiling_, block.strip, block.reader, [&](const Tile& tile, Stretch rows) {
      const auto each_pixel = [&](auto add) {
        read_pixels<T, kChannels>(tile, rows.count, block.strip.columns, add);
      };
      const auto count_with = [&](auto count) {
        each_pixel([&](const uint32_t* bits) {
          TV_UNROLL
          for (int c = 0; c < kChannels; ++c) count(c, level_of<T>(bits[c]));
        });
      };
      if (counts_by_lane()) {
        const int gain = rows.count * most_gain(block.strip.columns);
        if ((most_count += gain) > kMostCount) flush_counters(), most_count = gain;
        count_with(counters().counter());
      } else if (counts()) {
        count_with(
            [&](int c, uint32_t level) { atomicAdd(&tally_.bins[c * kLevels + level], 1u); });
      } else if (finds_extrema()) {
        each_pixel([&](const uint32_t* bits) { add_extrema(bits, own); });
      } else if (sizeof(T) == 1 && kChannels == 3 && reduction_ == Reduction::PillowMean) {
        float levels = 0;
        each_pixel([&](const uint32_t* bits) {
          levels += pillow::grey<float>(
              {float(bits[0]), float(bits[1 % kChannels]), float(bits[2 % kChannels])});
        });
        own.sum += levels;
      } else if (job.brightens) {
        const float factor = job.program(block.strip.image)[0].first;
        const auto brightened = [&](float (&pixel)[3]) {
          if (sizeof(T) > 1) return brighten<T>(pixel, factor);
          for (float& value : pixel)
            value = truncated_level(value * factor);  // in fewer instructions
        };
        add_greys(each_pixel, brightened, own);
      } else {
        add_greys(each_pixel, [](float (&)[3]) {}, own);
      }
    });
    if (!counts()) return merged(own);
    counts_by_lane() ? flush_counters() : block_barrier();
    return own;
  }

  TV_DEVICE void save(const Summary& own) const {
    uint8_t* to = passes_.scratch + int64_t(blockIdx.x) * passes_.part_bytes;
    if (counts()) {
      if (own_thread() < kChannels * kLevels / 4)
        store_global(to + own_thread() * kChunkBytes,
                     shared_at<Chunk>(tiling_.own_offset)[own_thread()]);
    } else if (own_thread() == 0) {
      store_record(to, own);
    }
  }

  TV_DEVICE Summary restore() const {
    const int64_t pitch = int64_t(tiling_.groups) * passes_.part_bytes;
    const uint8_t* first =
        passes_.scratch + int64_t(blockIdx.x) * passes_.part_bytes - tiling_.cell() * pitch;
    Summary own;
    if (counts()) {
      for (int i = own_thread(); i < kChannels * kLevels; i += kThreads) {
        uint32_t total = 0;
        for (uint32_t part = 0; part < tiling_.cells; ++part)
          total += load_global<uint32_t>(first + part * pitch + 4 * i);
        tally_.bins[i] = total;
      }
    } else {
      for (uint32_t part = own_thread(); part < tiling_.cells; part += kThreads)
        Summary::merge(own, load_record<Summary>(first + part * pitch));
    }
    return merged(own);
  }

  TV_DEVICE void make_statistics(const Summary& summary, const Strip& strip) const {
    if (counts()) {
      if (own_warp() < kChannels) equalise(tally_.bins + own_warp() * kLevels);
    } else if (sizeof(T) == 1 && reduction_ == Reduction::PillowStretch) {
#pragma unroll 1
      for (int level = own_thread(); own_warp() == 0 && level < kLevels; level += kWarp) {
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          tally_.statistics[c * kLevels + level] =
              pillow::stretched(level, summary.low[c], summary.high[c]);
        }
      }
    } else if (sizeof(T) == 1 && own_thread() == 0 && reduction_ == Reduction::PillowMean) {
      tally_.statistics[0] = pillow::mean_level(summary.sum, strip.height, strip.width);
    } else if (own_thread() == 0 && reduction_ == Reduction::GreyMean) {
      tally_.statistics[0] = float(summary.sum / (double(strip.height) * strip.width));
    } else if (own_thread() == 0) {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        tally_.statistics[2 * c] = summary.low[c], tally_.statistics[2 * c + 1] = summary.high[c];
    }
  }

 private:
  TV_DEVICE bool finds_extrema() const {
    return reduction_ == Reduction::Extrema || reduction_ == Reduction::PillowStretch;
  }

  TV_DEVICE bool counts_by_lane() const { return counts() && passes_.has_lane_table; }

  TV_DEVICE Summary merged(const Summary& own) const {
    const int offset = tiling_.own_offset + offsetof(Tally, summaries);
    if (finds_extrema()) return merged_over_block(own, offset, Summary::merge);
    if (counts()) return block_barrier(), own;
    return {merged_over_block(own.sum, offset, [](double& sum, double other) { sum += other; })};
  }

  TV_DEVICE LaneCounters<kChannels> counters() const {
    return LaneCounters<kChannels>(lane_table(tiling_, passes_));
  }

  // Every thread must call this.
  TV_DEVICE void flush_counters() const {
    block_barrier();
    counters().move_to(tally_.bins);
    block_barrier();
  }

  static TV_DEVICE void add_extrema(const uint32_t* bits, Summary& own) {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const float value = decode<T, float>(bits[c]);
      if (sizeof(T) == 1)
        own.low[c] = fminf(own.low[c], value), own.high[c] = fmaxf(own.high[c], value);
      if (sizeof(T) > 1) widen_extrema(own.low[c], own.high[c], value, value);
    }
  }

  template <class Pixels, class Change>
  static TV_DEVICE void add_greys(Pixels each_pixel, Change change, Summary& own) {
    // Past 2^23 a float has no fraction, so a sum that is rounded down floors each grey.
    float levels = 0x1p23f;
    each_pixel([&](const uint32_t* bits) {
      float pixel[3];
      TV_UNROLL
      for (int c = 0; c < 3; ++c) pixel[c] = decode<T, float>(bits[c % kChannels]);
      change(pixel);
      const float value =
          kChannels == 3 ? grey<float>({pixel[0], pixel[1], pixel[2]}, false) : pixel[0];
      if (sizeof(T) == 1) levels = __fadd_rz(levels, value);
      if (sizeof(T) > 1) own.sum += value;
    });
    own.sum += levels - 0x1p23f;
  }

  const Tiling& tiling_;
  const Passes& passes_;
  Reduction reduction_;
  Tally& tally_;
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, resident(sizeof(T) == 1 ? 2 : 1))
    reduce_kernel(const __grid_constant__ ReduceJob job, const __grid_constant__ Tiling tiling,
                  const __grid_constant__ Passes passes) {
  if (tiling.idles(job)) return;
  auto& block = block_state<Block<T, kChannels>>();
  Tally& tally = *shared_at<Tally>(tiling.own_offset);
  const Reduction reduction = job.reduction_of(tiling.image());
  if (reduction == Reduction::None && !passes.applies) return;
  if (leads_warp(kSourceWarp)) {
    const Strip strip = tiling.strip(job);
    block.reader.open(job.source[strip.image], strip);
  }
  if (leads_warp(kTargetWarp)) block.aim(job, tiling.strip(job));
  const bool scans = reduction != Reduction::None && passes.summarises;
  // Decoding a step reads a mean or the extrema, but not a histogram.
  const bool decodes_last = reduction != Reduction::None && reduction != Reduction::Histogram;
  const auto decode = [&] {
    if (own_warp() == kProgramWarp) block.decode(job, tiling, {reduction, tally.statistics});
  };
  for (int i = own_thread(); i < kChannels * kLevels; i += kThreads) tally.bins[i] = 0;
  block_barrier();
  if (!decodes_last) decode();

  if (reduction != Reduction::None) {
    const Reducer<T, kChannels> reducer(tiling, passes, reduction);
    const Summary summary = scans ? reducer.summarise(job, block) : reducer.restore();
    if (!passes.applies) return reducer.save(summary);
    reducer.make_statistics(summary, block.strip);
    block_barrier();
  }
  if (decodes_last) decode();
  block.copy(tiling, {scans * kTilesLeftByScan, lane_table(tiling, passes)});
}

}  // namespace

int64_t scratch_bytes(const ReduceJob& job) {
  const Tiling tiling = tiling_of(job);
  return tiling.cells == 1 ? 0 : tiling.blocks(job) * part_bytes(job);
}

cudaError_t run(const ReduceJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    const Tiling tiling = tiling_of(job);
    const auto pass = [&](bool summarises, bool applies) {
      return launch(
          reduce_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
          queue.stream, job, tiling,
          Passes{summarises, applies, has_lane_table(job), part_bytes(job), queue.scratch});
    };
    if (tiling.cells == 1) return pass(true, true);
    const cudaError_t error = pass(true, false);
    return error == cudaSuccess ? pass(false, true) : error;
  });
}

}  // namespace tvcuda::cuda
