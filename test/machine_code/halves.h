// Half precision, for compilers that have no such type.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace machine {

inline float from_half(uint16_t bits) {
  const uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = uint32_t(bits & 0x7fff) << 13;
  const float size = std::bit_cast<float>(rest) * 0x1p112f;
  return std::bit_cast<float>(sign |
                              (size >= 65536 ? rest | 0x7f800000 : std::bit_cast<uint32_t>(size)));
}

// To the nearest, in a format of 16 bits with this many for the fraction.
template <int kFraction>
uint16_t narrow(double value) {
  constexpr int kLeast = 2 - (1 << (14 - kFraction)), kInfinity = 0x7fff >> kFraction << kFraction;
  if (value != value) return 0x7fff;
  const int sign = std::signbit(value) << 15;
  const int own = int(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
  if (own > 1 - kLeast) return sign | kInfinity;
  const int exponent = own < kLeast ? kLeast : own;
  const double scale = std::bit_cast<double>(uint64_t(1023 + kFraction - exponent) << 52);
  return sign | (((exponent - kLeast) << kFraction) + int(std::rint(std::fabs(value) * scale)));
}

inline uint16_t to_half(double value) { return narrow<10>(value); }

}  // namespace machine
