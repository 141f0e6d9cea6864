// Gaussian blur and sharpening, along the source's own runs.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

std::vector<float> normalised_weights(const Gaussian& gaussian) {
  const Taps<float> taps = gaussian.taps(0);
  std::vector<float> weights(taps.count);
  double total = 0;
  for (int k = 0; k < taps.count; ++k) total += weights[k] = gaussian.weight(taps, k);
  for (float& weight : weights) weight /= total;
  return weights;
}

// Eight sums keep the multipliers busy. More rows share more conversions, but need more registers.
constexpr int kBlurRows = kBytes == 64 ? 8 : 4, kBlurVectors = 8 / kBlurRows;

// Makes kBlurRows rows at once from a window that slides down `runs`, so each run is converted
// once.
template <class T>
void blur_down(const Storage<T>* const* runs, const std::vector<float>& weights, int64_t length,
               float* out, int64_t pitch) {
  constexpr int kSums = kBlurRows * kBlurVectors;
  const int64_t taps = weights.size();
  const float* const weight = weights.data();
  for (int64_t x = 0; x < length; x += kBlurVectors * kLanes) {
    const auto read = [&](int64_t row, int v) TV_INLINE_LAMBDA {
      return decode<T, Floats>(load_bits(runs[row] + x + v * kLanes));
    };
    // Only constant indices, and no bulk clearing: either would put these on the stack.
    Floats ring[kSums], sums[kSums];
    TV_UNROLL
    for (int i = 0; i < kSums; ++i) {
      ring[i] = read(i / kBlurVectors, i % kBlurVectors);
      sums[i] = ring[i] * weight[0];
    }
    for (int64_t first = 1; first < taps; first += kBlurRows) {
      TV_UNROLL
      for (int k = 0; k < kBlurRows; ++k) {
        if (k % 2 == 0 && first + k == taps) break;  // taps are odd
        TV_UNROLL
        for (int v = 0; v < kBlurVectors; ++v)
          ring[k * kBlurVectors + v] = read(first + k + kBlurRows - 1, v);
        TV_UNROLL
        for (int i = 0; i < kSums; ++i) {
          sums[i] = multiply_add(ring[(i + (k + 1) * kBlurVectors) % kSums],
                                 broadcast(weight[first + k]), sums[i]);
        }
      }
    }
    TV_UNROLL
    for (int i = 0; i < kSums; ++i)
      store(out + i / kBlurVectors * pitch + x + i % kBlurVectors * kLanes, sums[i]);
  }
}

// Makes two rows, leftwards, so that the stores that overhang come first.
template <class T>
void blur_across(const float* in, int64_t pitch, const std::vector<float>& weights,
                 RunLayout layout, Storage<T>* out) {
  constexpr int kVectors = 4, kStep = kVectors * kLanes;
  const int64_t length = layout.length, pixel = layout.pixel;
  const float *const first_weight = weights.data(), *const last_weight = &weights.back();
  for (int64_t x = (length - 1) / kStep * kStep; x >= 0; x -= kStep) {
    Floats sums[2 * kVectors] = {};
    const float* tap = in + x;
    for (const float* weight = first_weight; weight <= last_weight;) {
      // Where a vector is a whole cache line, two aligned ones and a shuffle beat one that
      // straddles, and serve all the taps that start in the first.
      const auto* line =
          kBytes == 64 ? reinterpret_cast<const float*>(uintptr_t(tap) & -kBytes) : tap;
      Floats lines[2][kVectors + 1];
      TV_UNROLL
      for (int v = 0; v <= kVectors; ++v)
        lines[0][v] = load<Floats>(line + v * kLanes),
        lines[1][v] = load<Floats>(line + pitch + v * kLanes);
      Ints lanes = lane_numbers() + int(tap - line);
      do {
        TV_UNROLL
        for (int i = 0; i < 2 * kVectors; ++i) {
          const Floats own = lines[i / kVectors][i % kVectors],
                       next = lines[i / kVectors][i % kVectors + 1];
          sums[i] = multiply_add(kBytes == 64 ? __builtin_shuffle(own, next, lanes) : own,
                                 broadcast(*weight), sums[i]);
        }
        lanes += int(pixel), tap += pixel;
      } while (++weight <= last_weight && kBytes == 64 && tap <= line + kLanes);
    }
    Bits bits[2 * kVectors];
    TV_UNROLL
    for (int i = 0; i < 2 * kVectors; ++i) bits[i] = quantize<T>(sums[i]);
    store_four<1>(out + x, bits);
    store_four<1>(out + length + x, bits + kVectors);
  }
}

void blur(const BlurJob& job, int image, int top, int bottom) {
  const View source = job.source[image];
  const Gaussian down(job.height, job.y_radius, job.parameters[image][0], job.source.dtype);
  const Gaussian across(job.width, job.x_radius, job.parameters[image][1], job.source.dtype);
  const std::vector<float> y_weights = normalised_weights(down),
                           x_weights = normalised_weights(across);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
    const Stretch inputs = across.inputs_of({left, columns, false});
    const RunLayout in(job.channels, inputs.count, interleaved),
        out(job.channels, columns, interleaved);
    const Reader<T> reader(source, whole(source), {}, inputs.first, in);
    const Band<T> band(job, image, left, out);

    // A filtered row has room for the reflected columns, and starts its real ones on a vector.
    const int pixel = in.pixel, margin = round_up(across.radius * pixel, kLanes);
    const int reach = round_up(in.length, 2 * kLanes), pitch = 2 * margin + reach + 10 * kLanes;
    const int run_count = y_weights.size() + kBlurRows - 1;
    std::vector<float> filtered(kBlurRows * pitch + kLanes);
    float* const first_row =
        reinterpret_cast<float*>(round_up<uintptr_t>(uintptr_t(filtered.data()), kBytes)) + margin;
    const Scratch<Storage<T>> copies(int64_t(run_count) * reach);
    std::vector<const Storage<T>*> runs(run_count);
    std::vector<std::pair<int, int>> reflections;
    for (int x = left - across.radius; x < left + columns + across.radius; ++x) {
      for (int c = 0; c < pixel && (x < 0 || x >= job.width); ++c) {
        reflections.emplace_back((x - inputs.first) * pixel + c,
                                 (across.inside(x) - inputs.first) * pixel + c);
      }
    }

    for (int y = top; y < bottom; y += kBlurRows) {
      const int rows = lesser(kBlurRows, bottom - y);
      for (int plane = 0; plane < in.planes; ++plane) {
        for (int i = 0; i < run_count; ++i) {
          runs[i] = reader.read(down.inside(y - down.radius + i), plane,
                                &copies[int64_t(i) * reach], reach);
        }
        blur_down<T>(runs.data(), y_weights, in.length, first_row, pitch);
        for (int i = 0; i < rows; ++i) {
          float* row = first_row + i * pitch;
          for (const auto& [to, from] : reflections) row[to] = row[from];
        }
        for (int i = 0; i < rows; i += 2) {
          blur_across<T>(first_row + i * pitch + (left - across.radius - inputs.first) * pixel,
                         pitch, x_weights, out, band.run((y + i - top) % band.kRows, plane));
        }
      }
      band.row_done(y + rows - 1, top, bottom);
    }
  });
}

void sharpen(const SharpenJob& job, int image, int top, int bottom) {
  const View source = job.source[image];
  const Sharpness amount = job.sharpness(image);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
    const RunLayout in(job.channels, columns + 2, interleaved),
        out(job.channels, columns, interleaved);
    const Reader<T> reader(source, with_margin(source, 1), {}, left, in);
    const Band<T> band(job, image, left, out);
    const int pixel = in.pixel, pitch = in.length + kLanes;
    const int first_inner = left == 0 ? pixel : 0, inner_end = (job.width - 1 - left) * pixel;
    const Scratch<Storage<T>> ring(3 * int64_t(in.planes) * pitch);
    const auto run_of = [&](int y, int plane) { return &ring[int64_t(3 * plane + y % 3) * pitch]; };
    for (int y = top; y < bottom; ++y) {
      const Ints inner_row = Ints{} - (y > 0 && y + 1 < job.height);
      for (int plane = 0; plane < in.planes; ++plane) {
        for (int j = y == top ? 0 : 2; j < 3; ++j)
          reader.copy(y + j, 1, plane, run_of(y + j, plane));
        const Storage<T>* runs[3] = {run_of(y, plane), run_of(y + 1, plane), run_of(y + 2, plane)};
        Storage<T>* result = band.run((y - top) % band.kRows, plane);
        for (int x = 0; x < out.length; x += kLanes) {
          Floats around[9];
          TV_UNROLL
          for (int i = 0; i < 9; ++i)
            around[i] = decode<T, Floats>(load_bits(runs[i / 3] + x + i % 3 * pixel));
          const Ints element = lane_numbers() + x;
          store_bits(result + x,
                     sharpened<T>(around, amount,
                                  inner_row & (element >= first_inner) & (element < inner_end)));
        }
      }
      band.row_done(y, top, bottom);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
