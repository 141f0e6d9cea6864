// The pixel family's loop: runs a program over runs of elements, a register tile at a time.
#pragma once

#include "power.h"
#include "reader.h"
#include "rgb.h"

namespace tvcuda::cpu {
namespace {

class PixelProgram {
 public:
  // With `split_into` planes, interleaved RGB goes in and those planes come out.
  PixelProgram(const Program& program, RunLayout layout, Dtype target, int split_into = 0)
      : target_(target),
        period_(layout.pixel),
        split_into_(split_into),
        mixes_(split_into || (layout.planes * layout.pixel == 3 && program.mixes())),
        pitch_(period_ > 1 ? period_ * kLanes + kTileElements : layout.planes),
        operands_(int64_t(program.steps) * pitch_) {
    const int channels = layout.planes * layout.pixel;
    steps_.reserve(program.steps);
    for (int s = 0; s < program.steps; ++s) {
      steps_.push_back(program[s]);
      // Interleaved operands repeat, so that a tile can load whole vectors of them at any phase.
      float* operands = &operands_[s * pitch_];
      for (int c = 0; c < channels; ++c) operands[c] = steps_[s].operand(c);
      for (int i = channels; i < pitch_; ++i) operands[i] = operands[i - channels];
    }
    if (steps_.empty() || steps_.back().dtype != target) return;
    // A store rounds anyway, and packing bytes also clamps.
    saturates_ = steps_.back().clamps() && target == Dtype::UInt8;
    if (saturates_ || !steps_.back().clamps()) settled_by_store_ = &steps_.back();
  }

  int steps() const { return steps_.size(); }
  // How many runs go through at once.
  int planes() const { return mixes_ && period_ == 1 ? 3 : 1; }

  // The runs are those from `plane` on. Each starts on a pixel, and `in` may be `out`.
  template <class In>
  void run(const Storage<In>* const* in, void* const* out, int64_t count, int plane) const {
    with_type(target_, [&]<class Out>(Out) {
      if (mixes_) return run<In, Out, true>(in, out, count, 0);
      run<In, Out, false>(in, out, count, plane);
    });
  }

 private:
  static constexpr int kTile = 8, kTileElements = kTile * kLanes;
  static constexpr int kRgbTile = 4;

  // The last elements go through a whole tile on the stack.
  template <class In, class Out, bool kMixes>
  void run(const Storage<In>* const* runs_in, void* const* runs_out, int64_t count,
           int channel) const {
    const int runs = planes(), length = kMixes ? kRgbTile * kLanes * period_ : kTileElements;
    const int overhang = kMixes && period_ > 1 ? kRgbOverhang : 0;
    const Storage<In>* in[3];
    Storage<Out>* out[3];
    const int outputs = split_into_ ? split_into_ : runs, ratio = split_into_ ? 3 : 1;
    for (int i = 0; i < 3; ++i)
      in[i] = runs_in[i % runs], out[i] = static_cast<Storage<Out>*>(runs_out[i % outputs]);
    int64_t done = greater<int64_t>(count - overhang, 0) / length * length;
    channel = run_tiles<In, Out, kMixes>(in, out, done, channel);
    for (; done < count; done += length) {
      Storage<In> last_in[3 * kRgbTile * kLanes + kRgbOverhang] = {};
      Storage<Out> last_out[3 * kRgbTile * kLanes];
      const int rest = lesser<int64_t>(count - done, length), pitch = runs > 1 ? length : 0;
      const int out_pitch = split_into_ ? length / 3 : pitch;
      for (int i = 0; i < runs; ++i) memcpy(last_in + i * pitch, in[i] + done, rest * sizeof(In));
      run_tiles<In, Out, kMixes>({last_in, last_in + pitch, last_in + 2 * pitch},
                                 {last_out, last_out + out_pitch, last_out + 2 * out_pitch}, length,
                                 channel);
      for (int i = 0; i < outputs; ++i)
        memcpy(out[i] + done / ratio, last_out + i * out_pitch, rest / ratio * sizeof(Out));
    }
  }

  // `channel` indexes the operands. Returns the index for the next element.
  template <class In, class Out, bool kMixes>
  __attribute__((noinline)) int run_tiles(const Storage<In>* const (&in)[3],
                                          Storage<Out>* const (&out)[3], int64_t count,
                                          int channel) const {
    const int period = period_, cycle = period * kLanes,
              advance = period > 1 ? kTileElements % cycle : 0;
    const Storage<In>*const r = in[0], *const g = in[1], *const b = in[2];
    Storage<Out>*const x = out[0], *const y = out[1], *const z = out[2];
    for (int64_t i = 0; i < count; i += kMixes ? kRgbTile * kLanes * period : kTileElements) {
      if constexpr (kMixes) {
        const int64_t o = split_into_ ? i / 3 : i;
        run_rgb_tile<In, Out>({r + i, g + i, b + i}, {x + o, y + o, z + o});
      } else {
        run_tile<In, Out>(r + i, x + i, channel);
        if (advance) channel += channel + advance < cycle ? advance : advance - cycle;
      }
    }
    return channel;
  }

  // `operand_of(operands, i)` is for tile[i].
  template <bool kRgb, int kCount, class Operands>
  TV_INLINE void apply(Floats (&tile)[kCount], int channel, Operands operand_of) const {
    const float* operands = operands_.data() + channel;
    for (const Step& step : steps_) {
      step.apply<kRgb>(tile, [&](int i) TV_INLINE_LAMBDA { return operand_of(operands, i); });
      if (&step != settled_by_store_) step.settle(tile);
      operands += pitch_;
    }
  }

  template <class Out, int kCount>
  TV_INLINE void encode_tile(const Floats (&tile)[kCount], Bits (&bits)[kCount]) const {
    if (sizeof(Out) == 1 && saturates_) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i)
        bits[i] = Native<Floats>::truncate(lesser(tile[i], broadcast(255)));
    } else {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<Out>(tile[i]);
    }
  }

  // Four vectors that lie kStride apart.
  template <int kStride, class Element>
  static TV_INLINE void store_four(Element* out, const Bits* bits) {
    const Ints four[4] = {Ints(bits[0]), Ints(bits[kStride]), Ints(bits[2 * kStride]),
                          Ints(bits[3 * kStride])};
    if (sizeof(Element) == 1) return store(out, saturate_to_bytes(four));
    TV_UNROLL
    for (int i = 0; i < 4; ++i) store_bits(out + i * kLanes, Bits(four[i]));
  }

  template <class In, class Out>
  TV_INLINE void run_tile(const Storage<In>* in, Storage<Out>* out, int channel) const {
    Floats tile[kTile];
    TV_UNROLL
    for (int i = 0; i < kTile; ++i) tile[i] = decode<In, Floats>(load_bits(in + i * kLanes));
    if (period_ > 1) {
      apply<false>(tile, channel, [&](const float* operands, int i) TV_INLINE_LAMBDA {
        return load<Floats>(operands + i * kLanes);
      });
    } else {
      apply<false>(tile, channel, [&](const float* operands, int) TV_INLINE_LAMBDA {
        return broadcast(*operands);
      });
    }
    Bits bits[kTile];
    encode_tile<Out>(tile, bits);
    TV_UNROLL
    for (int i = 0; i < kTile; i += 4) store_four<1>(out + i * kLanes, bits + i);
  }

  template <class In, class Out>
  TV_INLINE void run_rgb_tile(const Storage<In>* const (&in)[3],
                              Storage<Out>* const (&out)[3]) const {
    Floats tile[3 * kRgbTile];
    const bool interleaved = period_ > 1;
    TV_UNROLL
    for (int i = 0; i < kRgbTile; ++i) {
      const Rgb<Floats> pixels = decode_rgb<In>(load_pixels(in, interleaved, i * kLanes));
      tile[3 * i] = pixels.r, tile[3 * i + 1] = pixels.g, tile[3 * i + 2] = pixels.b;
    }
    apply<true>(tile, 0, [&](const float* operands, int i) TV_INLINE_LAMBDA {
      return broadcast(operands[i % 3]);
    });
    Bits bits[3 * kRgbTile];
    encode_tile<Out>(tile, bits);
    if (split_into_ == 1) return store_four<3>(out[0], bits);
    if (!interleaved || split_into_) {
      TV_UNROLL
      for (int c = 0; c < 3; ++c) store_four<3>(out[c], bits + c);
      return;
    }
    TV_UNROLL
    for (int i = 0; i < 3 * kRgbTile; i += 3) {
      store_rgb(out[0] + i * kLanes, {bits[i], bits[i + 1], bits[i + 2]});
    }
  }

  Dtype target_;
  int period_, split_into_;
  bool mixes_;
  int pitch_;
  Scratch<float> operands_;
  std::vector<Step> steps_;
  const Step* settled_by_store_ = nullptr;
  bool saturates_ = false;
};

}  // namespace
}  // namespace tvcuda::cpu
