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

// Steps 1 and 2, for kPlanes planes at once.
template <class T, int kPlanes>
class FloatRows {
 public:
  FloatRows(const Reader<T>& reader, const FloatAxis& axis, bool flips, Stretch inputs,
            RunLayout in, RunLayout out)
      : reader_(reader),
        axis_(axis),
        flips_(flips),
        first_input_(inputs.first),
        out_(out),
        reach_(round_up(in.length, kStep)),
        room_(lesser(
            round_up(greater(kCachedVectors / kPlanes, 2 * axis.most_taps() * in.pixel + kStep),
                     kStep),
            reach_)),
        copies_(int64_t(kPlanes) * kLanes * reach_),
        columns_(int64_t(room_) * kPlanes),
        filtered_((out.length + kLanes) * kPlanes) {
    std::fill_n(&filtered_[out.length * kPlanes], kLanes * kPlanes, Floats{});
  }

  // Of kLanes rows. The kLanes after them are fetched meanwhile.
  void filter(const int* rows, int plane, float* to, int64_t pitch, int64_t plane_pitch) const {
    Runs runs;
    for (int i = 0; i < kPlanes * kLanes; ++i) {
      const int row = i % kLanes, own = plane + i / kLanes;
      runs.now[i] = reader_.read(rows[row], own, &copies_[int64_t(i) * reach_], reach_);
      runs.next[i] = reader_.in_place() ? reader_.at(rows[row + kLanes], own) : runs.now[i];
    }
    kPlanes > 1 || out_.pixel == 3 ? filter_columns<3>(runs) : filter_columns<1>(runs);
    for (int c = 0; c < kPlanes; ++c, to += plane_pitch) {
      const Floats* const filtered = filtered_.data() + c;
      for (int64_t x = 0, length = out_.length; x < length; x += kLanes) {
        Floats square[kLanes];
        TV_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = (filtered + x * kPlanes)[i * kPlanes];
        transpose(square);
        TV_UNROLL
        for (int i = 0; i < kLanes; ++i) store(to + i * pitch + x, square[i]);
      }
    }
  }

 private:
  // Narrow elements are transposed a word at a time.
  static constexpr int kPerWord = 4 / sizeof(T), kBits = 8 * sizeof(T), kStep = kLanes * kPerWord;
  static constexpr int kCachedVectors = 24 * 1024 / kBytes;

  struct Runs {
    const Storage<T>*now[kPlanes * kLanes], *next[kPlanes * kLanes];
  };

  __attribute__((noinline)) static void transpose_rows(const Runs& runs, int first, int end,
                                                       Floats* columns) {
    for (int plane = 0; plane < kPlanes; ++plane) {
      Floats* to = columns + plane;
      for (int64_t x = first; x < end; x += kStep, to += kStep * kPlanes) {
        Bits square[kLanes];
        TV_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          square[i] = load<Bits>(runs.now[plane * kLanes + i] + x);
          __builtin_prefetch(runs.next[plane * kLanes + i] + x, 0, 2);
        }
        transpose(square);
        TV_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          TV_UNROLL
          for (int j = 0; j < kPerWord; ++j)
            to[(i * kPerWord + j) * kPlanes] =
                decode<T, Floats>(square[i] >> j * kBits & ~0u >> (32 - kBits));
        }
      }
    }
  }

  // Only a window of the columns is transposed at a time, so that it stays in the first cache.
  template <int kCount>
  void filter_columns(const Runs& runs) const {
    const int pixel = kCount > 1 ? kCount / kPlanes : out_.pixel, outputs = out_.length / pixel;
    const int64_t vectors = pixel * kPlanes;
    const FloatTaps taps = axis_.view();
    Floats* const columns = columns_.data();
    Floats* const filtered = filtered_.data();
    const int64_t step = flips_ ? -1 : 1, last = flips_ ? -1 : outputs;
    int start = 0, end = 0;  // of the window, in a run's elements
    for (int64_t x = flips_ ? outputs - 1 : 0; x != last;) {
      const int wanted = lesser((axis_.inputs(x, x).first - first_input_) * pixel, end);
      std::copy(columns + int64_t(wanted - start) * kPlanes,
                columns + int64_t(end - start) * kPlanes, columns);
      const int further = lesser(end + (room_ - (end - wanted)) / kStep * kStep, reach_);
      transpose_rows(runs, end, further, columns + int64_t(end - wanted) * kPlanes);
      start = wanted, end = further;
      const int inputs_end = end == reach_ ? INT32_MAX : first_input_ + end / pixel;
      const Floats* const from = columns - (int64_t(first_input_) * pixel + start) * kPlanes;
      for (; x != last && taps.of(x).end() <= inputs_end; x += step) {
        for (int c = 0; c < vectors; c += kCount) {
          Floats sums[kCount] = {};
          const Floats* const first = from + taps.of(x).first * vectors + c;
          taps.filter(
              x, [=](int64_t k, int i) TV_INLINE_LAMBDA { return (first + k * vectors)[i]; }, sums);
          std::copy_n(sums, kCount, filtered + x * vectors + c);
        }
      }
    }
  }

  const Reader<T>& reader_;
  const FloatAxis& axis_;
  bool flips_;
  int first_input_;
  RunLayout out_;
  int reach_, room_;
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
    rows.resize(round_up<size_t>(rows.size(), kLanes) + kLanes, rows.back());
  }
};

template <class T, int kPlanes>
void resample_planes(const ResampleJob& job, int image, int top, int bottom) {
  constexpr int kVectors = 4, kStripElements = 8192, kRingElements = 1 << 18;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
  const Sampler<float> x_sampler(job.filter, resize.x.inputs, resize.x.outputs);
  const Range kept_rows = resize.y.kept.slice(top, bottom - top);
  const FloatAxis down({job.filter, resize.y.inputs, resize.y.outputs}, kept_rows);
  const RowOrder order(down, kept_rows);
  const Scratch<const float*> lines(down.most_taps());
  const int slots = std::bit_ceil<unsigned>(order.most_taps + kLanes - 1);

  const float elements = greater(x_sampler.scale, 1.f) * (interleaved ? job.channels : 1);
  const int widest =
      greater(lesser(int(kStripElements / elements), kRingElements / slots / job.channels), 8);
  const int strip = divide_up(job.width, divide_up(job.width, widest));
  for (int left = 0; left < job.width; left += strip) {
    const int columns = lesser(strip, job.width - left);
    const Range kept = resize.x.kept.slice(left, columns);
    const FloatAxis across(x_sampler, kept);
    const Stretch inputs = across.inputs(0, columns - 1);
    const RunLayout in(job.channels, inputs.count, interleaved),
        out(job.channels, columns, interleaved);
    Reader<T> reader(source, resize.window, job.fill(image), inputs.first, in);
    const FloatRows<T, kPlanes> rows(reader, across, kept.flip, inputs, in, out);
    Band<T> band(job, image, left, out);
    // The odd multiple keeps the rows out of each other's cache sets.
    const int64_t pitch = (divide_up(out.length, kLanes) | 1) * kLanes;
    const Scratch<float> ring(out.planes * slots * pitch);
    const auto ring_row = [&](int plane, int index) {
      return &ring[(int64_t(plane) * slots + (index & (slots - 1))) * pitch];
    };
    const auto filter_down = [&](int y) {
      const FloatTaps taps = down.view();
      const Stretch own = taps.of(y);
      for (int k = 0; k < own.count; ++k)
        lines[k] = ring_row(0, order.origins[y] + order.step * (own.first + k));
      for (int plane = 0; plane < out.planes; ++plane) {
        int64_t x = 0;
        Storage<T>* const to = band.run(y % band.kRows, plane);
        const auto along = [&]<int kCount>(Floats(&&sums)[kCount]) TV_INLINE_LAMBDA {
          for (const int64_t end = out.length - (kCount - 1) * kLanes; x < end;
               x += kCount * kLanes) {
            const int64_t at = plane * slots * pitch + x;
            const auto value = [=, line = lines.data()](int64_t k, int i) TV_INLINE_LAMBDA {
              return load<Floats>(line[k] + at + i * kLanes);
            };
            taps.filter(y, value, sums);
            TV_UNROLL
            for (int i = 0; i < kCount; ++i) store_bits(to + x + i * kLanes, quantize<T>(sums[i]));
          }
        };
        along.template operator()<kVectors>({}), along.template operator()<1>({});
      }
    };
    for_each_alike_image(job, reader, band, [&] {
      for (int y = 0, ready = 0; y < bottom - top; ++y) {
        for (; ready < order.needed[y]; ready += kLanes) {
          for (int plane = 0; plane < in.planes; plane += kPlanes)
            rows.filter(&order.rows[ready], plane, ring_row(plane, ready), pitch, slots * pitch);
        }
        filter_down(y);
        band.row_done(top + y, top, bottom);
      }
    });
  }
}

template <class T>
void resample_float(const ResampleJob& job, int image, int top, int bottom) {
  const bool is_planar_rgb = job.channels == 3 && !job.source[image].is_interleaved(3, sizeof(T));
  (is_planar_rgb ? resample_planes<T, 3> : resample_planes<T, 1>)(job, image, top, bottom);
}

}  // namespace
}  // namespace tvcuda::cpu
