// Resize in float32, in torch's order: across, then down.
//
//   1. Transpose kLanes source rows, so that a vector holds one column of them all.
//   2. Filter across with whole vectors, and transpose back into a ring of rows.
//   3. Filter down, along those rows, and round into a band.
//
// No tap is padded with a zero weight, so an infinity or a NaN spreads no further than in torch.
// Limited by: the transposes, and on large images memory.
#pragma once

#include "float_axis.h"
#include "writer.h"

namespace tvcuda::cpu {
namespace {

// Steps 1 and 2.
template <class T>
class FloatRows {
 public:
  FloatRows(const Reader<T>& reader, const FloatAxis& axis, int first_input, RunLayout in,
            RunLayout out)
      : reader_(reader),
        axis_(axis),
        first_input_(first_input),
        out_(out),
        reach_(round_up(in.length, kLanes * kPerWord)),
        copies_(int64_t(kLanes) * reach_),
        columns_(reach_),
        filtered_(out.length + kLanes) {
    std::fill_n(&filtered_[out.length], kLanes, Floats{});
  }

  // Of kLanes rows.
  void filter(const int* rows, int plane, float* to, int64_t pitch) const {
    transpose_rows(rows, plane);
    out_.pixel == 3 ? filter_columns<3>() : filter_columns<1>();
    for (int x = 0; x < out_.length; x += kLanes) {
      Floats square[kLanes];
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = filtered_[x + i];
      transpose(square);
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) store(to + i * pitch + x, square[i]);
    }
  }

 private:
  // Narrow elements are transposed a word at a time.
  static constexpr int kPerWord = 4 / sizeof(T), kBits = 8 * sizeof(T);

  void transpose_rows(const int* rows, int plane) const {
    const Storage<T>* runs[kLanes];
    for (int i = 0; i < kLanes; ++i)
      runs[i] = reader_.read(rows[i], plane, &copies_[int64_t(i) * reach_], reach_);
    Floats* const columns = columns_.data();
    for (int x = 0, reach = reach_; x < reach; x += kLanes * kPerWord) {
      Bits square[kLanes];
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = load<Bits>(runs[i] + x);
      transpose(square);
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        TV_UNROLL
        for (int j = 0; j < kPerWord; ++j)
          columns[x + i * kPerWord + j] =
              decode<T, Floats>(square[i] >> j * kBits & ~0u >> (32 - kBits));
      }
    }
  }

  template <int kCount>
  void filter_columns() const {
    const int64_t pixel = kCount > 1 ? kCount : out_.pixel;
    const int columns = out_.length / pixel;
    for (int c = 0; c < pixel; c += kCount) {
      const Floats* const from = columns_.data() + c - first_input_ * pixel;
      Floats* const to = filtered_.data() + c;
      for (int x = 0; x < columns; ++x) {
        Floats sums[kCount] = {};
        axis_.filter(
            x, [=](int input, int i) TV_INLINE_LAMBDA { return from[input * pixel + i]; }, sums);
        TV_UNROLL
        for (int i = 0; i < kCount; ++i) to[x * pixel + i] = sums[i];
      }
    }
  }

  const Reader<T>& reader_;
  const FloatAxis& axis_;
  int first_input_;
  RunLayout out_;
  int reach_;
  Scratch<Storage<T>> copies_;
  Scratch<Floats> columns_, filtered_;
};

// The source rows that some outputs read, in the order of their first use.
struct RowOrder {
  std::vector<int> rows;
  std::vector<int> origins;  // for each output: input i is rows[origin + step * i]
  std::vector<int> needed;   // and so many rows must be ready
  int step, most_taps = 0;

  RowOrder(const FloatAxis& axis, Range kept) : step(kept.flip ? -1 : 1) {
    for (int y = 0; y < kept.length; ++y) {
      const Stretch inputs = axis.inputs(y, y);
      const Range own{inputs.first, inputs.count, kept.flip};
      for (int k = 0; k < own.length; ++k) {
        if (rows.empty() || step * own[k] > step * rows.back()) rows.push_back(own[k]);
      }
      needed.push_back(rows.size());
      origins.push_back(rows.size() - 1 - step * rows.back());
      most_taps = greater(most_taps, own.length);
    }
    rows.resize(round_up<size_t>(rows.size(), kLanes), rows.back());
  }
};

template <class T>
void resample_float(const ResampleJob& job, int image, int top, int bottom) {
  constexpr int kVectors = 4, kRingElements = 1 << 18;
  static const int kStripElements = getenv("STRIP") ? atoi(getenv("STRIP")) : 1024;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
  const Sampler<float> x_sampler(job.filter, resize.x.inputs, resize.x.outputs);
  const Range kept_rows = resize.y.kept.slice(top, bottom - top);
  const FloatAxis down({job.filter, resize.y.inputs, resize.y.outputs}, kept_rows);
  const RowOrder order(down, kept_rows);
  const int slots = std::bit_ceil<unsigned>(order.most_taps + kLanes - 1);

  const float elements = greater(x_sampler.scale, 1.f) * (interleaved ? job.channels : 1);
  const int widest =
      greater(lesser(int(kStripElements / elements), kRingElements / slots / job.channels), 8);
  const int strip = divide_up(job.width, divide_up(job.width, widest));
  for (int left = 0; left < job.width; left += strip) {
    const int columns = lesser(strip, job.width - left);
    const FloatAxis across(x_sampler, resize.x.kept.slice(left, columns));
    const Stretch inputs = across.inputs(0, columns - 1);
    const RunLayout in(job.channels, inputs.count, interleaved),
        out(job.channels, columns, interleaved);
    Reader<T> reader(source, resize.window, job.fill(image), inputs.first, in);
    const FloatRows<T> rows(reader, across, inputs.first, in, out);
    Band<T> band(job, image, left, out);
    // The odd multiple keeps the rows out of each other's cache sets.
    const int64_t pitch = (divide_up(out.length, kLanes) | 1) * kLanes;
    const Scratch<float> ring(out.planes * slots * pitch);
    const auto ring_row = [=, first = ring.data()](int plane, int index) TV_INLINE_LAMBDA {
      return first + (int64_t(plane) * slots + (index & (slots - 1))) * pitch;
    };
    const auto filter_down = [&]<int kCount>(int y, int plane, int x,
                                             Floats(&sums)[kCount]) TV_INLINE_LAMBDA {
      const int origin = order.origins[y], step = order.step;
      Storage<T>* const to = band.run(y % band.kRows, plane);
      for (const int end = round_up(out.length, kLanes); x + kCount * kLanes <= end;
           x += kCount * kLanes) {
        down.filter(
            y,
            [=](int input, int i) TV_INLINE_LAMBDA {
              return load<Floats>(ring_row(plane, origin + step * input) + x + i * kLanes);
            },
            sums);
        TV_UNROLL
        for (int i = 0; i < kCount; ++i) store_bits(to + x + i * kLanes, quantize<T>(sums[i]));
      }
      return x;
    };
    for_each_follower(job, reader, band, [&] {
      for (int y = 0, ready = 0; y < bottom - top; ++y) {
        for (; ready < order.needed[y]; ready += kLanes) {
          for (int plane = 0; plane < in.planes; ++plane)
            rows.filter(&order.rows[ready], plane, ring_row(plane, ready), pitch);
        }
        for (int plane = 0; plane < in.planes; ++plane) {
          Floats many[kVectors] = {}, one[1] = {};
          filter_down(y, plane, filter_down(y, plane, 0, many), one);
        }
        band.row_done(top + y, top, bottom);
      }
    });
  }
}

}  // namespace
}  // namespace tvcuda::cpu
