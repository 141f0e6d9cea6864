// Reads rows of an image through a window, as gapless runs in the layout that the caller wants.
#pragma once

#include "shuffle.h"

namespace tvcuda::cpu {
namespace {

// Some columns of a row, as one run for each channel, or as one run of interleaved pixels.
struct RunLayout {
  int planes, pixel, length;  // runs in a row; elements in a pixel, and in a run

  RunLayout(int channels, int columns, bool interleaved)
      : planes(interleaved ? 1 : channels),
        pixel(interleaved ? channels : 1),
        length(columns * pixel) {}

  bool matches(const View& view, int element_bytes) const {
    return pixel == 1 ? view.column_stride == element_bytes
                      : view.is_interleaved(pixel, element_bytes);
  }
};

template <class T>
class Reader {
 public:
  using Element = Storage<T>;

  // Reads the window's columns from `left` on.
  Reader(const View& image, const Window& window, Fill fill, int left, RunLayout layout)
      : image_(image), rows_(window.y), layout_(layout) {
    const int columns = layout.length / layout.pixel;
    WindowAxis x = window.x;
    x.range = x.range.slice(left, columns);
    const int before = clamp(-x.range.start, 0, columns);
    const int after = clamp(x.range.start + columns - x.extent, 0, columns - before);
    const bool fills = x.border == Border::Constant;
    // Columns inside the image are copied whole if they can be, and the borders apart.
    const bool is_all_border =
        !fills && before + after > 0 && layout.length * sizeof(T) <= 2 * kBytes;
    gapless_ = layout.matches(image, sizeof(T)) && !x.range.flip && !is_all_border;
    const bool splits = fills || gapless_;
    const int first = !splits ? 0 : x.range.flip ? after : before;
    const int count = splits ? columns - before - after : columns;
    lead_ = first * layout.pixel;
    inner_ = count * layout.pixel;
    rows_inside_ = rows_.range.start >= 0 && rows_.range.start + rows_.range.length <= rows_.extent;
    if (fills && (count < columns || !rows_inside_)) make_fill_runs(fill);

    if (!gapless_) shuffle_ = Shuffle<Element>(offsets(x, first, count));
    if (gapless_ && !fills && count < columns) {
      // A whole vector takes one shuffle, however little of it is border.
      const int least = lesser<int>(divide_up<int>(kBytes / sizeof(T), layout.pixel), columns);
      const int last = after ? greater(after, least) : 0;
      borders_.emplace_back(offsets(x, 0, before ? greater(before, least) : 0));
      borders_.emplace_back(offsets(x, columns - last, last));
      second_border_ = (columns - last) * layout.pixel;
    }
    if (gapless_ && count > 0) start_ = x.source_of(first) * image.column_stride;
    image_.data += start_;
  }

  // To another image of the same tensor.
  void move(int64_t bytes) { image_.data += bytes; }

  bool keeps_layout() const { return layout_.matches(image_, sizeof(T)); }

  // Whether a run lies in the image itself.
  bool in_place() const { return gapless_ && inner_ == layout_.length; }

  // Whether consecutive rows form one run in the image itself.
  bool is_dense() const {
    return in_place() && rows_inside_ && !rows_.range.flip &&
           image_.row_stride == int64_t(layout_.length * sizeof(T));
  }

  // The run, of which `reach` elements may be loaded: in the image if possible, else in `buffer`.
  TV_INLINE const Element* read(int y, int plane, Element* buffer, int64_t reach) const {
    if (const int row = rows_.source_of(y); in_place() && row != kOutside) {
      const uint8_t* run = image_.at(plane, row, 0);
      if (image_.end - run >= reach * int64_t(sizeof(T))) {
        return reinterpret_cast<const Element*>(run);
      }
    }
    copy(y, 1, plane, buffer);
    return buffer;
  }

  // Whether `read` would always give `at`, for a caller whose runs are too short to ask each time.
  bool is_direct(int64_t reach) const {
    if (!in_place() || !rows_inside_) return false;
    const int lowest = rows_.origin + rows_.range.start + rows_.range.length - 1;
    return image_.end - image_.at(layout_.planes - 1, lowest, 0) >= reach * int64_t(sizeof(T));
  }

  TV_INLINE const Element* at(int y, int plane) const {
    return reinterpret_cast<const Element*>(image_.at(plane, rows_.origin + rows_.range[y], 0));
  }

  // Copies the runs of `count` rows to `out`, end to end.
  void copy(int y, int count, int plane, Element* out) const {
    const int most = layout_.length * sizeof(T) <= 4 * kBytes ? 32 : kShuffledRows;
    while (count > 0) {
      if (const int zeros = is_zero_fill_ ? rows_outside(y, count) : 0) {
        out = std::fill_n(out, zeros * int64_t(layout_.length), 0);
        y += zeros, count -= zeros;
        continue;
      }
      // Rows inside the image go together.
      const int row = rows_.range[y], inside = rows_.range.flip ? row + 1 : rows_.extent - row;
      const int done = row >= 0 && row < rows_.extent ? lesser(lesser(count, most), inside) : 1;
      copy_rows(y, done, plane, out);
      y += done, count -= done, out += done * int64_t(layout_.length);
    }
  }

 private:
  static constexpr int kShuffledRows = 4;

  TV_INLINE int rows_outside(int y, int most) const {
    int count = 0;
    while (count < most && rows_.source_of(y + count) == kOutside) ++count;
    return count;
  }

  TV_INLINE void copy_rows(int y, int rows, int plane, Element* out) const {
    const int first = rows_.source_of(y), length = layout_.length;
    if (first == kOutside) return fill_runs(out, plane, 1, 0, length);
    const uint8_t* in = image_.at(plane, first, 0);
    const int64_t stride = rows_.range.flip ? -image_.row_stride : image_.row_stride;
    if (borders_.empty()) {
      // A short fill is one store, whose excess the copy then overwrites.
      const int least = gapless_ ? lesser<int>(kBytes / sizeof(T), length) : 0;
      const int lead = lead_ > 0 ? greater(lead_, least) : 0;
      if (lead > 0) fill_runs(out, plane, rows, 0, lead);
      if (lead < length && lead_ + inner_ < length)
        fill_runs(out, plane, rows, lesser(lead_ + inner_, length - least), length);
    }
    if (!gapless_) return shuffle_runs(shuffle_, out + lead_, in, stride, rows);
    copy_runs(out + lead_, in, stride, rows, inner_);
    if (borders_.empty()) return;
    shuffle_runs(borders_[0], out, in - start_, stride, rows);
    shuffle_runs(borders_[1], out + second_border_, in - start_, stride, rows);
  }

  // Avoids loading the fill for each row, since such loads wait for stores that miss the cache.
  TV_INLINE void fill_runs(Element* out, int plane, int rows, int begin, int end) const {
    const int64_t length = layout_.length, bytes = (end - begin) * sizeof(T);
    const Element* const fill = &fill_runs_[plane * length + begin];
    if (bytes == kBytes) {
      const Bytes vector = load<Bytes>(fill);
      for (int64_t row = 0; row < rows; ++row) store(out + row * length + begin, vector);
    } else if (is_zero_fill_ && bytes > 2 * kBytes) {
      for (int64_t row = 0; row < rows; ++row) memset(out + row * length + begin, 0, bytes);
    } else {
      copy_runs(out + begin, fill, 0, rows, end - begin);
    }
  }

  TV_INLINE void copy_runs(Element* out, const void* in, int64_t stride, int rows,
                           int count) const {
    const int64_t length = layout_.length;
    for (int64_t row = 0; row < rows; ++row)
      copy_bytes(out + row * length, static_cast<const uint8_t*>(in) + row * stride,
                 count * sizeof(T));
  }

  void shuffle_runs(const Shuffle<Element>& shuffle, Element* out, const uint8_t* in,
                    int64_t stride, int rows) const {
    const int64_t length = layout_.length;
    int64_t row = 0;
    for (; row + kShuffledRows <= rows; row += kShuffledRows)
      shuffle.template run<kShuffledRows>(in + row * stride, stride, image_.end, out + row * length,
                                          length);
    for (; row < rows; ++row)
      shuffle.template run<1>(in + row * stride, stride, image_.end, out + row * length, length);
  }

  std::vector<int64_t> offsets(const WindowAxis& x, int first, int count) const {
    std::vector<int64_t> offsets(int64_t(count) * layout_.pixel);
    int64_t* next = offsets.data();
    for (int column = first; column < first + count; ++column) {
      const int64_t pixel = x.source_of(column) * image_.column_stride;
      for (int c = 0; c < layout_.pixel; ++c) *next++ = pixel + c * image_.channel_stride;
    }
    return offsets;
  }

  void make_fill_runs(Fill fill) {
    fill_runs_.resize(int64_t(layout_.planes) * layout_.length);
    is_zero_fill_ = true;
    for (int plane = 0; plane < layout_.planes; ++plane) {
      Element* run = &fill_runs_[int64_t(plane) * layout_.length];
      for (int c = 0; c < layout_.pixel; ++c) {
        const Element value = fill.bits<T>(plane + c);
        is_zero_fill_ &= value == 0;
        for (int i = c; value != 0 && i < layout_.length; i += layout_.pixel) run[i] = value;
      }
    }
  }

  View image_;
  WindowAxis rows_;
  RunLayout layout_;
  int lead_, inner_;  // elements of border that start a run, and of the image that follow them
  bool gapless_, rows_inside_, is_zero_fill_ = false;
  int64_t start_ = 0;  // by which `image_` has moved, to the first column that is copied whole
  Shuffle<Element> shuffle_;
  std::vector<Shuffle<Element>> borders_;
  int second_border_;
  std::vector<Element> fill_runs_;
};

}  // namespace
}  // namespace tvcuda::cpu
