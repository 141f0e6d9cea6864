// Brings rectangles of an image into shared memory, through its window, whatever its strides.
//
// A row is one run of interleaved pixels, or one run for each channel. Runs keep their alignment,
// so whole chunks are copied asynchronously, with up to 15 unwanted bytes at each end. What cannot
// be copied so is filled in afterwards, element by element: borders, rows at the very ends of the
// tensor, and images whose elements are not adjacent.
#pragma once

#include "tile.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
struct Source {
  View image;  // from the block's first channel
  Window window;
  uint32_t fill[kChannels];

  Source() = default;
  TV_DEVICE Source(const View& view, const Window& through, int channel, const Fill* outside = {})
      : image(view), window(through) {
    image.data = view.at(channel, 0, 0);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fill[c] = outside ? outside->bits<T>(channel + c) : 0;
  }

  // Either coordinate may be kOutside.
  TV_DEVICE void load(int y, int x, uint32_t (&bits)[kChannels]) const {
    const uint8_t* first = image.at(0, y, x);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c)
      bits[c] = (y | x) < 0 ? fill[c] : load_global<Storage<T>>(first + c * image.channel_stride);
  }
};

// Some columns of a source. Positions count from the window's origin, before any flip.
template <class T, int kChannels>
class Columns {
 public:
  Columns() = default;
  TV_DEVICE Columns(const Source<T, kChannels>& source, Range positions) : positions_(positions) {
    const View& image = source.image;
    const Window& window = source.window;
    const bool interleaved = kChannels > 1 && image.is_interleaved(kChannels, sizeof(T));
    planes_ = interleaved ? 1 : kChannels;
    pixel_ = (interleaved ? kChannels : 1) * sizeof(T);
    left_ = clamp(-positions.start, 0, positions.length);
    right_ = clamp(window.x.extent - positions.start, left_, positions.length);
    bytes_ = (right_ - left_) * pixel_;
    first_ = image.at(0, window.y.origin, window.x.origin + positions.start + left_);

    const int whole = positions.length * pixel_;
    gapless_ = bytes_ == whole && image.row_stride == whole;
    pitch_ = gapless_ ? whole : aligned_like(whole + kRunGap, image.row_stride);
    chunks_ = Divider((bytes_ + 2 * kRunGap) / kChunkBytes);
    if (gapless_) chunks_.factor = 0;

    const int height = window.y.extent;
    const int margin = image.row_stride >= kChunkBytes ? 1 : image.row_stride ? kChunkBytes : height;
    const uintptr_t end = uintptr_t(first_) + (planes_ - 1) * image.channel_stride +
                          (height - 1) * image.row_stride + bytes_;
    top_ = (uintptr_t(first_) & ~15ull) < uintptr_t(image.begin) ? margin : 0;
    bottom_ = height - (((end + 15) & ~15ull) > uintptr_t(image.end) ? margin : 0);
    if (bytes_ == 0 || image.column_stride != pixel_) bottom_ = 0;
  }

  // Starts to copy `rows` to the buffer. Every thread must call this, then `await_copies`, and then
  // `complete`.
  TV_DEVICE void request(const Source<T, kChannels>& source, Range rows, int buffer) const {
    const Stretch copied = copied_of(rows);
    if (copied.count == 0) return;
    const Tile tile = place(source, rows, buffer);
    const int64_t row_stride = source.image.row_stride, plane_stride = source.image.channel_stride;
    const Divider chunks = chunks_;
    const int run = gapless_ ? copied.count * bytes_ : bytes_, pitch = pitch_;
    const int count = gapless_ ? (run + 2 * kRunGap) / kChunkBytes : copied.count * chunks.divisor;
    const uint8_t* from = first_ + (rows.start + copied.first) * row_stride;
    const int to = tile.at(0, copied.first, left_), planes = planes_;
#pragma unroll 1
    for (int i = own_thread(); i < count; i += block_threads()) {
      const uint32_t row = chunks.quotient(i), byte = (i - row * chunks.divisor) * kChunkBytes;
      uintptr_t global = uintptr_t(from) + row * row_stride + byte;
      int shared = to + row * pitch + byte;
      TV_UNROLL
      for (int plane = 0; plane < kChannels; ++plane, global += plane_stride, shared += tile.plane) {
        if (plane == 1 && planes == 1) break;
        if (int(byte) - run < (shared & 15))
          copy_async(shared_at<Chunk>(shared & ~15), reinterpret_cast<void*>(global & ~15ull));
      }
    }
  }

  // The tile shows the flips of the rows and the columns.
  TV_DEVICE Tile complete(const Source<T, kChannels>& source, Range rows, int buffer) const {
    Tile tile = place(source, rows, buffer);
    const Stretch copied = copied_of(rows);
    const int columns = positions_.length;
    if (copied.count < rows.length || right_ - left_ < columns) {
#pragma unroll 1
      for (int side = 0; side < 4; ++side) {
        const Stretch down = side == 0   ? Stretch{0, copied.first}
                             : side == 1 ? Stretch{copied.end(), rows.length - copied.end()}
                                         : copied;
        const Stretch along = side < 2    ? Stretch{0, columns}
                              : side == 2 ? Stretch{0, left_}
                                          : Stretch{right_, columns - right_};
        if (down.count == 0 || along.count == 0) continue;
        fill_in(source, tile.from(down.first, along.first), {rows.start + down.first, down.count},
                {positions_.start + along.first, along.count});
      }
      block_barrier();
    }
    if (rows.flip) tile = tile.upside_down(rows.length);
    return positions_.flip ? tile.mirrored(columns) : tile;
  }

 private:
  TV_DEVICE Stretch copied_of(Range rows) const {
    const int first = clamp(top_ - rows.start, 0, rows.length);
    return {first, clamp(bottom_ - rows.start, first, rows.length) - first};
  }

  TV_DEVICE Tile place(const Source<T, kChannels>& source, Range rows, int buffer) const {
    const uint32_t address =
        uintptr_t(first_) + rows.start * uint32_t(source.image.row_stride) - left_ * pixel_;
    const int plane = aligned_like(rows.length * pitch_ + kRunGap, source.image.channel_stride);
    return {buffer + int(address & 15), planes_ == 1 ? int(sizeof(T)) : plane, pitch_, pixel_};
  }

  static TV_DEVICE void fill_in(const Source<T, kChannels>& source, const Tile& tile, Stretch rows,
                                Stretch columns) {
    for_each_pixel(rows.count, columns.count, [&](int y, int x) {
      uint32_t bits[kChannels];
      source.load(source.window.y.source_at(rows.first + y),
                  source.window.x.source_at(columns.first + x), bits);
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) tile.bits<T>(c, y, x) = bits[c];
    });
  }

  const uint8_t* first_;  // the first copied byte of the window's first row
  Range positions_;
  int left_, right_;  // the copied columns, by index
  int top_, bottom_;  // the rows that can be copied, by position
  int planes_, pixel_, bytes_, pitch_;
  Divider chunks_;  // of a run
  bool gapless_;    // if so, the rows of a plane are one run
};

}  // namespace tvcuda::cuda
