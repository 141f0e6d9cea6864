// What floating-point arithmetic and conversions share.
#pragma once

#include <cfenv>
#include <cmath>

#include "halves.h"
#include "warp.h"

namespace machine {

constexpr float kNan = std::bit_cast<float>(0x7fffffff);  // the only one that arithmetic makes

inline float flushed(float x) { return std::fabs(x) < 0x1p-126f ? std::copysign(0.f, x) : x; }

inline Lanes<float> flushed(const Lanes<float>& x, bool flushes) {
  return flushes ? each([&](int i) { return flushed(x[i]); }) : x;
}

inline float from_16_bits(uint32_t bits, bool is_brain) {
  return is_brain ? std::bit_cast<float>(bits << 16) : from_half(bits);
}

inline uint32_t to_16_bits(double x, bool is_brain) { return is_brain ? narrow<7>(x) : to_half(x); }

// Runs `step` in the instruction's rounding mode.
inline Step rounded(Decoder& in, Step step) {
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int mode = kModes[in.choose({"RN", "RZ", "RM", "RP"}, 0)];
  if (mode == FE_TONEAREST) return step;
  return [=](Warp& w) {
    struct Restorer {
      ~Restorer() { fesetround(FE_TONEAREST); }
    } restorer;
    fesetround(mode);
    step(w);
  };
}

}  // namespace machine
