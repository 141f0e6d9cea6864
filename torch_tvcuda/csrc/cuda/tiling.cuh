// How a job is cut into blocks. A block owns a strip of one image, and walks down it tile by tile.
// Within a tile, a thread owns one column of half the rows, in all of the block's channels.
#pragma once

#include "device.cuh"

namespace tvcuda::cuda {

constexpr int kTileColumns = 128;
constexpr int kThreads = 2 * kTileColumns;

TV_DEVICE int own_column() { return threadIdx.x % kTileColumns; }
TV_DEVICE int own_row(int rows_a_thread) { return threadIdx.x / kTileColumns * rows_a_thread; }

template <class T, int kChannels>
struct Pixel {};

// RGB keeps a pixel in one thread, and so may RGBA. Any other image goes one channel at a time.
template <bool kWithRgba, class Visitor>
cudaError_t with_pixel_type(const Job& job, Visitor visit) {
  return with_type(job.source.dtype, [&]<class T>(T) {
    if (job.channels == 3) return visit(Pixel<T, 3>{});
    if constexpr (kWithRgba) {
      if (job.channels == 4) return visit(Pixel<T, 4>{});
    }
    return visit(Pixel<T, 1>{});
  });
}

struct Strip {
  uint32_t image;
  int channel, top, bottom, left, columns;
  int height, width;  // of the whole target

  TV_DEVICE bool is_empty() const { return top >= bottom || columns <= 0; }
};

struct Tiling {
  int channels, columns, rows;  // of a strip
  uint32_t groups, across, down;

  Tiling(const Job& job, int block_channels)
      : channels(block_channels),
        groups(job.channels / block_channels),
        across(divide_up(job.width, kTileColumns)) {
    // Even widths, in whole chunks: 224 columns are 112 + 112, not 128 + 96.
    columns = round_up(divide_up<int>(job.width, across), kChunkBytes);
    // Tall strips spread a block's set-up and overlap, while enough blocks remain to fill a GPU.
    constexpr int kEnoughBlocks = 2048, kMaxRows = 256, kMinRows = 16;
    const int64_t wanted = divide_up<int64_t>(kEnoughBlocks, int64_t(job.count) * groups * across);
    const int64_t strips = greater<int64_t>(wanted, divide_up(job.height, +kMaxRows));
    rows = round_up<int>(divide_up<int64_t>(job.height, strips), kMinRows);
    down = divide_up(job.height, rows);
  }

  int64_t blocks(const Job& job) const { return int64_t(job.count) * groups * across * down; }

  TV_DEVICE Strip strip(const Job& job) const {
    // Channels vary fastest, so that the planes of interleaved memory meet in the cache.
    const uint32_t cell = blockIdx.x / groups, image = cell / (across * down);
    return strip(job.target[image], image, blockIdx.x % groups, cell % (across * down));
  }

  TV_DEVICE Strip strip(const View& target, uint32_t image, int group, uint32_t cell) const {
    const int left = cell % across * columns, top = cell / across * rows;
    return {image,         group * channels,
            top,           lesser(top + rows, target.height),
            left,          lesser(columns, target.width - left),
            target.height, target.width};
  }

  // Ragged targets are all cut as the largest is, so some blocks have nothing to do.
  TV_DEVICE bool idles(const Job& job) const { return job.ragged && strip(job).is_empty(); }
};

}  // namespace tvcuda::cuda
