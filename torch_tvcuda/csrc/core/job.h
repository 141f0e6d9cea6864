// What the binding hands to a backend: plain data, passed to a CUDA kernel by value.
#pragma once

#include "boxes.h"
#include "moments.h"
#include "noise.h"
#include "pillow/box_blur.h"
#include "pillow/sampler.h"
#include "pillow/warp.h"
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

  TV_INLINE View frame(uint32_t index) const {
    View view = first;
    view.data += index * frame_stride;
    return view;
  }
};

// A dense batch is one descriptor. Anything else is several, each of `frames` images.
struct Images {
  Table<Descriptor, 1> descriptors;
  uint32_t frames;
  Dtype dtype;

  TV_INLINE int64_t frame_stride() const { return descriptors.data()->frame_stride; }

  TV_INLINE View operator[](uint32_t image) const {
    // Apart, so that a GPU reads the usual case as the kernel's constants.
    if (!descriptors.external) return descriptors.embedded[0].frame(image);
    const uint32_t index = quotient(image, frames);
    return descriptors.external[index].frame(image - index * frames);
  }
};

// Parameters: each row serves `images_per_row` consecutive images. There are none if `fields` is 0.
template <class T, int kCapacity>
struct Rows {
  Table<T, kCapacity> values;
  uint32_t images_per_row;
  int32_t fields;

  TV_INLINE const T* operator[](uint32_t image) const {
    return values.data() + int64_t(quotient(image, images_per_row)) * fields;
  }
};

// The gather family. Without windows it is the pixel family, and may run in place.
struct Job {
  Images source, target;
  int32_t count, channels;
  int32_t target_channels;  // a target of one channel takes the first of RGB
  int32_t height, width;    // of the targets, or the largest if `ragged`
  bool ragged;
  int32_t further_images;  // on the CPU: those that a call makes with the same tables as its first
  Rows<int32_t, 1> modes;  // each image's own filter or reduction, or whether the core runs on it
  Rows<int32_t, kResizeFields> windows;
  Rows<float, 4> fills;
  bool raw_fills;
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

  // A negative mode leaves the image's target to another call.
  TV_INLINE bool leaves(uint32_t image) const { return modes.fields && *modes[image] < 0; }

  // Such an image goes straight to its program.
  TV_INLINE bool skips(uint32_t image) const { return !mode(image, true, true); }

  TV_INLINE Fill fill(uint32_t image) const { return {{fills[image], fills.fields}, raw_fills}; }
  TV_INLINE Program program(uint32_t image, Statistics statistics = {}) const {
    return {programs[image], steps, step_fields, statistics};
  }
  TV_INLINE bool converts() const { return steps > 0 || source.dtype != target.dtype; }
};

struct ResampleJob : Job {
  Filter filter;
  bool fixed_point;  // for uint8 on the CPU; CUDA always filters in float32, as torch does

  TV_INLINE Filter filter_of(uint32_t image) const {
    return mode(image, filter, Filter::BilinearAtOnce);
  }
};

// It filters across first, with one filter for all images.
struct PillowResampleJob : Job {
  Filter filter;
  pillow::Span y_span, x_span;
  // Says that there is no pass across and no program, that every window lies inside its image and
  // is not mirrored, and that rows are gapless runs in the same layout as the target's.
  bool only_down;
  static constexpr int kMostTapsDown = 32;  // which that also promises
};

// Gathers statistics of each image, then runs the program on it.
struct ReduceJob : Job {
  Reduction reduction;
  bool brightens;  // before it takes a grey mean, by the first step's factor

  TV_INLINE Reduction reduction_of(uint32_t image) const {
    const Reduction own = mode(image, reduction, Reduction::PillowStretch);
    if (own == Reduction::BrightenedMean || (is_pillows(own) && source.dtype != Dtype::UInt8))
      return Reduction::None;
    return own == Reduction::Histogram || channels == 1 || channels == 3 ? own : Reduction::None;
  }
};

// A row is the sigmas for y and x.
struct BlurJob : Job {
  int32_t y_radius, x_radius;
};

struct BoxBlurJob : Job {
  pillow::BoxFilter down, across;
};

// A row is 1 minus the sharpness factor. For v1's arithmetic the factor follows, and for Pillow's
// a bias follows that.
struct SharpenJob : Job {
  TV_INLINE Sharpness sharpness(uint32_t image) const {
    const float* row = parameters[image];
    const int last = parameters.fields - 1;
    return {row[0], row[lesser(last, 1)], row[last], last > 0, last > 1};
  }
};

struct WarpJob : Job {
  Projection projection;
  Filter filter;
  bool has_fill;
  bool fills_as_v1;  // on the CPU, where that gives v1's last bit
  Border border;     // of a map
  // x and y for each target pixel: in units of half the image, or a map's values.
  const float* displacement;
  uint32_t images_per_map;

  TV_INLINE const float* pair_at(uint32_t image, int y, int x) const {
    return displacement + 2 * ((int64_t(image / images_per_map) * height + y) * width + x);
  }
};

struct PillowWarpJob : Job {
  Projection projection;
  Filter filter;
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

// The statistics of a region of each source: for each channel, then for all. A window row is the
// region, and a row of parameters holds the means about which to take deviations.
struct MeasureJob : Job {
  bool inclusive;
  uint8_t sign_bit;           // 128 if the bytes are int8
  void *sums, *lows, *highs;  // null unless wanted
  float *means, *deviations;
  Moments* partials;  // on the CPU, where a call adds those of its rows

  TV_INLINE View region(uint32_t image) const {
    return windows.fields ? region_of(source[image], windows[image], inclusive) : source[image];
  }

  // An empty region sums to 0, has the extremes that change nothing, and has a NaN for the rest.
  template <class Store>
  TV_INLINE void report(uint32_t image, const Moments* moments, Store store) const {
    const View area = region(image);
    const double count = double(area.height) * area.width;
    const bool is_integer = source.dtype == Dtype::UInt8;
    const auto centre = [&](int c, double mean) {
      return parameters.fields ? parameters[image][c] : mean;
    };
    const auto put = [&](int c, const Moments& range, long long whole, double sum, double mean,
                         double variance) {
      const int64_t at = int64_t(image) * (channels + 1) + c;
      if (sums && is_integer) store(static_cast<long long*>(sums) + at, whole);
      if (sums && !is_integer) store(static_cast<float*>(sums) + at, float(sum));
      with_type(source.dtype, [&]<class T>(T) {
        const auto bits = [&](float value) {
          return Storage<T>(
              encode<T>(is_integer ? clamp<float>(value, -sign_bit, 255 - sign_bit) : value));
        };
        if (lows) store(static_cast<Storage<T>*>(lows) + at, bits(range.low));
        if (highs) store(static_cast<Storage<T>*>(highs) + at, bits(range.high));
      });
      if (means) store(means + at, float(mean));
      if (deviations) store(deviations + at, float(sqrt(variance)));
    };

    Moments all;
    long long all_whole = 0;
    double all_mean = 0, all_variance = 0;
    for (int c = 0; c < channels; ++c) {
      const Moments& own = moments[c];
      const double sum = own.pivot * count + own.sum, mean = own.mean(count);
      const long long whole = is_integer ? sum : 0;
      put(c, own, whole, sum, mean, own.variance_about(centre(c, mean), count));
      all.merge({sum, 0, own.low, own.high});
      all_whole += whole, all_mean += mean;
    }
    all_mean /= channels;
    for (int c = 0; c < channels; ++c)
      all_variance += moments[c].variance_about(centre(channels, all_mean), count);
    put(channels, all, all_whole, all.sum, all_mean, all_variance / channels);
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
