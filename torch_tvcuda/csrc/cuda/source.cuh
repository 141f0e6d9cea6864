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
struct alignas(16) Source {
  View image;  // from the block's first channel
  Window window;
  uint32_t fill[kChannels];

  Source() = default;
  TV_DEVICE Source(const View& view, const Window& through, int channel, Fill outside = {})
      : image(view), window(through) {
    image.data = view.at(channel, 0, 0);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) fill[c] = outside.count ? outside.bits<T>(channel + c) : 0;
  }

  TV_DEVICE void load(const uint8_t* pixel, bool is_inside, uint32_t (&bits)[kChannels]) const {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c)
      bits[c] = is_inside ? load_global<Storage<T>>(pixel + c * image.channel_stride) : fill[c];
  }
};

struct Unpadded {
  TV_DEVICE int operator()(int pitch) const { return pitch; }
};

// How one rectangle gets there. One lane works this out, so that the others need only read it.
template <class T, int kChannels>
class alignas(16) Fetch {
 public:
  Fetch() = default;
  // Positions count from the window's origin.
  // `padded(pitch)` may add whole chunks to a pitch, to spread rows over the banks. Without
  // `fills_sides`, the columns outside the window are the caller's to fill.
  template <class Padder = Unpadded>
  TV_DEVICE Fetch(const Source<T, kChannels>& source, Range rows, Range columns, Padder padded = {},
                  bool fills_sides = true)
      : rows_{rows.start, rows.length}, columns_{columns.start, columns.length} {
    const View& image = source.image;
    const Window& window = source.window;
    const bool interleaved = kChannels > 1 && image.is_interleaved(kChannels, sizeof(T));
    const int pixel = (interleaved ? kChannels : 1) * sizeof(T), whole = columns.length * pixel;
    inner_columns_ = overlap(columns_, 0, window.x.extent);
    const int bytes = inner_columns_.count * pixel;
    const uint8_t* first =
        image.at(0, window.y.origin, window.x.origin + columns.start + inner_columns_.first);

    // A chunk must not pass the tensor's ends.
    const int height = window.y.extent;
    const int margin = image.row_stride >= kChunkBytes ? 1
                       : image.row_stride              ? kChunkBytes
                                                       : height;
    const uintptr_t end = uintptr_t(first) +
                          (interleaved ? 0 : kChannels - 1) * image.channel_stride +
                          (height - 1) * image.row_stride + bytes;
    const int top = (uintptr_t(first) & ~15ull) < uintptr_t(image.begin) ? margin : 0;
    const int bottom = height - (((end + 15) & ~15ull) > uintptr_t(image.end) ? margin : 0);
    inner_rows_ = overlap(rows_, top, bytes == 0 || image.column_stride != pixel ? 0 : bottom);
    const bool misses = bytes == 0 || inner_rows_.count == overlap(rows_, 0, height).count;
    is_constant_ = misses && window.x.border == Border::Constant;
    has_border_ = inner_rows_.count < rows.length || (fills_sides && bytes < whole);

    const bool gapless = bytes == whole && image.row_stride == whole;
    const int pitch = gapless ? whole : padded(aligned_like(whole + kRunGap, image.row_stride));
    const int plane = aligned_like(rows.length * pitch + kRunGap, image.channel_stride);
    from_ = first + (rows.start + inner_rows_.first) * image.row_stride;
    const int lead = inner_rows_.first * pitch + inner_columns_.first * pixel;
    to_ = aligned_like(lead, uintptr_t(from_));
    origin_ = to_ - lead, pitch_ = pitch;
    tile_ = {origin_, interleaved ? int(sizeof(T)) : plane, pitch, pixel};
    if (rows.flip) tile_ = tile_.upside_down(rows.length);
    if (columns.flip) tile_ = tile_.mirrored(columns.length);

    // Without gaps, the rows of a plane are one run.
    run_ = gapless ? inner_rows_.count * bytes : bytes;
    const int chunks = (run_ + 2 * kRunGap) / kChunkBytes;
    // A thread copies a chunk of each plane, or of as many parts of an interleaved run.
    chunks_ = Divider(interleaved ? divide_up<uint32_t>(chunks, kChannels) : chunks);
    part_ = interleaved ? chunks_.divisor * kChunkBytes : 0;
    count_ = (gapless ? inner_rows_.count > 0 : inner_rows_.count) * chunks_.divisor;
  }

  // Starts the copy. Every thread must call this, then `await_copies`, and then `complete`.
  TV_DEVICE void request(const Source<T, kChannels>& source, int buffer) const {
    const int64_t row_stride = source.image.row_stride;
    const int64_t global_step = part_ ? part_ : source.image.channel_stride;
    const uintptr_t from = uintptr_t(from_);
    const Divider chunks = chunks_;
    const int to = buffer + to_, count = count_, run = run_, pitch = pitch_, part = part_;
    const int shared_step = part ? part : tile_.plane;
#pragma unroll 1
    for (int i = own_thread(); i < count; i += block_threads()) {
      const uint32_t row = chunks.quotient(i), byte = (i - row * chunks.divisor) * kChunkBytes;
      uintptr_t global = from + byte + row * row_stride;
      int shared = to + row * pitch + byte;
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c, global += global_step, shared += shared_step) {
        if (int(byte) + c * part - run < (shared & 15))
          copy_async(shared & ~15, reinterpret_cast<void*>(global & ~15ull));
      }
    }
  }

  // The tile shows the flips of the rows and the columns.
  TV_DEVICE Tile complete(const Source<T, kChannels>& source, int buffer) const {
    if (has_border_) {
      const Stretch sides{inner_columns_.end(), columns_.count - inner_columns_.count};
      const Stretch ends{inner_rows_.end(), rows_.count - inner_rows_.count};
#pragma unroll 1
      for (int part = 0; part < 2; ++part)
        fill_in(source, buffer, part ? inner_rows_ : ends,
                part ? sides : Stretch{0, columns_.count});
      block_barrier();
    }
    return {buffer + tile_.origin, tile_.plane, tile_.row, tile_.pixel};
  }

  TV_DEVICE int rows() const { return rows_.count; }

 private:
  // The indices of the positions that lie in [low, high).
  static TV_DEVICE Stretch overlap(Stretch positions, int low, int high) {
    const int first = clamp(low - positions.first, 0, positions.count);
    return {first, clamp(high - positions.first, first, positions.count) - first};
  }

  // Indices wrap around, so that two opposite borders are one stretch. A thread keeps to a column.
  TV_DEVICE void fill_in(const Source<T, kChannels>& source, int buffer, Stretch down,
                         Stretch along) const {
    if (down.count == 0 || along.count == 0) return;
    const Stretch rows = rows_;
    const Tile tile{buffer + origin_, tile_.plane, pitch_,
                    tile_.pixel < 0 ? -tile_.pixel : tile_.pixel};
    const auto put = [&](int y, int x, const uint32_t (&bits)[kChannels]) {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) tile.bits<T>(c, y, x) = bits[c];
    };
    const Divider width(lesser(along.count, block_threads()));
    const int first = width.quotient(own_thread()), step = width.quotient(block_threads());
    if (first >= step) return;
#pragma unroll 1
    for (int i = own_thread() - first * width.divisor; i < along.count; i += width.divisor) {
      const int x = wrapped(along.first + i, columns_.count);
      if (is_constant_) {
        uint32_t bits[kChannels];
        source.load(nullptr, false, bits);
#pragma unroll 1
        for (int j = first; j < down.count; j += step)
          put(wrapped(down.first + j, rows.count), x, bits);
        continue;
      }
      const int column = source.window.x.source_at(columns_.first + x);
      const uint8_t* const top = source.image.at(0, 0, column);
#pragma unroll 1
      for (int j = first; j < down.count; j += step) {
        const int y = wrapped(down.first + j, rows.count);
        const int row = source.window.y.source_at(rows.first + y);
        uint32_t bits[kChannels];
        source.load(top + uint32_t(row) * source.image.row_stride, (row | column) >= 0, bits);
        put(y, x, bits);
      }
    }
  }

  static TV_DEVICE int wrapped(int index, int count) {
    return lesser<uint32_t>(index, index - count);
  }

  // Places in shared memory count from the buffer's start.
  Tile tile_;
  const uint8_t* from_;
  int to_, count_;  // of chunks in a plane
  Divider chunks_;  // of a run
  int run_, pitch_, part_;
  Stretch rows_, columns_;
  Stretch inner_rows_, inner_columns_;  // which are copied
  int origin_;                          // before any flip
  bool has_border_, is_constant_;       // the latter if all that is not copied is the fill
};

}  // namespace tvcuda::cuda
