// A tile of the source in shared memory, laid out as the source is.
#pragma once

#include "source.cuh"

namespace tvcuda::cuda {

// Each thread of a kernel that stages its source takes this many rows.
constexpr int kStagedRows = 8, kStagedTileRows = 2 * kStagedRows;

// The tile has `kMargin` more pixels on every side.
template <class T, int kChannels, int kMargin = 0>
class Stage {
 public:
  static constexpr int kColumns = kTileColumns + (kMargin ? kChunkBytes : 0);
  static constexpr int kRowElements = kChannels * kColumns;
  static constexpr int kBytes = (kStagedTileRows + 2 * kMargin) * kRowElements * sizeof(T);

  TV_DEVICE Stage(const Source<T, kChannels>& source, const Strip& strip, int shared_offset)
      : source_(source), strip_(strip), offset_(shared_offset) {}

  // Every thread must call this. It waits for the previous tile's readers, and for its own writers.
  TV_DEVICE void load(int top) const {
    constexpr int kPlaneChunks = kColumns * sizeof(T) / kChunkBytes;
    constexpr int kRowChunks = kChannels * kPlaneChunks;
    const int rows = lesser(kStagedTileRows + 0, strip_.bottom - top) + 2 * kMargin;
    block_barrier();
    for (int i = threadIdx.x; i < rows * kRowChunks; i += kThreads) {
      const int chunk = i % kRowChunks, plane = source_.interleaved ? 0 : chunk / kPlaneChunks;
      const auto place = source_.place(columns(), plane, chunk - plane * kPlaneChunks);
      if (place.count <= 0) continue;
      shared_at<Chunk>(offset_)[i] = source_.load(place, source_.row_offset(top + i / kRowChunks));
    }
    block_barrier();
  }

  // The top of a column, whose rows lie kRowElements apart. This undoes interleaving and a flip.
  // Columns past the strip repeat its last. Rows past it are stale, and must not be stored.
  TV_DEVICE const Storage<T>* column(int index, int channel) const {
    const Range range = columns();
    const int position = range[lesser(index, range.length - 1)] - range.start;
    return shared_at<Storage<T>>(offset_) +
           (source_.interleaved ? position * kChannels + channel : channel * kColumns + position);
  }

  TV_DEVICE void read(uint32_t (&tile)[kStagedRows * kChannels]) const {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Storage<T>* own = column(own_column(), c) + own_row(kStagedRows) * kRowElements;
      TV_UNROLL
      for (int row = 0; row < kStagedRows; ++row)
        tile[row * kChannels + c] = own[row * kRowElements];
    }
  }

 private:
  TV_DEVICE Range columns() const {
    return source_.window.x.range.slice(strip_.left, strip_.columns + 2 * kMargin);
  }

  const Source<T, kChannels>& source_;
  const Strip& strip_;
  int offset_;
};

}  // namespace tvcuda::cuda
