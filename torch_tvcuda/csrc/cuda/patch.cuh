// A rectangle of a uint8 source that one warp copies into shared memory, to gather its taps from.
#pragma once

#include "source.cuh"

namespace tvcuda::cuda {

template <int kChannels>
class Patch {
 public:
  // Holds the taps of 32 x 8 pixels at any angle, while the scale is near 1.
  static constexpr int kWarpBytes = 1536 * kChannels, kBlockBytes = kThreads / kWarp * kWarpBytes;

  TV_DEVICE Patch(const Source<uint8_t, kChannels>& source, Range rows, Range columns,
                  int shared_offset)
      : source_(source),
        rows_(rows),
        columns_(columns),
        plane_chunks_(divide_up(columns.length * source.pixel(), kChunkBytes)),
        row_chunks_(plane_chunks_ * source.planes()),
        offset_(shared_offset + threadIdx.x / kWarp * kWarpBytes) {}

  TV_DEVICE bool fits() const {
    return row_chunks_ <= kWarp && rows_.length * row_chunks_ <= kWarpBytes / kChunkBytes;
  }

  // Every lane of the warp must call this, between barriers.
  TV_DEVICE void load() const {
    const int lane = threadIdx.x % kWarp, rows_at_once = kWarp / row_chunks_;
    const int first_row = lane / row_chunks_, chunk = lane - first_row * row_chunks_;
    if (first_row == rows_at_once) return;
    const auto place = source_.place(columns_, chunk / plane_chunks_, chunk % plane_chunks_);
#pragma unroll 1
    for (int row = first_row; row < rows_.length; row += rows_at_once) {
      shared_at<Chunk>(offset_)[row * row_chunks_ + chunk] =
          source_.load(place, (rows_.start + row) * source_.image.row_stride);
    }
  }

  // Takes a channel, and a row and a column of the source.
  TV_DEVICE auto reader() const {
    const int pixel = source_.pixel(), pitch = row_chunks_ * kChunkBytes;
    const int plane = source_.interleaved ? 1 : plane_chunks_ * kChunkBytes;
    const int origin = offset_ - rows_.start * pitch - columns_.start * pixel;
    return [=](int channel, int row, int column) -> uint32_t {
      return *shared_at<uint8_t>(origin + row * pitch + column * pixel + channel * plane);
    };
  }

 private:
  const Source<uint8_t, kChannels>& source_;
  Range rows_, columns_;
  int plane_chunks_, row_chunks_, offset_;
};

}  // namespace tvcuda::cuda
