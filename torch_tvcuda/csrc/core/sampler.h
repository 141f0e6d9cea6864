// Which inputs a resize reads for each output, and with which weights. Pixel centres lie at
// i + 0.5. The steps follow torch's, in the same precision, so that ties fall the same way.
#pragma once

#include "view.h"

namespace tvcuda {

// These numbers are stored in exported programs.
enum class Filter : int32_t {
  Nearest,
  NearestExact,
  NearestExactRounded,  // torch's other CPU formula, which differs from NearestExact at rare ties
  Bilinear,
  Bicubic,
  AntialiasedBilinear,
  AntialiasedBicubic,
  AntialiasedLanczos,
  BilinearAtOnce,  // torch's other CPU sum in float32. A Sampler takes Bilinear for it.
  Box,             // only Pillow has this and the rest
  Hamming,
  Magic2013,
  Magic2021,
};

TV_INLINE bool is_nearest(Filter filter) {
  return filter == Filter::Nearest || filter == Filter::NearestExact ||
         filter == Filter::NearestExactRounded;
}

// By Taylor's series, to full precision. Unlike the library's sine it vectorises, and needs no
// stack on a GPU.
template <class Real>
TV_INLINE Real sin_pi(Real x) {
  constexpr int kLastPower = sizeof(Real) == sizeof(double) ? 21 : 13;
  const int turns = int(x + Real(0.5));
  const Real angle = (x - turns) * Real(M_PI), square = angle * angle;
  Real series = 1;
  TV_UNROLL
  for (int power = kLastPower; power > 1; power -= 2) {
    series = 1 - series * square * (Real(1) / (power * (power - 1)));
  }
  return angle * series * (1 - 2 * (turns & 1));
}

// The filters take a distance, which is never negative.
template <class Real>
TV_INLINE Real triangle(Real x) {
  return greater(1 - x, Real(0));
}

template <class Lane, class Real>
TV_INLINE Lane outer_cubic(Lane x, Real a) {
  return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

template <class Real>
TV_INLINE Real cubic(Real x, Real a) {
  const Real inner = ((a + 2) * x - (a + 3)) * x * x + 1, outer = outer_cubic(x, a);
  return x < 1 ? inner : x < 2 ? outer : 0;
}

template <class Real>
TV_INLINE Real sinc(Real x) {
  return x < Real(1e-9) ? Real(1) : sin_pi(x) / (x * Real(M_PI));
}

template <class Real>
TV_INLINE Real lanczos(Real x) {
  return x < 3 ? sinc(x) * sinc(x / 3) : Real(0);
}

// Inputs [first, first + count). Without antialiasing they may overhang; the edge then repeats.
template <class Real>
struct Taps {
  int first, count;
  Real offset;  // of the first tap from the output's centre, in input pixels
};

struct Stretch {
  int first, count;

  TV_INLINE int end() const { return first + count; }
};

// The inputs that all of `kept` reads. Taps never move backwards as the output advances.
template <class AnySampler>
TV_INLINE Stretch read_by(const AnySampler& sampler, Range kept) {
  const int first = sampler.inside(sampler.taps(kept.start).first);
  const auto last = sampler.taps(kept.start + kept.length - 1);
  return {first, sampler.inside(last.first + last.count - 1) + 1 - first};
}

// Rounds half away from zero.
TV_INLINE int fixed_weight(double weight, int bits) {
  const double scaled = weight * (1 << bits);
  return int(scaled + copysign(0.5, scaled));
}

// One axis of a resize from `inputs` to `outputs` pixels. On CUDA torch never rounds the centre of
// an antialiasing window, since nvcc fuses it into each use.
template <class Real, bool kOnCuda = false>
struct Sampler {
  Filter filter;
  int inputs;
  Real scale, radius, shrink;

  // An axis that keeps its size is copied, as torch skips it.
  TV_INLINE Sampler(Filter requested, int input_count, int outputs)
      : filter(input_count == outputs ? Filter::Nearest : requested),
        inputs(input_count),
        scale(Real(input_count) / Real(outputs)) {
    const Real stretch = antialiases() ? greater(scale, Real(1)) : Real(1);
    const bool is_cubic = filter == Filter::Bicubic || filter == Filter::AntialiasedBicubic;
    radius = stretch * (filter == Filter::AntialiasedLanczos ? 3 : is_cubic ? 2 : 1);
    shrink = 1 / stretch;
  }

  TV_INLINE bool antialiases() const {
    return filter == Filter::AntialiasedBilinear || filter == Filter::AntialiasedBicubic ||
           filter == Filter::AntialiasedLanczos;
  }
  TV_INLINE bool needs_normalising() const { return antialiases(); }
  TV_INLINE bool interpolates() const { return !is_nearest(filter); }
  TV_INLINE int max_taps() const {
    if (!interpolates()) return 1;
    return antialiases() ? lesser(int(2 * radius), inputs) + 2 : int(2 * radius) + 2;
  }
  TV_INLINE int inside(int tap) const { return clamp(tap, 0, inputs - 1); }

  TV_INLINE int nearest(int output) const {
    // Always float32, which is not the same as integer arithmetic.
    const float step = float(scale), centre = output + 0.5f;
    if (filter == Filter::Nearest) return inside(int(output * step));
    if (filter == Filter::NearestExact) return inside(int(centre * step));
    return inside(int(greater(fmaf(step, centre, -0.5f), 0.f) + 0.5f));
  }

  TV_INLINE Taps<Real> taps(int output) const {
    const Real half = 0.5;
    if (antialiases()) {
      const auto centre_plus = [&](Real shift) TV_INLINE_LAMBDA {
        return kOnCuda ? Real(fma(scale, output + half, shift)) : scale * (output + half) + shift;
      };
      const int first = inside(int(centre_plus(-radius) + half));
      const int end = clamp(int(centre_plus(radius) + half), first + 1, inputs);
      return {first, end - first, half - centre_plus(Real(-first))};
    }
    if (!interpolates()) return {nearest(output), 1, 0};
    Real position = Real(fma(scale, output + half, -half));
    if (filter == Filter::Bilinear) position = greater(position, Real(0));
    const int before = lesser(int(floorf(float(position))), inputs - 1), reach = int(radius);
    const Real fraction = clamp(position - before, Real(0), Real(1));
    return {before + 1 - reach, 2 * reach, 1 - reach - fraction};
  }

  TV_INLINE Stretch inputs_of(Range kept) const { return read_by(*this, kept); }

  TV_INLINE Real weight(const Taps<Real>& taps, int k) const {
    const Real distance = Real(fabs((taps.offset + k) * shrink));
    switch (filter) {
      case Filter::Bilinear:
      case Filter::AntialiasedBilinear: return triangle(distance);
      case Filter::Bicubic: return cubic(distance, Real(-0.75));
      case Filter::AntialiasedBicubic: return cubic(distance, Real(-0.5));
      case Filter::AntialiasedLanczos: return lanczos(distance);
      default: return 1;
    }
  }
};

// A resize of `inputs` pixels to `outputs`, of which only `kept` is computed.
struct ResizeAxis {
  int32_t inputs, outputs;
  Range kept;
};

// A resize's row is a window's, then inputs, outputs, start and flip for y, and the same for x.
constexpr int kResizeFields = kWindowFields + 8;

struct Resize {
  Window window;
  ResizeAxis y, x;
};

TV_INLINE ResizeAxis read_resize_axis(const int32_t* fields, int length) {
  const int outputs = clamp(fields[1], length, int(kMaxSide));
  const Range kept{clamp(fields[2], 0, outputs - length), length, fields[3] != 0};
  return {clamp(fields[0], 1, int(kMaxSide)), outputs, kept};
}

TV_INLINE Resize read_resize(const int32_t* row, const View& source, int height, int width) {
  const ResizeAxis y = read_resize_axis(row + kWindowFields, height);
  const ResizeAxis x = read_resize_axis(row + kWindowFields + 4, width);
  return {read_window(row, source, y.inputs, x.inputs), y, x};
}

}  // namespace tvcuda
