// A strided image, and the window through which a kernel sees it.
#pragma once

#include "lane.h"

namespace tvcuda {

// Limits that keep every coordinate, and every offset within a row, inside 32 bits.
constexpr int kMaxSide = 1 << 20;
constexpr int kMaxChannels = 1024;
constexpr int64_t kMaxPadding = 1 << 28;  // pixels that a resize reads around its image

// Strides are in bytes, and never negative.
struct View {
  uint8_t* data;
  int64_t channel_stride, row_stride, column_stride;
  int32_t height, width;
  // The bytes that the tensor spans. A wide load may pass the end of a row, but never these.
  const uint8_t *begin, *end;

  TV_INLINE uint8_t* at(int channel, int y, int x) const {
    return data + channel * channel_stride + y * row_stride + x * column_stride;
  }

  // Whether a row of all channels is one gapless run, pixel after pixel.
  TV_INLINE bool is_interleaved(int channels, int element_bytes) const {
    return channels > 1 && channel_stride == element_bytes &&
           column_stride == channels * element_bytes;
  }
};

// These numbers are stored in exported programs.
enum class Border : int32_t { Constant, Edge, Reflect, Symmetric, Wrap };

constexpr int kOutside = -1;

// The pixel of [0, extent) that stands at `position`, at any distance, or kOutside for the fill.
TV_INLINE int apply_border(Border border, int position, int extent) {
  if (position >= 0 && position < extent) return position;
  if (border == Border::Constant) return kOutside;
  if (border == Border::Edge || extent == 1) return clamp(position, 0, extent - 1);
  if (border == Border::Wrap) return (position % extent + extent) % extent;
  const int repeats_edge = border == Border::Symmetric;
  const int period = 2 * (extent - 1 + repeats_edge);
  int phase = position < 0 ? -position - repeats_edge : position;
  if (phase >= period) phase %= period;
  return phase < extent ? phase : period - repeats_edge - phase;
}

// `length` consecutive positions from `start`, visited backwards if `flip`.
struct Range {
  int32_t start, length;
  bool flip;

  TV_INLINE int operator[](int i) const { return start + (flip ? length - 1 - i : i); }

  // The part that indices [first, first + count) visit.
  TV_INLINE Range slice(int first, int count) const {
    return {flip ? start + length - first - count : start + first, count, flip};
  }
};

// Any chain of crops, one pad, more crops and flips, along one axis: the image is cut to
// [origin, origin + extent), extended by the border, and read over `range`.
struct WindowAxis {
  int32_t origin, extent;
  Range range;
  Border border;

  TV_INLINE int source_at(int position) const {
    const int pixel = apply_border(border, position, extent);
    return pixel == kOutside ? kOutside : origin + pixel;
  }

  TV_INLINE int source_of(int index) const { return source_at(range[index]); }
  TV_INLINE bool is_inside() const {
    return range.start >= 0 && range.start + range.length <= extent;
  }
};

struct Window {
  WindowAxis y, x;
};

// A window's row: origin, extent, start and flip for y, the same for x, then the border.
constexpr int kWindowFields = 9;

// Rows on a device cannot be checked by the host, so every field is forced into range here.
TV_INLINE WindowAxis read_window_axis(const int32_t* fields, Border border, int side, int length) {
  const int origin = clamp(fields[0], 0, side - 1);
  const Range range{clamp(fields[2], -4 * kMaxSide, 4 * kMaxSide), length, fields[3] != 0};
  return {origin, clamp(fields[1], 1, side - origin), range, border};
}

TV_INLINE Window read_window(const int32_t* row, const View& image, int height, int width) {
  const Border border = Border(clamp(row[8], 0, int(Border::Wrap)));
  return {read_window_axis(row, border, image.height, height),
          read_window_axis(row + 4, border, image.width, width)};
}

// The whole image, with its edge repeated `margin` times on every side.
TV_INLINE Window with_margin(const View& image, int margin) {
  return {{0, image.height, {-margin, image.height + 2 * margin, false}, Border::Edge},
          {0, image.width, {-margin, image.width + 2 * margin, false}, Border::Edge}};
}

TV_INLINE Window whole(const View& image) { return with_margin(image, 0); }

}  // namespace tvcuda
