// An image's pixel program, decoded once for the block, and the three ways to run it.
//
//   - On uint8, the steps that keep channels apart become a table of 256 levels a channel.
//   - Colour steps, which mix the channels of uint8, run before it on levels. Steps beside one
//     that treat all channels alike become tables of bytes, which it reads and writes through.
//   - Anything else is interpreted in float32.
//
// All three use the arithmetic of core/pixel.h, and give the same bits.
#pragma once

#include "hue.cuh"
#include "tile.cuh"

namespace tvcuda::cuda {

// Shared memory starts with what all threads of a block have in common, which spares registers.
constexpr int kBlockStateBytes = 2304;

// The addresses of a colour step's tables, or 0.
struct alignas(8) SideTables {
  int before = 0, after = 0;
};

constexpr int kMostSideTables = 3;

struct alignas(16) DecodedStep {
  Step step;
  float operands[4];
  SideTables sides;
};

TV_INLINE constexpr int steps_offset(int element_bytes, int channels) {
  return kBlockStateBytes +
         (element_bytes == 1) * (channels * 4 + (channels == 3) * kMostSideTables) * kLevels;
}

inline int program_end(const Job& job, int channels) {
  return steps_offset(size_of(job.source.dtype), channels) + job.steps * sizeof(DecodedStep);
}

// A word for each level, in each lane's own bank, so that no look-up or count waits for another.
struct LaneTable {
  static constexpr int kPitch = kWarp * 4, kChunks = kPitch / kChunkBytes,
                       kBytes = kLevels * kPitch;

  int address = 0;  // or there is none

  TV_DEVICE int own() const { return address + 4 * own_lane(); }

  // Neighbouring levels start at different chunks, for the banks' sake.
  TV_DEVICE Chunk& chunk(uint32_t level, int index) const {
    return *at_address<Chunk>(address + level * kPitch + (level + index) % kChunks * kChunkBytes);
  }

  template <int kChannels>
  TV_DEVICE void set(int level, const uint32_t (&bytes)[kChannels]) const {
    uint32_t word = 0;
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) word |= bytes[c] << 8 * c;
    TV_UNROLL
    for (int i = 0; i < kChunks; ++i) chunk(level, i) = make_uint4(word, word, word, word);
  }
};

template <class T, int kChannels>
struct alignas(16) Steps {
  int count, colour_count;  // the latter up to the last colour step
  int rest_start, side_count;
  Stretch sides[kMostSideTables];  // the steps in each
  Dtype dtype;                     // of the result
  bool is_heavy;                   // whether the colour steps have hue or side tables
  bool converts;                   // whether anything follows the colour steps
  bool tabulates;                  // whether a table can do that
  bool is_uniform;                 // whether one table serves all channels, which spares the banks

  // One whole warp must call this, before a barrier.
  TV_DEVICE void decode(const Job& job, const Program& program, int channel) {
    int kept = 0;
#pragma unroll 1
    for (int first = 0; first < program.steps; first += kWarp) {
      const int index = first + own_lane();
      const bool runs = index < program.steps && !program.idles(index, dtype_of<T>());
      const uint32_t running = __ballot_sync(kAllLanes, runs);
      if (runs) {
        DecodedStep own{program[index]};
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) own.operands[c] = own.step.operand(channel + c);
        all()[kept + __popc(running & ((1u << own_lane()) - 1))] = own;
      }
      kept += __popc(running);
    }
    __syncwarp();
    if (own_lane() > 0) return;
    int colours = 0, mixing_end = 0, tables = 0;
    bool uniform = true, hue = false, on_levels = kChannels == 3;
    const auto table_until = [&](int end) {
      sides[tables] = {colours, end - colours};
      return shared_address(side_table(tables++));
    };
#pragma unroll 1
    for (int i = 0; kChannels > 1 && sizeof(T) == 1 && i < kept; ++i) {
      DecodedStep& own = all()[i];
      TV_UNROLL
      for (int c = 1; c < kChannels; ++c)
        uniform &= bit_cast<uint32_t>(own.operands[c]) == bit_cast<uint32_t>(own.operands[0]);
      on_levels &= own.step.is_integer() && uniform;
      if (kChannels != 3 || !own.step.mixes()) continue;
      mixing_end = i + 1;
      on_levels &= is_colour(own.step) && (i == colours || tables < kMostSideTables);
      if (!on_levels) continue;
      if (i > colours) own.sides.before = table_until(i);
      colours = i + 1,
      hue |= own.step.opcode == Opcode::Hue || own.step.opcode == Opcode::PillowHue;
    }
    const bool ends_in_side = on_levels && colours > 0 && kept > colours &&
                              tables < kMostSideTables && job.target.dtype == Dtype::UInt8;
    if (ends_in_side) all()[colours - 1].sides.after = table_until(kept);
    rest_start = ends_in_side ? kept : colours;
    is_uniform = uniform, is_heavy = hue || tables > 0;
    count = kept, colour_count = colours, side_count = tables, dtype = job.target.dtype;
    converts = kept > rest_start || job.target.dtype != dtype_of<T>();
    tabulates = sizeof(T) == 1 && mixing_end <= colours;
  }

  // Every thread must call this, before a barrier.
  TV_DEVICE void tabulate(LaneTable by_lane = {}) const {
    if (sizeof(T) > 1) return;
    const int tables = (kChannels == 3 ? side_count : 0) + (tabulates && converts);
#pragma unroll 1
    for (uint32_t i = own_thread(); i < tables * kLevels; i += block_threads()) {
      const int index = i / kLevels, level = i % kLevels;
      const bool is_side = kChannels == 3 && index < side_count;
      uint32_t bits[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) bits[c] = level;
      interpret<false>(bits, is_side ? sides[index] : rest(), is_side ? Dtype::UInt8 : dtype);
      if (is_side) {
        shared_at<uint8_t>(side_table(0))[i] = bits[0];
        continue;
      }
      const int size = size_of(dtype);
      if (size == 1 && by_lane.address != 0) by_lane.set(level, bits);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        if (size == 1) shared_at<uint8_t>(table(c))[level] = bits[c];
        if (size == 2) shared_at<uint16_t>(table(c))[level] = bits[c];
        if (size == 4) shared_at<uint32_t>(table(c))[level] = bits[c];
      }
    }
  }

  // Its entries have the result's type.
  static TV_DEVICE int table(int channel) { return kBlockStateBytes + channel * kLevels * 4; }

  // What follows the colour steps, from the bits of a T to the result's.
  template <int kCount>
  TV_DEVICE void interpret(uint32_t (&bits)[kCount]) const {
    interpret<true>(bits, rest(), dtype);
  }

  // Calls `visit(run, surely)` if that is a colour step. Both apply it to a pixel, without its
  // side tables, but `run` may give up, and then returns false.
  template <class Visitor>
  static TV_DEVICE void with_colour_step(int index, Visitor visit) {
    const Step step = all()[index].step;
    const auto as = [&]<int kOpcode>(Number<kOpcode>, bool as_v1) {
      const auto run = [&](uint32_t* pixel) { return run_as<Opcode(kOpcode)>(step, as_v1, pixel); };
      visit(run, run);
    };
    const auto in_dialect = [&](auto opcode) { step.as_v1 ? as(opcode, true) : as(opcode, false); };
    switch (step.opcode) {
      case Opcode::Hue: return with_hue(index, visit);
      case Opcode::Saturation: return in_dialect(Number<int(Opcode::Saturation)>{});
      case Opcode::Grey: return in_dialect(Number<int(Opcode::Grey)>{});
      case Opcode::Permute: return as(Number<int(Opcode::Permute)>{}, false);
      case Opcode::PillowGrey: return as(Number<int(Opcode::PillowGrey)>{}, false);
      case Opcode::PillowSaturation: return as(Number<int(Opcode::PillowSaturation)>{}, false);
      case Opcode::PillowHue: return as(Number<int(Opcode::PillowHue)>{}, false);
      default: return;
    }
  }

  static TV_DEVICE SideTables sides_of(int index) { return all()[index].sides; }

  template <class Visitor>
  static TV_DEVICE void with_hue(int index, Visitor visit) {
    const Step& step = all()[index].step;
    const float turn = step.first;
    visit([&](uint32_t* pixel) { return turn_hue_quickly(pixel, turn); },
          [&](uint32_t* pixel) { run_as<Opcode::Hue>(step, step.as_v1, pixel); });
  }

 private:
  static TV_DEVICE DecodedStep* all() {
    return shared_at<DecodedStep>(steps_offset(sizeof(T), kChannels));
  }

  static TV_DEVICE int side_table(int index) { return table(kChannels) + index * kLevels; }

  TV_DEVICE Stretch rest() const { return {rest_start, count - rest_start}; }

  template <bool kMayMix, int kCount>
  static TV_DEVICE void interpret(uint32_t (&bits)[kCount], Stretch steps, Dtype result) {
    float values[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = tvcuda::decode<T, float>(bits[i]);
#pragma unroll 1
    for (const DecodedStep *next = all() + steps.first, *end = next + steps.count; next < end;
         ++next) {
      next->step.apply<(kMayMix && kChannels == 3), sizeof(T) == 1>(
          values, [&](int i) { return next->operands[i % kChannels]; });
      next->step.settle(values);
    }
    with_type(result, [&](auto type) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<decltype(type)>(values[i]);
    });
  }

  // Of a step that mixes.
  static TV_DEVICE bool is_colour(const Step& step) {
    return step.opcode == Opcode::Hue ? fabsf(step.first) <= 0.5f : step.opcode != Opcode::Darkest;
  }

  // With these three constant, the compiler keeps only one case of the interpreter.
  template <Opcode kOpcode>
  static TV_DEVICE bool run_as(const Step& any, bool as_v1, uint32_t* pixel) {
    const Step step{kOpcode, Dtype::UInt8, {}, {}, as_v1, any.first, any.second, any.third};
    float values[3] = {float(pixel[0]), float(pixel[1]), float(pixel[2])};
    step.apply<true, true>(values, [](int) { return 0.f; });
    TV_UNROLL
    for (int c = 0; c < 3; ++c) pixel[c] = truncated_level(values[c]);
    return true;
  }
};

}  // namespace tvcuda::cuda
