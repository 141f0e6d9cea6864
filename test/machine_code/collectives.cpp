// Instructions in which lanes see each other's values.
#include <algorithm>

#include "rounding.h"

namespace machine {
namespace {

OPCODE(shuffle, "SHFL") {
  enum { Index, Up, Down, Butterfly };
  const int mode = in.choose({"IDX", "UP", "DOWN", "BFLY"});
  const Operand p = in.next(), d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return [=](Warp& w) {
    const Words x = w.bits(a), given = w.bits(b), limits = w.bits(c);
    Words result;
    const uint32_t in_range = lanes_where([&](int i) {
      const int by = given[i] & 31, segment = limits[i] >> 8 & 31;
      const int limit = (i & segment) | (limits[i] & 31 & ~segment);
      const int source = mode == Index  ? (i & segment) | (by & ~segment)
                         : mode == Up   ? i - by
                         : mode == Down ? i + by
                                        : i ^ by;
      const bool is_valid = mode == Up ? source >= limit : source <= limit;
      const int lane = is_valid ? source : i;
      result[i] = bit(w.mask, lane) ? x[lane] : kPoison * 0x01010101u;
      return is_valid;
    });
    w.put(d, result), w.set(p, in_range);
    w.passes = 1;
  };
}

OPCODE(vote, "VOTE VOTEU") {
  const int mode = in.choose({"ANY", "ALL", "EQ"});
  const Operand d = in.next_is(Kind::Register) ? in.next() : Operand{}, out = in.next(),
                p = in.next();
  return [=](Warp& w) {
    const uint32_t votes = w.predicate(p) & w.mask;
    const bool result = mode == 0 ? votes != 0 : votes == w.mask || (mode == 2 && votes == 0);
    w.put(d, splat(votes)), w.set(out, -uint32_t(result));
  };
}

OPCODE(reduce, "REDUX") {
  const int mode = in.choose({"AND", "OR", "XOR", "SUM", "MIN", "MAX"}, 0);
  const uint32_t order = in.take("S32") && mode > 3 ? 1u << 31 : 0;
  const Operand d = in.next(), a = in.next();
  return [=](Warp& w) {
    const Words values = w.bits(a);
    uint32_t x = values[std::countr_zero(w.mask)] ^ order;
    for_lanes(w.mask & (w.mask - 1), [&](int i) {
      const uint32_t y = values[i] ^ order;
      x = std::array{x & y, x | y, x ^ y, x + y, std::min(x, y), std::max(x, y)}[mode];
    });
    w.put(d, splat(x ^ order));
  };
}

OPCODE(match, "MATCH") {
  const bool needs_all = in.choose({"ANY", "ALL"}) == 1;
  const Operand out = in.predicate_or(true), d = in.next(), a = in.next();
  return [=](Warp& w) {
    const Words x = w.bits(a);
    const Words same =
        each([&](int i) { return w.mask & lanes_where([&](int j) { return x[j] == x[i]; }); });
    const bool all = same[std::countr_zero(w.mask)] == w.mask;
    w.put(d, needs_all && !all ? Words{} : same), w.set(out, -uint32_t(all));
  };
}

// Sums exactly and rounds once. Hardware keeps about 25 bits, and truncates.
OPCODE(multiply_tiles, "HMMA") {
  require(in.take("16816") && in.take("F32"), "unknown shape");
  const bool is_brain = in.take("BF16");
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return [=](Warp& w) {
    require(w.mask == kAll, "some lanes skipped a matrix product");
    // Each register is a tile of 8 x 8, in rows.
    const auto tile = [&](const Operand& source, int word) {
      const auto halves = std::bit_cast<std::array<uint16_t, 64>>(w.bits(source, word));
      std::array<double, 64> values;
      for (int i = 0; i < 64; ++i) values[i] = from_16_bits(halves[i], is_brain);
      return values;
    };
    const std::array left{tile(a, 0), tile(a, 1), tile(a, 2), tile(a, 3)};
    const std::array columns{tile(b, 0), tile(b, 1)};
    double right[16][8];
    for (int i = 0; i < 128; ++i) right[i / 8][i % 8] = columns[i / 64][i % 8 * 8 + i / 8 % 8];
    Lanes<float> sums[4];
    for (int word = 0; word < 4; ++word) sums[word] = std::bit_cast<Lanes<float>>(w.bits(c, word));
    for (int row = 0; row < 16; ++row) {
      double products[8] = {};
      for (int k = 0; k < 16; ++k) {
        const double factor = left[row / 8 + k / 8 * 2][row % 8 * 8 + k % 8];
        for (int n = 0; n < 8; ++n) products[n] += factor * right[k][n];
      }
      for (int n = 0; n < 8; ++n) sums[row / 8 * 2 + n % 2][row % 8 * 4 + n / 2] += products[n];
    }
    for (int word = 0; word < 4; ++word) w.put(d, sums[word], word);
  };
}

OPCODE(multiply_byte_tiles, "IMMA") {
  const int depth = in.choose({"16816", "16832"}) + 1;  // in tiles of 8 x 16
  const int left_sign = in.choose({"U8", "S8"}) * 128, right_sign = in.choose({"U8", "S8"}) * 128;
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return [=](Warp& w) {
    require(w.mask == kAll, "some lanes skipped a matrix product");
    using Tile = std::array<uint8_t, 128>;
    Words sums[4];
    for (int word = 0; word < 4; ++word) {
      sums[word] = w.bits(c, word);
      for (int step = 0; step < depth; ++step) {
        const auto rows = std::bit_cast<Tile>(w.bits(a, 2 * step + word / 2));
        const auto columns = std::bit_cast<Tile>(w.bits(b, step));
        for (int i = 0; i < kLanes; ++i) {
          const uint8_t *row = &rows[i / 4 * 16], *column = &columns[(i % 4 * 2 + word % 2) * 16];
          int sum = 0;
          for (int k = 0; k < 16; ++k)
            sum += int16_t((row[k] ^ left_sign) - left_sign) *
                   int16_t((column[k] ^ right_sign) - right_sign);
          sums[word][i] += sum;
        }
      }
    }
    for (int word = 0; word < 4; ++word) w.put(d, sums[word], word);
  };
}

}  // namespace
}  // namespace machine
