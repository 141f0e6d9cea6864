// A rectangle of pixels in shared memory, and the ways in which threads share one out.
#pragma once

#include "device.cuh"

namespace tvcuda::cuda {

// The origin is an address, and pitches are in bytes. A negative pitch is a flip.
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
    return *at_address<Storage<T>>(at(channel, y, x));
  }
};

// The least number from `least` that equals `other` modulo a chunk. With such pitches a tile is
// aligned as global memory is, so chunks move between the two without being shifted.
TV_DEVICE int aligned_like(int least, int other) { return least + ((other - least) & 15); }

// Runs this far apart share no chunk.
constexpr int kRunGap = kChunkBytes - 1;

// The most that a tile takes, with its gaps and alignment.
TV_INLINE constexpr int tile_row_bytes(int columns, int pixel_bytes, int planes) {
  return columns * pixel_bytes + planes * 2 * kRunGap;
}
constexpr int kTileSlack = 512;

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

// A tile whose pixel pitch is known to the compiler, so that most addresses cost no instruction.
template <class T, int kPixel>
TV_DEVICE Tile with_pitch(const Tile& tile) {
  constexpr int kSize = sizeof(T);
  return {tile.origin, kPixel == 1 || kPixel == -1 ? tile.plane : kSize, tile.row, kPixel * kSize};
}

// Calls `visit` with that of a tile which is not mirrored.
template <class T, int kChannels, class Visitor>
TV_DEVICE void with_layout(const Tile& tile, Visitor visit) {
  if (kChannels > 1 && tile.pixel > int(sizeof(T))) return visit(with_pitch<T, kChannels>(tile));
  visit(with_pitch<T, 1>(tile));
}

// A piece is kPixels pixels for each lane of a warp. Neighbouring lanes have neighbouring pixels,
// which never meet in a bank, and whose levels seldom do in a table.
template <int kPixels>
struct Piece {
  int y, x;

  template <class T, int kCount>
  TV_DEVICE void load(const Tile& tile, uint32_t (&bits)[kCount]) const {
    constexpr int kChannels = kCount / kPixels;
    TV_UNROLL
    for (int i = 0; i < kCount; ++i)
      bits[i] = *at_address<Storage<T>>(address(tile, i / kChannels, i % kChannels));
  }

  // One pixel of bytes.
  template <int kChannels>
  TV_DEVICE void store(const Tile& tile, int pixel, const uint32_t* levels) const {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) *at_address<uint8_t>(address(tile, pixel, c)) = levels[c];
  }

  template <int kChannels>
  TV_DEVICE void store(const View& planes, int pixel, const uint32_t* levels) const {
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c)
      store_global<uint8_t>(planes.at(c, y, 0) + uint32_t(x) + pixel * kWarp, levels[c]);
  }

  TV_DEVICE int address(const Tile& tile, int pixel, int channel) const {
    return tile.at(channel, y, x) + pixel * kWarp * tile.pixel;
  }
};

// Calls `visit(y, x, step)`: the warp has the stretches of `length` pixels from x, and `step`
// apart. Each warp always gets the same stretches of the same rows.
template <class Visitor>
TV_DEVICE void share_out(int rows, int length, Visitor visit) {
  const bool shares_rows = rows < 4;
  const int left = shares_rows ? own_warp() * length : 0;
  const int step = shares_rows ? block_warps() * length : length;
#pragma unroll 1
  for (int y = shares_rows ? 0 : own_warp(); y < rows; y += shares_rows ? 1 : block_warps())
    visit(y, left, step);
}

// What is left of a row after the whole pieces goes in pieces of one pixel.
template <class Visitor>
TV_DEVICE void for_each_piece(int rows, int columns, Visitor visit) {
  constexpr int kPixels = 4, kLength = kPixels * kWarp;
  share_out(rows, kLength, [&](int y, int left, int step) {
    int x = left + own_lane();
#pragma unroll 1
    for (; x < (columns & -kLength); x += step) visit(Piece<kPixels>{y, x});
#pragma unroll 1
    for (; x < columns; x += kWarp) visit(Piece<1>{y, x});
  });
}

// Calls `visit(bits)` on each pixel of a tile which is not mirrored.
template <class T, int kChannels, class Visitor>
TV_DEVICE void read_pixels(const Tile& any, int rows, int columns, Visitor visit) {
  if (any.is_gapless(columns)) columns *= rows, rows = 1;
  with_layout<T, kChannels>(any, [&](const Tile& tile) {
    for_each_piece(rows, columns, [&]<int kPixels>(Piece<kPixels> piece) {
      uint32_t bits[kPixels * kChannels];
      piece.template load<T>(tile, bits);
      TV_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) visit(bits + pixel * kChannels);
    });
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

// Words from any byte of shared memory, of which kBytes are right. It reads up to four bytes more.
// They start `further` bytes on, which is a whole number of words.
template <int kBytes, int kCount>
TV_DEVICE void load_words(int address, uint32_t (&words)[kCount], int further = 0) {
  const uint32_t* aligned = at_address<uint32_t>((address & ~3) + further);
  TV_UNROLL
  for (int i = 0; i < kCount; ++i)
    words[i] = word_at(aligned[i], aligned[i + (4 * i + 1 < kBytes)], address);
}

}  // namespace tvcuda::cuda
