// An axis of a fixed-point resize, tabulated: for each kept output, a stretch of inputs and its
// weights.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

// The weights of kLanes outputs, tap by tap, in loops that the compiler vectorises.
template <class AnySampler>
class WeightBlock {
 public:
  explicit WeightBlock(const AnySampler& sampler)
      : sampler_(sampler), weights_(int64_t(sampler.max_taps()) * kLanes) {}

  // Outputs past the end of `outputs` repeat its last.
  void compute(Range outputs, int first) {
    int indices[kLanes];
    for (int i = 0; i < kLanes; ++i) indices[i] = outputs[lesser(first + i, outputs.length - 1)];
    switch (sampler_.filter) {
      case Filter::AntialiasedBilinear: return normalise<Filter::AntialiasedBilinear>(indices);
      case Filter::AntialiasedBicubic: return normalise<Filter::AntialiasedBicubic>(indices);
      case Filter::AntialiasedLanczos: return normalise<Filter::AntialiasedLanczos>(indices);
      default: break;
    }
    if constexpr (std::is_same_v<AnySampler, pillow::Sampler>) {
      if (sampler_.filter == Filter::Hamming) return normalise<Filter::Hamming>(indices);
      if (sampler_.filter == Filter::Magic2013) return normalise<Filter::Magic2013>(indices);
      if (sampler_.filter == Filter::Magic2021) return normalise<Filter::Magic2021>(indices);
      normalise<Filter::Box>(indices);
    } else {
      merge_overhang(indices);
    }
  }

  Stretch stretch(int i) const { return {first_[i], count_[i]}; }
  // Taps up to this one have a weight in every lane, zero past the lane's own count.
  int taps() const { return taps_; }
  const double* tap(int k) const { return &weights_[int64_t(k) * kLanes]; }
  // Over every block so far.
  double largest() const { return *std::max_element(largest_, largest_ + kLanes); }

 private:
  template <Filter kFilter>
  void normalise(const int (&outputs)[kLanes]) {
    AnySampler sampler = sampler_;
    sampler.filter = kFilter;
    double offsets[kLanes], totals[kLanes] = {};
    int most = 0;
    TV_VECTORISE
    for (int i = 0; i < kLanes; ++i) {
      const Taps<double> taps = sampler.taps(outputs[i]);
      first_[i] = taps.first, count_[i] = taps.count, offsets[i] = taps.offset;
    }
    for (int i = 0; i < kLanes; ++i) most = greater(most, count_[i]);
    for (int k = 0; k < most; ++k) {
      double* weights = &weights_[int64_t(k) * kLanes];
      TV_VECTORISE
      for (int i = 0; i < kLanes; ++i) {
        const double weight = sampler.weight({first_[i], 0, offsets[i]}, k);
        totals[i] += weights[i] = k < count_[i] ? weight : 0;
      }
    }
    for (double& total : totals) total = total == 0 ? 1 : total;
    for (int k = 0; k < most; ++k) {
      double* weights = &weights_[int64_t(k) * kLanes];
      TV_VECTORISE
      for (int i = 0; i < kLanes; ++i) largest_[i] = greater(largest_[i], weights[i] /= totals[i]);
    }
    taps_ = most;
  }

  // Taps past an edge are added to the edge's. As in torch, partial sums count as largest too.
  void merge_overhang(const int (&outputs)[kLanes]) {
    const AnySampler sampler = sampler_;
    taps_ = sampler.taps(0).count;
    std::fill_n(weights_.data(), taps_ * kLanes, 0);
    for (int i = 0; i < kLanes; ++i) {
      const Taps<double> taps = sampler.taps(outputs[i]);
      first_[i] = sampler.inside(taps.first);
      for (int k = 0; k < taps.count; ++k) {
        const int slot = sampler.inside(taps.first + k) - first_[i];
        largest_[i] = greater(largest_[i], weights_[slot * kLanes + i] += sampler.weight(taps, k));
        count_[i] = slot + 1;
      }
    }
  }

  AnySampler sampler_;
  Scratch<double> weights_;
  int first_[kLanes], count_[kLanes], taps_;
  double largest_[kLanes] = {};
};

template <class Weight>
struct Weights {
  int pitch;
  Scratch<Stretch> stretches;
  Scratch<Weight> values;

  Weights(int outputs, int max_taps, int tables = 1)
      : pitch(max_taps),
        stretches(round_up(outputs, kLanes)),
        values(int64_t(round_up(outputs, kLanes)) * max_taps * tables) {}

  Weight* of(int output) const { return values.data() + int64_t(output) * pitch; }

  template <class Block>
  void tabulate(Block& block, Range kept) {
    for (int first = 0; first < kept.length; first += kLanes) {
      block.compute(kept, first);
      for (int i = 0; i < kLanes; ++i) stretches[first + i] = block.stretch(i);
      for (int k = 0; k < pitch; ++k) {
        for (int i = 0; i < kLanes; ++i) of(first + i)[k] = k < block.taps() ? block.tap(k)[i] : 0;
      }
    }
  }
};

// torch's fixed point: weights in double, scaled by the largest power of two, up to 2^22, that
// keeps them all within 16 bits. Pillow's always scales by 2^22, so it needs a second table, with
// what each weight has above its 16 signed bits.
struct FixedWeights : Weights<int16_t> {
  static constexpr int kMostBits = 22;
  int shift = 0;
  int64_t high = 0;  // from a weight to its place in that table

  template <class AnySampler, bool kAsPillow = std::is_same_v<AnySampler, pillow::Sampler>>
  FixedWeights(const AnySampler& sampler, int outputs, Range kept)
      : Weights(kept.length, sampler.max_taps(), 1 + kAsPillow) {
    WeightBlock block(sampler);
    Weights<double> exact(kept.length, pitch);
    exact.tabulate(block, kept);
    std::copy_n(exact.stretches.data(), kept.length, stretches.data());
    shift = kAsPillow ? pillow::kWeightBits : fitting_shift(block, outputs, kept);

    const int bits = shift;
    const int64_t count = int64_t(kept.length) * pitch;
    const auto fixed = [&](int64_t i)
                           TV_INLINE_LAMBDA { return fixed_weight(exact.values[i], bits); };
    TV_VECTORISE
    for (int64_t i = 0; i < count; ++i) values[i] = fixed(i);
    high = kAsPillow * count;
    TV_VECTORISE
    for (int64_t i = 0; i < high; ++i) values[count + i] = (fixed(i) + 0x8000) >> 16;
  }

  int32_t half() const { return 1 << shift >> 1; }

 private:
  template <class Block>
  static int fitting_shift(Block& block, int outputs, Range kept) {
    // Outputs that are cropped away still decide the scale.
    const Range all{0, outputs, false};
    for (int i = 0; i < kept.start; i += kLanes) block.compute(all, i);
    for (int i = kept.start + kept.length; i < outputs; i += kLanes) block.compute(all, i);
    const double largest = block.largest();
    int shift = 0;
    while (shift < kMostBits && int(0.5 + largest * (2 << shift)) < (1 << 15)) ++shift;
    return shift;
  }
};

}  // namespace
}  // namespace tvcuda::cpu
