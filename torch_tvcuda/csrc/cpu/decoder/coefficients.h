// Decodes the AC coefficients of blocks whose starts are known.
//
// Four cursors run interleaved, and each takes the next block when it has finished one, without a
// branch. A look-up gives up to two coefficients.
#pragma once

#include "code.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

// An odd number of cache lines, so that the rows do not compete for a few sets of the cache.
constexpr int kBatchBlocks = 96;

// A cursor goes on for the rest of its step after its block has ended, into the spare rows.
struct alignas(64) Coefficients {
  static constexpr int kLookUps = 3, kRowBytes = 2 * kBatchBlocks;
  // A row for each coefficient in zigzag order, and a column for each block.
  int16_t rows[kCoefficients + kLookUps * (kCoefficients + 16)][kBatchBlocks];
};

class AcDecoder {
 public:
  static constexpr int kCursors = 4;

  struct Task {
    uint64_t position;
    uintptr_t place;  // of the last coefficient that was written
  };

  explicit AcDecoder(const Code& code) : code_(code) {
    uint64_t singles[kEntries] = {};
    uint8_t needs[kEntries];  // how many bits of its index decide an entry
    memset(needs, kIndexBits, kEntries);
    code.each(kIndexBits, [&](Symbol symbol, int number, int) TV_INLINE_LAMBDA {
      const int has_sign = symbol.value_bits > 0, known = symbol.length + has_sign;
      if (symbol.length == 0 || known > kIndexBits || symbol.bits() > kMostBits) return;
      for (int sign = 0; sign <= has_sign; ++sign) {
        const int first = (number << has_sign | sign) << (kIndexBits - known);
        const int count = 1 << (kIndexBits - known);
        std::fill_n(singles + first, count, bit_cast<uint64_t>(single(symbol, number, sign)));
        std::fill_n(needs + first, count, known);
      }
    });
    memcpy(entries_, singles, sizeof singles);
    code.each(kIndexBits - 1, [&](Symbol symbol, int number, int) TV_INLINE_LAMBDA {
      const int taken = symbol.bits(), rest = kIndexBits - taken, values = 1 << symbol.value_bits;
      if (symbol.advance == 0 || rest < 1 || symbol.value_bits > 7) return;
      const uint16_t offset = symbol.advance * kRowBytes;
      for (int i = 0; i < 1 << rest; ++i) {
        const Entry next = bit_cast<Entry>(singles[i << taken]);
        if (needs[i << taken] > rest || taken + next.bits > kMostBits) continue;
        for (int prefix = number * values; prefix < (number + 1) * values; ++prefix) {
          entries_[prefix << rest | i] = {uint8_t(taken + next.bits),
                                          int8_t(signed_value(prefix, values - 1)), offset,
                                          uint16_t(offset + next.offset),
                                          uint16_t(next.bias - (uint32_t(prefix) << next.bits))};
        }
      }
    });
  }

  // Rows 1 to 63 must be zeros, and `tasks` must have room for kCursors more.
  void decode(const uint8_t* stream, Task* tasks, int count, Coefficients& out) const {
    const uintptr_t last = uintptr_t(out.rows[kCoefficients - 1]);
    std::fill_n(tasks + count, kCursors, Task{0, last});
    Task cursors[kCursors] = {tasks[0], tasks[1], tasks[2], tasks[3]};
    const Task *next = tasks + kCursors, *const end = tasks + count;
    do {
      next = lesser(next, end);
      step(stream, cursors);
      TV_UNROLL
      for (Task& cursor : cursors) {
        // As a branch, this would be mispredicted once for each block.
        const Task waiting = *next;
        const uint64_t is_done = unknown(-uint64_t(cursor.place >= last));
        cursor.position ^= (cursor.position ^ waiting.position) & is_done;
        cursor.place ^= (cursor.place ^ waiting.place) & is_done;
        next -= int64_t(is_done);
      }
    } while (next < end || std::min({cursors[0].place, cursors[1].place, cursors[2].place,
                                     cursors[3].place}) < last);
  }

 private:
  static constexpr int kIndexBits = 11, kEntries = 1 << kIndexBits;
  static constexpr int kMostBits = 57 / Coefficients::kLookUps, kRowBytes = Coefficients::kRowBytes;

  // An early coefficient, if there is one, and then another, whose value is the entry's bits plus
  // `bias`. The offsets count from the coefficient before both.
  struct alignas(8) Entry {
    uint8_t bits;  // or 0 if the symbol is too long or invalid
    int8_t early_value;
    uint16_t early_offset, offset, bias;
  };

  static TV_INLINE uint64_t unknown(uint64_t value) {
    asm("" : "+r"(value));
    return value;
  }

  static Entry single(Symbol symbol, int number, bool is_positive) {
    const uint16_t offset = (symbol.advance > 0 ? symbol.advance : kCoefficients) * kRowBytes;
    const int mask = (1 << symbol.value_bits) - 1;
    return {uint8_t(symbol.bits()), 0, offset, offset,
            uint16_t(-(number << symbol.value_bits) - (is_positive ? 0 : mask))};
  }

  // Only a cursor that has passed its block's end meets an invalid code.
  __attribute__((noinline)) Entry slow_entry(uint64_t window) const {
    Symbol symbol = code_.find(window);
    symbol.length = greater(symbol.length, 1);
    return single(symbol, window >> (64 - symbol.length), window << symbol.length >> 63);
  }

  // A window's lowest bit is set, so that the zeros shifted in below it count the bits taken.
  TV_INLINE void step(const uint8_t* stream, Task (&cursors)[kCursors]) const {
    uint64_t windows[kCursors];
    const auto fill = [&](int j)
                          TV_INLINE_LAMBDA { windows[j] = peek(stream, cursors[j].position) | 1; };
    const auto catch_up = [&](int j) TV_INLINE_LAMBDA {
      cursors[j].position += __builtin_ctzll(windows[j]);
    };
    const auto take = [&](int j, const Entry& entry, uint64_t bits) TV_INLINE_LAMBDA {
      store<uint16_t>(reinterpret_cast<void*>(cursors[j].place += entry.offset),
                      (windows[j] >> (-bits & 63)) + entry.bias);
      windows[j] <<= bits;
    };
    TV_UNROLL
    for (int j = 0; j < kCursors; ++j) fill(j);
    TV_UNROLL
    for (int i = 0; i < Coefficients::kLookUps * kCursors; ++i) {
      const int j = i % kCursors;
      const Entry& entry = entries_[windows[j] >> (64 - kIndexBits)];
      if (const uint64_t bits = entry.bits; __builtin_expect(bits > 0, true)) {
        store<int16_t>(reinterpret_cast<void*>(cursors[j].place + entry.early_offset),
                       entry.early_value);
        take(j, entry, bits);
      } else {
        catch_up(j), fill(j);
        const Entry slow = slow_entry(windows[j]);
        take(j, slow, slow.bits);
        catch_up(j), fill(j);
      }
    }
    TV_UNROLL
    for (int j = 0; j < kCursors; ++j) catch_up(j);
  }

  Entry entries_[kEntries];
  const Code& code_;
};

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
