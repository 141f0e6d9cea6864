// Turns uniform numbers into the random box of a resized crop or of an erasure.
#pragma once

#include "lane.h"

namespace tvcuda {

struct Box {
  int32_t top, left, height, width;
};

// Two uniform numbers seed the attempts at a shape, of which most are never made. Two give the
// place.
constexpr int kBoxAttempts = 10, kBoxUniforms = 4;

// Steele, Lea and Flood's SplitMix64.
TV_INLINE uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

struct BoxDistribution {
  double least_area, most_area;  // as a share of the image
  double narrowest, widest, log_narrowest, log_widest;
  bool erases;  // such a box may be empty but never spans the image, and a crop is the reverse

  TV_INLINE Box draw(const float* uniforms, int height, int width) const {
    const int margin = erases;
    uint64_t state =
        uint64_t(bit_cast<uint32_t>(uniforms[0])) << 32 | bit_cast<uint32_t>(uniforms[1]);
    for (int i = 0; i < kBoxAttempts; ++i) {
      const uint64_t bits = next_random(state);
      const double area = between(least_area, most_area, bits) * height * width;
      const double ratio = expf(between(log_narrowest, log_widest, bits >> 32));
      const double rows = rint(sqrt(area / ratio)), columns = rint(sqrt(area * ratio));
      if (rows + margin > 0 && rows + margin <= height && columns + margin > 0 &&
          columns + margin <= width) {
        const float* place = uniforms + 2;
        return {below(height - rows + 1, place[0]), below(width - columns + 1, place[1]), int(rows),
                int(columns)};
      }
    }
    if (erases) return {};
    // The largest central box whose shape is allowed.
    const double shape = double(width) / height;
    const int rows = shape < narrowest ? within(width / narrowest, height) : height;
    const int columns = shape > widest ? within(height * widest, width) : width;
    return {(height - rows) / 2, (width - columns) / 2, rows, columns};
  }

 private:
  static TV_INLINE double between(double low, double high, uint32_t bits) {
    return low + (high - low) * bits * 0x1p-32;
  }

  static TV_INLINE int below(double end, float uniform) {
    return uniform > 0 ? lesser(end * uniform, end - 1) : 0;
  }

  static TV_INLINE int within(double length, int side) {
    return length > 1 ? lesser<double>(rint(length), side) : 1;
  }
};

}  // namespace tvcuda
