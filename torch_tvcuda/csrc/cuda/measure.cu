// The statistics of a region, in two launches.
//
//   1. Each block walks its share of the region's strips, reading them once, and leaves its
//   moments.
//   2. A block for each image merges those in a fixed order, and stores the results.
//
// Limited by: memory. Tiles are summed in integers, or in doubles for floats.
#include "stage.cuh"

namespace tvcuda::cuda {
namespace {

struct Shares {
  Tiling tiling;
  uint32_t parts;  // blocks for each image and group of channels

  explicit Shares(const Job& job)
      : tiling(job, job.channels == 3 || job.channels == 4 ? job.channels : 1) {
    constexpr int64_t kEnoughBlocks = 1024;
    const int64_t wanted = divide_up(kEnoughBlocks, int64_t(job.count) * tiling.groups);
    parts = lesser(lesser<int64_t>(wanted, kThreads),
                   divide_up<int64_t>(int64_t(tiling.across) * tiling.down, 2));
  }

  TV_DEVICE uint8_t* at(uint8_t* scratch, const Job& job, int64_t image, int channel,
                        int part) const {
    return scratch + ((image * job.channels + channel) * parts + part) * sizeof(Moments);
  }
};

// Every thread must call this. The result is in the first.
TV_DEVICE Moments merged_over_block(const Moments& own) {
  Moments* all = shared_at<Moments>(kBlockStateBytes);
  block_barrier();
  all[threadIdx.x] = own;
  for (int distance = kThreads / 2; distance > 0; distance /= 2) {
    block_barrier();
    if (int(threadIdx.x) < distance) all[threadIdx.x].merge(all[threadIdx.x + distance]);
  }
  return all[threadIdx.x];
}

template <class T, int kChannels>
struct RegionBlock {
  Strip strip;
  Source<T, kChannels> source;

  TV_DEVICE RegionBlock(const View& region, const Strip& own)
      : strip(own), source(region, whole(region), {}, own) {}
};

template <class T, int kChannels>
TV_DEVICE void add_column(const uint32_t* bits, int rows, uint8_t sign_bit, Moments& own) {
  using Sum = std::conditional_t<sizeof(T) == 1, uint32_t, double>;
  Sum sum = 0, squares = 0;
  uint32_t lowest = 255, highest = 0;
  TV_UNROLL
  for (int row = 0; row < kStagedRows; ++row) {
    if (row >= rows) break;
    Sum shifted;
    if constexpr (sizeof(T) == 1) {
      shifted = bits[row * kChannels] ^ sign_bit;
      lowest = lesser(lowest, shifted), highest = greater(highest, shifted);
    } else {
      const float value = decode<T, float>(bits[row * kChannels]);
      widen_extrema(own.low, own.high, value, value);
      shifted = double(value) - own.pivot;
    }
    sum += shifted, squares += shifted * shifted;
  }
  own.sum += sum, own.squares += squares;
  if (sizeof(T) == 1 && rows > 0)
    widen_extrema(own.low, own.high, lowest + own.pivot, highest + own.pivot);
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    measure_kernel(const __grid_constant__ MeasureJob job, const __grid_constant__ Shares shares,
                   uint8_t* scratch) {
  const Tiling& tiling = shares.tiling;
  const uint32_t part = blockIdx.x % shares.parts,
                 group = blockIdx.x / shares.parts % tiling.groups;
  const uint32_t image = blockIdx.x / shares.parts / tiling.groups;
  const View region = job.region(image);
  Moments own[kChannels];
  TV_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    own[c].pivot = -job.sign_bit;
    if (sizeof(T) == 1 || region.height == 0) continue;
    own[c].pivot = pivot_from(
        decode<T, float>(load_global<Storage<T>>(region.at(group * kChannels + c, 0, 0))));
  }

  // Neighbouring strips share the sectors at their sides, so they go to one block.
  const uint32_t cells = tiling.across * tiling.down, share = divide_up(cells, shares.parts);
  for (uint32_t cell = part * share; cell < lesser((part + 1) * share, cells); ++cell) {
    if (tiling.strip(region, image, group, cell).is_empty()) continue;
    block_barrier();
    const auto& block = shared_by_block([&] {
      return RegionBlock<T, kChannels>(region, tiling.strip(region, image, group, cell));
    });
    const Strip& strip = block.strip;
    const Stage<T, kChannels> stage(block.source, strip, kBlockStateBytes);
    for (int top = strip.top; top < strip.bottom; top += kStagedTileRows) {
      uint32_t tile[kStagedRows * kChannels];
      stage.load(top);
      stage.read(tile);
      const int rows = own_column() < strip.columns ? strip.bottom - top - own_row(kStagedRows) : 0;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        add_column<T, kChannels>(tile + c, rows, job.sign_bit, own[c]);
    }
  }
  TV_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    const Moments total = merged_over_block(own[c]);
    if (threadIdx.x > 0) continue;
    uint8_t* to = shares.at(scratch, job, image, group * kChannels + c, part);
    const uint64_t sum = bit_cast<uint64_t>(total.sum), squares = bit_cast<uint64_t>(total.squares);
    store_global(to, make_uint4(sum, sum >> 32, squares, squares >> 32));
    store_global(to + kChunkBytes,
                 make_uint4(bit_cast<uint32_t>(total.low), bit_cast<uint32_t>(total.high),
                            bit_cast<uint32_t>(total.pivot), 0));
  }
}

__global__ void __launch_bounds__(kThreads)
    report_kernel(const __grid_constant__ MeasureJob job, const __grid_constant__ Shares shares,
                  uint8_t* scratch) {
  Moments* channels = shared_at<Moments>(kBlockStateBytes + kThreads * sizeof(Moments));
  const auto part = [&](int channel, int index) {
    const uint8_t* from = shares.at(scratch, job, blockIdx.x, channel, index);
    const Chunk sums = load_global<Chunk>(from), rest = load_global<Chunk>(from + kChunkBytes);
    return Moments{bit_cast<double>(uint64_t(sums.y) << 32 | sums.x),
                   bit_cast<double>(uint64_t(sums.w) << 32 | sums.z), bit_cast<float>(rest.x),
                   bit_cast<float>(rest.y), bit_cast<float>(rest.z)};
  };
  if (shares.parts == 1) {
    for (int c = threadIdx.x; c < job.channels; c += kThreads) channels[c] = part(c, 0);
  }
  for (int c = 0; shares.parts > 1 && c < job.channels; ++c) {
    const Moments total =
        merged_over_block(threadIdx.x < shares.parts ? part(c, threadIdx.x) : Moments{});
    if (threadIdx.x == 0) channels[c] = total;
  }
  block_barrier();
  if (threadIdx.x > 0) return;
  job.report(blockIdx.x, channels,
             [](auto* to, auto value) { store_global(reinterpret_cast<uint8_t*>(to), value); });
}

}  // namespace

int64_t scratch_bytes(const MeasureJob& job) {
  return int64_t(job.count) * job.channels * Shares(job).parts * sizeof(Moments);
}

cudaError_t run(const MeasureJob& job, Queue queue) {
  constexpr int kMergeBytes = kThreads * sizeof(Moments);
  const Shares shares(job);
  const cudaError_t error =
      with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
        return launch(measure_kernel<T, kChannels>,
                      int64_t(job.count) * shares.tiling.groups * shares.parts, kThreads,
                      kBlockStateBytes + greater(+Stage<T, kChannels>::kBytes, kMergeBytes),
                      queue.stream, job, shares, queue.scratch);
      });
  if (error != cudaSuccess) return error;
  return launch(report_kernel, job.count, kThreads,
                kBlockStateBytes + kMergeBytes + job.channels * sizeof(Moments), queue.stream, job,
                shares, queue.scratch);
}

}  // namespace tvcuda::cuda
