// One axis of a float32 resize, with the bits that torch's x86 wheels give. Where their compiler
// fused a multiply-add, or worked in double, so does this. test_exact_resize.py holds us to it.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

TV_INLINE float multiply_add(float a, float b, float c) {
  return kFusesMultiplyAdd ? fmaf(a, b, c) : a * b + c;
}

// An axis's tables, by value, so that a loop keeps them in registers.
struct FloatTaps {
  const int *firsts, *counts;
  const float* weights;
  int64_t pitch;
  int inputs;
  bool may_overhang;

  TV_INLINE int inside(int tap) const { return clamp(tap, 0, inputs - 1); }
  TV_INLINE Stretch of(int64_t output) const { return {firsts[output], counts[output]}; }

  // Filters kCount vectors at once. `value(k, i)` loads one, from k inputs past the first tap.
  template <int kCount, class Values>
  TV_INLINE void filter(int64_t output, Values value, Floats (&sums)[kCount]) const {
    const int64_t count = counts[output];
    const auto add = [&](float weight, int64_t k, auto join) TV_INLINE_LAMBDA {
      const Floats factor = broadcast(weight);
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] = join(value(k, i), factor, sums[i]);
    };
    const auto begin = [](Floats a, Floats b, Floats) TV_INLINE_LAMBDA { return a * b; };
    const auto apart = [](Floats a, Floats b, Floats sum) TV_INLINE_LAMBDA { return sum + a * b; };
    const auto fused = [](Floats a, Floats b, Floats sum)
                           TV_INLINE_LAMBDA { return multiply_add(a, b, sum); };
    const float* const own = weights + output * pitch;
    if (may_overhang) [[unlikely]] {
      const auto at = [first = firsts[output], this](int k) { return inside(first + k) - first; };
      add(own[1], at(1), begin), add(own[0], at(0), fused);
      if (count > 2) add(own[2], at(2), fused), add(own[3], at(3), fused);
      return;
    }
    // torch multiplies four taps at a time, and fuses only those that are left over.
    const auto add_rest = [&](int64_t k, int64_t left) TV_INLINE_LAMBDA {
      TV_UNROLL
      for (int j = 0; j < 3; ++j) {
        if (j < left) add(own[k + j], k + j, fused);
      }
    };
    const auto add_four = [&](int64_t k) TV_INLINE_LAMBDA {
      TV_UNROLL
      for (int j = 0; j < 4; ++j) add(own[k + j], k + j, apart);
    };
    add(own[0], 0, begin);
    if (count < 5) return add_rest(1, count - 1);
    add_four(1);
    if (count < 9) return add_rest(5, count - 5);
    add_four(5);
    int64_t k = 9;
    for (; k + 4 <= count; k += 4) add_four(k);
    add_rest(k, count - k);
  }
};

// The taps and weights of some outputs. Without antialiasing, taps may overhang the edge.
class FloatAxis {
 public:
  FloatAxis(const Sampler<float>& sampler, Range kept)
      : sampler_(sampler),
        outputs_(kept.length),
        pitch_(sampler.max_taps()),
        firsts_(outputs_),
        counts_(outputs_),
        weights_(outputs_ * pitch_) {
    switch (sampler.filter) {
      case Filter::AntialiasedBilinear:
        antialias(kept, [](float x) TV_INLINE_LAMBDA { return triangle(x); });
        break;
      case Filter::AntialiasedBicubic:
        antialias(kept, [](float x) TV_INLINE_LAMBDA { return keys(x); });
        break;
      case Filter::AntialiasedLanczos: antialias(kept, lanczos); break;
      default: interpolate(kept);
    }
  }

  TV_INLINE int inside(int tap) const { return sampler_.inside(tap); }
  TV_INLINE Stretch taps(int output) const { return {firsts_[output], counts_[output]}; }
  TV_INLINE float weight(int output, int k) const { return weights_[output * pitch_ + k]; }

  // That two outputs read, with all between them.
  Stretch inputs(int one, int other) const {
    const int first = inside(lesser(taps(one).first, taps(other).first));
    return {first, inside(greater(taps(one).end(), taps(other).end()) - 1) + 1 - first};
  }

  int most_taps() const { return pitch_; }

  FloatTaps view() const {
    return {firsts_.data(), counts_.data(),  weights_.data(),
            pitch_,         sampler_.inputs, sampler_.interpolates() && !sampler_.antialiases()};
  }

 private:
  // A cubic, but for its last product and its last term.
  static TV_INLINE float near(float x, float a) { return multiply_add(a + 2, x, -(a + 3)) * x; }
  static TV_INLINE float far(float x, float a) {
    return multiply_add(multiply_add(a, x, -5 * a), x, 8 * a);
  }

  static TV_INLINE float keys(float x) {
    const float inner = multiply_add(near(x, -0.5f), x, 1.f),
                outer = multiply_add(far(x, -0.5f), x, 2.f);
    return x < 1 ? inner : x < 2 ? outer : 0;
  }

  static float lanczos(float x) {
    const float narrow = x * float(M_PI);
    const double wide = x / 3.0 * M_PI;
    return x == 0 ? 1 : x < 3 ? sinf(narrow) / narrow * (sin(wide) / wide) : 0;
  }

  template <class Kernel>
  void antialias(Range kept, Kernel kernel) {
    const Sampler<float> sampler = sampler_;
    const int outputs = outputs_,
              most_taps = lesser(2 * int(ceilf(sampler.radius)) + 1, sampler.max_taps());
    const Scratch<float> centres(outputs), totals(outputs), by_tap(outputs * pitch_);
    int most = 0;
    for (int i = 0; i < outputs; ++i) {
      const float centre = centres[i] = sampler.scale * (kept[i] + 0.5f);
      firsts_[i] = sampler.inside(int(double(centre - sampler.radius) + 0.5));
      const int end = lesser(int(double(centre + sampler.radius) + 0.5), sampler.inputs);
      most = greater(most, counts_[i] = clamp(end - firsts_[i], 1, most_taps));
      totals[i] = 0;
    }
    for (int k = 0; k < most; ++k) {
      float* const weights = &by_tap[int64_t(k) * outputs];
      TV_VECTORISE
      for (int i = 0; i < outputs; ++i) {
        const double distance = (double(float(firsts_[i] + k) - centres[i]) + 0.5) * sampler.shrink;
        const float weight = kernel(fabsf(float(distance)));
        totals[i] += weights[i] = k < counts_[i] ? weight : 0;
      }
    }
    for (int k = 0; k < most; ++k) {
      float* const weights = &by_tap[int64_t(k) * outputs];
      TV_VECTORISE
      for (int i = 0; i < outputs; ++i) weights[i] /= totals[i];
      for (int i = 0; i < outputs; ++i) weights_[i * pitch_ + k] = weights[i];
    }
  }

  void interpolate(Range kept) {
    const bool is_cubic = sampler_.filter == Filter::Bicubic;
    for (int i = 0; i < outputs_; ++i) {
      float* const weights = &weights_[i * pitch_];
      if (!sampler_.interpolates()) {  // the axis keeps its size
        firsts_[i] = kept[i], counts_[i] = 1, weights[0] = 1;
        continue;
      }
      const float position = multiply_add(sampler_.scale, kept[i] + 0.5f, -0.5f);
      const int before = clamp(int(floorf(position)), -is_cubic, sampler_.inputs - 1);
      const float t = clamp(position - before, 0.f, 1.f), u = 1 - t, a = -0.75f;
      firsts_[i] = before - is_cubic, counts_[i] = is_cubic ? 4 : 2;
      weights[0] = is_cubic ? far(t + 1, a) * (t + 1) + 3 : u;
      weights[1] = is_cubic ? near(t, a) * t + 1 : t;
      if (!is_cubic) continue;
      weights[2] = near(u, a) * u + 1;
      weights[3] = far(u + 1, a) * (u + 1) + 3;
    }
  }

  Sampler<float> sampler_;
  int outputs_;
  int64_t pitch_;
  Scratch<int> firsts_, counts_;
  Scratch<float> weights_;
};

}  // namespace
}  // namespace tvcuda::cpu
