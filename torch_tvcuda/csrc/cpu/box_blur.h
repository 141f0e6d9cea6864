// Pillow's GaussianBlur, on patches that stay in cache. A patch has margins where the image goes
// on, and each pass spoils a little more of those.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

// `taps` has a run for each of the filter's taps.
void filter_box(pillow::BoxFilter box, const uint8_t* const* taps, int length, uint8_t* out) {
  const int last = 2 * box.reach;
  for (int x = 0; x < length; x += kBytes) {
    Bits sums[4];
    TV_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = load_bits(taps[1] + x + i * kLanes);
    for (int k = 2; k < last; ++k) {
      TV_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] += load_bits(taps[k] + x + i * kLanes);
    }
    TV_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int at = x + i * kLanes;
      sums[i] = box.level(sums[i], load_bits(taps[0] + at) + load_bits(taps[last] + at));
    }
    store_four<1>(out + x, sums);
  }
}

Stretch with_margins(Stretch wanted, int margin, int side) {
  const int first = greater(wanted.first - margin, 0);
  return {first, lesser(wanted.end() + margin, side) - first};
}

// The planes of `patch` hold `rows` runs of `length` levels, with room at both ends of each. The
// result replaces them.
void blur_patch(const BoxBlurJob& job, uint8_t* patch, uint8_t* spare, int rows, int length,
                int pitch) {
  const uint8_t* taps[2 * pillow::kMaxBoxReach + 1];
  for (int pass = 0; pass < 2 * pillow::kBoxPasses; ++pass, std::swap(patch, spare)) {
    const bool is_across = pass < pillow::kBoxPasses;
    const pillow::BoxFilter box = is_across ? job.across : job.down;
    for (int y = 0; y < rows && is_across; ++y) {
      uint8_t* const run = patch + y * pitch;
      memset(run - pillow::kMaxBoxReach, run[0], pillow::kMaxBoxReach);
      memset(run + length, run[length - 1], pillow::kMaxBoxReach);
    }
    for (int y = 0; y < rows; ++y) {
      for (int k = -box.reach; k <= box.reach; ++k)
        taps[box.reach + k] =
            patch + (is_across ? y * pitch + k : clamp(y + k, 0, rows - 1) * pitch);
      filter_box(box, taps, length, spare + y * pitch);
    }
  }
}

void box_blur(const BoxBlurJob& job, int image, int top, int bottom) {
  constexpr int kRows = 256, kColumns = 768;
  const View source = job.source[image];
  for (int left = 0; left < job.width; left += kColumns) {
    const int columns = lesser(kColumns, job.width - left);
    const Stretch along = with_margins({left, columns}, job.across.margin(), job.width);
    const Reader<uint8_t> reader(source, whole(source), {}, along.first,
                                 RunLayout(job.channels, along.count, false));
    const Writer<uint8_t> writer(job, image, left, columns, false);
    const int pitch = round_up(along.count + 2 * pillow::kMaxBoxReach, kBytes);
    const int plane = (lesser(kRows, bottom - top) + 2 * job.down.margin()) * pitch;
    const Scratch<uint8_t> memory(kBytes + int64_t(job.channels + 1) * plane);
    uint8_t *const patch = &memory[kBytes], *const spare = patch + int64_t(job.channels) * plane;
    for (int y = top; y < bottom; y += kRows) {
      const int rows = lesser(kRows, bottom - y);
      const Stretch down = with_margins({y, rows}, job.down.margin(), job.height);
      for (int c = 0; c < job.channels; ++c) {
        for (int row = 0; row < down.count; ++row)
          reader.copy(down.first + row, 1, c, patch + c * plane + row * pitch);
        blur_patch(job, patch + c * plane, spare, down.count, along.count, pitch);
      }
      const View result{patch, plane, pitch, 1, down.count, along.count, patch, spare};
      writer.write({result, whole(result), {}, left - along.first, writer.layout()}, y - down.first,
                   y, rows);
    }
  }
}

}  // namespace
}  // namespace tvcuda::cpu
