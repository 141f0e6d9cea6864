// Finds the bit at which each block starts, without decoding a value.
//
// A look-up skips several symbols, and waits for the one before. So four cursors run interleaved,
// three of them from guessed positions. A cursor that starts wrongly soon falls into step with the
// true blocks, and the true cursor then adopts what it has found.
#pragma once

#include "file.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

constexpr int kSkipBits = 12, kSkipEntries = 1 << kSkipBits;
constexpr int kReach = 12;   // the coefficients that an entry of several symbols may pass
constexpr int kEnded = 128;  // is added to an advance that ends with the block's end

// All zeros if the first code is too long or invalid.
struct Skip {
  uint8_t bits, advance;

  static Skip of(Symbol symbol) {
    if (symbol.length == 0) return {};
    return {uint8_t(symbol.bits()), uint8_t(symbol.advance > 0 ? symbol.advance : kEnded)};
  }
};

class SkipTables {
 public:
  using Table = Skip[kSkipEntries + kBytes / 2];

  // For a block's start, for its middle, and for its end, which may come without a symbol.
  Table dc_and_acs, acs, one_ac;

  void build(const Code& dc, const Code& ac) {
    // The table for so many bits, repeated until it fills a vector.
    Skip narrower[kSkipEntries + kSkipBits * kBytes];
    const Skip* tables[kSkipBits];
    for (int bits = 1; bits < kSkipBits; ++bits) {
      Skip* const table = narrower + (1 << bits) + (bits - 1) * kBytes;
      fill(table, bits, ac, tables);
      tables[bits] = table;
      for (int i = 1 << bits; i < kBytes / 2; ++i) table[i] = table[i - (1 << bits)];
    }
    fill(dc_and_acs, kSkipBits, dc, tables);
    fill(acs, kSkipBits, ac, tables);
    fill(one_ac, kSkipBits, ac, nullptr);
  }

 private:
  // Each code, followed by what a narrower table makes of the bits after its value.
  static void fill(Skip* out, int bits, const Code& code, const Skip* const* narrower) {
    Skip* const end = out + (1 << bits);
    code.each(bits, [&](Symbol symbol, int, int length) TV_INLINE_LAMBDA {
      const Shorts alone = Shorts{} + bit_cast<int16_t>(Skip::of(symbol));
      const int count = 1 << (bits - length), rest = bits - symbol.bits();
      if (narrower && symbol.advance > 0 && rest > 0) {
        const Skip* const next = narrower[rest];
        for (int i = 0; i < count; i += kBytes / 2) {
          const Shorts both = alone + load<Shorts>(next + (i & ((1 << rest) - 1)));
          store(out + i, (both & 0x7f00) <= kReach << 8 ? both : alone);
        }
      } else {
        for (int i = 0; i < count; i += kBytes / 2) store(out + i, alone);
      }
      out += count;
    });
    std::fill(out, end, Skip{});
  }
};

class BlockFinder {
 public:
  static constexpr int kCursors = 4, kMostSteps = 8192, kBatch = 8;
  // A look-up takes at most 23 bits, and the next 22. That leaves an index for the third.
  static constexpr int kLookUps = 3;
  // How far `find` may write past the blocks that it needs, and read past the end.
  static constexpr int kSpareBlocks = kMostSteps + 2;
  static constexpr int kSpareBytes = (kBatch + 1) * kLookUps * kLongestSymbol / 8 + 16;

  explicit BlockFinder(const File& file) : blocks_per_unit_(file.blocks_per_unit) {
    for (int c = 0, block = 0, built = 0; c < file.channels; ++c) {
      const Component &own = file.components[c], &before = file.components[greater(c - 1, 0)];
      const Code &dc = file.dc_codes[own.dc], &ac = file.ac_codes[own.ac];
      if (c == 0 || own.dc != before.dc || own.ac != before.ac) built_[built++].build(dc, ac);
      for (int i = 0; i < own.across * own.down; ++i, ++block) {
        codes_[block][0] = &dc, codes_[block][1] = &ac;
        define_states(block, built_[built - 1]);
      }
    }
  }

  // The bits from `begin` to `end` hold `total` blocks. Writes where the first `needed` start, and
  // where the last of them ends. False says that those bits are irregular.
  bool find(const uint8_t* stream, uint32_t begin, uint32_t end, int64_t needed, int64_t total,
            uint32_t* starts) {
    stream_ = stream, end_ = end, faults_[0] = 0;
    starts[0] = begin;
    Cursor own{begin, 0, starts + 1};
    while (own.out <= starts + needed && own.position < end) {
      const int64_t found = own.out - 1 - starts;
      const int64_t ahead = int64_t(end - own.position) * (needed - found) / (total - found);
      if (ahead < kCursors * kShortestShare) break;
      const int64_t rounds = divide_up<int64_t>(ahead, kCursors * kLongestShare);
      own = speculate(own, ahead / rounds / kCursors, starts, needed);
    }
    while (own.out <= starts + needed && own.position < end) step<1>(&own);
    return own.out > starts + needed && starts[needed] <= end && faults_[0] == 0;
  }

 private:
  static constexpr int kStates = 256;  // for each block of a unit: the coefficients passed so far
  static constexpr int kShortestShare = 1500, kLongestShare = 1 << 16;  // in bits, for a cursor
  static constexpr int kOverlap = 512;  // within which a guess has mostly fallen into step
  static constexpr Skip kEmptyTable[kSkipEntries] = {};

  struct Cursor {
    uint64_t position, state;
    uint32_t* out;  // for the end of the present block
  };

  void define_states(int block, const SkipTables& tables) {
    const int first = block * kStates, next = (block + 1) % blocks_per_unit_ * kStates;
    const auto define = [&](int from, int to, const Skip* table, bool ends) {
      for (int state = first + from; state < first + to; ++state)
        tables_[state] = table, successors_[state] = ends ? next : state, ends_[state] = ends;
    };
    define(0, 1, tables.dc_and_acs, false);
    define(1, kCoefficients - kReach, tables.acs, false);
    define(kCoefficients - kReach, kCoefficients, tables.one_ac, false);
    define(kCoefficients, kCoefficients + 1, kEmptyTable, true);
    define(kCoefficients + 1, kCoefficients + 16, kEmptyTable, false);
    define(kEnded, kEnded + kCoefficients, kEmptyTable, true);
  }

  // A cursor stays where it is for the rest of a step, once its block ends or a code is too long.
  // So the look-ups need no branch, and only two registers: the window, and the state above the
  // bits taken, to which an entry is added whole.
  template <int kCount>
  TV_INLINE void step(Cursor* cursors) {
    uint64_t windows[kCount];
    uint32_t sums[kCount];
    TV_UNROLL
    for (int j = 0; j < kCount; ++j)
      windows[j] = peek(stream_, cursors[j].position), sums[j] = cursors[j].state << 8;
    TV_UNROLL
    for (int i = 0; i < kLookUps; ++i) {
      TV_UNROLL
      for (int j = 0; j < kCount; ++j) {
        const uint32_t skip =
            load<uint16_t>(tables_[sums[j] >> 8] + (windows[j] >> (64 - kSkipBits)));
        sums[j] += skip, windows[j] <<= skip % 64;
      }
    }
    TV_UNROLL
    for (int j = 0; j < kCount; ++j) {
      Cursor& cursor = cursors[j];
      if (__builtin_expect(uint8_t(sums[j]) == 0, false))
        sums[j] = slow_step(j, cursor.position, sums[j] >> 8);
      *cursor.out = cursor.position += uint8_t(sums[j]);
      cursor.out += ends_[sums[j] >> 8], cursor.state = successors_[sums[j] >> 8];
    }
  }

  // Returns the new state above the bits taken. After a fault it goes on to the next block.
  __attribute__((noinline)) uint32_t slow_step(int cursor, uint32_t position, uint32_t state) {
    const uint32_t block = state / kStates, passed = state % kStates;
    const Skip skip = Skip::of(codes_[block][passed > 0]->find(peek(stream_, position)));
    if (skip.bits > 0 && passed < kCoefficients) return (state + skip.advance) << 8 | skip.bits;
    // The last byte's padding is no code. A block that takes it for one ends too late.
    if (position + 8 <= end_) faults_[cursor] = position + 1;
    return (block * kStates + kCoefficients) << 8 | kLongestCode;
  }

  Cursor speculate(Cursor a, uint64_t share, uint32_t* starts, int64_t needed) {
    const uint64_t goal = a.position + share + kOverlap;
    uint32_t* const known = a.out;
    Cursor cursors[kCursors] = {a};
    for (int j = 1; j < kCursors; ++j)
      cursors[j] = {a.position + j * share, 0, guesses_[j - 1]}, faults_[j] = 0;
    for (int steps = 0; steps < kMostSteps; steps += kBatch) {
      _Pragma("GCC unroll 1") for (int i = 0; i < kBatch; ++i) step<kCursors>(cursors);
      bool any_ended = false, all_overlap = true;
      for (int j = 0; j < kCursors; ++j) {
        any_ended |= cursors[j].position >= end_;
        all_overlap &= j + 1 == kCursors || cursors[j].position > goal + j * share;
      }
      if (any_ended || all_overlap) break;
    }
    a = cursors[0];
    for (int j = 1; j < kCursors; ++j) {
      // Guess i says where block i + 1 of a unit starts. What came before a fault is worthless.
      const uint32_t *const guesses = guesses_[j - 1], *const last = cursors[j].out;
      const uint32_t* guess = std::lower_bound(guesses, last, faults_[j]);
      uint32_t* start = guess < last ? std::lower_bound(known, a.out, *guess) : a.out;
      while (guess < last && start <= starts + needed) {
        while (start >= a.out && a.position < end_) step<1>(&a);
        if (start >= a.out) break;
        if (*start == *guess && (start - starts - (guess + 1 - guesses)) % blocks_per_unit_ == 0) {
          a = {cursors[j].position, cursors[j].state, std::copy(guess, last, start)};
          break;
        }
        *start < *guess ? void(++start) : void(++guess);
      }
    }
    return a;
  }

  // For each state: its table, the state in which the next step begins, and whether a block ended.
  const Skip* tables_[6 * kStates];
  uint16_t successors_[6 * kStates];
  uint8_t ends_[6 * kStates];
  const uint8_t* stream_;
  uint64_t end_;
  // For each cursor: just past the last bits that made no sense, or 0.
  uint32_t faults_[kCursors];
  int blocks_per_unit_;
  const Code* codes_[6][2];
  SkipTables built_[3];
  uint32_t guesses_[kCursors - 1][kSpareBlocks];
};

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
