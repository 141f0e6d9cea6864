// Where Pillow's Image.transform reads for each output pixel, and how it blends what it finds.
// Taps past an edge repeat it, and a pixel whose position lies outside the image takes the fill.
#pragma once

#include "../warp.h"

namespace tvcuda::pillow {

// Of a warp's source and result. It keeps offsets in 32 bits, and bounds the work of `stepped`.
constexpr int kMaxWarpSide = 1 << 14;

// A row of eight doubles, in the floats that a job holds.
constexpr int kMatrixFields = 2 * kWarpFields;

class Warp {
 public:
  // A nearest affine warp has two ways of its own to find positions.
  enum class Way { Exact, Stepped, Fixed };

  TV_INLINE Warp(Projection projection, Filter filter, const float* row)
      : is_affine_(projection == Projection::Affine) {
    memcpy(m_, row, sizeof m_);
    const bool turns = m_[1] != 0 || m_[3] != 0;
    way_ = !is_affine_ || filter != Filter::Nearest ? Way::Exact
           : turns                                  ? Way::Fixed
                                                    : Way::Stepped;
  }

  TV_INLINE Way way() const { return way_; }

  // Pixel centres lie at i + 0.5.
  template <class Real>
  TV_INLINE Point<Real> exact(Real column, int row) const {
    const Real x = column + 0.5;
    const double y = row + 0.5;
    const Point<Real> at{m_[0] * x + m_[1] * y + m_[2], m_[3] * x + m_[4] * y + m_[5]};
    if (is_affine_) return at;
    const Real depth = m_[6] * x + m_[7] * y + 1;
    return {at.x / depth, at.y / depth};
  }

  // Visits the source index, or kOutside, of the outputs `wanted` along an axis. Pillow adds one
  // step at a time, and each sum rounds.
  template <class Visitor>
  TV_INLINE void stepped(bool is_y, Stretch wanted, int side, Visitor visit) const {
    const double step = is_y ? m_[4] : m_[0];
    double at = (is_y ? m_[5] : m_[2]) + step * 0.5;
    for (int i = 0; i < wanted.first; ++i) at += step;
    for (int i = 0; i < wanted.count; ++i, at += step)
      visit(i, at >= 0 && at < side ? int(at) : kOutside);
  }

  // A coordinate in 16.16 fixed point.
  struct Line {
    uint32_t by_column, by_row, origin;

    // An index before the image comes out beyond any image.
    template <class Bits>
    TV_INLINE Bits index(Bits column, uint32_t row) const {
      return (column * by_column + (row * by_row + origin)) >> 16;
    }
  };

  TV_INLINE Point<Line> fixed() const {
    return {line(m_[0], m_[1], m_[2]), line(m_[3], m_[4], m_[5])};
  }

 private:
  static TV_INLINE Line line(double by_column, double by_row, double shift) {
    const auto rounded = [](double value) TV_INLINE_LAMBDA {
      return fabs(value) < 32767.5 ? uint32_t(int32_t(floor(value * 65536 + 0.5))) : 1u << 31;
    };
    return {rounded(by_column), rounded(by_row), rounded(shift + by_column * 0.5 + by_row * 0.5)};
  }

  double m_[kWarpFields];
  bool is_affine_;
  Way way_;
};

// The first of 1, 2 or 4 taps around a position inside the image, and how far that lies between
// the middle two.
template <class Real, int kTaps>
struct Footprint {
  Real first, fraction;

  Footprint() = default;
  TV_INLINE explicit Footprint(Real position) {
    const Real from = kTaps == 1 ? position : position - 0.5, near = from + 0x1.8p52 - 0x1.8p52;
    const Real before = near > from ? near - 1 : near;
    first = kTaps == 4 ? before - 1 : before, fraction = from - before;
  }
};

// The line or the cubic through some taps, by its coefficients. Those of levels are whole numbers,
// and so exact in any type.
template <class Value, int kTaps>
struct Polynomial {
  Value of[kTaps];

  TV_INLINE explicit Polynomial(const Value (&v)[kTaps]) {
    if constexpr (kTaps == 1) of[0] = v[0];
    if constexpr (kTaps == 2) of[0] = v[0], of[1] = v[1] - v[0];
    if constexpr (kTaps == 4) {
      of[0] = v[1], of[1] = v[2] - v[0];
      of[2] = 2 * (v[0] - v[1]) + v[2] - v[3], of[3] = v[1] - v[0] - v[2] + v[3];
    }
  }

  template <class Real, class Widen>
  TV_INLINE Real at(Real fraction, Widen widened) const {
    Real sum = widened(of[kTaps - 1]);
    TV_UNROLL
    for (int i = kTaps - 2; i >= 0; --i) sum = widened(of[i]) + fraction * sum;
    return sum;
  }
};

// The value between rows that have been interpolated across, before it is truncated and clamped.
template <class Real, int kTaps>
TV_INLINE Real between_rows(const Real (&rows)[kTaps], Real fraction) {
  return Polynomial(rows).at(fraction, [](Real own) TV_INLINE_LAMBDA { return own; });
}

}  // namespace tvcuda::pillow
