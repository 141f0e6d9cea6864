// torch's other bilinear resize in float32, which weighs a pixel's four taps in one sum.
//
// Each source row is shuffled into the outputs' left taps and their right taps, and kept while the
// next output row needs it too.
#pragma once

#include "float_axis.h"
#include "writer.h"

namespace tvcuda::cpu {
namespace {

template <class T>
void resample_at_once(const ResampleJob& job, int image, int top, int bottom) {
  constexpr int kStripElements = 2048, kVectorChannels = 8;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
  const FloatAxis down({Filter::Bilinear, resize.y.inputs, resize.y.outputs},
                       resize.y.kept.slice(top, bottom - top));
  // An axis that keeps its size has one tap, which comes again with no weight.
  const auto tap = [](const FloatAxis& axis, int output, int k) {
    const Stretch taps = axis.taps(output);
    return std::pair(axis.inside(taps.first + k % taps.count),
                     k < taps.count ? axis.weight(output, k) : 0);
  };
  const int strip = greater(kStripElements / (interleaved ? job.channels : 1), 1);
  for (int left = 0; left < job.width; left += strip) {
    const int columns = lesser(strip, job.width - left);
    const FloatAxis across({Filter::Bilinear, resize.x.inputs, resize.x.outputs},
                           resize.x.kept.slice(left, columns));
    const Stretch inputs = across.inputs(0, columns - 1);
    const RunLayout in(job.channels, inputs.count, interleaved),
        out(job.channels, columns, interleaved);
    Reader<T> reader(source, resize.window, job.fill(image), inputs.first, in);
    Band<T> band(job, image, left, out);

    const int length = round_up(out.length, kLanes);
    std::vector<int64_t> offsets(2 * length);
    std::vector<float> weights(2 * length);
    std::vector<int> channels(length);
    for (int k = 0; k < 2; ++k) {
      for (int x = 0, i = 0; x < columns; ++x) {
        const auto [input, weight] = tap(across, x, k);
        for (int c = 0; c < in.pixel; ++c, ++i) {
          offsets[2 * i + k] = (int64_t(input - inputs.first) * in.pixel + c) * sizeof(T);
          weights[k * length + i] = weight, channels[i] = c;
        }
      }
    }
    std::fill(offsets.begin() + 2 * out.length, offsets.end(), offsets[2 * out.length - 1]);
    const Shuffle<Storage<T>> shuffle(std::move(offsets));
    const int64_t reach = int64_t(in.length) + kWindowBytes, pitch = 2 * length + kLanes;
    const Scratch<Storage<T>> copy(reach), pairs(2 * length);
    const Scratch<float> taps(2 * in.planes * pitch);
    // torch adds from the last tap for the channels that fill its vectors.
    const int backward = job.channels / kVectorChannels * kVectorChannels;

    for_each_alike_image(job, reader, band, [&] {
      int held[2] = {-1, -1};  // the even row and the odd one
      for (int y = 0; y < bottom - top; ++y) {
        const std::pair<int, float> rows[2] = {tap(down, y, 0), tap(down, y, 1)};
        const int ahead = tap(down, lesser(y + 1, bottom - top - 1), 0).first - rows[0].first;
        const auto taps_of = [&](int row, int plane) {
          return &taps[(2 * plane + row % 2) * pitch];
        };
        for (const auto& [row, weight] : rows) {
          if (std::exchange(held[row % 2], row) == row) continue;
          for (int plane = 0; plane < in.planes; ++plane) {
            const auto* run =
                reinterpret_cast<const uint8_t*>(reader.read(row, plane, copy.data(), reach));
            for (int at = 0; reader.in_place() && at < in.length; at += 64 / sizeof(T))
              __builtin_prefetch(reader.at(row + ahead, plane) + at, 0, 2);
            shuffle.template run<1>(run, 0, run + reach * sizeof(T), pairs.data(), 0);
            float* const to = taps_of(row, plane);
            for (int x = 0; x < length; x += kLanes) {
              const Floats low = decode<T, Floats>(load_bits(&pairs[2 * x]));
              const Floats high = decode<T, Floats>(load_bits(&pairs[2 * x + kLanes]));
              store(to + x, __builtin_shuffle(low, high, 2 * lane_numbers()));
              store(to + length + x, __builtin_shuffle(low, high, 2 * lane_numbers() + 1));
            }
          }
        }
        for (int plane = 0; plane < in.planes; ++plane) {
          const float* const runs[2] = {taps_of(rows[0].first, plane),
                                        taps_of(rows[1].first, plane)};
          const float* const x_weights = weights.data();
          Storage<T>* const to = band.run(y % band.kRows, plane);
          for (int x = 0; x < length; x += kLanes) {
            Floats v[4], w[4];
            TV_UNROLL
            for (int k = 0; k < 4; ++k) {
              v[k] = load<Floats>(runs[k / 2] + k % 2 * length + x);
              w[k] = load<Floats>(x_weights + k % 2 * length + x) * rows[k / 2].second;
            }
            const auto sum = [&](int a, int b, int c, int d) TV_INLINE_LAMBDA {
              return multiply_add(v[d], w[d],
                                  multiply_add(v[c], w[c], multiply_add(v[b], w[b], v[a] * w[a])));
            };
            Floats result = sum(1, 0, 2, 3);
            if (backward > 0)
              result = load<Ints>(&channels[x]) + plane < backward ? sum(2, 3, 1, 0) : result;
            store_bits(to + x, quantize<T>(result));
          }
        }
        band.row_done(top + y, top, bottom);
      }
    });
  }
}

}  // namespace
}  // namespace tvcuda::cpu
