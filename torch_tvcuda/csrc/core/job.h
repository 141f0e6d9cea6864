// What the binding hands to a backend: plain data, passed to a CUDA kernel by value.
#pragma once

#include "boxes.h"
#include "noise.h"
#include "pixel.h"
#include "stencil.h"
#include "warp.h"

namespace tvcuda {

// Values that travel inside the job when they are few, and by pointer otherwise.
template <class T, int kCapacity>
struct Table {
  const T* external;
  T embedded[kCapacity];

  TV_INLINE const T* data() const { return external ? external : embedded; }
};

// Images of one size that lie a fixed number of bytes apart.
struct Descriptor {
  View first;
  int64_t frame_stride;
};

// A dense batch is one descriptor. Anything else is several, each of `frames` images.
struct Images {
  Table<Descriptor, 1> descriptors;
  uint32_t frames;
  Dtype dtype;

  TV_INLINE View operator[](uint32_t image) const {
    const Descriptor& descriptor = descriptors.data()[image / frames];
    View view = descriptor.first;
    view.data += image % frames * descriptor.frame_stride;
    return view;
  }
};

// Parameters: each row serves `images_per_row` consecutive images. There are none if `fields` is 0.
template <class T, int kCapacity>
struct Rows {
  Table<T, kCapacity> values;
  uint32_t images_per_row;
  int32_t fields;

  TV_INLINE const T* operator[](uint32_t image) const {
    return values.data() + int64_t(image / images_per_row) * fields;
  }
};

// The gather family. Without windows it is the pixel family, and may run in place.
struct Job {
  Images source, target;
  int32_t count, channels;
  int32_t target_channels;  // a target of one channel takes the first of RGB
  int32_t height, width;    // of the targets, or the largest if `ragged`
  bool ragged;
  Rows<int32_t, 1> modes;  // each image's own filter or reduction, or whether the core runs on it
  Rows<int32_t, kResizeFields> windows;
  Rows<float, 4> fills;
  Rows<float, kWarpFields> parameters;
  Rows<float, 64> programs;
  int32_t steps, step_fields;

  TV_INLINE Window window(uint32_t image, const View& view) const {
    if (!windows.fields) return whole(view);
    const View result = target[image];
    return read_window(windows[image], view, result.height, result.width);
  }

  template <class Mode>
  TV_INLINE Mode mode(uint32_t image, Mode usual, Mode last) const {
    return modes.fields ? Mode(clamp(*modes[image], 0, int(last))) : usual;
  }

  // Such an image goes straight to its program.
  TV_INLINE bool skips(uint32_t image) const { return !mode(image, true, true); }

  TV_INLINE PerChannel fill(uint32_t image) const { return {fills[image], fills.fields}; }
  TV_INLINE Program program(uint32_t image, Statistics statistics = {}) const {
    return {programs[image], steps, step_fields, statistics};
  }
  TV_INLINE bool converts() const { return steps > 0 || source.dtype != target.dtype; }
};

struct ResampleJob : Job {
  Filter filter;
  bool fixed_point;  // for uint8 on the CPU; CUDA always filters in float32, as torch does

  TV_INLINE Filter filter_of(uint32_t image) const {
    return mode(image, filter, Filter::AntialiasedLanczos);
  }
};

// Gathers statistics of each image, then runs the program on it.
struct ReduceJob : Job {
  Reduction reduction;

  TV_INLINE Reduction reduction_of(uint32_t image) const {
    const Reduction own = mode(image, reduction, Reduction::Histogram);
    return own == Reduction::Histogram || channels == 1 || channels == 3 ? own : Reduction::None;
  }
};

// A row is the sigmas for y and x.
struct BlurJob : Job {
  int32_t y_radius, x_radius;
};

// A row is 1 minus the sharpness factor.
struct SharpenJob : Job {};

struct WarpJob : Job {
  Projection projection;
  Filter filter;
  bool has_fill;
  const float* displacement;  // x and y for each target pixel, in units of half the image
};

struct NoiseJob : Job {
  Images noise;
};

// A row is the quality.
struct JpegJob : Job {};

struct Erasure {
  View box, values;
};

// A row is a box, then where its planes start among the values; or -1 for one value a channel.
constexpr int kEraseFields = 5;

// The source is the values, in one gapless row, of the target's dtype.
struct EraseJob : Job {
  int64_t value_count;

  TV_INLINE Erasure erasure(uint32_t image) const {
    const int32_t* row = windows[image];
    View box = target[image], values = source[0];
    const int top = clamp(row[0], 0, box.height - 1), left = clamp(row[1], 0, box.width - 1);
    box.data = box.at(0, top, left);
    box.height = clamp(row[2], 0, box.height - top), box.width = clamp(row[3], 0, box.width - left);

    const bool is_flat = row[4] < 0;
    const int64_t size = size_of(target.dtype), first = greater(row[4], 0);
    const int64_t plane = is_flat ? 1 : int64_t(box.height) * box.width;
    if (first + channels * plane > value_count) box.height = 0;
    values.data += lesser(first, value_count) * size;
    values.channel_stride = plane * size;
    values.row_stride = is_flat ? 0 : box.width * size, values.column_stride = is_flat ? 0 : size;
    return {box, values};
  }
};

// Draws a box for each image. The result is all tops, then all lefts, heights and widths.
struct DrawJob {
  BoxDistribution distribution;
  int32_t count;
  const float* uniforms;
  Rows<int32_t, 2> sizes;
  int32_t* boxes;

  template <class Store>
  TV_INLINE void draw(int64_t image, Store store) const {
    const int32_t* size = sizes[image];
    const Box box = distribution.draw(uniforms + image * kBoxUniforms, clamp(size[0], 1, +kMaxSide),
                                      clamp(size[1], 1, +kMaxSide));
    int32_t* first = boxes + image;
    store(first, box.top), store(first + count, box.left);
    store(first + 2 * int64_t(count), box.height), store(first + 3 * int64_t(count), box.width);
  }
};

}  // namespace tvcuda
