// A Gaussian of up to 25 taps on uint8, as two banded matrix products on the tensor cores.
//
// Weights and the values between the passes have 16 bits, and are multiplied a byte at a time. All
// sums are exact integers, so no result depends on the tiles, the layout or the card.
//
// A warp takes a piece of each row, and goes down 8 rows at a time. An interleaved row is one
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
  int y_bias;          // the mean product of low bytes, which is left out, and a half to round

  // One whole warp must call this. `pixel` is the distance between taps across.
  TV_DEVICE void fill(const Gaussian& y, const Gaussian& x, int pixel) {
    for (uint32_t i = own_lane(); i < sizeof *this; i += kWarp)
      reinterpret_cast<uint8_t*>(this)[i] = 0;
    __syncwarp();
    const uint32_t y_weight = own_weight(y, y_bits), x_weight = own_weight(x, x_bits);
    const int low_bytes = warp_sum(y_weight & 255);
    if (own_lane() == 0) y_bias = low_bytes / 2 + (1 << 15 << y_bits);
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

// The filtered rows that a warp keeps for the next tile.
template <int kParts>
struct HeldRows {
  uint2 groups[3][kParts];
};

// A warp's piece of a row is kParts bands. An output's taps span kBands bands across, and kGroups
// groups down.
template <int kChannels, int kParts, int kBands, int kGroups>
class ByteBlur {
  static constexpr int kPiece = kParts * kBand;

 public:
  // `from` starts at the left margin, and `row_table` has the byte that finds each of its rows.
  // `to` has whole groups. There must be a warp for each piece.
  TV_DEVICE void run(int weights, const Tile& from, int row_table, const Tile& to, int rows,
                     int columns, bool is_first, HeldRows<kParts>& kept) {
    const bool interleaved = kChannels > 1 && from.pixel > 1;
    const int length = columns * from.pixel, pieces = divide_up<uint32_t>(length, kPiece);
    const int task = own_warp(),
              plane = kChannels == 1 ? 0 : (task >= pieces) + (task >= 2 * pieces);
    if (task >= (interleaved ? 1 : kChannels) * pieces) return;
    load_weights(weights);
    const int left = (task - plane * pieces) * kPiece, room = length - left - g();
    const int first = from.origin + plane * from.plane + left + 4 * t();
    const auto line = [&](int entry) { return first + *at_address<uint8_t>(entry) * from.row; };
    int entry = row_table + g(), places[2 * kParts];
    TV_UNROLL
    for (int i = 0; i < 2 * kParts; ++i) {
      const uint32_t byte = left + 8 * i + g();
      places[i] = interleaved ? to.at(byte % kChannels, 2 * t(), byte / kChannels)
                              : to.at(plane, 2 * t(), byte);
    }
    TV_UNROLL
    for (int slot = 0; slot < kGroups - 1; ++slot, entry += kGroup) {
      if (is_first) filter_across(line(entry), kept.groups[slot]);
      TV_UNROLL
      for (int part = 0; part < kParts; ++part) held_[slot][part] = kept.groups[slot][part];
    }
    // Unrolled, the groups take turns in their registers instead of moving up.
#pragma unroll 1
    for (const int end = entry + rows;;) {
      TV_UNROLL
      for (int slot = 0; slot < kGroups; ++slot) {
        filter_across(line(entry), held_[kGroups - 1]);
        filter_down([&](int place, int y, uint32_t level) {
          if (8 * place < room) *at_address<uint8_t>(places[place] + y * to.row) = level;
        });
        TV_UNROLL
        for (int& place : places) place += kGroup * to.row;
        TV_UNROLL
        for (int i = 0; i < kParts * (kGroups - 1); ++i)
          held_[i / kParts][i % kParts] = held_[i / kParts + 1][i % kParts];
        if ((entry += kGroup) < end) continue;
        TV_UNROLL
        for (int i = 0; i < kParts * (kGroups - 1); ++i)
          kept.groups[i / kParts][i % kParts] = held_[i / kParts][i % kParts];
        return;
      }
    }
  }

 private:
  // A lane's place in the matrices.
  static TV_DEVICE int g() { return own_lane() / 4; }
  static TV_DEVICE int t() { return own_lane() % 4; }

  TV_DEVICE void load_weights(int address) {
    const ByteWeights& weights = *at_address<ByteWeights>(address);
    TV_UNROLL
    for (int i = 0; i < 2 * kBands; ++i) {
      const int first = address + i / kBands * sizeof weights.across[0] + kBand +
                        i % kBands * kBand + 4 * t() - g();
      uint32_t words[3];
      load_words(first - 8, words);
      across_[i / kBands][i % kBands] = make_uint2(words[2], words[0]);
    }
    TV_UNROLL
    for (int j = 0; j < kGroups; ++j) {
      const uint16_t* two = weights.down + kGroup * (j + 1) + 2 * t() - g();
      down_[0][j] = __byte_perm(two[0], two[1], 0x4051);
      down_[1][j] = down_[0][j] << 16;
    }
    x_gain_ = 256 >> weights.x_bits, y_shift_ = 16 + weights.y_bits, y_bias_ = weights.y_bias;
  }

  // A held word is the low bytes of two rows' values, then their high bytes.
  TV_DEVICE void filter_across(int line, uint2 (&group)[kParts]) const {
    const uint32_t* words = at_address<uint32_t>(line & ~3);
    uint32_t bytes[kBands + kParts - 1];
    TV_UNROLL
    for (int i = 0; i < kBands + kParts - 1; ++i)
      bytes[i] = word_at(words[4 * i], words[4 * i + 1], line);
    int sums[kParts][2][4] = {};
    TV_UNROLL
    for (int i = 0; i < 2 * kParts * kBands; ++i) {
      const int band = i / (2 * kParts), part = i / 2 % kParts, byte = i % 2;
      multiply_bytes(sums[part][byte], across_[byte][band], bytes[part + band]);
    }
    TV_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const auto value = [&](int i) {
        return uint32_t(sums[part][1][i] * 256 + sums[part][0][i]) * x_gain_ + 0x8000;
      };
      group[part] = make_uint2(__byte_perm(value(0), value(1), 0x7362),
                               __byte_perm(value(2), value(3), 0x7362));
    }
  }

  // Calls `put(which eighth byte, row, level)`.
  template <class Put>
  TV_DEVICE void filter_down(Put put) const {
    int sums[kParts][2][4] = {};
    TV_UNROLL
    for (int i = 0; i < 4 * kParts; ++i) sums[i / 4][0][i % 4] = y_bias_;
    TV_UNROLL
    for (int i = 0; i < 2 * kParts * kGroups; ++i) {
      const int group = i / (2 * kParts), part = i / 2 % kParts, byte = i % 2;
      multiply_bytes(sums[part][byte], held_[group][part], down_[byte][group]);
    }
    TV_UNROLL
    for (int i = 0; i < 4 * kParts; ++i) {
      const auto& [low, high] = sums[i / 4];
      put(i / 2, i % 2, (high[i % 4] * 256 + low[i % 4]) >> y_shift_);
    }
  }

  uint2 across_[2][kBands];    // the weights' low bytes, and their high bytes
  uint32_t down_[2][kGroups];  // for products of a low and a high byte, and of two high bytes
  uint2 held_[kGroups][kParts];
  int x_gain_, y_shift_, y_bias_;
};

}  // namespace tvcuda::cuda
