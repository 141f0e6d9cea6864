// A resize axis tabulated: for each kept output, a stretch of inputs and its weights.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

template <class Weight>
struct Weights {
  int pitch;
  Scratch<Stretch> stretches;
  Scratch<Weight> values;

  Weights(int outputs, int max_taps)
      : pitch(max_taps), stretches(outputs), values(int64_t(outputs) * max_taps) {}

  Weight* of(int output) const { return values.data() + int64_t(output) * pitch; }
};

// Fills `weights`, with taps past an edge added to the edge's. Raises `largest` as torch does,
// which is over partial sums too.
template <class Real>
TV_INLINE Stretch weigh(const Sampler<Real>& sampler, int output, Real* weights, Real& largest) {
  const Taps<Real> taps = sampler.taps(output);
  if (sampler.antialiases()) {
    Real total = 0;
    for (int k = 0; k < taps.count; ++k) total += weights[k] = sampler.weight(taps, k);
    for (int k = 0; k < taps.count; ++k) largest = greater(largest, weights[k] /= total);
    return {taps.first, taps.count};
  }
  const int first = sampler.inside(taps.first);
  int slot = -1;
  for (int k = 0; k < taps.count; ++k) {
    if (sampler.inside(taps.first + k) - first > slot) weights[++slot] = 0;
    largest = greater(largest, weights[slot] += sampler.weight(taps, k));
  }
  return {first, slot + 1};
}

struct FloatWeights : Weights<float> {
  FloatWeights(const Sampler<float>& sampler, Range kept)
      : Weights(kept.length, sampler.max_taps()) {
    float largest = 0;
    for (int i = 0; i < kept.length; ++i) stretches[i] = weigh(sampler, kept[i], of(i), largest);
  }
};

// torch's fixed point: weights in double, scaled by the largest power of two, up to 2^22, that
// keeps them all within 16 bits.
struct FixedWeights : Weights<int16_t> {
  int shift = 0;

  FixedWeights(const Sampler<double>& sampler, int outputs, Range kept)
      : Weights(kept.length, sampler.max_taps()) {
    const Scratch<double> exact(int64_t(kept.length + 1) * pitch);
    double largest = 0;
    for (int i = 0; i < kept.length; ++i) {
      stretches[i] = weigh(sampler, kept[i], &exact[int64_t(i) * pitch], largest);
    }
    // Outputs that are cropped away still decide the scale.
    double* unused = &exact[int64_t(kept.length) * pitch];
    for (int i = 0; i < kept.start; ++i) weigh(sampler, i, unused, largest);
    for (int i = kept.start + kept.length; i < outputs; ++i) weigh(sampler, i, unused, largest);
    while (shift < 22 && int(0.5 + largest * (2 << shift)) < (1 << 15)) ++shift;

    const double unit = 1 << shift;
    for (int i = 0; i < kept.length; ++i) {
      for (int k = 0; k < stretches[i].count; ++k) {
        const double weight = exact[int64_t(i) * pitch + k] * unit;
        of(i)[k] = int(weight + std::copysign(0.5, weight));
      }
    }
  }

  int32_t half() const { return 1 << shift >> 1; }
};

}  // namespace
}  // namespace tvcuda::cpu
