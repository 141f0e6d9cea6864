// The pixel program: steps that every family runs on its values before it stores them. It is
// interpreted once per tile of lanes, never per pixel. Each step rounds to its own dtype, as it
// would alone, so a fused chain equals the unfused one bit for bit.
#pragma once

#include "lane.h"

namespace tvcuda {

// These numbers are stored in exported programs.
enum class Operation : int32_t { Multiply, Subtract, Divide };

template <class T, class Lane, int kCount>
TV_INLINE void round_tile(Lane (&tile)[kCount]) {
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) tile[i] = decode<T, Lane>(encode<T>(tile[i]));
}

template <class Lane, int kCount>
TV_INLINE void round_tile(Dtype dtype, Lane (&tile)[kCount]) {
  if (dtype == Dtype::Float32) return;
  if (dtype == Dtype::Float16) return round_tile<Float16>(tile);
  if (dtype == Dtype::BFloat16) return round_tile<BFloat16>(tile);
  round_tile<uint8_t>(tile);
}

// One value a channel, of which the last serves all further channels.
struct PerChannel {
  const float* values;
  int count;

  TV_INLINE float operator[](int channel) const { return values[lesser(channel, count - 1)]; }
};

// In a row, a step is its operation and its dtype, then its operands.
constexpr int kStepHeader = 2;
constexpr int kMaxSteps = 64;

struct Step {
  Operation operation;
  Dtype dtype;
  PerChannel operands;

  // torchvision holds a mean or a std in the image's dtype, but a scale factor in float32.
  TV_INLINE float operand(int channel) const {
    float value[1] = {operands[channel]};
    if (operation != Operation::Multiply) round_tile(dtype, value);
    return value[0];
  }

  // `operand_of(i)` gives the operand for the channels in tile[i].
  template <class Lane, int kCount, class Operands>
  TV_INLINE void apply(Lane (&tile)[kCount], Operands operand_of) const {
    switch (operation) {
      case Operation::Multiply:
        TV_UNROLL
        for (int i = 0; i < kCount; ++i) tile[i] *= operand_of(i);
        break;
      case Operation::Subtract:
        TV_UNROLL
        for (int i = 0; i < kCount; ++i) tile[i] -= operand_of(i);
        break;
      case Operation::Divide:
        TV_UNROLL
        for (int i = 0; i < kCount; ++i) tile[i] /= operand_of(i);
        break;
    }
    round_tile(dtype, tile);
  }
};

// Any float, NaN included, gives a valid enumerator.
template <class Enum>
TV_INLINE Enum read_enum(float field, Enum last) {
  return field >= 0 && field < float(int(last)) ? Enum(int(field)) : last;
}

struct Program {
  const float* row;
  int steps, step_fields;

  TV_INLINE Step operator[](int index) const {
    const float* fields = row + index * step_fields;
    return {read_enum(fields[0], Operation::Divide),
            read_enum(fields[1], Dtype::Float32),
            {fields + kStepHeader, step_fields - kStepHeader}};
  }
};

}  // namespace tvcuda
