// The pixel family's loop: runs a program over a run of elements, a register tile at a time.
#pragma once

#include "reader.h"

namespace tvcuda::cpu {
namespace {

class PixelProgram {
 public:
  PixelProgram(const Program& program, RunLayout layout)
      : period_(layout.pixel),
        pitch_(period_ > 1 ? period_ + kTileElements : layout.planes),
        operands_(int64_t(program.steps) * pitch_) {
    const int channels = layout.planes * layout.pixel;
    steps_.reserve(program.steps);
    for (int s = 0; s < program.steps; ++s) {
      steps_.push_back(program[s]);
      // Interleaved operands repeat, so that a tile can load them at any phase.
      float* operands = &operands_[s * pitch_];
      for (int c = 0; c < channels; ++c) operands[c] = steps_[s].operand(c);
      for (int i = channels; i < pitch_; ++i) operands[i] = operands[i - channels];
    }
  }

  // `in` starts on a pixel, and may be `out`.
  template <class In>
  void run(const Storage<In>* in, Dtype out_dtype, void* out, int64_t count, int plane) const {
    with_type(out_dtype, [&](auto type) {
      using Out = decltype(type);
      auto* typed = static_cast<Storage<Out>*>(out);
      period_ > 1 ? run<In, Out, true>(in, typed, count, 0)
                  : run<In, Out, false>(in, typed, count, plane);
    });
  }

 private:
  static constexpr int kTile = 8, kTileElements = kTile * kLanes;

  template <class In, class Out, bool kInterleaved>
  void run(const Storage<In>* in, Storage<Out>* out, int64_t count, int channel) const {
    const int advance = kTileElements % period_;
    for (; count >= kTileElements; count -= kTileElements) {
      run_tile<In, Out, kInterleaved, kTile>(in, out, channel);
      in += kTileElements;
      out += kTileElements;
      if (kInterleaved) channel += channel + advance < period_ ? advance : advance - period_;
    }
    if (count == 0) return;
    Storage<In> last_in[kTileElements] = {};
    Storage<Out> last_out[kTileElements];
    memcpy(last_in, in, count * sizeof(In));
    run_tile<In, Out, kInterleaved, kTile>(last_in, last_out, channel);
    memcpy(out, last_out, count * sizeof(Out));
  }

  struct Repeating {
    const float* operands;
    TV_INLINE Floats operator()(int i) const { return load<Floats>(operands + i * kLanes); }
  };

  struct Uniform {
    const float* operands;
    TV_INLINE Floats operator()(int) const { return broadcast(*operands); }
  };

  template <class In, class Out, bool kInterleaved, int kCount>
  TV_INLINE void run_tile(const Storage<In>* in, Storage<Out>* out, int channel) const {
    Floats tile[kCount];
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) tile[i] = decode<In, Floats>(load_bits(in + i * kLanes));
    const float* operands = operands_.data() + channel;
    for (const Step& step : steps_) {
      step.apply(tile, std::conditional_t<kInterleaved, Repeating, Uniform>{operands});
      operands += pitch_;
    }
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) store_bits(out + i * kLanes, encode<Out>(tile[i]));
  }

  int period_, pitch_;
  Scratch<float> operands_;
  std::vector<Step> steps_;
};

}  // namespace
}  // namespace tvcuda::cpu
