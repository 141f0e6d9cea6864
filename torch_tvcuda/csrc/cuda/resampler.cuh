// Resize: across, then down. Taps are cut at the window, not at the image, because a crop comes
// before its resize. A Dialect supplies the axes and the arithmetic.
//
//   1. The block copies as many source rows as fit, and weighs them while it waits.
//   2. A thread owns an output column. It filters each source row across, and keeps what the rows
//      below still need in registers: when shrinking the sums of the outputs under way, and when
//      enlarging the last few rows. So rows stream through, at any scale.
//   3. Finished rows go to a canvas, and from there through the program to the target.
//
// Each block sizes these steps itself, since the host does not know its image's scale.
// Limited by: memory for bilinear, instructions for bicubic.
#pragma once

#include "resample_axes.cuh"
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kMaxThreads = 224, kMaxStripRows = 128;
constexpr int kMaxDepth = 6;
// So many rows stay in registers between rounds. Any more wait in shared memory.
template <class T>
constexpr int kHeldRows = sizeof(T) == 1 ? 4 : 2;
// Of one round: source rows, and output rows.
constexpr int kMaxInputs = 56, kMaxOutputs = kWarp;
// Past this scale a sum of bytes could overflow, and a column's taps might not fit.
constexpr float kMaxStagedScale = 128;

template <class Value>
struct alignas(16) RowWeights {
  Value each[8];
};

template <class Value>
struct RowTables {
  OutputRow outputs[kMaxStripRows + 1];
  RowWeights<Value> weights[kMaxInputs];
};

// How a block spends its shared memory.
struct Budget {
  int columns;  // of the strip, at a time
  int inputs, outputs;
  int parking, canvas, stage;  // addresses
  bool stages;
};

// The output rows from `output`, and the source rows that come before their ends.
struct Round {
  int output, finished, planned;
  Stretch inputs;
  // The canvas may take several rounds to fill. It is stored when all that is planned is finished.
  Stretch rows;
  Tile canvas, next_row;
};

constexpr int kRounds = 4;

template <class T, int kChannels, class Axis>
struct ResampleBlock : Writer<T, kChannels> {
  Source<T, kChannels> source;
  Fetch<T, kChannels> fetches[kRounds];
  Round rounds[kRounds];
  Axis down, across;
  Stretch read;     // the columns of the window that the strip needs
  Range remaining;  // the outputs of the present columns, and of those still to come
  int lanes_apart;  // in columns, if RGB bytes have more than 10 taps
  Budget budget;
};

template <class T, int kChannels, class Axis>
TV_DEVICE Budget budget_for(const Axis& down, const Axis& across, const Tiling& tiling) {
  Budget budget{across.kept.length};
  budget.stages = across.scale() <= kMaxStagedScale && down.depth() <= kMaxDepth;
  const int parked_bytes = greater(down.depth() - kHeldRows<T>, 0) * kChannels * sizeof(float);
  int weights, input_bytes, output_bytes, room;
#pragma unroll 1
  for (;; budget.columns = divide_up(budget.columns, 2)) {
    const int inputs = int((budget.columns - 1) * across.scale()) + across.most_taps + 2;
    weights = budget.stages
                  ? round_up(budget.columns * (weight_bytes<T>(across) + parked_bytes), kChunkBytes)
                  : 0;
    input_bytes = budget.stages ? tile_row_bytes(inputs, tiling.pixel_bytes, tiling.planes) : 1;
    output_bytes = tile_row_bytes(budget.columns, tiling.pixel_bytes, tiling.planes);
    room = tiling.shared_bytes - tiling.buffers[0] - weights - 2 * kTileSlack;
    if (room >= 2 * input_bytes + output_bytes || budget.columns <= 1) break;
  }
  const float each = down.scale() * input_bytes + output_bytes;
  const float in_one_round = lesser((room - input_bytes) * rough_reciprocal(each),
                                    (kMaxInputs - 1) * rough_reciprocal(down.scale()));
  // Storing a few rows costs as much as storing many, so a low canvas waits for more rounds.
  const int least = clamp(lesser(room / 6 / output_bytes, down.kept.length), 1, 8);
  budget.outputs = in_one_round >= least ? lesser(int(in_one_round), +kMaxOutputs) : least;
  budget.inputs = lesser((room - budget.outputs * output_bytes) / input_bytes, +kMaxInputs);
  budget.canvas = shared_address(tiling.buffers[0] + weights);
  budget.parking = budget.canvas - budget.columns * parked_bytes;
  budget.stage = budget.canvas + (budget.outputs * output_bytes + kTileSlack & -kChunkBytes);
  return budget;
}

template <class T, int kChannels, class Dialect>
class Resampler {
  using FamilyJob = typename Dialect::FamilyJob;
  using Axis = typename Dialect::Axis;
  using Value = typename Dialect::Value;  // of sums, and of a row's weights
  using RowWeights = cuda::RowWeights<Value>;
  static constexpr int kHeldValues = kHeldRows<T> * kChannels;

  struct Held {
    Value values[kHeldValues];
  };

 public:
  TV_DEVICE Resampler(const FamilyJob& job, const Tiling& tiling)
      : job_(job),
        tiling_(tiling),
        block_(block_state<ResampleBlock<T, kChannels, Axis>>()),
        rows_(*shared_at<RowTables<Value>>(tiling.own_offset)) {}

  // The strip's columns are taken as many at a time as fit, which is usually all.
  TV_DEVICE void run() {
    open();
    if (block_.strip.is_empty()) return;
#pragma unroll 1
    for (;;) {
      walk();
      if (block_.remaining.length == block_.strip.columns) return;
      block_barrier();
      if (own_thread() == 0) take_next_columns();
      block_barrier();
    }
  }

 private:
  TV_DEVICE void take_next_columns() {
    Strip strip = block_.strip;
    const Range left_over =
        block_.remaining.slice(strip.columns, block_.remaining.length - strip.columns);
    strip.left += strip.columns, strip.columns = lesser(strip.columns, left_over.length);
    block_.aim(job_, strip);
    block_.remaining = left_over, block_.across.kept = left_over.slice(0, strip.columns);
    block_.read = block_.across.sampler.inputs_of(block_.across.kept);
  }

  TV_DEVICE void walk() {
    ColumnState column{};
    Held held{};
    // The first turns only plan and ask, which keeps each part to one copy of its code.
#pragma unroll 1
    for (int turn = -2;; ++turn) {
      const int now = turn & (kRounds - 1), next = (turn + 1) & (kRounds - 1);
      const Round& round = block_.rounds[now];
      const bool& stages = block_.budget.stages;  // a copy would hold a register throughout
      if (turn > -2) await_copies();
      if (turn >= 0) {
        if (stages) {
          const Tile tile = block_.fetches[now].complete(block_.source, block_.budget.stage);
          filter(round, tile, column, held);
        } else {
          filter_by_warps(round, round.next_row);
          column = {}, held = {};  // so that it may use their registers
        }
        block_barrier();
      }
      const bool is_last = turn > -2 && block_.rounds[next].planned == 0;
      if (turn > -2 && !is_last && stages) {
        block_.fetches[next].request(block_.source, block_.budget.stage);
        weigh_rows(block_.rounds[next]);
      }
      if (own_warp() == block_warps() - 1 && !is_last) plan(turn + 2);
      if (turn == -1) {
        block_.program.tabulate();
        column = {};
        int own = own_thread();
        if (sizeof(T) == 1 && kChannels == 3 && block_.across.most_taps > 10) {
          const int apart = lanes_apart();
          if (own == 0) block_.lanes_apart = apart;
          own = own_column(apart);
        }
        if (stages && own_thread() < block_.strip.columns) {
          column =
              weigh_column<T>(block_.across, own, block_.read, block_.source.window.x.range.flip,
                              shared_address(tiling_.buffers[0]));
        }
        TV_UNROLL
        for (Value& sum : held.values) sum = Dialect::kEmptySum;
        if (stages && own_thread() < block_.strip.columns) {
#pragma unroll 1
          for (int i = kHeldValues; i < block_.down.depth() * kChannels; ++i)
            *parked(i) = Dialect::kEmptySum;
        }
      }
      if (turn >= 0 && round.finished == round.planned) {
        block_.target.colour_canvas(block_.program, round.canvas, round.rows.count);
        block_.target.store(block_.program, round.canvas, round.rows);
      }
      if (is_last) break;
    }
  }

  TV_DEVICE void open() {
    if (own_warp() == kProgramWarp) block_.decode(job_, tiling_);
    if (leads_warp(kSourceWarp) || leads_warp(kTargetWarp) || own_warp() >= kFamilyWarp) {
      Strip strip = tiling_.strip(job_);
      const View image = job_.source[strip.image];
      const Resize resize =
          read_resize(job_.windows[strip.image], image, strip.height, strip.width);
      const Axis down =
          Dialect::axis(job_, strip.image, true, resize.y, {strip.top, strip.bottom - strip.top});
      if (leads_warp(kTargetWarp)) block_.down = down;  // now, which frees its registers
      if (own_warp() >= kFamilyWarp) {
        constexpr int kOthers = kFamilyWarp * kWarp;
#pragma unroll 1
        for (int i = own_thread() - kOthers; i < down.kept.length; i += block_threads() - kOthers)
          rows_.outputs[i] = describe_row(down, down.kept.start + i);
        if (leads_warp(kFamilyWarp))
          rows_.outputs[greater(down.kept.length, 0)] = {INT32_MAX, INT32_MAX};
      } else {
        Axis across =
            Dialect::axis(job_, strip.image, false, resize.x, {strip.left, strip.columns});
        const Range remaining = across.kept;
        const Budget budget = budget_for<T, kChannels>(down, across, tiling_);
        across.kept = resize.x.kept.slice(strip.left, strip.columns = budget.columns);
        if (own_warp() == kTargetWarp) {
          block_.aim(job_, strip);
          block_.across = across;
          block_.budget = budget, block_.remaining = remaining;
        } else if (!strip.is_empty()) {
          const Fill fill = job_.fill(strip.image);
          const Source<T, kChannels> source(image, resize.window, strip.channel, fill);
          const Stretch read = across.sampler.inputs_of(across.kept);
          block_.source = source, block_.read = read;
        }
      }
    }
    block_barrier();
  }

  // One whole warp must call this. The round after the last plans nothing.
  TV_DEVICE void plan(int turn) {
    const Round& last = block_.rounds[(turn - 1) & (kRounds - 1)];
    Round round{turn > 0 ? last.output + last.finished : 0};
    const bool goes_on = turn > 0 && last.finished < last.planned;
    const int rows = goes_on
                         ? last.rows.count
                         : lesser(block_.budget.outputs, block_.down.kept.length - round.output);
    round.finished = round.planned = goes_on ? last.planned - last.finished : rows;
    const bool fetches = round.planned > 0 && block_.budget.stages;
    if (fetches) {
      const OutputRow* outputs = rows_.outputs + round.output;
      const int first = greater(turn > 0 ? last.inputs.end() : 0, outputs->first);
      // Equal blocks that start together would all fetch at once, and then all filter at once.
      const int most = turn > 0 || !tiling_.staggers ? block_.budget.inputs
                                                     : tiling_.staggered(block_.budget.inputs);
      const int end = lesser(first + most, outputs[round.planned - 1].end);
      round.inputs = {first, greater(end - first, 0)};
      round.finished = __popc(
          __ballot_sync(kAllLanes, own_lane() < round.planned && outputs[own_lane()].end <= end));
    }
    if (own_lane() > 0) return;
    const Strip& strip = block_.strip;
    const bool flips = block_.down.kept.flip;
    const int end = round.output + round.planned;
    round.rows = {flips ? strip.bottom - end : strip.top + end - rows, rows};
    round.canvas = block_.target.canvas(round.rows, block_.budget.canvas);
    round.next_row =
        (flips ? round.canvas.upside_down(rows) : round.canvas).from(rows - round.planned, 0);
    block_.rounds[turn & (kRounds - 1)] = round;
    if (!fetches) return;
    const Window& window = block_.source.window;
    block_.fetches[turn & (kRounds - 1)] = {
        block_.source, window.y.range.slice(round.inputs.first, round.inputs.count),
        window.x.range.slice(block_.read.first, block_.read.count)};
  }

  // At some scales, lanes with neighbouring columns meet in a bank. Then all the warps, or all but
  // one, take the columns in turn. Zero leaves them neighbours, which wide loads suit, and is for
  // the scales at which nothing else helps. Whole warps must call this.
  TV_DEVICE int lanes_apart() const {
    if (block_.across.most_taps >= kWideTaps || block_.down.depth() > 2 || !block_.down.widens())
      return 0;
    const int warps = block_.strip.columns / kWarp;
    const int pixel = block_.source.image.column_stride == kChannels ? kChannels : 1;
    const int together = pixel > 1 ? kWarp / 2 : kWarp;
    const auto is_spread = [&](int apart) {
      const float turns = own_lane() * apart * pixel * block_.across.scale() / 128;
      const bool meets = own_lane() < together && fabsf(turns - rintf(turns)) * together < 1;
      return __popc(__ballot_sync(kAllLanes, meets)) <= 2;
    };
    return is_spread(1) ? 1 : is_spread(warps) ? warps : is_spread(warps - 1) ? warps - 1 : 0;
  }

  static TV_DEVICE int own_column(int apart) {
    return own_warp() < apart ? own_lane() * apart + own_warp() : own_thread();
  }

  // When shrinking, a source row has a weight for each output under way. When enlarging, an output
  // has a weight for each row that is held. A float must not meet a weight of zero that torch would
  // not give it, lest a NaN spread further, so for floats such a place is marked with a NaN.
  TV_DEVICE void weigh_rows(const Round& round) const {
    const int depth = block_.down.depth(), slots = depth == 2 ? 1 : depth == 4 ? 2 : 3;
#pragma unroll 1
    for (int i = own_thread(); i < round.planned << slots; i += block_threads()) {
      const int step = round.output + (i >> slots), slot = i & ((1 << slots) - 1);
      if (slot >= depth) continue;
      const Axis down = block_.down;
      const bool widens = down.widens();
      const int output = lesser(step + widens * slot, down.kept.length);
      const OutputRow own = rows_.outputs[output];
      const auto taps = down.sampler.taps(down.kept.start + output);
      const int before = step > 0 ? rows_.outputs[step - 1].end : 0;
      const int first = widens ? greater(before, round.inputs.first) : own.end - depth + slot;
      const int end = widens ? lesser(rows_.outputs[step].end, round.inputs.end()) : first + 1;
#pragma unroll 1
      for (int input = first; input < end; ++input) {
        rows_.weights[widens ? input - round.inputs.first : i >> slots].each[slot] =
            input >= own.first ? row_weight(down, taps, own, input)
            : sizeof(T) == 1   ? Value(0)
                               : Dialect::kNoWeight;
      }
    }
  }

  TV_DEVICE void filter(const Round& round, Tile tile, const ColumnState& state, Held& held) const {
    if (own_thread() >= block_.strip.columns) return;
    Column column =
        column_of<T>(block_.across, own_thread(), shared_address(tiling_.buffers[0]), state);
    Tile canvas = round.next_row.from(0, own_thread());
    const int depth = block_.down.depth(), taps = block_.across.most_taps;
    const bool widens = block_.down.widens();
    const auto of_depth = [&]<int kDepth>(Number<kDepth>, auto across) {
      if (widens) return stream<kDepth, true>(round, across, column, canvas, held);
      stream<kDepth, false>(round, across, column, canvas, held);
    };
    const auto of_any_depth = [&](auto across) {
      if (depth == 2) return of_depth(Number<2>{}, across);
      if (depth == 4) return of_depth(Number<4>{}, across);
      of_depth(Number<kMaxDepth>{}, across);
    };
    if constexpr (sizeof(T) > 1) {
      if (depth > 2 || taps > 4 || tile.pixel < 0)
        return of_any_depth(FloatFilter<T, kChannels, 0>(column, tile));
      with_layout<T, kChannels>(tile, [&](Tile own) {
        of_depth(Number<2>{}, FloatFilter<T, kChannels, 4>(column, own));
      });
    } else {
      if (tile.pixel < 0) tile = tile.mirrored(block_.read.count);
      const auto in_layout = [&]<int kInterleaved>(Number<kInterleaved>) {
        const auto with = [&]<int kTaps>(Number<kTaps>) {
          return typename Dialect::template Across<kChannels, kInterleaved, kTaps>(column, tile);
        };
        // Only the usual numbers of taps have loops of their own. Many come only with shrinking.
        const auto shrinks = [&]<int kDepth, int kTaps>(Number<kDepth>, Number<kTaps> most) {
          stream<kDepth, true>(round, with(most), column, canvas, held);
        };
        constexpr Number<2> two;
        constexpr Number<4> four;
        if (depth == 2 && taps <= 4) return of_depth(two, with(four));
        if constexpr (kChannels == 3) {
          if (depth == 4 && taps <= 6) return of_depth(four, with(Number<6>{}));
          // Each odd number is one that saves a load, in one layout at least.
          if (widens && depth == 2) {
            if (taps <= 6) return shrinks(two, Number<6>{});
            if constexpr (!kInterleaved) {
              if (taps <= 9) return shrinks(two, Number<9>{});
            }
            if (taps <= 10) return shrinks(two, Number<10>{});
            if (block_.lanes_apart > 0) {
              const int x = own_column(block_.lanes_apart);
              column = column_of<T>(block_.across, x, shared_address(tiling_.buffers[0]), state);
              canvas = round.next_row.from(0, x);
              return taps <= 17 ? shrinks(two, Number<17>{}) : shrinks(two, Number<19>{});
            }
            if (taps <= kWideTaps) return shrinks(two, Number<kWideTaps>{});
          } else if (widens && depth == 4) {
            if constexpr (kInterleaved) {
              if (taps <= 7) return shrinks(four, Number<7>{});
            }
            if (taps <= 8) return shrinks(four, Number<8>{});
          }
        }
        of_any_depth(with(Number<0>{}));
      };
      if (kChannels > 1 && tile.pixel > 1) return in_layout(Number<(kChannels > 1)>{});
      in_layout(Number<0>{});
    }
  }

  static TV_DEVICE Value add_weighted(Value sum, Value value, Value weight) {
    return sizeof(T) > 1 && weight != weight ? sum : Dialect::add_product(sum, value, weight);
  }

  // A thread's place for a value past kHeldValues.
  TV_DEVICE Value* parked(int index) const {
    const int line = index - kHeldValues;
    return at_address<Value>(block_.budget.parking +
                             4 * (line * block_.strip.columns + own_thread()));
  }

  template <int kCount>
  TV_DEVICE void keep(const Value (&values)[kCount], Held& kept) const {
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i < kHeldValues) kept.values[i % kHeldValues] = values[i];
      if (i >= kHeldValues) *parked(i) = values[i];
    }
  }

  template <int kDepth, bool kWidens, class Across>
  TV_DEVICE void stream(const Round& round, const Across& across, Column column, Tile to,
                        Held& kept) const {
    // A short loop is unrolled, so that the sums take turns instead of moving up.
    constexpr int kTurns = kWidens && Across::kIsShort ? kDepth : 1, kCount = kDepth * kChannels;
    Value held[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i)
      held[i] = i < kHeldValues ? kept.values[i % kHeldValues] : *parked(i);
    const Stretch inputs = round.inputs;
    const OutputRow* output = rows_.outputs + round.output;
    const OutputRow* const last = output + round.finished;
    const RowWeights* weights = rows_.weights;
#pragma unroll 1
    for (int row = 0;;) {
      TV_UNROLL
      for (int turn = 0; turn < kTurns; ++turn, ++output, to = to.from(1, 0)) {
        const int end = output->end - inputs.first, stop = lesser(end, inputs.count);
        if (!kWidens) row = greater(row, end - kDepth);
#pragma unroll 1
        for (; row < stop; ++row) {
          Value values[kChannels];
          across(row, values);
          const RowWeights own = kWidens ? weights[row] : RowWeights{};
          TV_UNROLL
          for (int i = 0; i < (kWidens ? kCount : kChannels); ++i)
            held[i] = kWidens
                          ? add_weighted(held[i], values[i % kChannels], own.each[i / kChannels])
                          : values[i];
          if (!kWidens) rotate<kChannels>(held);
        }
        if (output == last) return keep(held, kept);
        const RowWeights own = kWidens ? RowWeights{} : *weights++;
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          Value sum = kWidens ? held[c] : Dialect::kEmptySum;
          TV_UNROLL
          for (int slot = 0; slot < kDepth * !kWidens; ++slot)
            sum = add_weighted(sum, held[slot * kChannels + c], own.each[slot]);
          to.bits<T>(c, 0, 0) = Dialect::template bits<T>(sum, column);
          if (kWidens) held[c] = Dialect::kEmptySum;
        }
        if (kWidens) rotate<kChannels>(held);
      }
    }
  }

  // For the largest scales: a warp makes one pixel, straight from global memory.
  TV_DEVICE void filter_by_warps(const Round& round, const Tile& canvas) const {
    const int columns = block_.across.kept.length;
#pragma unroll 1
    for (int i = own_warp(); i < round.finished * columns; i += block_warps()) {
      const int y = i / columns, x = i - y * columns;
      Dialect::filter_by_warp(block_.source, block_.down, block_.across,
                              {block_.across.kept[x], block_.down.kept.start + round.output + y},
                              rows_.outputs[round.output + y], canvas.from(y, x));
    }
  }

  const FamilyJob& job_;
  const Tiling& tiling_;
  ResampleBlock<T, kChannels, Axis>& block_;
  RowTables<Value>& rows_;
};

template <int kChannels, class FamilyJob>
cudaError_t launch_resampler(void (*kernel)(FamilyJob, Tiling), const FamilyJob& job,
                             int most_resident, Queue queue) {
  const int64_t source_pixels =
      job.source.descriptors.external ? 0 : int64_t(job.source[0].height) * job.source[0].width;
  // Long source rows leave few in a block's share of shared memory, so fewer blocks share it.
  const bool is_steep = source_pixels > 32 * int64_t(job.height) * job.width;
  Tiling tiling(job, kChannels, lesser(most_resident, is_steep ? 3 : 4), kMaxThreads,
                sizeof(RowTables<float>));
  tiling.source_pixels = source_pixels;
  // Images that differ in their work need more blocks to even it out.
  const bool is_even = int(job.windows.images_per_row) == job.count;
  tiling.cut(job, kMaxStripRows, is_even ? 1 : 2, kMaxStripRows);
  // A small job gains nothing from more, and asking for it takes time.
  const bool is_large = tiling.blocks(job) > 2 * tiling.multiprocessors;
  tiling.shared_bytes = is_large ? tiling.shared_limit : kUsualSharedBytes;
  tiling.staggers = is_even && is_large;
  const int threads = greater(round_up(tiling.columns, kWarp), kFewestThreads);
  return launch(kernel, tiling.blocks(job), threads, tiling.shared_bytes, queue.stream, job,
                tiling);
}

}  // namespace
}  // namespace tvcuda::cuda
