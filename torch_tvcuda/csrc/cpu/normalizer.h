// Scales and normalises uint8 levels without dividing, which takes several times as long.
//
// A reciprocal in two parts gives the quotient's own bits for nearly every value. There are only
// 256 levels, so we try them all, and leave a program that differs on any to the interpreter.
#pragma once

#include "../core/pixel.h"
#include "vectors.h"

namespace tvcuda::cpu {
namespace {

// For one channel.
struct Normalizer {
  enum Term { kScale, kScaleRest, kMean, kGain, kGainRest, kTerms };

  float terms[kTerms];

  template <class Terms>
  static TV_INLINE Floats apply(Floats level, Terms term) {
    const Floats centred =
        multiply_add(level, term(kScale), level * term(kScaleRest)) - term(kMean);
    return multiply_add(centred, term(kGain), centred * term(kGainRest));
  }

  // Returns whether it then gives exactly what the steps do.
  bool stand_for(const std::vector<Step>& steps, int channel) {
    auto next = steps.begin();
    const auto takes = [&](Opcode opcode, float& operand) {
      if (next == steps.end() || next->opcode != opcode || next->dtype != Dtype::Float32)
        return false;
      operand = next++->operand(channel);
      return true;
    };
    float unused, factor = 1, divisor = 1, mean = 0, deviation = 1;
    takes(Opcode::Round, unused);
    takes(Opcode::Multiply, factor) || takes(Opcode::Divide, divisor);
    takes(Opcode::Subtract, mean), takes(Opcode::Divide, deviation);
    if (next != steps.end() || (divisor == 1 && deviation == 1)) return false;

    const double scale = double(factor) / divisor, gain = 1.0 / deviation;
    *this = {float(scale), float(scale - float(scale)), mean, float(gain),
             float(gain - float(gain))};
    Ints differences{};
    for (int first = 0; first < kLevels; first += kLanes) {
      const Floats level = __builtin_convertvector(lane_numbers() + first, Floats);
      const Floats wanted = (level * factor / divisor - mean) / deviation;
      differences |= Ints(wanted) ^ Ints(apply(level, [&](int k) { return broadcast(terms[k]); }));
    }
    return all_lanes(differences == 0);
  }
};

}  // namespace
}  // namespace tvcuda::cpu
