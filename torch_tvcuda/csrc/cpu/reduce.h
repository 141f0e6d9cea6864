// Gathers an image's statistics in one pass, then runs the program that needs them in another.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

// Calls `visit(type, runs, layout, first_plane)` for each row of each strip. RGB comes whole, and
// anything else a run at a time. Runs may be read a vector past their end.
template <class Visitor>
void for_each_row(const Job& job, const View& source, Visitor visit) {
  for_each_strip(job, [&]<class T>(T type, int left, int columns) {
    const RunLayout layout(job.channels, columns, source.is_interleaved(job.channels, sizeof(T)));
    const Reader<T> reader(source, whole(source), {}, left, layout);
    const int group = job.channels == 3 ? layout.planes : 1, pitch = layout.length + kBytes;
    const Scratch<Storage<T>> copies(group * pitch);
    for (int y = 0; y < source.height; ++y) {
      for (int first = 0; first < layout.planes; first += group) {
        const Storage<T>* runs[3] = {};
        for (int i = 0; i < group; ++i)
          runs[i] = reader.read(y, first + i, &copies[i * pitch], pitch);
        visit(type, runs, layout, first);
      }
    }
  });
}

// Calls `visit(pixels, is_real)` for the vectors of a row of 1 or 3 channels.
template <class T, class Visitor>
TV_INLINE void for_each_vector(const Storage<T>* const* runs, RunLayout layout, Visitor visit) {
  const int columns = layout.length / layout.pixel;
  const bool interleaved = layout.pixel > 1;
  const Storage<T>* const planes[3] = {runs[0], runs[layout.planes / 3],
                                       runs[layout.planes / 3 * 2]};
  int x = 0;
  for (; x + kLanes <= columns; x += kLanes) {
    visit(decode_rgb<T>(load_pixels(planes, interleaved, x)), ~Ints{});
  }
  if (x < columns)
    visit(decode_rgb<T>(load_pixels(planes, interleaved, x)), lane_numbers() < columns - x);
}

std::vector<float> grey_mean(const ReduceJob& job, const View& source, float brightness) {
  const bool as_pillow = job.reduction == Reduction::PillowMean;
  Doubles sums{};
  for_each_row(job, source, [&]<class T>(T, const Storage<T>* const* runs, RunLayout layout, int) {
    Floats row{};  // exact for uint8, since a strip is short
    const bool is_rgb = job.channels == 3;
    for_each_vector<T>(runs, layout, [&](Rgb<Floats> pixels, Ints is_real) TV_INLINE_LAMBDA {
      if (job.brightens) {
        Floats values[3] = {pixels.r, pixels.g, pixels.b};
        brighten<T>(values, brightness);
        pixels = {values[0], values[1], values[2]};
      }
      const Floats value = !is_rgb                       ? pixels.r
                           : sizeof(T) == 1 && as_pillow ? pillow::grey(pixels)
                                                         : grey(pixels, sizeof(T) == 1);
      row += is_real ? value : 0;
    });
    sums += widened(row, 0) + widened(row, 1);
  });
  double sum = 0;
  for (int i = 0; i < kLanes / 2; ++i) sum += sums[i];
  return {as_pillow ? pillow::mean_level(sum, source.height, source.width)
                    : float(sum / source.height / source.width)};
}

std::vector<float> extrema(const Job& job, const View& source) {
  Floats lows[3], highs[3];
  for (int c = 0; c < 3; ++c) lows[c] = broadcast(INFINITY), highs[c] = broadcast(-INFINITY);
  for_each_row(job, source, [&]<class T>(T, const Storage<T>* const* runs, RunLayout layout, int) {
    for_each_vector<T>(runs, layout, [&](Rgb<Floats> pixels, Ints is_real) TV_INLINE_LAMBDA {
      const Floats values[3] = {pixels.r, pixels.g, pixels.b};
      TV_UNROLL
      for (int c = 0; c < 3; ++c) {
        const Floats value = is_real ? values[c] : broadcast(values[c][0]);
        widen_extrema(lows[c], highs[c], value, value);
      }
    });
  });
  std::vector<float> result;
  for (int c = 0; c < job.channels; ++c) {
    float low = INFINITY, high = -INFINITY;
    for (int i = 0; i < kLanes; ++i) widen_extrema<float>(low, high, lows[c][i], highs[c][i]);
    result.insert(result.end(), {low, high});
  }
  return result;
}

std::vector<float> stretched_levels(const Job& job, const View& source) {
  const std::vector<float> ends = extrema(job, source);
  std::vector<float> levels(job.channels * kLevels);
  for (int c = 0; c < job.channels; ++c) {
    for (int level = 0; level < kLevels; ++level)
      levels[c * kLevels + level] = pillow::stretched(level, ends[2 * c], ends[2 * c + 1]);
  }
  return levels;
}

std::vector<float> equalised_levels(const Job& job, const View& source) {
  // Neighbours are often equal, so they count in separate copies, and need not wait for each other.
  constexpr int kCopies = 4;
  const int pitch = job.channels * kLevels;
  std::vector<uint32_t> counts(kCopies * pitch);
  const auto count = [&]<class T>(T, const Storage<T>* const* runs, RunLayout layout, int first) {
    const int pixel = layout.pixel, length = layout.length;
    for (int c = 0; c < (job.channels == 3 ? 3 : pixel); ++c) {
      const Storage<T>* run = pixel > 1 ? runs[0] + c : runs[c];
      uint32_t* bins = &counts[(first + c) * kCopies * kLevels];
      int i = 0;
      for (; i + kCopies * pixel <= length; i += kCopies * pixel) {
        TV_UNROLL
        for (int copy = 0; copy < kCopies; ++copy)
          ++bins[copy * kLevels + level_of<T>(run[i + copy * pixel])];
      }
      for (; i < length; i += pixel) ++bins[level_of<T>(run[i])];
    }
  };
  for_each_row(job, source, count);
  std::vector<float> levels(pitch);
  for (int c = 0; c < job.channels; ++c) {
    uint32_t below[kLevels], total = 0, below_highest = 0;
    for (int level = 0; level < kLevels; ++level) {
      below[level] = total;
      for (int copy = 0; copy < kCopies; ++copy)
        total += counts[(c * kCopies + copy) * kLevels + level];
      if (total > below[level]) below_highest = below[level];
    }
    for (int level = 0; level < kLevels; ++level) {
      levels[c * kLevels + level] = equalised(level, below[level], below_highest);
    }
  }
  return levels;
}

void reduce(const ReduceJob& job, int image, int top, int bottom) {
  const View source = job.source[image];
  const float brightness = job.brightens && job.steps > 0 ? job.program(image)[0].first : 1;
  const std::vector<float> values =
      job.reduction == Reduction::Histogram       ? equalised_levels(job, source)
      : job.reduction == Reduction::Extrema       ? extrema(job, source)
      : job.reduction == Reduction::PillowStretch ? stretched_levels(job, source)
                                                  : grey_mean(job, source, brightness);
  gather_with(job, image, top, bottom, {job.reduction, values.data(), 0});
}

}  // namespace
}  // namespace tvcuda::cpu
