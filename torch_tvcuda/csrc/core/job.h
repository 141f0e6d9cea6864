// What the binding hands to a backend: plain data, passed to a CUDA kernel by value.
#pragma once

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
  int32_t target_channels, height, width;  // a target of one channel takes the first of RGB
  Rows<int32_t, kResizeFields> windows;
  Rows<float, 4> fills;
  Rows<float, kWarpFields> parameters;
  Rows<float, 64> programs;
  int32_t steps, step_fields;

  TV_INLINE Window window(uint32_t image, const View& view) const {
    return windows.fields ? read_window(windows[image], view, height, width) : whole(view);
  }

  TV_INLINE PerChannel fill(uint32_t image) const { return {fills[image], fills.fields}; }
  TV_INLINE Program program(uint32_t image, Statistics statistics = {}) const {
    return {programs[image], steps, step_fields, statistics};
  }
  TV_INLINE bool converts() const { return steps > 0 || source.dtype != target.dtype; }
};

struct ResampleJob : Job {
  Filter filter;
  bool fixed_point;  // for uint8 on the CPU; CUDA always filters in float32, as torch does
};

// Gathers statistics of each image, then runs the program on it.
struct ReduceJob : Job {
  Reduction reduction;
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

}  // namespace tvcuda
