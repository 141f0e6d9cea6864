// A program's first steps, as far as they take each uint8 level to another on its own, as a table.
#pragma once

#include "pixel.h"

namespace tvcuda::cpu {
namespace {

class LevelTable {
 public:
  LevelTable(Program program, RunLayout layout, Dtype source) : period_(layout.pixel) {
    // Steps through floats are worth a table only where looking up is quick.
    const bool is_quick = kWindowBytes == 64 && (period_ == 1 || period_ == 3);
    for (int s = 0; source == Dtype::UInt8 && s < program.steps && !program[s].mixes(); ++s) {
      if (program[s].is_integer())
        steps_ = s + 1;
      else if (!is_quick)
        break;
    }
    // AVX2 looks a vector up in 64 instructions, which is more than one light step takes.
    if (kBytes == 32 && steps_ == 1 && is_light(program[0].opcode)) steps_ = 0;
    if (steps_ == 0) return;
    program.steps = steps_;
    const int channels = layout.planes * layout.pixel;
    const PixelProgram steps(program, RunLayout(channels, kLevels, false), Dtype::UInt8);
    levels_.resize(channels * kLevels);
    for (int c = 0; c < channels; ++c) {
      uint8_t* levels = &levels_[c * kLevels];
      for (int level = 0; level < kLevels; ++level) levels[level] = level;
      void* out = levels;
      steps.run<uint8_t>(&levels, &out, kLevels, c);
    }
    if (std::equal(levels_.begin() + kLevels, levels_.end(), levels_.begin())) period_ = 1;
  }

  int steps() const { return steps_; }

  // `in` starts on a pixel, and may be `out`.
  void run(const uint8_t* in, uint8_t* out, int64_t count, int plane) const {
    const uint8_t* levels = &levels_[plane * kLevels];
    const int period = period_;
    int64_t i = 0;
    if (period == 1) {
      // No store can reach a copy, so it may stay in registers. Loading it would wait for those
      // stores.
      uint8_t own[kLevels];
      memcpy(own, levels, kLevels);
      for (; i + kBytes <= count; i += kBytes) store(out + i, look_up(own, load<Bytes>(in + i)));
      if (i > 0 && in != out)
        return store(out + count - kBytes, look_up(levels, load<Bytes>(in + count - kBytes)));
    } else if (period == 3) {
      for (; kWindowBytes == 64 && i + 3 * kBytes <= count; i += 3 * kBytes) {
        TV_UNROLL
        for (int v = 0; v < 3; ++v) {
          const Bytes own = load<Bytes>(in + i + v * kBytes),
                      channel = (byte_numbers() + uint8_t(v * kBytes)) % 3;
          store(out + i + v * kBytes, channel == 0   ? look_up(levels, own)
                                      : channel == 1 ? look_up(levels + kLevels, own)
                                                     : look_up(levels + 2 * kLevels, own));
        }
      }
      for (; i < count; i += 3) {
        const uint8_t r = in[i], g = in[i + 1], b = in[i + 2];
        out[i] = levels[r], out[i + 1] = levels[kLevels + g], out[i + 2] = levels[2 * kLevels + b];
      }
    }
    for (; i < count; i += period) {
      for (int c = 0; c < period; ++c) out[i + c] = levels[c * kLevels + in[i + c]];
    }
  }

 private:
  static bool is_light(Opcode opcode) {
    return opcode == Opcode::Brightness || opcode == Opcode::Contrast || opcode == Opcode::Invert ||
           opcode == Opcode::Solarize || opcode == Opcode::PillowBrightness ||
           opcode == Opcode::PillowContrast;
  }

  int steps_ = 0, period_;
  std::vector<uint8_t> levels_;
};

}  // namespace
}  // namespace tvcuda::cpu
