// Resize, as torchvision does it on CUDA: across, then down, with nothing rounded in between. Taps
// are cut at the window, not at the image, because torchvision crops before it resizes.
//
//   1. The block copies as many source rows as fit, and weighs them while it waits.
//   2. A thread owns an output column. It filters each source row across, and keeps what the rows
//      below still need in registers: when shrinking the sums of the outputs under way, and when
//      enlarging the last few rows. So rows stream through, at any scale.
//   3. Finished rows go to a canvas, and from there through the program to the target.
//
// Each block sizes these steps itself, since the host does not know its image's scale.
// Limited by: memory for bilinear, instructions for bicubic.
#include "resample_axes.cuh"
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kMaxThreads = 224, kMaxStripRows = 64, kMaxDepth = 6;
// Of one round: source rows, and output rows.
constexpr int kMaxInputs = 48, kMaxOutputs = kWarp;
// Past this scale a sum of bytes could overflow, and a column's taps might not fit.
constexpr float kMaxStagedScale = 128;

struct alignas(16) RowWeights {
  float each[8];
};

struct RowTables {
  OutputRow outputs[kMaxStripRows + 1];
  RowWeights weights[kMaxInputs];
};

// How a block spends its shared memory.
struct Budget {
  int columns;  // of the strip, at a time
  int inputs, outputs;
  int stage, canvas;  // offsets
  bool stages;
};

// The output rows from `output`, and the source rows that come before their ends.
struct Round {
  int output, finished, planned;
  Stretch inputs;
};

template <class T, int kChannels>
struct ResampleBlock : Writer<T, kChannels> {
  Source<T, kChannels> source;
  Columns<T, kChannels> columns;
  Axis down, across;
  Stretch read;  // the columns of the window that the strip needs
  int remaining;  // the columns that the strip had left before the budget cut them
  Budget budget;
};

template <class T, int kChannels>
TV_DEVICE Budget budget_for(const Axis& down, const Axis& across, const Tiling& tiling) {
  Budget budget{across.kept.length};
  budget.stages = across.sampler.scale <= kMaxStagedScale;
  int weights, input_bytes, output_bytes, room;
#pragma unroll 1
  for (;; budget.columns = divide_up(budget.columns, 2)) {
    const int inputs = int((budget.columns - 1) * across.sampler.scale) + across.most_taps + 2;
    weights = budget.stages ? round_up(budget.columns * weight_bytes<T>(across), kChunkBytes) : 0;
    input_bytes = budget.stages ? tile_row_bytes(inputs, kChannels, sizeof(T)) : 1;
    output_bytes = tile_row_bytes(budget.columns, kChannels, sizeof(T));
    room = tiling.shared_bytes - tiling.buffers[0] - weights - 2 * kTileSlack;
    if (room >= 3 * input_bytes + output_bytes || budget.columns <= 1) break;
  }
  const float each = down.sampler.scale * input_bytes + output_bytes;
  const int most = clamp(int((kMaxInputs - 1) * rough_reciprocal(down.sampler.scale)), 1, +kMaxOutputs);
  budget.outputs = clamp(int((room - input_bytes) * rough_reciprocal(each)), 1, most);
  budget.inputs = lesser((room - budget.outputs * output_bytes) / input_bytes, +kMaxInputs);
  budget.canvas = tiling.buffers[0] + weights;
  budget.stage = budget.canvas + (budget.outputs * output_bytes + kTileSlack & -kChunkBytes);
  return budget;
}

template <class T, int kChannels>
class Resampler {
 public:
  TV_DEVICE Resampler(const ResampleJob& job, const Tiling& tiling)
      : job_(job),
        tiling_(tiling),
        block_(block_state<ResampleBlock<T, kChannels>>()),
        rows_(*shared_at<RowTables>(tiling.own_offset)) {}

  // Takes the strip's columns from `done`, as many as fit. Returns whether more remain.
  TV_DEVICE bool run(int& done) {
    open(done);
    if (block_.strip.is_empty()) return false;
    const int count = block_.down.kept.length;
    Round round{0, 0, 0, {0, 0}};
    Column column;
    float held[kMaxDepth][kChannels];
    TV_UNROLL
    for (int i = 0; i < kMaxDepth * kChannels; ++i) held[i / kChannels][i % kChannels] = -0.f;
    // The first turn only asks, which keeps each part to one copy of its code.
#pragma unroll 1
    do {
      const bool flips = block_.down.kept.flip;
      const Stretch rows{flips ? block_.strip.bottom - round.output - round.finished
                               : block_.strip.top + round.output,
                         round.finished};
      const Tile canvas = block_.target.canvas(rows, block_.budget.canvas);
      if (round.planned > 0) {
        await_copies();
        const Tile to = flips ? canvas.upside_down(rows.count) : canvas;
        block_.budget.stages ? filter(round, column, to, held) : filter_by_warps(round, to);
        block_barrier();
      }
      const Round next = following(round, count);
      if (next.planned > 0 && block_.budget.stages) request(next);
      if (round.planned == 0) {
        if (block_.budget.stages && own_thread() < block_.strip.columns) {
          column = weigh_column<T>(block_.across, own_thread(), block_.read,
                                   block_.source.window.x.range.flip, tiling_.buffers[0]);
        }
        block_.program.tabulate();
      } else if (rows.count > 0) {
        block_.target.colour(block_.program, canvas, rows, 0);
        block_.target.store(block_.program, canvas, rows);
      }
      round = next;
    } while (round.planned > 0);
    done += block_.strip.columns;
    if (block_.strip.columns == block_.remaining) return false;
    block_barrier();
    return true;
  }

 private:
  TV_DEVICE void open(int done) {
    if (own_warp() == kProgramWarp) block_.decode(job_, tiling_);
    if (leads_warp(kSourceWarp) || leads_warp(kTargetWarp) || own_warp() == kFamilyWarp) {
      Strip strip = tiling_.strip(job_);
      strip.left += done, strip.columns -= done;
      const View image = job_.source[strip.image];
      const Resize resize = read_resize(job_.windows[strip.image], image, strip.height, strip.width);
      const Filter own = job_.filter_of(strip.image);
      const Filter filter = own == Filter::NearestExactRounded ? Filter::NearestExact : own;
      const Axis down(filter, resize.y, strip.top, strip.bottom - strip.top);
      if (own_warp() == kFamilyWarp) {
#pragma unroll 1
        for (int i = own_lane(); i < down.kept.length; i += kWarp)
          rows_.outputs[i] = describe_row(down, down.kept.start + i);
        if (own_lane() == 0) rows_.outputs[greater(down.kept.length, 0)] = {INT32_MAX, INT32_MAX};
      } else {
        const int remaining = strip.columns;
        Axis across(filter, resize.x, strip.left, remaining);
        const Budget budget = budget_for<T, kChannels>(down, across, tiling_);
        across.kept = resize.x.kept.slice(strip.left, strip.columns = budget.columns);
        if (own_warp() == kTargetWarp) {
          block_.aim(job_, strip);
          block_.down = down, block_.across = across;
          block_.budget = budget, block_.remaining = remaining;
        } else if (!strip.is_empty()) {
          const Fill fill = job_.fill(strip.image);
          const Source<T, kChannels> source(image, resize.window, strip.channel, &fill);
          const Stretch read = across.sampler.inputs_of(across.kept);
          block_.source = source, block_.read = read;
          block_.columns = {source, resize.window.x.range.slice(read.first, read.count)};
        }
      }
    }
    block_barrier();
  }

  TV_DEVICE Round following(const Round& last, int count) const {
    Round round{last.output + last.finished};
    round.finished = round.planned = lesser(block_.budget.outputs, count - round.output);
    if (round.planned == 0 || !block_.budget.stages) return round;
    const OutputRow* outputs = rows_.outputs + round.output;
    const int first = greater(last.inputs.end(), outputs->first);
    const int end = lesser(first + block_.budget.inputs, outputs[round.planned - 1].end);
    round.inputs = {first, greater(end - first, 0)};
    round.finished = __popc(
        __ballot_sync(kAllLanes, own_lane() < round.planned && outputs[own_lane()].end <= end));
    return round;
  }

  TV_DEVICE Range positions(const Round& round) const {
    return block_.source.window.y.range.slice(round.inputs.first, round.inputs.count);
  }

  // When shrinking, a source row has a weight for each output under way. When enlarging, an output
  // has a weight for each row that is held. A float must not meet a weight of zero that torch would
  // not give it, lest a NaN spread further, so for floats such a place is marked with a NaN.
  TV_DEVICE void request(const Round& round) const {
    block_.columns.request(block_.source, positions(round), block_.budget.stage);
    const int depth = block_.down.depth(), slots = depth == 2 ? 1 : depth == 4 ? 2 : 3;
    // The last warps take this, since the first have the most to copy.
#pragma unroll 1
    for (int i = block_threads() - 1 - own_thread(); i < round.planned << slots;
         i += block_threads()) {
      const int step = round.output + (i >> slots), slot = i & ((1 << slots) - 1);
      if (slot >= depth) continue;
      const Axis down = block_.down;
      const bool widens = down.widens();
      const int output = lesser(step + widens * slot, down.kept.length);
      const OutputRow own = rows_.outputs[output];
      const Taps<float> taps = down.sampler.taps(down.kept.start + output);
      const int before = step > 0 ? rows_.outputs[step - 1].end : 0;
      const int first = widens ? greater(before, round.inputs.first) : own.end - depth + slot;
      const int end = widens ? lesser(rows_.outputs[step].end, round.inputs.end()) : first + 1;
#pragma unroll 1
      for (int input = first; input < end; ++input) {
        rows_.weights[widens ? input - round.inputs.first : i >> slots].each[slot] =
            input >= own.first ? down.weight(taps, input) * own.factor
            : sizeof(T) == 1   ? 0
                               : NAN;
      }
    }
  }

  TV_DEVICE void filter(const Round& round, const Column& column, const Tile& canvas,
                        float (&held)[kMaxDepth][kChannels]) const {
    Tile tile = block_.columns.complete(block_.source, positions(round), block_.budget.stage);
    if (own_thread() >= block_.strip.columns) return;
    const int depth = block_.down.depth(), taps = block_.across.most_taps;
    const auto run = [&]<int kDepth>(std::integral_constant<int, kDepth>, auto across) {
      if (block_.down.widens()) return stream<kDepth, true>(round, across, column, canvas, held);
      stream<kDepth, false>(round, across, column, canvas, held);
    };
    constexpr std::integral_constant<int, 2> kLinear;
    constexpr std::integral_constant<int, 4> kCubic;
    const auto of_any_depth = [&](auto across) {
      if (depth == 2) return run(kLinear, across);
      if (depth == 4) return run(kCubic, across);
      run(std::integral_constant<int, kMaxDepth>{}, across);
    };
    if constexpr (sizeof(T) > 1) {
      of_any_depth(FloatFilter<T, kChannels>(column, tile));
    } else {
      if (tile.pixel < 0) tile = tile.mirrored(block_.read.count);
      const auto in_layout = [&]<bool kInterleaved>(std::bool_constant<kInterleaved>) {
        const auto with = [&]<int kPairs>(std::integral_constant<int, kPairs>) {
          return ByteFilter<kChannels, kInterleaved, kPairs>(column, tile);
        };
        // Only the usual numbers of taps have loops of their own.
        if (depth == 2 && taps <= 4) return run(kLinear, with(kLinear));
        if constexpr (kChannels == 3) {
          constexpr std::integral_constant<int, 3> kThree;
          if (depth == 2 && taps <= 6) return run(kLinear, with(kThree));
          if (depth == 4 && taps > 4 && taps <= 6) return run(kCubic, with(kThree));
          if (depth == 4 && taps > 4 && taps <= 8) return run(kCubic, with(kCubic));
        }
        of_any_depth(with(std::integral_constant<int, 0>{}));
      };
      if (kChannels > 1 && tile.pixel > 1) return in_layout(std::bool_constant<(kChannels > 1)>{});
      in_layout(std::false_type{});
    }
  }

  static TV_DEVICE float add_weighted(float sum, float value, float weight) {
    return sizeof(T) > 1 && weight != weight ? sum : fmaf(value, weight, sum);
  }

  template <int kDepth, bool kWidens, class Across>
  TV_DEVICE void stream(const Round& round, const Across& across, const Column& column,
                        const Tile& canvas, float (&held)[kMaxDepth][kChannels]) const {
    const auto shift = [&](const float (&last)[kChannels]) {
      TV_UNROLL
      for (int i = 0; i < kDepth * kChannels; ++i) {
        const int slot = i / kChannels, c = i % kChannels;
        held[slot][c] = slot + 1 < kDepth ? held[(slot + 1) % kDepth][c] : last[c];
      }
    };
    const OutputRow* output = rows_.outputs + round.output;
    const OutputRow* const last = output + round.finished;
    const RowWeights* weights = rows_.weights;
    Tile to = canvas.from(0, own_thread());
#pragma unroll 1
    for (int row = 0;; ++output, to = to.from(1, 0)) {
      const int end = output->end - round.inputs.first, stop = lesser(end, round.inputs.count);
      if (!kWidens) row = greater(row, end - kDepth);
      float values[kChannels];
#pragma unroll 1
      for (; row < stop; ++row) {
        across(row, values);
        if (!kWidens) shift(values);
        if (!kWidens) continue;
        const RowWeights own = weights[row];
        TV_UNROLL
        for (int i = 0; i < kDepth * kChannels; ++i) {
          float& sum = held[i / kChannels][i % kChannels];
          sum = add_weighted(sum, values[i % kChannels], own.each[i / kChannels]);
        }
      }
      if (output == last) return;
      const RowWeights own = kWidens ? RowWeights{} : *weights++;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        float sum = kWidens ? held[0][c] : -0.f;
        TV_UNROLL
        for (int slot = 0; slot < kDepth * !kWidens; ++slot)
          sum = add_weighted(sum, held[slot][c], own.each[slot]);
        to.bits<T>(c, 0, 0) = filtered_bits<T>(sum * column.factor);
        values[c] = -0.f;
      }
      if (kWidens) shift(values);
    }
  }

  // For the largest scales: a warp makes one pixel, straight from global memory.
  TV_DEVICE void filter_by_warps(const Round& round, const Tile& canvas) const {
    const Axis &down = block_.down, &across = block_.across;
    const Window& window = block_.source.window;
    const int columns = across.kept.length;
#pragma unroll 1
    for (int i = own_warp(); i < round.finished * columns; i += block_warps()) {
      const int y = i / columns, x = i - y * columns;
      const OutputRow row = rows_.outputs[round.output + y];
      const Taps<float> y_taps = down.sampler.taps(down.kept.start + round.output + y);
      const Taps<float> x_taps = across.sampler.taps(across.kept[x]);
      const Stretch inputs = across.inputs_of(x_taps);
      float sums[kChannels], total = 0;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) sums[c] = -0.f;
#pragma unroll 1
      for (int column = inputs.first + own_lane(); column < inputs.end(); column += kWarp) {
        const float x_weight = across.weight(x_taps, column);
        const int source_column = window.x.source_of(column);
        total += x_weight;
#pragma unroll 1
        for (int input = row.first; input < row.end; ++input) {
          uint32_t bits[kChannels];
          block_.source.load(window.y.source_of(input), source_column, bits);
          const float weight = down.weight(y_taps, input) * row.factor * x_weight;
          TV_UNROLL
          for (int c = 0; c < kChannels; ++c)
            sums[c] = fmaf(decode<T, float>(bits[c]), weight, sums[c]);
        }
      }
      const float factor = across.sampler.needs_normalising() ? 1 / warp_sum(total) : 1;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const float sum = warp_sum(sums[c]);
        if (own_lane() == 0) canvas.bits<T>(c, y, x) = filtered_bits<T>(sum * factor);
      }
    }
  }

  const ResampleJob& job_;
  const Tiling& tiling_;
  ResampleBlock<T, kChannels>& block_;
  RowTables& rows_;
};

template <class T, int kChannels>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 1 && kChannels < 4 ? 4 : 2)
    resample_kernel(const __grid_constant__ ResampleJob job,
                    const __grid_constant__ Tiling tiling) {
  Resampler<T, kChannels> resampler(job, tiling);
  for (int done = 0; resampler.run(done);) continue;
}

}  // namespace

cudaError_t run(const ResampleJob& job, Queue queue) {
  return with_pixel_type<true>(job, [&]<class T, int kChannels>(Pixel<T, kChannels>) {
    Tiling tiling(job, kChannels, kMaxThreads, sizeof(RowTables));
    tiling.cut(job, 16, 12, kMaxStripRows);
    tiling.shared_bytes = kMaxSharedBytes;
    const int threads = greater(round_up(tiling.columns, kWarp), kFewestThreads);
    return launch(resample_kernel<T, kChannels>, tiling.blocks(job), threads, tiling.shared_bytes,
                  queue.stream, job, tiling);
  });
}

}  // namespace tvcuda::cuda
