// Gathers an image's statistics, then runs the program that needs them.
//
//   1. Summarise: the block scans its strip.
//   2. Turn the summary into statistics, in shared memory.
//   3. Apply: walk the same strip again as gather does, mostly from the cache.
//
// In a large batch of small images, each is one block and all is one launch. Otherwise blocks share
// an image, so step 1 is a launch of its own, which leaves a summary for each in scratch. No atomic
// touches global memory, so nothing must be zeroed first, and a float mean is the same every run.
// Limited by: memory, and for a histogram the banks of shared memory.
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
  bool summarises, applies;
  int part_bytes, copy_bits;
  uint8_t* scratch;
};

bool may_count(const ReduceJob& job) {
  return job.modes.fields || job.reduction == Reduction::Histogram;
}

int part_bytes(const ReduceJob& job) {
  return may_count(job) ? sizeof(Tally::bins) : sizeof(Summary);
}

// Few histograms or small ones do not repay the clearing of many copies.
int copy_bits(const ReduceJob& job) {
  constexpr int64_t kFewestPixels = 16384;
  const Card card;
  const int64_t pixels = int64_t(job.height) * job.width;
  const bool is_large = pixels * lesser(job.count, 2 * card.multiprocessors) >=
                        kFewestPixels * 2 * card.multiprocessors;
  return !job.modes.fields && is_large && card.shared_share(2) >= 80 * 1024 ? 5 : 0;
}

Tiling tiling_of(const ReduceJob& job) {
  constexpr int64_t kCachedPixels = 320 * 320, kFewestPixels = 1024;
  const int channels = job.channels == 3 ? 3 : 1;
  Tiling tiling(job, channels, 2, widest_strip(channels, size_of(job.source.dtype)),
                sizeof(Tally) + (may_count(job) ? channels * kLevels * 2 << copy_bits(job) : 0));
  tiling.prepare_to_copy(job);
  const int64_t pixels = int64_t(job.height) * job.width;
  const int64_t wanted = tiling.multiprocessors * (pixels <= kCachedPixels ? 2 : 8);
  // Every block reads all of its image's summaries, and a histogram is a long one.
  const int64_t most = lesser<int64_t>(pixels / kFewestPixels, may_count(job) ? 144 : 512);
  const int64_t parts = lesser(wanted / job.count / tiling.groups, most);
  tiling.cut_into(job, clamp<int64_t>(parts / tiling.across, 1, job.height), tiling.fitting_rows());
  // A lone mean is limited by memory, which a short tile would leave idle.
  if (may_count(job) || job.steps > 1) tiling.hurry_first_tile(tiling.fitting_rows());
  return tiling;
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
  TV_DEVICE Summary summarise(Block<T, kChannels>& block) const {
    Summary own;
    int most_count = 0;
    if (counts()) counters().clear();
    scan(tiling_, block.strip, block.reader, [&](const Tile& tile, Stretch rows) {
      const auto each_pixel = [&](auto add) {
        read_pixels<T, kChannels>(tile, rows.count, block.strip.columns, add);
      };
      if (counts()) {
        const int gain = counters().most_gain(rows.count, block.strip.columns);
        if ((most_count += gain) > Counters<kChannels>::kMostCount) {
          flush_counters(), counters().clear(), block_barrier();
          most_count = gain;
        }
        each_pixel([count = counters().counter()](const uint32_t* bits) {
          TV_UNROLL
          for (int c = 0; c < kChannels; ++c) count(c, level_of<T>(bits[c]));
        });
      } else if (reduction_ == Reduction::Extrema) {
        each_pixel([&](const uint32_t* bits) { add_extrema(bits, own); });
      } else if constexpr (sizeof(T) == 1) {
        // Past 2^23 a float has no fraction, so a sum that is rounded down floors each grey.
        float sum = 0x1p23f;
        each_pixel([&](const uint32_t* bits) { sum = __fadd_rz(sum, grey_of(bits)); });
        own.sum += sum - 0x1p23f;
      } else {
        each_pixel([&](const uint32_t* bits) { own.sum += grey_of(bits); });
      }
    });
    if (!counts()) return merged(own);
    flush_counters();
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
    } else if (own_thread() == 0 && reduction_ == Reduction::GreyMean) {
      tally_.statistics[0] = float(summary.sum / (double(strip.height) * strip.width));
    } else if (own_thread() == 0) {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        tally_.statistics[2 * c] = summary.low[c], tally_.statistics[2 * c + 1] = summary.high[c];
    }
  }

 private:
  TV_DEVICE Summary merged(const Summary& own) const {
    const int offset = tiling_.own_offset + offsetof(Tally, summaries);
    if (reduction_ == Reduction::Extrema) return merged_over_block(own, offset, Summary::merge);
    if (counts()) return block_barrier(), own;
    return {merged_over_block(own.sum, offset, [](double& sum, double other) { sum += other; })};
  }

  TV_DEVICE Counters<kChannels> counters() const {
    return {shared_address(tiling_.own_offset + sizeof(Tally)), passes_.copy_bits};
  }

  // Every thread must call this.
  TV_DEVICE void flush_counters() const {
    block_barrier();
    counters().add_to(tally_.bins);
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

  static TV_DEVICE float grey_of(const uint32_t* bits) {
    const auto value = [&](int c) { return decode<T, float>(bits[c % kChannels]); };
    return kChannels == 3 ? grey<float>({value(0), value(1), value(2)}, false) : value(0);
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
  // Decoding a step reads a mean or the extrema, but not a histogram.
  const bool decodes_last = reduction == Reduction::GreyMean || reduction == Reduction::Extrema;
  const auto decode = [&] {
    if (own_warp() == kProgramWarp) block.decode(job, tiling, {reduction, tally.statistics});
  };
  for (int i = own_thread(); i < kChannels * kLevels; i += kThreads) tally.bins[i] = 0;
  block_barrier();
  if (!decodes_last) decode();

  if (reduction != Reduction::None) {
    const Reducer<T, kChannels> reducer(tiling, passes, reduction);
    const Summary summary = passes.summarises ? reducer.summarise(block) : reducer.restore();
    if (!passes.applies) return reducer.save(summary);
    reducer.make_statistics(summary, block.strip);
    block_barrier();
  }
  if (decodes_last) decode();
  block.copy(tiling);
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
      return launch(reduce_kernel<T, kChannels>, tiling.blocks(job), kThreads, tiling.shared_bytes,
                    queue.stream, job, tiling,
                    Passes{summarises, applies, part_bytes(job), copy_bits(job), queue.scratch});
    };
    if (tiling.cells == 1) return pass(true, true);
    const cudaError_t error = pass(true, false);
    return error == cudaSuccess ? pass(false, true) : error;
  });
}

}  // namespace tvcuda::cuda
