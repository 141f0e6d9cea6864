// A Huffman code, and what its symbols do to a block.
#pragma once

#include "../vectors.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

constexpr int kCoefficients = 64, kLongestCode = 16;
constexpr int kLongestSymbol = kLongestCode + 11;  // in bits, with its value

// At least 57 bits from a position in the stream, the first of them highest.
TV_INLINE uint64_t peek(const uint8_t* stream, uint64_t position) {
  return __builtin_bswap64(load<uint64_t>(stream + position / 8)) << position % 8;
}

// The value in the bits of `mask`. It is negative if the first of them is 0.
TV_INLINE int signed_value(uint32_t bits, int mask) {
  const int raw = bits & mask;
  return raw - (mask & (2 * raw - mask) >> 31);
}

struct Symbol {
  int length;      // of its code; 0 if no encoder of 8-bit images writes these bits
  int value_bits;  // that follow the code
  int advance;     // in coefficients; 0 ends the block

  int bits() const { return length + value_bits; }
};

class Code {
 public:
  // Returns the bytes that it has taken of a DHT segment, or 0 if libjpeg might refuse them.
  int read(const uint8_t* table, int64_t size, bool is_dc) {
    if (size < kLongestCode) return 0;
    int count = 0;
    for (int length = 1, code = 0; length <= kLongestCode; ++length, code *= 2) {
      const int added = table[length - 1];
      offsets_[length - 1] = count - code;
      ends_[length - 1] = count += added, code += added;
      if (code >= 1 << length) return 0;
      limits_[length - 1] = code << (kLongestCode - length);
    }
    if (count == 0 || count > lesser<int64_t>(size - kLongestCode, sizeof symbols_)) return 0;
    memcpy(symbols_, table + kLongestCode, count);
    if (is_dc && *std::max_element(symbols_, symbols_ + count) > 15) return 0;
    is_dc_ = is_dc, is_defined_ = true;
    return kLongestCode + count;
  }

  bool is_defined() const { return is_defined_; }

  Symbol find(uint64_t window) const {
    const uint16_t first = window >> (64 - kLongestCode);
    int16_t shorter = 0;
    TV_VECTORISE
    for (int i = 0; i < kLongestCode; ++i) shorter += first >= limits_[i];
    if (shorter == kLongestCode) return {};
    return symbol(offsets_[shorter] + (first >> (kLongestCode - 1 - shorter)), shorter + 1);
  }

  // Visits each symbol of up to `longest` bits with its code, in the order of the codes.
  template <class Visitor>
  TV_INLINE void each(int longest, Visitor visit) const {
    for (int length = 1, i = 0; length <= longest; ++length) {
      for (; i < ends_[length - 1]; ++i) visit(symbol(i, length), i - offsets_[length - 1], length);
    }
  }

 private:
  Symbol symbol(int index, int length) const {
    const int zeros = symbols_[index] / 16, bits = symbols_[index] % 16;
    const bool is_usual = is_dc_ ? bits <= 11 : bits > 0 ? bits <= 10 : zeros == 0 || zeros == 15;
    if (!is_usual) return {};
    return {length, bits, is_dc_ || bits + zeros > 0 ? zeros + 1 : 0};
  }

  bool is_dc_, is_defined_ = false;
  // For each length: where its symbols end, what turns a code into an index, and the first 16 bits
  // that start a longer code.
  int ends_[kLongestCode], offsets_[kLongestCode];
  uint16_t limits_[kLongestCode];
  uint8_t symbols_[256];
};

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
