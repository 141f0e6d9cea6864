// The inverse DCT of core/jpeg.h in 16 bits, with a block in each lane.
//
// Its rotations are linear and exact. So we apply them to unit vectors while compiling, and
// multiply pairs of values by what comes out.
#pragma once

#include "../../core/jpeg.h"
#include "coefficients.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

constexpr int kGroupBlocks = kBytes / 2;  // that are transformed at once

// For each block of a batch, the column from which it comes out in its own place.
constexpr auto kColumns = [] {
  constexpr int kPerVector = kBytes / jpeg::kBlock;
  std::array<uint8_t, kBatchBlocks> columns{};
  for (int block = 0; block < kBatchBlocks; ++block) {
    const int i = block % kGroupBlocks;
    columns[block] = block - i + i % kPerVector / 2 * 8 + i / kPerVector * 2 + i % 2;
  }
  return columns;
}();

struct Basis {
  int even[2][2], odd[4][4];  // by output, then by input
  int zigzag[jpeg::kBlock][jpeg::kBlock];
};

constexpr Basis kBasis = [] {
  Basis basis{};
  for (int i = 0; i < 4; ++i) {
    if (i < 2) basis.even[i][i] = 1, jpeg::rotate_even(basis.even[0][i], basis.even[1][i]);
    basis.odd[i][i] = 1;
    jpeg::rotate_odd(basis.odd[0][i], basis.odd[1][i], basis.odd[2][i], basis.odd[3][i]);
  }
  for (int diagonal = 0, k = 0; k < kCoefficients; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int y = diagonal % 2 ? i : diagonal - i, x = diagonal - y;
      if (y < jpeg::kBlock && x < jpeg::kBlock) basis.zigzag[y][x] = k++;
    }
  }
  return basis;
}();

TV_INLINE Shorts pairs_of(int first, int second) {
  return Shorts(Bits{} + (uint16_t(first) | uint32_t(second) << 16));
}

// Adds up the squares of a block's coefficients. With up to four times what pixels can give, no
// value of the transform leaves 16 bits, here or in any of libjpeg-turbo's kernels.
struct Energy {
  Ints sums[2] = {}, seen = {};

  TV_INLINE void add(int half, Shorts pairs) {
    sums[half] = Ints(Bits(sums[half]) + Bits(add_pair_products(Ints{}, pairs, pairs)));
    seen |= sums[half];  // before it can wrap
  }
  TV_INLINE bool is_in_range() const { return all_lanes(seen >> 22 == 0); }
};

// As jpeg::inverse. Columns go first, and the rows then give levels that are not yet clamped.
template <bool kRows>
TV_INLINE void inverse(Shorts (&v)[jpeg::kBlock], Energy& energy) {
  constexpr int kShift = kRows ? 18 : 11, kBias = (1 << kShift >> 1) + (kRows ? 128 << kShift : 0);
  Ints results[2][jpeg::kBlock];
  TV_UNROLL
  for (int half = 0; half < 2; ++half) {
    const auto zip = [&](int a, int b) TV_INLINE_LAMBDA {
      const Shorts pairs = half ? zipped<1>(v[a], v[b]) : zipped<0>(v[a], v[b]);
      if (!kRows) energy.add(half, pairs);
      return pairs;
    };
    const Shorts flat = zip(0, 4), slow = zip(2, 6), low = zip(1, 3), high = zip(5, 7);
    TV_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Bits base = Bits(
          add_pair_products(Ints{} + kBias, flat, pairs_of(1 << 13, i ? -(1 << 13) : 1 << 13)));
      const Bits turned =
          Bits(add_pair_products(Ints{}, slow, pairs_of(kBasis.even[i][0], kBasis.even[i][1])));
      TV_UNROLL
      for (const int at : {i, 3 - i}) {
        const int (&row)[4] = kBasis.odd[at];
        const Bits even = at == i ? base + turned : base - turned;
        const Bits odd =
            Bits(add_pair_products(add_pair_products(Ints{}, low, pairs_of(row[0], row[1])), high,
                                   pairs_of(row[2], row[3])));
        results[half][at] = Ints(even + odd) >> kShift;
        results[half][7 - at] = Ints(even - odd) >> kShift;
      }
    }
  }
  TV_UNROLL
  for (int i = 0; i < jpeg::kBlock; ++i) v[i] = narrowed(results[0][i], results[1][i]);
}

// From a vector for each column, to eight bytes for each block.
TV_INLINE void store_row(const Shorts (&v)[jpeg::kBlock], uint8_t* out) {
  Ints quads[2][2];
  TV_UNROLL
  for (int i = 0; i < 2; ++i) {
    const Bytes even = narrowed(v[4 * i], v[4 * i + 2]), odd = narrowed(v[4 * i + 1], v[4 * i + 3]);
    const Shorts first = Shorts(zipped<0>(even, odd)), second = Shorts(zipped<1>(even, odd));
    quads[i][0] = Ints(zipped<0>(first, second)), quads[i][1] = Ints(zipped<1>(first, second));
  }
  TV_UNROLL
  for (int i = 0; i < 2; ++i) {
    store(out + 2 * i * kBytes, zipped<0>(quads[0][i], quads[1][i]));
    store(out + (2 * i + 1) * kBytes, zipped<1>(quads[0][i], quads[1][i]));
  }
}

// Turns the group from column `first` into blocks side by side, and leaves zeros in its place.
// `steps` holds each step twice. False says that a block is out of range.
bool transform(Coefficients& coefficients, int first, const uint32_t* steps, uint8_t* out,
               int64_t pitch) {
  using Words = uint16_t __attribute__((vector_size(kBytes)));
  Shorts rows[jpeg::kBlock][jpeg::kBlock];
  Energy energy;
  _Pragma("GCC unroll 1") for (int x = 0; x < jpeg::kBlock; ++x) {
    Shorts column[jpeg::kBlock];
    TV_UNROLL
    for (int y = 0; y < jpeg::kBlock; ++y) {
      const int k = kBasis.zigzag[y][x];
      column[y] = Shorts(load<Words>(coefficients.rows[k] + first) * Words(Bits{} + steps[k]));
      store(coefficients.rows[k] + first, Shorts{});
    }
    inverse<false>(column, energy);
    TV_UNROLL
    for (int y = 0; y < jpeg::kBlock; ++y) rows[y][x] = column[y];
  }
  _Pragma("GCC unroll 1") for (int y = 0; y < jpeg::kBlock; ++y) {
    Shorts row[jpeg::kBlock];
    TV_UNROLL
    for (int x = 0; x < jpeg::kBlock; ++x) row[x] = rows[y][x];
    inverse<true>(row, energy);
    store_row(row, out + y * pitch);
  }
  return energy.is_in_range();
}

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
