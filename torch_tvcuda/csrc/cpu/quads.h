// Gathers a warp's taps. Each pixel loads the 16-byte quads that hold a row of its taps, and a
// transposition makes vectors of their words. That beats gather instructions, and serves any dtype
// and layout.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

constexpr int kQuad = 16, kWarpChannels = 4;

// The quads that hold kTaps neighbouring pixels of up to kWarpChannels channels.
template <class T, int kTaps>
class Quads {
 public:
  using Words = Bits[4 * kTaps * kWarpChannels];

  constexpr Quads(int64_t channel_stride, int64_t column_stride, int channels) {
    for (int c = 0; c < channels; ++c) {
      for (int k = 0; k < kTaps; ++k) {
        const int64_t byte = c * channel_stride + k * column_stride;
        int quad = 0;
        while (quad < count_ && (byte < starts_[quad] || byte >= starts_[quad] + kQuad)) ++quad;
        if (quad == count_) starts_[count_++] = byte, reach_ = std::max(reach_, byte + kQuad);
        words_[c][k] = 4 * quad + (byte - starts_[quad]) / 4;
        used_ = std::max<int>(used_, words_[c][k] % 4 + 1);
        bytes_[c][k] = (byte - starts_[quad]) % 4;
      }
    }
  }

  // Bytes from a pixel to the end of its last quad.
  int64_t reach() const { return reach_; }

  // The words of kRows rows, which lie `row_stride` apart. `like` differs at most in where its
  // quads start.
  template <int kRows>
  TV_INLINE void load(const Quads& like, const uint8_t* plane, int64_t row_stride,
                      const uint32_t* offsets, Words* words) const {
    for (int quad = 0; quad < like.count_; ++quad) {
      Bits squares[kRows][4];
      TV_UNROLL
      for (int i = 0; i < 4 * kRows; ++i) {
        squares[i % kRows][i / kRows] =
            load_quads(plane + starts_[quad] + i % kRows * row_stride, offsets + i / kRows);
      }
      TV_UNROLL
      for (int j = 0; j < kRows; ++j) {
        transpose(squares[j]);
        TV_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (!__builtin_constant_p(like.used_) || i < like.used_)
            words[j][4 * quad + i] = squares[j][i];
        }
      }
    }
  }

  // The processor does not foresee so many curved runs.
  TV_INLINE void prefetch(const uint8_t* pixel) const {
    for (int quad = 0; quad < count_; ++quad) __builtin_prefetch(pixel + starts_[quad]);
  }

  // The same as `load` for one lane, reading nothing at or past `end`.
  void load_lane(const uint8_t* pixel, const uint8_t* end, int lane, Bits* words) const {
    for (int quad = 0; quad < count_; ++quad) {
      uint32_t own[4] = {};
      memcpy(own, pixel + starts_[quad], lesser<int64_t>(kQuad, end - pixel - starts_[quad]));
      for (int i = 0; i < 4; ++i) words[4 * quad + i][lane] = own[i];
    }
  }

  TV_INLINE Bits bits(const Bits* words, int channel, int tap) const {
    const Bits word = words[words_[channel][tap]];
    const uint32_t byte = bytes_[channel][tap];
    // A byte in the middle of its word takes one shuffle, where a shift would need a mask too.
    if (sizeof(T) == 1 && __builtin_constant_p(byte) && byte == 3) return word >> 24;
    if (sizeof(T) == 1 && __builtin_constant_p(byte) && byte > 0) {
      const Bits choice =
          (Bits(lane_numbers()) * 4 % kWindowBytes + byte) | kPickZero * 0x01010100u;
      return Bits(pick(Bytes(word), Bytes(choice)));
    }
    return sizeof(T) == 4 ? word : word >> 8 * byte & std::numeric_limits<Storage<T>>::max();
  }

  TV_INLINE Floats value(const Bits* words, int channel, int tap) const {
    return decode<T, Floats>(bits(words, channel, tap));
  }

 private:
  int count_ = 0, used_ = 0;  // quads, and words of each
  int64_t starts_[kTaps * kWarpChannels] = {}, reach_ = 0;
  uint32_t words_[kWarpChannels][kTaps] = {}, bytes_[kWarpChannels][kTaps] = {};
};

// The usual layouts of RGB, for which the compiler is told where each tap lies in its quad.
enum class Arrangement { Any, Interleaved, Planar };

template <class T, int kTaps, Arrangement kArrangement>
constexpr Quads<T, kTaps> kKnownQuads =
    kArrangement == Arrangement::Planar ? Quads<T, kTaps>(kQuad, sizeof(T), 3)
                                        : Quads<T, kTaps>(sizeof(T), 3 * sizeof(T), 3);

}  // namespace
}  // namespace tvcuda::cpu
