// A Gaussian of up to 25 taps on uint8, as two banded matrix products on the tensor cores.
//
// Weights and the values between the passes have 16 bits, and are multiplied a byte at a time. All
// sums are exact integers, so no result depends on the tiles, the layout or the card.
//
// A warp takes 32 pixels of each row, and goes down 8 rows at a time. It takes interleaved pixels
// apart as it loads them. The first product's result is already laid out as the
// second's operand, so it stays in registers.
#pragma once

#include "tile.cuh"

namespace tvcuda::cuda {

constexpr int kMaxByteRadius = 12;
// The sides of a product: it makes kBand values of each of kGroup rows.
constexpr int kBand = 16, kGroup = 8;
constexpr int kParts = 2, kPiece = kParts * kBand;  // of a row, for a warp

// Each starts with zeros, so that any diagonal of the band is a plain load.
struct ByteWeights {
  uint8_t across[2][kBand + 4 * kBand];  // low bytes and high bytes
  uint16_t down[kGroup + 4 * kGroup];
  int y_bits, x_bits;  // by which the weights are shifted further, to fill their 16
  int y_bias;          // the mean product of low bytes, which is left out, and a half to round

  // One whole warp must call this.
  TV_DEVICE void fill(const Gaussian& y, const Gaussian& x) {
    for (uint32_t i = own_lane(); i < sizeof *this; i += kWarp)
      reinterpret_cast<uint8_t*>(this)[i] = 0;
    __syncwarp();
    const uint32_t y_weight = own_weight(y, y_bits), x_weight = own_weight(x, x_bits);
    const int low_bytes = warp_sum(y_weight & 255);
    if (own_lane() == 0) y_bias = low_bytes / 2 + (1 << 15 << y_bits);
    if (own_lane() <= 2 * y.radius) down[kGroup + own_lane()] = y_weight;
    if (own_lane() > 2 * x.radius) return;
    across[0][kBand + own_lane()] = x_weight & 255;
    across[1][kBand + own_lane()] = x_weight >> 8;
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
template <int kChannels>
struct HeldRows {
  uint2 groups[3][kChannels * kParts];
};

// An output's taps span kBands bands across, and kGroups groups down.
template <int kChannels, int kBands, int kGroups>
class ByteBlur {
  static constexpr int kMade = kChannels * kParts, kLoaded = kBands + kParts - 1;
  using Bands = uint32_t[kChannels][kLoaded];

 public:
  // `from` starts at the left margin, and `row_table` has the byte that finds each of its rows.
  // `to` has whole groups. There must be a warp for each piece.
  TV_DEVICE void run(int weights, const Tile& from, int row_table, const Tile& canvas, int rows,
                     int columns, bool is_first, HeldRows<kChannels>& kept) {
    const int left = own_warp() * kPiece, room = columns - left - g();
    if (left >= columns) return;
    load_weights(weights);
    const Tile taps = from.from(0, left + 4 * t());
    const auto line = [&](int entry) { return taps.from(*at_address<uint8_t>(entry), 0); };
    int entry = row_table + g();
    Bands words;
    Tile to = canvas.from(2 * t(), left + g());
    TV_UNROLL
    for (int slot = 0; slot < kGroups - 1; ++slot, entry += kGroup) {
      if (is_first) {
        load_bands(line(entry), words);
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) filter_across(c, words, kept.groups[slot]);
      }
      TV_UNROLL
      for (int i = 0; i < kMade; ++i) held_[slot][i] = kept.groups[slot][i];
    }
    // Unrolled, the groups take turns in their registers instead of moving up.
#pragma unroll 1
    for (const int end = entry + rows;;) {
      TV_UNROLL
      for (int slot = 0; slot < kGroups; ++slot) {
        load_bands(line(entry), words);
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          filter_across(c, words, held_[kGroups - 1]);
          filter_down(c, [&](int x, int y, uint32_t level) {
            if (x < room) to.bits<uint8_t>(c, y, x) = level;
          });
        }
        to = to.from(kGroup, 0);
        TV_UNROLL
        for (int i = 0; i < kMade * (kGroups - 1); ++i)
          held_[i / kMade][i % kMade] = held_[i / kMade + 1][i % kMade];
        if ((entry += kGroup) < end) continue;
        TV_UNROLL
        for (int i = 0; i < kMade * (kGroups - 1); ++i)
          kept.groups[i / kMade][i % kMade] = held_[i / kMade][i % kMade];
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
      load_words<12>(first - 8, words);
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

  // The lane's four pixels of each band, a word for each channel.
  static TV_DEVICE void load_bands(const Tile& line, Bands& words) {
    if constexpr (kChannels == 3) {
      if (line.pixel > 1) {
        TV_UNROLL
        for (int i = 0; i < kLoaded; ++i) {
          uint32_t own[3];
          load_words<12>(line.origin, own, 3 * kBand * i);
          words[0][i] = __byte_perm(__byte_perm(own[0], own[1], 0x630), own[2], 0x5210);
          words[1][i] = __byte_perm(__byte_perm(own[0], own[1], 0x741), own[2], 0x6210);
          words[2][i] = __byte_perm(__byte_perm(own[0], own[1], 0x52), own[2], 0x7410);
        }
        return;
      }
    }
    TV_UNROLL
    for (int i = 0; i < kChannels * kLoaded; ++i) {
      uint32_t own[1];
      load_words<4>(line.at(i / kLoaded, 0, 0), own, i % kLoaded * kBand);
      words[i / kLoaded][i % kLoaded] = own[0];
    }
  }

  // A held word is the low bytes of two rows' values, then their high bytes.
  TV_DEVICE void filter_across(int channel, const Bands& words, uint2 (&group)[kMade]) const {
    int sums[kParts][2][4] = {};
    TV_UNROLL
    for (int i = 0; i < 2 * kParts * kBands; ++i) {
      const int band = i / (2 * kParts), part = i / 2 % kParts, byte = i % 2;
      multiply_bytes(sums[part][byte], across_[byte][band], words[channel][part + band]);
    }
    TV_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const auto value = [&](int i) {
        return uint32_t(sums[part][1][i] * 256 + sums[part][0][i]) * x_gain_ + 0x8000;
      };
      group[channel * kParts + part] = make_uint2(__byte_perm(value(0), value(1), 0x7362),
                                                  __byte_perm(value(2), value(3), 0x7362));
    }
  }

  // Calls `put(x, y, level)`, from the lane's own place.
  template <class Put>
  TV_DEVICE void filter_down(int channel, Put put) const {
    int sums[kParts][2][4] = {};
    TV_UNROLL
    for (int i = 0; i < 4 * kParts; ++i) sums[i / 4][0][i % 4] = y_bias_;
    TV_UNROLL
    for (int i = 0; i < 2 * kParts * kGroups; ++i) {
      const int group = i / (2 * kParts), part = i / 2 % kParts, byte = i % 2;
      multiply_bytes(sums[part][byte], held_[group][channel * kParts + part], down_[byte][group]);
    }
    TV_UNROLL
    for (int i = 0; i < 4 * kParts; ++i) {
      const auto& [low, high] = sums[i / 4];
      put(i / 2 * 8, i % 2, (high[i % 4] * 256 + low[i % 4]) >> y_shift_);
    }
  }

  uint2 across_[2][kBands];    // the weights' low bytes, and their high bytes
  uint32_t down_[2][kGroups];  // for products of a low and a high byte, and of two high bytes
  uint2 held_[kGroups][kMade];
  int x_gain_, y_shift_, y_bias_;
};

}  // namespace tvcuda::cuda
