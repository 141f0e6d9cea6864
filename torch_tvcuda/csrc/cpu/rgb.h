// Loads and stores kLanes pixels of interleaved RGB, as one vector for each channel.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

constexpr int kWindowPixels = kLanes / kWindows;
// How many elements `load_rgb` may read past its pixels.
constexpr int kRgbOverhang = kWindowPixels;

// Element 3i + c lies in lane (3i + c) % kLanes, and no two pixels share that lane. So a channel is
// a blend of the three vectors and one permutation.
template <class Element>
TV_INLINE Rgb<Bits> load_rgb(const Element* from) {
  Bits channels[3];
  const Ints lanes = lane_numbers();
  if constexpr (sizeof(Element) == 1) {
    int64_t offsets[kWindows];
    for (int w = 0; w < kWindows; ++w) offsets[w] = 3 * kWindowPixels * w;
    const Bytes windows = load_windows(from, offsets);
    TV_UNROLL
    for (int c = 0; c < 3; ++c) {
      const Bits choice = Bits(lanes % kWindowPixels * 3 + c) | kPickZero * 0x01010100u;
      channels[c] = Bits(pick(windows, Bytes(choice)));
    }
  } else {
    const Bits a = load_bits(from), b = load_bits(from + kLanes), d = load_bits(from + 2 * kLanes);
    TV_UNROLL
    for (int c = 0; c < 3; ++c) {
      const Bits blended = lanes % 3 == c ? a : (lanes + kLanes) % 3 == c ? b : d;
      channels[c] = __builtin_shuffle(blended, (3 * lanes + c) % kLanes);
    }
  }
  return {channels[0], channels[1], channels[2]};
}

// Bytes saturate.
template <class Element>
TV_INLINE void store_rgb(Element* to, Rgb<Bits> pixels) {
  const Ints lanes = lane_numbers();
  if constexpr (sizeof(Element) == 1) {
    Bits choice{};
    TV_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Ints byte = lanes % kWindowPixels * 4 + i, pixel = byte / 3;
      choice |= Bits((pixel / 4 * 16 + byte % 3 * 4 + pixel % 4) % kWindowBytes) << 8 * i;
    }
    const Ints values[4] = {Ints(pixels.r), Ints(pixels.g), Ints(pixels.b), Ints(pixels.b)};
    const Bytes packed = pick(pack(values), Bytes(choice));
    store_three_quarters(to, packed);
  } else {
    constexpr int kThird = 11;  // 3 * 11 is 1 modulo 4, 8 and 16
    const Bits r = __builtin_shuffle(pixels.r, lanes * kThird % kLanes);
    const Bits g = __builtin_shuffle(pixels.g, (lanes + kLanes - 1) * kThird % kLanes);
    const Bits b = __builtin_shuffle(pixels.b, (lanes + kLanes - 2) * kThird % kLanes);
    TV_UNROLL
    for (int v = 0; v < 3; ++v) {
      const Ints channel = (lanes + v * kLanes) % 3;
      store_bits(to + v * kLanes, channel == 0 ? r : channel == 1 ? g : b);
    }
  }
}

template <class T>
TV_INLINE Rgb<Floats> decode_rgb(Rgb<Bits> bits) {
  return {decode<T, Floats>(bits.r), decode<T, Floats>(bits.g), decode<T, Floats>(bits.b)};
}

// Pixels from `x` on, of one interleaved run or three planar ones.
template <class Element>
TV_INLINE Rgb<Bits> load_pixels(const Element* const* runs, bool interleaved, int64_t x) {
  if (interleaved) return load_rgb(runs[0] + 3 * x);
  return {load_bits(runs[0] + x), load_bits(runs[1] + x), load_bits(runs[2] + x)};
}

}  // namespace
}  // namespace tvcuda::cpu
