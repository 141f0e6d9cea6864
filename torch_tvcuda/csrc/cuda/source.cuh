// Reads an image through its window, a chunk at a time, whatever its strides and alignment.
//
// A stretch of columns is read as runs: one of interleaved pixels, or one for each channel. Runs
// always go left to right; a flip is for the caller to apply when it indexes shared memory.
#pragma once

#include "tiling.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
struct Source {
  static constexpr int kChunkElements = kChunkBytes / sizeof(T);

  View image;
  Window window;
  Fill fill;
  int channel;
  bool interleaved;

  TV_DEVICE Source(const View& view, const Window& through, Fill outside, const Strip& strip)
      : image(view),
        window(through),
        fill(outside),
        channel(strip.channel),
        interleaved(kChannels > 1 && view.is_interleaved(kChannels, sizeof(T))) {}

  TV_DEVICE int planes() const { return interleaved ? 1 : kChannels; }
  TV_DEVICE int pixel() const { return interleaved ? kChannels : 1; }

  // In bytes from the image's start, or kOutside for a row of fill.
  TV_DEVICE int64_t row_offset(int index) const {
    const int row = window.y.source_of(index);
    return row == kOutside ? kOutside : row * image.row_stride;
  }

  // Where one chunk lies in every row.
  struct Place {
    const uint8_t* first_row;  // null unless the elements are adjacent in memory
    int position, plane, element, count;
  };

  TV_DEVICE Place place(Range columns, int plane, int chunk) const {
    const int element = chunk * kChunkElements;
    const int count = lesser(+kChunkElements, columns.length * pixel() - element);
    const int first = columns.start * pixel() + element;
    const bool adjacent = (interleaved || image.column_stride == sizeof(T)) && first >= 0 &&
                          first + count <= window.x.extent * pixel();
    const uint8_t* row = image.at(channel + plane, 0, window.x.origin);
    return {adjacent ? row + first * int(sizeof(T)) : nullptr, columns.start, plane, element,
            count};
  }

  // Elements past `place.count` are arbitrary.
  TV_DEVICE Chunk load(const Place& place, int64_t row) const {
    if (place.first_row && row != kOutside) {
      const int offset = uintptr_t(place.first_row + row) % kChunkBytes;
      const uint8_t* aligned = place.first_row + row - offset;
      const bool straddles = offset + place.count * int(sizeof(T)) > kChunkBytes;
      if (aligned >= image.begin && aligned + (1 + straddles) * kChunkBytes <= image.end) {
        const Chunk low = load_global<Chunk>(aligned);
        const Chunk high = straddles ? load_global<Chunk>(aligned + kChunkBytes) : low;
        return chunk_at(low, high, offset);
      }
    }
    return load_by_element(place, row);
  }

  // For borders, odd strides, and the first and last bytes of a tensor.
  TV_DEVICE Chunk load_by_element(const Place& place, int64_t row) const {
    Chunk chunk = make_uint4(0, 0, 0, 0);
#pragma unroll 1
    for (int i = place.element + place.count - 1; i >= place.element; --i) {
      const int column = interleaved ? i / kChannels : i;
      const int c = channel + (interleaved ? i % kChannels : place.plane);
      const int x = window.x.source_at(place.position + column);
      const uint32_t bits = row == kOutside || x == kOutside
                                ? fill.template bits<T>(c)
                                : load_global<Storage<T>>(image.at(c, 0, x) + row);
      const Chunk before = make_uint4(0, 0, 0, bits << (32 - 8 * sizeof(T)));
      chunk = chunk_at(before, chunk, kChunkBytes - sizeof(T));
    }
    return chunk;
  }
};

}  // namespace tvcuda::cuda
