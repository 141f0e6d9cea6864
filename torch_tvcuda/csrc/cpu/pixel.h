// The pixel family's loop: runs a program over runs of elements, a register tile at a time.
#pragma once

#include "power.h"
#include "reader.h"
#include "rgb.h"

namespace tvcuda::cpu {
namespace {

class PixelProgram {
 public:
  PixelProgram(const Program& program, RunLayout layout)
      : period_(layout.pixel),
        mixes_(layout.planes * layout.pixel == 3 && program.mixes()),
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

  int steps() const { return steps_.size(); }
  // How many runs go through at once.
  int planes() const { return mixes_ && period_ == 1 ? 3 : 1; }

  // The runs are those from `plane` on. Each starts on a pixel, and `in` may be `out`.
  template <class In>
  void run(const Storage<In>* const* in, Dtype out_dtype, void* const* out, int64_t count,
           int plane) const {
    with_type(out_dtype, [&]<class Out>(Out) {
      if (mixes_) return run<In, Out, true>(in, out, count, 0, out_dtype);
      run<In, Out, false>(in, out, count, plane, out_dtype);
    });
  }

 private:
  static constexpr int kTile = 8, kTileElements = kTile * kLanes;
  static constexpr int kRgbTile = 4;

  // The last elements go through a whole tile on the stack.
  template <class In, class Out, bool kMixes>
  void run(const Storage<In>* const* runs_in, void* const* runs_out, int64_t count, int channel,
           Dtype out_dtype) const {
    const int runs = planes(), length = kMixes ? kRgbTile * kLanes * period_ : kTileElements;
    const int advance = kMixes ? 0 : length % period_,
              spare = kMixes && period_ > 1 ? kRgbOverhang : 0;
    Storage<In> last_in[3 * kRgbTile * kLanes + kRgbOverhang];
    Storage<Out> last_out[3 * kRgbTile * kLanes];
    for (int64_t done = 0; done < count; done += length) {
      const bool whole = done + length + spare <= count;
      const int64_t rest = lesser<int64_t>(count - done, length);
      const Storage<In>* in[3];
      Storage<Out>* out[3];
      if (!whole) std::fill(std::begin(last_in), std::end(last_in), 0);
      TV_UNROLL
      for (int i = 0; i < (kMixes ? 3 : 1); ++i) {
        const int index = i < runs ? i : 0;
        in[i] = whole ? runs_in[index] + done : last_in + index * length;
        out[i] =
            whole ? static_cast<Storage<Out>*>(runs_out[index]) + done : last_out + index * length;
        if (!whole) memcpy(last_in + index * length, runs_in[index] + done, rest * sizeof(In));
      }
      if constexpr (kMixes) {
        run_rgb_tile<In, Out>(in, out, out_dtype);
      } else {
        run_tile<In, Out>(in[0], out[0], channel, out_dtype);
        if (advance) channel += channel + advance < period_ ? advance : advance - period_;
      }
      for (int i = 0; !whole && i < runs; ++i) {
        memcpy(static_cast<Storage<Out>*>(runs_out[i]) + done, out[i], rest * sizeof(Out));
      }
    }
  }

  // `operand_of(operands, i)` is for tile[i]. Storing does the last step's rounding, if it can.
  template <bool kRgb, int kCount, class Operands>
  TV_INLINE void apply(Floats (&tile)[kCount], int channel, Dtype out_dtype,
                       Operands operand_of) const {
    const float* operands = operands_.data() + channel;
    for (const Step& step : steps_) {
      step.apply<kRgb>(tile, [&](int i) TV_INLINE_LAMBDA { return operand_of(operands, i); });
      if (&step != &steps_.back() || step.dtype != out_dtype) round_tile(step.dtype, tile);
      operands += pitch_;
    }
  }

  // Every kStride-th vector of `tile`, four at a time.
  template <class Out, int kStride>
  static TV_INLINE void store_four(Storage<Out>* out, const Floats* tile) {
    Ints bits[4];
    TV_UNROLL
    for (int i = 0; i < 4; ++i) bits[i] = Ints(encode<Out>(tile[i * kStride]));
    if (sizeof(Out) == 1) return store(out, saturate_to_bytes(bits));
    TV_UNROLL
    for (int i = 0; i < 4; ++i) store_bits(out + i * kLanes, Bits(bits[i]));
  }

  template <class In, class Out>
  TV_INLINE void run_tile(const Storage<In>* in, Storage<Out>* out, int channel,
                          Dtype out_dtype) const {
    Floats tile[kTile];
    TV_UNROLL
    for (int i = 0; i < kTile; ++i) tile[i] = decode<In, Floats>(load_bits(in + i * kLanes));
    const bool interleaved = period_ > 1;
    apply<false>(tile, channel, out_dtype, [&](const float* operands, int i) TV_INLINE_LAMBDA {
      return interleaved ? load<Floats>(operands + i * kLanes) : broadcast(*operands);
    });
    TV_UNROLL
    for (int i = 0; i < kTile; i += 4) store_four<Out, 1>(out + i * kLanes, tile + i);
  }

  template <class In, class Out>
  TV_INLINE void run_rgb_tile(const Storage<In>* const (&in)[3], Storage<Out>* const (&out)[3],
                              Dtype out_dtype) const {
    Floats tile[3 * kRgbTile];
    const bool interleaved = period_ > 1;
    TV_UNROLL
    for (int i = 0; i < kRgbTile; ++i) {
      const Rgb<Floats> pixels = decode_rgb<In>(load_pixels(in, interleaved, i * kLanes));
      tile[3 * i] = pixels.r, tile[3 * i + 1] = pixels.g, tile[3 * i + 2] = pixels.b;
    }
    apply<true>(tile, 0, out_dtype, [&](const float* operands, int i) TV_INLINE_LAMBDA {
      return broadcast(operands[i % 3]);
    });
    if (!interleaved) {
      TV_UNROLL
      for (int c = 0; c < 3; ++c) store_four<Out, 3>(out[c], tile + c);
      return;
    }
    TV_UNROLL
    for (int i = 0; i < 3 * kRgbTile; i += 3) {
      store_rgb(out[0] + i * kLanes,
                {encode<Out>(tile[i]), encode<Out>(tile[i + 1]), encode<Out>(tile[i + 2])});
    }
  }

  int period_;
  bool mixes_;
  int pitch_;
  Scratch<float> operands_;
  std::vector<Step> steps_;
};

}  // namespace
}  // namespace tvcuda::cpu
