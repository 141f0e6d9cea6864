// Where a warp reads for each output pixel, and how it blends what it finds. Positions follow
// torch's float32 steps through [-1, 1], so that nearest ties fall the same way.
#pragma once

#include "colour.h"
#include "sampler.h"

namespace tvcuda {

// These numbers are stored in exported programs.
enum class Projection : int32_t { Affine, Perspective, Displacement, Map };

// A row is the first eight entries of the 3x3 matrix from output to input pixels. For a map
// it is, for x and then for y, the factors of the map's value and of the output's index, and a
// shift.
constexpr int kWarpFields = 8;

template <class Lane>
struct Point {
  Lane x, y;
};

class Warp {
 public:
  TV_INLINE Warp(Projection projection, const float* row, const View& source, int height, int width)
      : projection_(projection),
        size_{float(source.width), float(source.height)},
        last_{float(width - 1), float(height - 1)} {
    TV_UNROLL
    for (int i = 0; i < kWarpFields; ++i) {
      matrix_[i] = i < 6 && !maps() ? row[i] / (0.5f * (i < 3 ? size_.x : size_.y)) : row[i];
    }
    const double w = width, h = height;
    corner_ = {float((w - 1) / w), float((h - 1) / h)};
    pitch_ = {2 * corner_.x / greater(last_.x, 1.f), 2 * corner_.y / greater(last_.y, 1.f)};
  }

  TV_INLINE bool is_affine() const { return projection_ == Projection::Affine; }
  TV_INLINE bool displaces() const { return projection_ >= Projection::Displacement; }
  // A map has its own conventions: any border, ties away from zero, and Catmull and Rom's cubic.
  TV_INLINE bool maps() const { return projection_ == Projection::Map; }

  // In source pixels, at most a few outside the image whatever the row holds; or for a map, whose
  // border may repeat, within 2^22.
  template <class Lane>
  TV_INLINE Point<Lane> position(Lane x, float y, Point<Lane> displacement) const {
    const float* m = matrix_;
    if (maps()) {
      return {within(displacement.x * m[0] + (x * m[1] + m[2]), -0x1p22f, 0x1p22f),
              within(displacement.y * m[3] + (y * m[4] + m[5]), -0x1p22f, 0x1p22f)};
    }
    Point<Lane> unit;
    if (is_affine()) {
      unit = affine_unit(x, y);
    } else if (projection_ == Projection::Perspective) {
      const Lane u = x + 0.5f;
      const float v = y + 0.5f;
      const Lane depth = u * m[6] + v * m[7] + 1;
      unit = {(u * m[0] + v * m[1] + m[2]) / depth - 1, (u * m[3] + v * m[4] + m[5]) / depth - 1};
    } else {
      unit = {spaced(x, last_.x, corner_.x, pitch_.x) + displacement.x,
              spaced(splat<Lane>(y), last_.y, corner_.y, pitch_.y) + displacement.y};
    }
    return {within(to_pixels(unit.x, size_.x), -4, size_.x + 3),
            within(to_pixels(unit.y, size_.y), -4, size_.y + 3)};
  }

  // The same for an affine warp, however far outside the image that is.
  TV_INLINE Point<float> unbounded_position(float x, float y) const {
    const Point<float> unit = affine_unit(x, y);
    return {to_pixels(unit.x, size_.x), to_pixels(unit.y, size_.y)};
  }

 private:
  template <class Lane>
  TV_INLINE Point<Lane> affine_unit(Lane x, float y) const {
    const float* m = matrix_;
    const Lane u = x - 0.5f * last_.x;
    const float v = y - 0.5f * last_.y;
    return {u * m[0] + v * m[1] + m[2], u * m[3] + v * m[4] + m[5]};
  }

  // torch.linspace, which steps from the nearer end.
  template <class Lane>
  static TV_INLINE Lane spaced(Lane index, float last, float corner, float pitch) {
    const Lane step = splat<Lane>(pitch);
    return 2 * index < last ? Native<Lane>::fma(step, index, splat<Lane>(-corner))
                            : Native<Lane>::fma(step, index - last, splat<Lane>(corner));
  }

  // A NaN counts as the lowest.
  template <class Lane>
  static TV_INLINE Lane within(Lane value, float low, float high) {
    return lesser(greater(splat<Lane>(low), value), splat<Lane>(high));
  }

  template <class Lane>
  static TV_INLINE Lane to_pixels(Lane unit, float size) {
    return Native<Lane>::fma(unit + 1, splat<Lane>(0.5f * size), splat<Lane>(-0.5f));
  }

  Projection projection_;
  Point<float> size_, last_, corner_, pitch_;
  float matrix_[kWarpFields];
};

// The 1, 2 or 4 taps around a position along one axis.
template <class Lane, int kTaps>
struct Footprint {
  Lane first, weights[kTaps];
  bool maps;

  TV_INLINE Footprint(Lane position, bool of_map) : maps(of_map) {
    Lane nearest = position + 0x1.8p23f - 0x1.8p23f;  // ties go to even
    if (maps) {  // just under a half, or the sum would round up from just under a tie
      const Lane outward =
          position + (position < 0 ? splat<Lane>(-0x1.fffffep-2f) : splat<Lane>(0x1.fffffep-2f));
      nearest = Native<Lane>::from_integer(Native<Lane>::truncate(outward));
    }
    const Lane before = Native<Lane>::floor(position), t = position - before;
    first = kTaps == 1 ? nearest : kTaps == 2 ? before : before - 1;
    if constexpr (kTaps == 1) weights[0] = splat<Lane>(1);
    if constexpr (kTaps == 2) weights[0] = 1 - t, weights[1] = t;
    if constexpr (kTaps == 4) {
      const float a = maps ? -0.5f : -0.75f;
      const auto inner = [&](Lane x) TV_INLINE_LAMBDA {
        const Lane slope = Native<Lane>::fma(x, splat<Lane>(a + 2), splat<Lane>(-a - 3));
        return Native<Lane>::fma(slope * x, x, splat<Lane>(1));
      };
      weights[0] = outer_cubic(t + 1, a), weights[1] = inner(t);
      weights[2] = inner(1 - t), weights[3] = outer_cubic(2 - t, a);
    }
  }

  TV_INLINE auto is_inside(int tap, int side) const {
    return (first >= float(-tap)) & (first < float(side - tap));
  }
};

// `value(j, i)` is the tap in row j and column i, and zero outside the image.
template <class Lane, int kTaps, class Values>
TV_INLINE Lane interpolate(const Footprint<Lane, kTaps>& y, const Footprint<Lane, kTaps>& x,
                           Values value) {
  if (kTaps == 1) return value(0, 0);
  Lane sum{};
  if constexpr (kTaps == 4) {
    if (!x.maps) {  // torch sums a cubic row by row
      const Lane* w = x.weights;
      TV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        const Lane half = Native<Lane>::fma(value(j, 0), w[0], value(j, 1) * w[1]);
        sum = Native<Lane>::fma(half + value(j, 2) * w[2] + value(j, 3) * w[3], y.weights[j], sum);
      }
      return sum;
    }
  }
  TV_UNROLL
  for (int j = 0; j < kTaps; ++j) {
    TV_UNROLL
    for (int i = 0; i < kTaps; ++i) {
      sum = Native<Lane>::fma(value(j, i), y.weights[j] * x.weights[i], sum);
    }
  }
  return sum;
}

// The same sample of an image of ones.
template <class Lane, int kTaps>
TV_INLINE Lane coverage(const Footprint<Lane, kTaps>& y, const Footprint<Lane, kTaps>& x,
                        const View& image) {
  return interpolate(y, x, [&](int j, int i) TV_INLINE_LAMBDA {
    return y.is_inside(j, image.height) & x.is_inside(i, image.width) ? splat<Lane>(1) : Lane{};
  });
}

// torchvision weighs the edge twice, once in `value` and once here, and models have seen that.
template <int kTaps, class Lane>
TV_INLINE Lane with_fill(Lane value, Lane covered, float fill, bool as_v1 = false) {
  if (kTaps == 1) return covered < 0.5f ? splat<Lane>(fill) : value;
  return as_v1 ? value * covered + (1 - covered) * fill : (value - fill) * covered + fill;
}

template <class Visitor>
TV_INLINE void with_taps(Filter filter, Visitor visit) {
  if (filter == Filter::Bilinear) return visit(std::integral_constant<int, 2>{});
  if (filter == Filter::Bicubic) return visit(std::integral_constant<int, 4>{});
  visit(std::integral_constant<int, 1>{});
}

}  // namespace tvcuda
