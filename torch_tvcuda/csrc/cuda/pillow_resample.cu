// Resize as Pillow does it: with 22-bit weights, and rounded to levels after each pass. A weight
// across comes in two parts, for the 16-bit dot products. resampler.cuh has the method.
#include "resampler.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kResident = 3;

// From sm_90 on, this clamps in one instruction.
TV_DEVICE int level_of_sum(int sum) { return __vimin_s32_relu(sum >> pillow::kWeightBits, 255); }

struct PillowAxis {
  static constexpr int kParts = 2;

  pillow::Sampler sampler;
  Range kept;
  int most_taps, rows;
  float rough_scale;

  TV_DEVICE PillowAxis(const pillow::Sampler& own, Range outputs)
      : sampler(own), kept(outputs), most_taps(int(2 * own.radius + 1e-6) + 1) {
    rows = round_up(int(2 * pillow::reach_of(own.filter)), 2), rough_scale = own.scale;
  }

  TV_DEVICE int depth() const { return rows; }
  TV_DEVICE float scale() const { return rough_scale; }
  TV_DEVICE bool widens() const { return sampler.scale > 1; }
  TV_DEVICE Stretch inputs_of(const Taps<double>& taps) const { return {taps.first, taps.count}; }

  TV_DEVICE double total(const Taps<double>& taps) const {
    double sum = 0;
#pragma unroll 1
    for (int k = 0; k < taps.count; ++k) sum += sampler.weight(taps, k);
    return sum == 0 ? 1 : sum;
  }

  TV_DEVICE int weight(const Taps<double>& taps, double total, int input) const {
    return fixed_weight(sampler.weight(taps, input - taps.first) / total, pillow::kWeightBits);
  }
};

// Each weight's low part fills the first groups, and its high part as many after those.
template <class T>
TV_DEVICE ColumnState weigh_column(const PillowAxis& axis, int index, Stretch read, bool mirrored,
                                   int address) {
  const Taps<double> taps = axis.sampler.taps(axis.kept[index]);
  const Stretch inputs = axis.inputs_of(taps);
  const Column column = column_of<T>(
      axis, index, address, {mirrored ? read.end() - inputs.end() : inputs.first - read.first});
  for (int group = 0; group < axis.kParts * column.count; ++group)
    *at_address<Chunk>(column.weights + group * column.pitch) = make_uint4(0, 0, 0, 0);
  const double total = axis.total(taps);
#pragma unroll 1
  for (uint32_t k = 0; k < inputs.count; ++k) {
    const int weight = axis.weight(taps, total, mirrored ? inputs.end() - 1 - k : inputs.first + k);
    const int place = column.weights + k / kGroupTaps * column.pitch + k % kGroupTaps * 2;
    *at_address<int16_t>(place) = weight;
    *at_address<int16_t>(place + column.count * column.pitch) = (weight + 0x8000) >> 16;
  }
  return column;
}

TV_DEVICE OutputRow describe_row(const PillowAxis& axis, int output) {
  const Taps<double> taps = axis.sampler.taps(output);
  OutputRow row = rows_of(axis, output, axis.inputs_of(taps));
  row.total = axis.total(taps);
  return row;
}

TV_DEVICE int row_weight(const PillowAxis& axis, const Taps<double>& taps, const OutputRow& row,
                         int input) {
  return axis.weight(taps, row.total, input);
}

template <int kChannels, bool kInterleaved, int kTaps>
class TwoPartFilter {
  using Part = ByteFilter<kChannels, kInterleaved, kTaps>;

 public:
  static constexpr bool kIsShort = Part::kIsShort;

  TV_DEVICE TwoPartFilter(const Column& column, const Tile& tile)
      : low_(column, tile),
        high_({column, column.weights + column.count * column.pitch, column.pitch}, tile) {}

  TV_DEVICE void operator()(int row, int (&sums)[kChannels]) const {
    TV_UNROLL
    for (int& sum : sums) sum = pillow::kHalf >> 16;
    high_.add_row(row, sums);
    TV_UNROLL
    for (int& sum : sums) sum = uint32_t(sum) << 16;
    low_.add_row(row, sums);
    TV_UNROLL
    for (int& sum : sums) sum = level_of_sum(sum);
  }

 private:
  Part low_, high_;
};

struct AsPillow {
  using FamilyJob = PillowResampleJob;
  using Axis = PillowAxis;
  using Value = int;
  template <int kChannels, bool kInterleaved, int kTaps>
  using Across = TwoPartFilter<kChannels, kInterleaved, kTaps>;

  static constexpr int kEmptySum = pillow::kHalf, kNoWeight = 0;

  static TV_DEVICE Axis axis(const PillowResampleJob& job, uint32_t, bool is_y,
                             const ResizeAxis& whole, Stretch part) {
    return {{job.filter, whole, is_y ? job.y_span : job.x_span},
            whole.kept.slice(part.first, part.count)};
  }

  // Rows before an image's first may hold anything, and have no weight.
  static TV_DEVICE int add_product(int sum, int value, int weight) {
    return sum + uint32_t(value) * weight;
  }

  template <class T>
  static TV_DEVICE uint32_t bits(int sum, const Column&) {
    return level_of_sum(sum);
  }

  // The lanes share out the rows.
  template <int kChannels>
  static TV_DEVICE void filter_by_warp(const Source<uint8_t, kChannels>& source, const Axis& down,
                                       const Axis& across, Point<int> output, OutputRow row,
                                       const Tile& to) {
    const Taps<double> x_taps = across.sampler.taps(output.x);
    const double total = across.total(x_taps);
    int sums[kChannels] = {};
#pragma unroll 1
    for (int input = row.first + own_lane(); input < row.end; input += kWarp) {
      const int source_row = source.window.y.source_of(input);
      int own[kChannels] = {};
#pragma unroll 1
      for (int column = x_taps.first; column < x_taps.first + x_taps.count; ++column) {
        const int weight = across.weight(x_taps, total, column);
        const int source_column = source.window.x.source_of(column);
        uint32_t levels[kChannels];
        source.load(source.image.at(0, source_row, source_column),
                    (source_row | source_column) >= 0, levels);
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) own[c] = add_product(own[c], levels[c], weight);
      }
      const int weight = row_weight(down, down.sampler.taps(output.y), row, input);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        sums[c] = add_product(sums[c], level_of_sum(own[c] + kEmptySum), weight);
    }
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const int sum = warp_sum(sums[c]);
      if (own_lane() == 0) to.bits<uint8_t>(c, 0, 0) = level_of_sum(sum + kEmptySum);
    }
  }
};

template <int kChannels>
__global__ void __launch_bounds__(kMaxThreads, resident(kResident))
    pillow_resample_kernel(const __grid_constant__ PillowResampleJob job,
                           const __grid_constant__ Tiling tiling) {
  Resampler<uint8_t, kChannels, AsPillow>(job, tiling).run();
}

// The vertical pass alone, which Pillow 13 makes first for some images. There are few of those, so
// this has next to no set-up: it takes a row as plain bytes, through the cache.
constexpr int kDownThreads = 256, kDownRows = 16, kDownBytes = 4;

struct DownRow {
  const uint8_t* first;
  uint8_t* out;
  int taps, weights[PillowResampleJob::kMostTapsDown];
};

template <int kChannels>
__global__ void __launch_bounds__(kDownThreads)
    pillow_down_kernel(const __grid_constant__ PillowResampleJob job, uint32_t bands) {
  const uint32_t image = blockIdx.x / bands;
  const View source = job.source[image], target = job.target[image];
  const int top = (blockIdx.x - image * bands) * kDownRows;
  const int rows = lesser(target.height - top, kDownRows);
  const Resize resize = read_resize(job.windows[image], source, target.height, target.width);
  DownRow* const table = shared_at<DownRow>(0);
  if (own_thread() < rows) {
    const PillowAxis axis({job.filter, resize.y, job.y_span}, resize.y.kept);
    const Taps<double> taps = axis.sampler.taps(axis.kept[top + own_thread()]);
    const double total = axis.total(taps);
    DownRow& row = table[own_thread()];
    row.first = source.at(0, resize.window.y.source_of(taps.first), resize.window.x.source_of(0));
    row.out = target.at(0, top + own_thread(), 0), row.taps = taps.count;
#pragma unroll 1
    for (int k = 0; k < taps.count; ++k) row.weights[k] = axis.weight(taps, total, taps.first + k);
  }
  block_barrier();
  // A row is as many runs as it has channels: its planes, or equal parts of its interleaved pixels.
  const bool is_planar = source.column_stride == 1;
  const int64_t in_part = is_planar ? source.channel_stride : target.width;
  const int64_t out_part = is_planar ? target.channel_stride : target.width;
  const int64_t stride = resize.window.y.range.flip ? -source.row_stride : source.row_stride;
#pragma unroll 1
  for (int y = own_warp(); y < rows; y += kDownThreads / kWarp) {
    const DownRow& row = table[y];
#pragma unroll 1
    for (int x = own_lane(); x < target.width; x += kDownBytes * kWarp) {
      const uint8_t* in = row.first + x;
      const int left = target.width - x;
      int sums[kChannels][kDownBytes] = {};
#pragma unroll 2
      for (int k = 0; k < row.taps; ++k, in += stride) {
        const int weight = row.weights[k];
        TV_UNROLL
        for (int i = 0; i < kDownBytes * kChannels; ++i) {
          const int c = i / kDownBytes, j = i % kDownBytes;
          if (j * kWarp < left)
            sums[c][j] = AsPillow::add_product(
                sums[c][j], load_global<uint8_t>(in + c * in_part + j * kWarp), weight);
        }
      }
      TV_UNROLL
      for (int i = 0; i < kDownBytes * kChannels; ++i) {
        const int c = i / kDownBytes, j = i % kDownBytes;
        if (j * kWarp < left)
          store_global(row.out + x + c * out_part + j * kWarp,
                       uint8_t(level_of_sum(sums[c][j] + pillow::kHalf)));
      }
    }
  }
}

}  // namespace

cudaError_t run(const PillowResampleJob& job, Queue queue) {
  return with_grey_or_rgb(job, [&]<int kChannels>(Number<kChannels>) {
    if (const uint32_t bands = divide_up(job.height, kDownRows); job.only_down) {
      return launch(pillow_down_kernel<kChannels>, int64_t(job.count) * bands, kDownThreads,
                    kDownRows * sizeof(DownRow), queue.stream, job, bands);
    }
    return launch_resampler<kChannels>(pillow_resample_kernel<kChannels>, job, kResident, queue);
  });
}

}  // namespace tvcuda::cuda
