// A Gaussian of up to 25 taps on uint8, as two banded matrix products on the tensor cores.
//
// Weights and the values between the passes have 16 bits, and are multiplied a byte at a time. All
// sums are exact integers, so no result depends on the tiles, the layout or the card.
//
// A warp takes 32 bytes of each row, and goes down 8 rows at a time. An interleaved row is one
// plane whose taps lie a pixel apart. The first product's result is already laid out as the
// second's operand, so it stays in registers.
#pragma once

#include "tile.cuh"

namespace tvcuda::cuda {

constexpr int kMaxByteRadius = 12;
// The sides of a product: it makes kBand bytes of each of kGroup rows.
constexpr int kBand = 16, kGroup = 8;

// Each starts with zeros, so that any diagonal of the band is a plain load.
struct ByteWeights {
  uint8_t across[2][kBand + 7 * kBand];  // low bytes and high bytes
  uint16_t down[kGroup + 4 * kGroup];
  int y_bits, x_bits;  // by which the weights are shifted further, to fill their 16

  // One whole warp must call this. `pixel` is the distance between taps across.
  TV_DEVICE void fill(const Gaussian& y, const Gaussian& x, int pixel) {
    for (uint32_t i = own_lane(); i < sizeof *this; i += kWarp)
      reinterpret_cast<uint8_t*>(this)[i] = 0;
    __syncwarp();
    const uint32_t y_weight = own_weight(y, y_bits), x_weight = own_weight(x, x_bits);
    if (own_lane() <= 2 * y.radius) down[kGroup + own_lane()] = y_weight;
    if (own_lane() > 2 * x.radius) return;
    across[0][kBand + own_lane() * pixel] = x_weight & 255;
    across[1][kBand + own_lane() * pixel] = x_weight >> 8;
  }

 private:
  // The centre takes what rounding left over, so a flat image stays as it is.
  static TV_DEVICE uint32_t own_weight(const Gaussian& axis, int& bits) {
    const int tap = own_lane();
    const float weight = tap <= 2 * axis.radius ? axis.weight(axis.taps(0), tap) : 0;
    const float total = warp_sum(weight);
    const int shift = 31 - __clz(int(total)), whole = 0x10000 << shift;
    if (tap == 0) bits = shift;
    const int rounded = tap == axis.radius ? 0 : __float2int_rn(weight / total * whole);
    const int others = warp_sum(rounded);
    return tap == axis.radius ? lesser(whole - others, 0xffff) : rounded;
  }
};

TV_DEVICE void drop(int bits, int (&sums)[4]) {
  TV_UNROLL
  for (int& sum : sums) sum >>= bits;
}

// An output's taps span kBands bands across, and kGroups groups down. `from` starts at the margins'
// corner, and has `source_rows` rows.
template <int kChannels, int kBands, int kGroups>
TV_DEVICE void blur_bytes(int weights_offset, const Tile& from, int source_rows, const Tile& to,
                          int rows, int columns) {
  const int g = own_lane() / 4, t = own_lane() % 4;
  const ByteWeights& weights = *shared_at<ByteWeights>(weights_offset);
  const int x_bits = weights.x_bits, x_half = 1 << 7 << x_bits;
  const int y_bits = weights.y_bits, y_half = 1 << 23 << y_bits;
  uint2 across[2][kBands];
  TV_UNROLL
  for (int i = 0; i < 2 * kBands; ++i) {
    const int first = weights_offset + i / kBands * sizeof(ByteWeights::across[0]) + kBand +
                      i % kBands * kBand + 4 * t - g;
    uint32_t upper[1], lower[1];
    load_words(first, upper), load_words(first - 8, lower);
    across[i / kBands][i % kBands] = make_uint2(upper[0], lower[0]);
  }
  // A held word is the low bytes of two rows, then their high bytes. Their products with the low
  // and the high bytes of a weight have three magnitudes.
  uint32_t down[3][kGroups];
  TV_UNROLL
  for (int j = 0; j < kGroups; ++j) {
    const uint16_t* two = weights.down + kGroup * (j + 1) + 2 * t - g;
    down[1][j] = __byte_perm(two[0], two[1], 0x4051);
    down[0][j] = down[1][j] >> 16, down[2][j] = down[1][j] << 16;
  }

  const bool interleaved = kChannels > 1 && from.pixel > 1;
  const int length = columns * from.pixel, pieces = divide_up<uint32_t>(length, 2 * kBand);
#pragma unroll 1
  for (int task = own_warp(); task < (interleaved ? 1 : kChannels) * pieces; task += block_warps()) {
    const int plane = kChannels == 1 ? 0 : (task >= pieces) + (task >= 2 * pieces);
    const int left = (task - plane * pieces) * 2 * kBand;
    const int first = from.origin + plane * from.plane + left + 4 * t;
    int places[4];
    TV_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint32_t byte = left + 8 * i + g;
      places[i] = interleaved ? to.at(byte % kChannels, 2 * t, byte / kChannels)
                              : to.at(plane, 2 * t, byte);
    }
    uint2 held[2][kGroups];
#pragma unroll 1
    for (int top = 0; top < rows + (kGroups - 1) * kGroup; top += kGroups * kGroup) {
      TV_UNROLL
      for (int slot = 0; slot < kGroups; ++slot) {
        const int row = top + slot * kGroup, output = row - (kGroups - 1) * kGroup;
        if (output >= rows) break;
        const int line = first + lesser(row + g, source_rows - 1) * from.row;
        const uint32_t* words = shared_at<uint32_t>(line & ~3);
        uint32_t bytes[kBands + 1];
        TV_UNROLL
        for (int i = 0; i <= kBands; ++i) bytes[i] = word_at(words[4 * i], words[4 * i + 1], line);
        TV_UNROLL
        for (int half = 0; half < 2; ++half) {
          int sums[4] = {x_half, x_half, x_half, x_half};
          TV_UNROLL
          for (int i = 0; i < 2 * kBands; ++i) {
            if (i == kBands) drop(8, sums);
            multiply_bytes(sums, across[i / kBands][i % kBands], bytes[half + i % kBands]);
          }
          drop(x_bits, sums);
          held[half][slot] = make_uint2(__byte_perm(sums[0], sums[1], 0x5140),
                                        __byte_perm(sums[2], sums[3], 0x5140));
        }
        if (output < 0) continue;
        TV_UNROLL
        for (int half = 0; half < 2; ++half) {
          int sums[4] = {y_half, y_half, y_half, y_half};
          TV_UNROLL
          for (int i = 0; i < 3 * kGroups; ++i) {
            multiply_bytes(sums, held[half][(slot + 1 + i) % kGroups], down[i / kGroups][i % kGroups]);
            if (i % kGroups == kGroups - 1) drop(i + 1 < 3 * kGroups ? 8 : 8 + y_bits, sums);
          }
          TV_UNROLL
          for (int i = 0; i < 4; ++i) {
            const int place = 2 * half + i / 2, y = output + i % 2;
            if (left + 8 * place + g < length && y + 2 * t < rows)
              *shared_at<uint8_t>(places[place] + y * to.row) = sums[i];
          }
        }
      }
    }
  }
}

}  // namespace tvcuda::cuda
