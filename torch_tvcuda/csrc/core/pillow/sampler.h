// One axis of Pillow's resize, with the interface of a Sampler. Its steps are Pillow's, in double,
// since the box filter jumps where a tap lies exactly on its edge.
#pragma once

#include "../sampler.h"

namespace tvcuda::pillow {

constexpr int kWeightBits = 22, kHalf = 1 << kWeightBits >> 1;

// The part of an axis that is resized, in pixels. An `end` of 0 means all of it.
struct Span {
  float start, end;
};

// The Magic Kernel Sharp of 2013, and of 2021.
TV_INLINE double magic_2013(double x) {
  const double outer = lesser(x - 2.5, 0.0);
  return x < 0.5   ? 17.0 / 16 - 1.75 * x * x
         : x < 1.5 ? (1 - x) * (1.75 - x)
                   : -0.125 * outer * outer;
}

TV_INLINE double magic_2021(double x) {
  const double outer = lesser(x - 4.5, 0.0);
  return x < 0.5   ? 577.0 / 576 - 239.0 / 144 * x * x
         : x < 1.5 ? 35.0 / 36 * (x - 1) * (x - 239.0 / 140)
         : x < 2.5 ? 1.0 / 6 * (x - 2) * (65.0 / 24 - x)
         : x < 3.5 ? 1.0 / 36 * (x - 3) * (x - 3.75)
                   : -1.0 / 288 * outer * outer;
}

// The two constants are floats, whose sum is not quite 1.
TV_INLINE double hamming(double x) {
  return x == 0 ? 1 : x < 1 ? sinc(x) * (0.54f + 0.46f * sin_pi(x + 0.5)) : 0;
}

// How far a filter reaches when enlarging.
TV_INLINE float reach_of(Filter filter) {
  switch (filter) {
    case Filter::AntialiasedBilinear:
    case Filter::Hamming: return 1;
    case Filter::AntialiasedBicubic: return 2;
    case Filter::Magic2013: return 2.5f;
    case Filter::AntialiasedLanczos: return 3;
    case Filter::Magic2021: return 4.5f;
    default: return 0.5f;
  }
}

struct Sampler {
  Filter filter;
  int inputs;
  double start, scale, radius, shrink;

  // An axis that Pillow skips gets the box filter, which then copies.
  TV_INLINE Sampler(Filter requested, const ResizeAxis& axis, Span span) : inputs(axis.inputs) {
    const float end = span.end > 0 ? lesser(span.end, float(inputs)) : inputs;
    const float first = lesser(span.start, end);
    filter = axis.outputs == inputs && first == 0 && end == inputs ? Filter::Box : requested;
    start = first, scale = double(end - first) / axis.outputs;
    radius = reach_of(filter) * greater(scale, 1.0), shrink = 1 / greater(scale, 1.0);
  }

  TV_INLINE int max_taps() const { return lesser(int(2 * radius), inputs) + 2; }
  TV_INLINE int inside(int tap) const { return clamp(tap, 0, inputs - 1); }

  // The `offset` is the output's centre.
  TV_INLINE Taps<double> taps(int output) const {
    const double centre = start + (output + 0.5) * scale;
    const int first = inside(int(centre - radius + 0.5));
    return {first, clamp(int(centre + radius + 0.5), first + 1, inputs) - first, centre};
  }

  TV_INLINE Stretch inputs_of(Range kept) const { return read_by(*this, kept); }

  TV_INLINE double weight(const Taps<double>& taps, int k) const {
    const double place = (taps.first + k - taps.offset + 0.5) * shrink, distance = fabs(place);
    switch (filter) {
      case Filter::AntialiasedBilinear: return triangle(distance);
      case Filter::AntialiasedBicubic: return cubic(distance, -0.5);
      case Filter::AntialiasedLanczos: return lanczos(distance);
      case Filter::Hamming: return hamming(distance);
      case Filter::Magic2013: return magic_2013(distance);
      case Filter::Magic2021: return magic_2021(distance);
      default: return place > -0.5 && place <= 0.5 ? 1 : 0;
    }
  }
};

// Pillow 13 makes the vertical pass first where that leaves it less to do.
TV_INLINE bool filters_rows_first(const Resize& resize) {
  const int rows = resize.y.inputs - resize.y.outputs;
  return rows > 0 && rows > 2 * (resize.x.inputs - resize.x.outputs);
}

}  // namespace tvcuda::pillow
