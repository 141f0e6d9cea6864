// A rectangle of pixels in shared memory, and the ways in which threads share one out.
#pragma once

#include "device.cuh"

namespace tvcuda::cuda {

// Offsets and pitches are in bytes. A negative pitch is a flip.
struct Tile {
  int origin, plane, row, pixel;

  TV_DEVICE int at(int channel, int y, int x) const {
    return origin + channel * plane + y * row + x * pixel;
  }
  TV_DEVICE Tile from(int y, int x) const { return {at(0, y, x), plane, row, pixel}; }
  TV_DEVICE Tile upside_down(int rows) const { return {at(0, rows - 1, 0), plane, -row, pixel}; }
  TV_DEVICE Tile mirrored(int columns) const { return {at(0, 0, columns - 1), plane, row, -pixel}; }
  // If so, its rows can be taken as one.
  TV_DEVICE bool is_gapless(int columns) const { return row == columns * pixel; }

  template <class T>
  TV_DEVICE Storage<T>& bits(int channel, int y, int x) const {
    return *shared_at<Storage<T>>(at(channel, y, x));
  }
};

// The least number from `least` that equals `other` modulo a chunk. With such pitches a tile is
// aligned as global memory is, so chunks move between the two without being shifted.
TV_DEVICE int aligned_like(int least, int other) { return least + ((other - least) & 15); }

// Runs this far apart share no chunk.
constexpr int kRunGap = kChunkBytes - 1;

// The most that a tile takes, with its gaps and alignment.
TV_INLINE constexpr int tile_row_bytes(int columns, int channels, int element_bytes) {
  return channels * (columns + 2 * kChunkBytes / element_bytes) * element_bytes;
}
constexpr int kTileSlack = 1024;

// Divides numbers below 2^15 by multiplying. The divisor is at least 2.
struct Divider {
  int divisor;
  uint32_t factor;

  Divider() = default;
  TV_DEVICE explicit Divider(int least)
      : divisor(greater(least, 2)),
        factor(uint32_t(0x1.000008p32f * rough_reciprocal(divisor)) + 1) {}

  TV_DEVICE int quotient(int value) const { return __umulhi(value, factor); }
};

// A quad is four pixels side by side, pixel after pixel. Neighbouring lanes with neighbouring quads
// never meet in a bank, whether their bytes are planar or interleaved.
constexpr int kQuad = 4;

// Calls `visit(y, x, count)`, where only the first `count` pixels lie in the row.
template <class Visitor>
TV_DEVICE void for_each_quad(int rows, int columns, Visitor visit) {
  const Divider quads(divide_up<uint32_t>(columns, kQuad));
#pragma unroll 1
  for (int i = own_thread(); i < rows * quads.divisor; i += block_threads()) {
    const int y = quads.quotient(i), x = (i - y * quads.divisor) * kQuad;
    visit(y, x, columns - x);
  }
}

// Calls `visit(element, offset)`. The usual pitches are constants, so they cost no instruction.
template <class T, int kChannels, bool kMayFlip, class Visitor>
TV_DEVICE void for_each_element(const Tile& tile, int y, int x, Visitor visit) {
  const int first = tile.at(0, y, x);
  const auto each = [&](int plane, int pixel) {
    TV_UNROLL
    for (int i = 0; i < kQuad * kChannels; ++i)
      visit(i, first + i % kChannels * plane + i / kChannels * pixel);
  };
  if (sizeof(T) > 1) return each(tile.plane, tile.pixel);
  if (kMayFlip && tile.pixel < 0)
    return tile.pixel == -1 || kChannels == 1 ? each(tile.plane, -1) : each(1, -kChannels);
  tile.pixel == 1 || kChannels == 1 ? each(tile.plane, 1) : each(1, kChannels);
}

// Pixels past the row's end are arbitrary.
template <class T, int kChannels, bool kMayFlip = false>
TV_DEVICE void load_quad(const Tile& tile, int y, int x, uint32_t (&bits)[kQuad * kChannels]) {
  for_each_element<T, kChannels, kMayFlip>(
      tile, y, x, [&](int i, int offset) { bits[i] = *shared_at<Storage<T>>(offset); });
}

template <class T, int kChannels>
TV_DEVICE void store_quad(const Tile& tile, int y, int x, int count,
                          const uint32_t (&bits)[kQuad * kChannels]) {
  for_each_element<T, kChannels, false>(tile, y, x, [&](int i, int offset) {
    if (i / kChannels < count) *shared_at<Storage<T>>(offset) = bits[i];
  });
}

// Calls `visit(y, x)`, with neighbouring lanes on neighbouring pixels.
template <class Visitor>
TV_DEVICE void for_each_pixel(int rows, int columns, Visitor visit) {
  const Divider width(columns);
#pragma unroll 1
  for (int i = own_thread(); i < rows * width.divisor; i += block_threads()) {
    const int y = width.quotient(i), x = i - y * width.divisor;
    if (x < columns) visit(y, x);
  }
}

// The `kCount` words from any byte of shared memory. It reads up to four bytes more.
template <int kCount>
TV_DEVICE void load_words(int offset, uint32_t (&words)[kCount]) {
  const uint32_t* aligned = shared_at<uint32_t>(offset & ~3);
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) words[i] = word_at(aligned[i], aligned[i + 1], offset);
}

}  // namespace tvcuda::cuda
