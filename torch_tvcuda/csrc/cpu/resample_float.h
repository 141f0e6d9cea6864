// Resize in float32, kLanes output rows at a time.
//
//   1. Filter vertically, along the source's own runs.
//   2. Transpose, so that a vector holds one column of all those rows.
//   3. Filter horizontally with whole vectors, transpose back and round into a band.
//
// No tap is padded with a zero weight, so an infinity or a NaN spreads no further than in torch.
// Limited by: reading the source in step 1.
#pragma once

#include "weights.h"
#include "writer.h"

namespace tvcuda::cpu {
namespace {

template <class T>
class FloatStrip {
 public:
  FloatStrip(const Reader<T>& reader, RunLayout in)
      : reader_(reader),
        // The odd multiple keeps the rows out of each other's cache sets.
        pitch_((divide_up(in.length, kLanes) | 1) * kLanes),
        length_(round_up(in.length, kLanes)),
        copies_(int64_t(kTapsAtOnce) * pitch_),
        rows_(int64_t(kLanes) * pitch_),
        columns_(int64_t(kLanes) * pitch_) {}

  void filter_row(int row, int plane, Stretch taps, const float* weights) const {
    for (int k = 0; k < taps.count; k += kTapsAtOnce) {
      const auto add = kAddTaps[k > 0][lesser(kTapsAtOnce, taps.count - k) - 1];
      (this->*add)(taps.first + k, plane, weights + k, &rows_[int64_t(row) * pitch_]);
    }
  }

  // Rows past `count` repeat the last, so that no lane holds a slow subnormal by chance.
  void transpose_rows(int count) const {
    for (int x = 0; x < length_; x += kLanes) {
      Floats square[kLanes];
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        square[i] = load<Floats>(&rows_[int64_t(lesser(i, count - 1)) * pitch_ + x]);
      }
      transpose(square);
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) store(&columns_[int64_t(x + i) * kLanes], square[i]);
    }
  }

  // Runs from right to left, so that the one store that overhangs is then overwritten.
  void filter_columns(const FloatWeights& weights, int first_input, RunLayout out,
                      Storage<T>* first_run) const {
    int column = out.length / out.pixel - 1, channel = out.pixel - 1;
    const int64_t step = out.pixel * kLanes;
    for (int x = (out.length - 1) / kLanes * kLanes; x >= 0; x -= kLanes) {
      Floats square[kLanes];
      const int count = lesser(kLanes, out.length - x);
      for (int i = count; i < kLanes; ++i) square[i] = Floats{};
      for (int i = count - 1; i >= 0; --i) {
        const Stretch taps = weights.stretches[column];
        const float* weight = weights.of(column);
        const float* in = &columns_[(taps.first - first_input) * step + channel * kLanes];
        Floats sum = load<Floats>(in) * weight[0];
        for (int k = 1; k < taps.count; ++k) {
          sum = multiply_add(load<Floats>(in + k * step), broadcast(weight[k]), sum);
        }
        square[i] = sum;
        if (--channel < 0) channel = out.pixel - 1, --column;
      }
      transpose(square);
      TV_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        store_bits(first_run + i * out.length + x, quantize<T>(square[i]));
      }
    }
  }

 private:
  static constexpr int kTapsAtOnce = 4;

  template <bool kContinues, int kTaps>
  void add_taps(int first, int plane, const float* weights, float* sums) const {
    const Storage<T>* runs[kTaps];
    Floats factors[kTaps];
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      runs[k] = reader_.read(first + k, plane, &copies_[int64_t(k) * pitch_], length_);
      factors[k] = broadcast(weights[k]);
    }
    for (int x = 0, length = length_; x < length; x += kLanes) {
      Floats sum = kContinues ? load<Floats>(sums + x) : broadcast(-0.f);
      TV_UNROLL
      for (int k = 0; k < kTaps; ++k) {
        sum = multiply_add(decode<T, Floats>(load_bits(runs[k] + x)), factors[k], sum);
      }
      store(sums + x, sum);
    }
  }

  using AddTaps = void (FloatStrip::*)(int, int, const float*, float*) const;
  static constexpr AddTaps kAddTaps[2][kTapsAtOnce] = {
      {&FloatStrip::add_taps<false, 1>, &FloatStrip::add_taps<false, 2>,
       &FloatStrip::add_taps<false, 3>, &FloatStrip::add_taps<false, 4>},
      {&FloatStrip::add_taps<true, 1>, &FloatStrip::add_taps<true, 2>,
       &FloatStrip::add_taps<true, 3>, &FloatStrip::add_taps<true, 4>}};

  const Reader<T>& reader_;
  int pitch_, length_;
  Scratch<Storage<T>> copies_;
  Scratch<float> rows_, columns_;
};

template <class T>
void resample_float(const ResampleJob& job, int image, int top, int bottom) {
  static_assert(kLanes <= Band<T>::kRows);
  constexpr int kStripElements = 2048;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
  const Sampler<float> x_sampler(job.filter, resize.x.inputs, resize.x.outputs);
  const FloatWeights y_weights({job.filter, resize.y.inputs, resize.y.outputs},
                               resize.y.kept.slice(top, bottom - top));

  const float elements = greater(x_sampler.scale, 1.f) * (interleaved ? job.channels : 1);
  const int strip = greater(int(kStripElements / elements), 8);
  for (int left = 0; left < job.width; left += strip) {
    const Range kept = resize.x.kept.slice(left, lesser(strip, job.width - left));
    const FloatWeights x_weights(x_sampler, kept);
    const Stretch inputs = x_sampler.inputs_of(kept);
    const RunLayout in(job.channels, inputs.count, interleaved);
    const RunLayout out(job.channels, kept.length, interleaved);
    Reader<T> reader(source, resize.window, job.fill(image), inputs.first, in);
    const FloatStrip<T> filter(reader, in);
    Band<T> band(job, image, left, out);
    for_each_follower(job, reader, band, [&] {
      for (int y = 0; y < bottom - top; y += kLanes) {
        const int rows = lesser(kLanes, bottom - top - y);
        for (int plane = 0; plane < in.planes; ++plane) {
          for (int i = 0; i < rows; ++i) {
            filter.filter_row(i, plane, y_weights.stretches[y + i], y_weights.of(y + i));
          }
          filter.transpose_rows(rows);
          filter.filter_columns(x_weights, inputs.first, out, band.run(0, plane));
        }
        band.flush(top + y, rows);
      }
    });
  }
}

}  // namespace
}  // namespace tvcuda::cpu
