// One axis of a float32 resize, with the bits that torch's x86 wheels give. Where their compiler
// fused a multiply-add, or worked in double, so does this. test_exact_resize.py holds us to it.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

TV_INLINE float multiply_add(float a, float b, float c) {
  return kFusesMultiplyAdd ? fmaf(a, b, c) : a * b + c;
}

// The taps and weights of some outputs. Without antialiasing, taps may overhang the edge.
class FloatAxis {
 public:
  FloatAxis(const Sampler<float>& sampler, Range kept)
      : sampler_(sampler),
        outputs_(kept.length),
        firsts_(outputs_),
        counts_(outputs_),
        weights_(int64_t(outputs_) * sampler.max_taps()) {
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
  TV_INLINE float weight(int output, int k) const {
    return weights_[int64_t(k) * outputs_ + output];
  }

  // That two outputs read, with all between them.
  Stretch inputs(int one, int other) const {
    const int first = inside(lesser(taps(one).first, taps(other).first));
    return {first, inside(greater(taps(one).end(), taps(other).end()) - 1) + 1 - first};
  }

  // Filters kCount vectors at once. `value(input, i)` loads one.
  template <int kCount, class Values>
  TV_INLINE void filter(int output, Values value, Floats (&sums)[kCount]) const {
    const auto [first, count] = taps(output);
    const auto add = [&](int k, int input, auto join) TV_INLINE_LAMBDA {
      const Floats factor = broadcast(weight(output, k));
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] = join(value(input, i), factor, sums[i]);
    };
    const auto begin = [](Floats a, Floats b, Floats) TV_INLINE_LAMBDA { return a * b; };
    const auto apart = [](Floats a, Floats b, Floats sum) TV_INLINE_LAMBDA { return sum + a * b; };
    const auto fused = [](Floats a, Floats b, Floats sum)
                           TV_INLINE_LAMBDA { return multiply_add(a, b, sum); };
    if (!sampler_.antialiases() && count > 1) {
      add(1, inside(first + 1), begin), add(0, inside(first), fused);
      if (count > 2) add(2, inside(first + 2), fused), add(3, inside(first + 3), fused);
      return;
    }
    // torch multiplies four taps at a time, and fuses only those that are left over.
    add(0, first, begin);
    int k = 1;
    for (; k + 4 <= count; k += 4) {
      TV_UNROLL
      for (int j = k; j < k + 4; ++j) add(j, first + j, apart);
    }
    TV_UNROLL
    for (int j = 0; j < 3; ++j) {
      if (k + j < count) add(k + j, first + k + j, fused);
    }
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
    const Scratch<float> centres(outputs), totals(outputs);
    int most = 0;
    for (int i = 0; i < outputs; ++i) {
      const float centre = centres[i] = sampler.scale * (kept[i] + 0.5f);
      firsts_[i] = sampler.inside(int(double(centre - sampler.radius) + 0.5));
      const int end = lesser(int(double(centre + sampler.radius) + 0.5), sampler.inputs);
      most = greater(most, counts_[i] = clamp(end - firsts_[i], 1, most_taps));
      totals[i] = 0;
    }
    for (int k = 0; k < most; ++k) {
      float* const weights = &weights_[int64_t(k) * outputs];
      TV_VECTORISE
      for (int i = 0; i < outputs; ++i) {
        const double distance = (double(float(firsts_[i] + k) - centres[i]) + 0.5) * sampler.shrink;
        const float weight = kernel(fabsf(float(distance)));
        totals[i] += weights[i] = k < counts_[i] ? weight : 0;
      }
    }
    for (int k = 0; k < most; ++k) {
      float* const weights = &weights_[int64_t(k) * outputs];
      TV_VECTORISE
      for (int i = 0; i < outputs; ++i) weights[i] /= totals[i];
    }
  }

  void interpolate(Range kept) {
    const bool is_cubic = sampler_.filter == Filter::Bicubic;
    for (int i = 0; i < outputs_; ++i) {
      float* const weights = &weights_[i];
      if (!sampler_.interpolates()) {  // the axis keeps its size
        firsts_[i] = kept[i], counts_[i] = 1, weights[0] = 1;
        continue;
      }
      const float position = multiply_add(sampler_.scale, kept[i] + 0.5f, -0.5f);
      const int before = clamp(int(floorf(position)), -is_cubic, sampler_.inputs - 1);
      const float t = clamp(position - before, 0.f, 1.f), u = 1 - t, a = -0.75f;
      firsts_[i] = before - is_cubic, counts_[i] = is_cubic ? 4 : 2;
      weights[0] = is_cubic ? far(t + 1, a) * (t + 1) + 3 : u;
      weights[outputs_] = is_cubic ? near(t, a) * t + 1 : t;
      if (!is_cubic) continue;
      weights[2 * outputs_] = near(u, a) * u + 1;
      weights[3 * outputs_] = far(u + 1, a) * (u + 1) + 3;
    }
  }

  Sampler<float> sampler_;
  int outputs_;
  Scratch<int> firsts_, counts_;
  Scratch<float> weights_;  // tap by tap
};

}  // namespace
}  // namespace tvcuda::cpu
