// Gathers an image's statistics, then runs the program that needs them.
//
//   1. Summarise: the block walks its share of the image's strips.
//   2. Turn the summary into statistics, in shared memory.
//   3. Apply: walk the same strips again as gather does, mostly from the cache.
//
// A small image is one block and one launch. A large one is shared between blocks, so step 1 is a
// launch of its own, which leaves a summary for each in scratch. No atomic touches global memory,
// so nothing must be zeroed first, and a float mean is the same from run to run.
#include "gather.cuh"

namespace tvcuda::cuda {
namespace {

struct Summary {
  double sum;
  float low[3], high[3];
};

struct Sharing {
  Tiling tiling;
  uint32_t parts;
  int32_t part_bytes;
  bool summarises = true, applies = true;

  explicit Sharing(const ReduceJob& job) : tiling(job, job.channels == 3 ? 3 : 1) {
    constexpr int64_t kOneBlockPixels = 256 * 256, kEnoughBlocks = 1024;
    // Every block reads all of its image's summaries, and a histogram is a long one.
    const bool counts = job.modes.fields || job.reduction == Reduction::Histogram;
    const int64_t most =
        lesser<int64_t>(int64_t(tiling.across) * tiling.down, counts ? 64 : kThreads);
    const int64_t wanted = divide_up(kEnoughBlocks, int64_t(job.count) * tiling.groups);
    parts = int64_t(job.height) * job.width <= kOneBlockPixels ? 1 : lesser(wanted, most);
    part_bytes = counts ? tiling.channels * kLevels * sizeof(uint32_t) : sizeof(Summary);
  }

  int64_t blocks(const Job& job) const { return int64_t(job.count) * tiling.groups * parts; }
};

template <class T, int kChannels>
class Reducer {
 public:
  using Block = GatherBlock<T, kChannels>;

  // Shared memory past the stage holds each thread's summary, then copies of the histogram: one for
  // each warp, unless a stage of floats leaves no room.
  static constexpr int kBins = kChannels * kLevels, kCopies = kThreads / kWarp / sizeof(T);
  static constexpr int kWorkOffset = Block::Finish::kStagingOffset + Block::Staged::kBytes;
  static constexpr int kWorkBytes = kThreads * sizeof(Summary) + kCopies * kBins * 4;

  TV_DEVICE Reducer(const ReduceJob& job, const Sharing& sharing, int statistics_offset)
      : job_(job),
        sharing_(sharing),
        statistics_(shared_at<float>(statistics_offset)),
        reduction_(job.reduction_of(image())) {}

  TV_DEVICE uint32_t image() const { return blockIdx.x / sharing_.parts / sharing_.tiling.groups; }
  TV_DEVICE bool reduces() const { return reduction_ != Reduction::None; }
  TV_DEVICE bool counts() const { return reduction_ == Reduction::Histogram; }

  template <class Visitor>
  TV_DEVICE void for_each_strip(Visitor visit) const {
    const Tiling& tiling = sharing_.tiling;
    const uint32_t group = blockIdx.x / sharing_.parts % tiling.groups,
                   strips = tiling.across * tiling.down;
    bool is_first = true;
    for (uint32_t cell = blockIdx.x % sharing_.parts; cell < strips; cell += sharing_.parts) {
      const auto strip = [&] { return tiling.strip(job_.target[image()], image(), group, cell); };
      if (job_.ragged && strip().is_empty()) continue;
      block_barrier();
      visit(shared_by_block(
                [&] { return Block(job_, strip(), {reduction_, statistics_, strip().channel}); }),
            is_first);
      is_first = false;
    }
  }

  TV_DEVICE void summarise() const {
    for (int i = threadIdx.x; counts() && i < kCopies * kBins; i += kThreads) bins()[i] = 0;
    Summary own = nothing();
    for_each_strip([&](const Block& block, bool) {
      const Strip& strip = block.epilogue.strip;
      for (int top = strip.top; top < strip.bottom; top += kStagedTileRows) {
        uint32_t tile[kStagedRows * kChannels];
        block.stage().load(top);
        block.stage().read(tile);
        const int rows =
            own_column() < strip.columns ? strip.bottom - top - own_row(kStagedRows) : 0;
        add(tile, rows, own);
      }
    });
    if (!counts()) return combine(own);
    block_barrier();
    for (int i = threadIdx.x; i < kBins; i += kThreads) {
      for (int copy = 1; copy < kCopies; ++copy) bins()[i] += bins()[copy * kBins + i];
    }
    block_barrier();
  }

  TV_DEVICE void save(uint8_t* scratch) const {
    const Chunk* summary =
        shared_at<Chunk>(kWorkOffset + (counts() ? kThreads * sizeof(Summary) : 0));
    if (threadIdx.x >= sharing_.part_bytes / kChunkBytes) return;
    store_global(scratch + int64_t(blockIdx.x) * sharing_.part_bytes + threadIdx.x * kChunkBytes,
                 summary[threadIdx.x]);
  }

  TV_DEVICE void restore(const uint8_t* scratch) const {
    const uint8_t* parts =
        scratch + int64_t(blockIdx.x - blockIdx.x % sharing_.parts) * sharing_.part_bytes;
    if (counts()) {
      for (int i = threadIdx.x; i < kBins; i += kThreads) {
        uint32_t total = 0;
        for (uint32_t part = 0; part < sharing_.parts; ++part)
          total += load_global<uint32_t>(parts + (part * kBins + i) * 4);
        bins()[i] = total;
      }
      return block_barrier();
    }
    Summary own = nothing();
    if (threadIdx.x < sharing_.parts) {
      const uint8_t* part = parts + threadIdx.x * sharing_.part_bytes;
      own.sum = load_global<double>(part);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        own.low[c] = load_global<float>(part + offsetof(Summary, low) + 4 * c);
        own.high[c] = load_global<float>(part + offsetof(Summary, high) + 4 * c);
      }
    }
    combine(own);
  }

  TV_DEVICE void make_statistics() const {
    if (counts()) {
      const int level = threadIdx.x;
#pragma unroll 1
      for (int c = 0; c < kChannels; ++c) {
        uint32_t total = 0, below = 0, below_highest = 0;
        for (int other = 0; other < kLevels; ++other) {
          const uint32_t count = bins()[c * kLevels + other];
          if (other == level) below = total;
          if (count > 0) below_highest = total;
          total += count;
        }
        statistics_[c * kLevels + level] = equalised(level, below, below_highest);
      }
    } else if (reduction_ == Reduction::GreyMean) {
      const View source = job_.source[image()];
      if (threadIdx.x == 0) statistics_[0] = float(summaries()->sum / source.height / source.width);
    } else if (threadIdx.x < kChannels) {
      statistics_[2 * threadIdx.x] = summaries()->low[threadIdx.x];
      statistics_[2 * threadIdx.x + 1] = summaries()->high[threadIdx.x];
    }
  }

 private:
  static TV_DEVICE Summary* summaries() { return shared_at<Summary>(kWorkOffset); }
  static TV_DEVICE uint32_t* bins() {
    return shared_at<uint32_t>(kWorkOffset + kThreads * sizeof(Summary));
  }

  static TV_DEVICE Summary nothing() {
    return {0, {INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
  }

  TV_DEVICE void add(const uint32_t (&tile)[kStagedRows * kChannels], int rows,
                     Summary& own) const {
    float sum = 0;
    TV_UNROLL
    for (int row = 0; row < kStagedRows; ++row) {
      if (row >= rows) break;
      const uint32_t* bits = tile + row * kChannels;
      if (counts()) {
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c)
          count_in_shared(bins() + threadIdx.x / kWarp % kCopies * kBins + c * kLevels +
                          level_of<T>(bits[c]));
        continue;
      }
      float pixel[3] = {};
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) pixel[c] = decode<T, float>(bits[c]);
      if (reduction_ == Reduction::GreyMean) {
        sum +=
            kChannels == 3 ? grey<float>({pixel[0], pixel[1], pixel[2]}, sizeof(T) == 1) : pixel[0];
        continue;
      }
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        widen_extrema(own.low[c], own.high[c], pixel[c], pixel[c]);
    }
    own.sum += sum;
  }

  // Leaves the block's summary in the first.
  static TV_DEVICE void combine(const Summary& own) {
    Summary& mine = summaries()[threadIdx.x] = own;
    for (int distance = kThreads / 2; distance > 0; distance /= 2) {
      block_barrier();
      if (int(threadIdx.x) >= distance) continue;
      const Summary& other = summaries()[threadIdx.x + distance];
      mine.sum += other.sum;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        widen_extrema(mine.low[c], mine.high[c], other.low[c], other.high[c]);
    }
    block_barrier();
  }

  const ReduceJob& job_;
  const Sharing& sharing_;
  float* statistics_;
  Reduction reduction_;
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    reduce_kernel(const __grid_constant__ ReduceJob job, const __grid_constant__ Sharing sharing,
                  uint8_t* scratch, const int statistics_offset) {
  const Reducer<T, kChannels> reducer(job, sharing, statistics_offset);
  if (reducer.reduces()) {
    sharing.summarises ? reducer.summarise() : reducer.restore(scratch);
    sharing.applies ? reducer.make_statistics() : reducer.save(scratch);
  }
  if (!sharing.applies) return;
  reducer.for_each_strip([](const GatherBlock<T, kChannels>& block, bool is_first) {
    if (is_first) block.epilogue.tabulate();
    block.run();
  });
}

}  // namespace

int64_t scratch_bytes(const ReduceJob& job) {
  const Sharing sharing(job);
  return sharing.parts == 1 ? 0 : sharing.blocks(job) * sharing.part_bytes;
}

cudaError_t run(const ReduceJob& job, Queue queue) {
  return with_pixel_type<false>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    using Reduce = Reducer<T, kChannels>;
    const int offset = Reduce::Block::Finish::shared_bytes(
        job, Reduce::Block::Staged::kBytes + Reduce::kWorkBytes);
    Sharing sharing(job);
    const auto pass = [&](bool summarises, bool applies) {
      sharing.summarises = summarises, sharing.applies = applies;
      return launch(reduce_kernel<T, kChannels>, sharing.blocks(job), kThreads,
                    offset + Reduce::kBins * sizeof(float), queue.stream, job, sharing,
                    queue.scratch, offset);
    };
    if (sharing.parts == 1) return pass(true, true);
    const cudaError_t error = pass(true, false);
    return error == cudaSuccess ? pass(false, true) : error;
  });
}

}  // namespace tvcuda::cuda
