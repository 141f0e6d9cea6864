// An image's pixel program, decoded once for the block, and the three ways to run it.
//
//   - On uint8, the steps that keep channels apart become a table of 256 levels a channel.
//   - Colour steps on uint8 that mix channels, and those around them, run before it on levels.
//   - Anything else is interpreted in float32.
//
// All three use the arithmetic of core/pixel.h, and give the same bits.
#pragma once

#include "hue.cuh"
#include "tile.cuh"

namespace tvcuda::cuda {

// Shared memory starts with what all threads of a block have in common, which spares registers.
constexpr int kBlockStateBytes = 2304;

struct alignas(16) DecodedStep {
  Step step;
  float operands[4];
};

TV_INLINE constexpr int steps_offset(int element_bytes, int channels) {
  return kBlockStateBytes + (element_bytes == 1) * channels * kLevels * 4;
}

inline int program_end(const Job& job, int channels) {
  return steps_offset(size_of(job.source.dtype), channels) + job.steps * sizeof(DecodedStep);
}

template <class T, int kChannels>
struct alignas(16) Steps {
  int count, colour_count;
  Dtype dtype;      // of the result
  bool converts;    // whether anything follows the colour steps
  bool tabulates;   // whether a table can do that
  bool is_uniform;  // whether one table serves all channels, which spares the banks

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
    int colours = 0, mixing_end = 0;
    bool uniform = true;
#pragma unroll 1
    for (int i = 0; kChannels > 1 && sizeof(T) == 1 && i < kept; ++i) {
      const DecodedStep& own = all()[i];
      colours += colours == i && is_colour(own.step);
      if (kChannels == 3 && own.step.mixes()) mixing_end = i + 1;
      TV_UNROLL
      for (int c = 1; c < kChannels; ++c)
        uniform &= bit_cast<uint32_t>(own.operands[c]) == bit_cast<uint32_t>(own.operands[0]);
    }
    is_uniform = uniform;
    count = kept, colour_count = mixing_end ? colours : 0, dtype = job.target.dtype;
    converts = kept > colour_count || job.target.dtype != dtype_of<T>();
    tabulates = sizeof(T) == 1 && mixing_end <= colours;
  }

  // Every thread must call this, before a barrier.
  TV_DEVICE void tabulate() const {
    if (sizeof(T) > 1 || !tabulates || !converts) return;
    const int size = size_of(dtype);
#pragma unroll 1
    for (int level = own_thread(); level < kLevels; level += block_threads()) {
      uint32_t bits[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) bits[c] = level;
      interpret<false>(bits);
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
  template <bool kMayMix, int kCount>
  TV_DEVICE void interpret(uint32_t (&bits)[kCount]) const {
    float values[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = tvcuda::decode<T, float>(bits[i]);
#pragma unroll 1
    for (const DecodedStep *next = all() + colour_count, *end = all() + count; next < end; ++next) {
      next->step.apply<(kMayMix && kChannels == 3)>(
          values, [&](int i) { return next->operands[i % kChannels]; });
      next->step.settle(values);
    }
    with_type(dtype, [&](auto type) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<decltype(type)>(values[i]);
    });
  }

  // Calls `visit(run, surely)`. Both apply that colour step to a pixel, but `run` may give up, and
  // then returns false.
  template <class Visitor>
  static TV_DEVICE void with_colour_step(int index, Visitor visit) {
    const Step step = all()[index].step;
    const float operand = all()[index].operands[0];
    const auto as = [&]<int kOperation>(Number<kOperation>, bool as_v1) {
      const auto run = [&](uint32_t* pixel) {
        return run_as<Operation(kOperation)>(step, operand, as_v1, pixel);
      };
      visit(run, run);
    };
    const auto in_dialect = [&](auto operation) {
      step.as_v1 ? as(operation, true) : as(operation, false);
    };
    switch (step.operation) {
      case Operation::Hue: return with_hue(index, visit);
      case Operation::Saturation: return in_dialect(Number<int(Operation::Saturation)>{});
      case Operation::Contrast: return in_dialect(Number<int(Operation::Contrast)>{});
      case Operation::Grey: return in_dialect(Number<int(Operation::Grey)>{});
      case Operation::Brightness: return as(Number<int(Operation::Brightness)>{}, false);
      default: return as(Number<int(Operation::Permute)>{}, false);
    }
  }

  static TV_DEVICE bool is_hue(int index) { return all()[index].step.operation == Operation::Hue; }

  template <class Visitor>
  static TV_DEVICE void with_hue(int index, Visitor visit) {
    const Step& step = all()[index].step;
    const float turn = step.first;
    visit([&](uint32_t* pixel) { return turn_hue_quickly(pixel, turn); },
          [&](uint32_t* pixel) { run_as<Operation::Hue>(step, 0, step.as_v1, pixel); });
  }

 private:
  static TV_DEVICE DecodedStep* all() {
    return shared_at<DecodedStep>(steps_offset(sizeof(T), kChannels));
  }

  static TV_DEVICE bool is_colour(const Step& step) {
    const Operation operation = step.operation;
    return step.is_integer() &&
           (operation == Operation::Hue
                ? fabsf(step.first) <= 0.5f
                : operation == Operation::Saturation || operation == Operation::Brightness ||
                      operation == Operation::Contrast || operation == Operation::Grey ||
                      operation == Operation::Permute);
  }

  // With these three constant, the compiler keeps only one case of the interpreter.
  template <Operation kOperation>
  static TV_DEVICE bool run_as(const Step& any, float operand, bool as_v1, uint32_t* pixel) {
    const Step step{kOperation, Dtype::UInt8, {}, {}, as_v1, any.first, any.second, any.third};
    float values[3] = {float(pixel[0]), float(pixel[1]), float(pixel[2])};
    step.apply<true>(values, [&](int) { return operand; });
    TV_UNROLL
    for (int c = 0; c < 3; ++c) pixel[c] = truncated_level(values[c]);
    return true;
  }
};

}  // namespace tvcuda::cuda
