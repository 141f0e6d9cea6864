// The pixel family's loop: runs a program over runs of elements, a register tile at a time.
#pragma once

#include "normalizer.h"
#include "power.h"
#include "reader.h"
#include "rgb.h"

namespace tvcuda::cpu {
namespace {

class PixelProgram {
 public:
  // With `splits`, interleaved RGB goes in and planes come out. With `first_only`, one plane does.
  PixelProgram(const Program& program, RunLayout layout, Dtype target, bool splits = false,
               bool first_only = false)
      : target_(target),
        period_(layout.pixel),
        mixes_(splits || (layout.planes * layout.pixel == 3 && program.mixes())),
        form_{period_ > 1, period_ > 1 && !splits, first_only},
        pitch_(period_ > 1 ? period_ * kLanes + kTileElements : layout.planes),
        operands_(int64_t(program.steps + Normalizer::kTerms) * pitch_) {
    const int channels = layout.planes * layout.pixel;
    steps_.reserve(program.steps);
    for (int s = 0; s < program.steps; ++s) {
      steps_.push_back(program[s]);
      set_operands(s, channels, [&](int c) { return steps_[s].operand(c); });
    }
    Normalizer own[4];
    normalizes_ = kFusesMultiplyAdd && channels <= int(std::size(own));
    for (int c = 0; c < channels && normalizes_; ++c) normalizes_ = own[c].stand_for(steps_, c);
    for (int k = 0; k < Normalizer::kTerms && normalizes_; ++k)
      set_operands(program.steps + k, channels, [&](int c) { return own[c].terms[k]; });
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

  // How RGB comes and goes.
  struct Form {
    bool reads_pixels, writes_pixels, first_only;
  };

  // Interleaved operands repeat, so that a tile can load whole vectors of them at any phase.
  template <class ByChannel>
  void set_operands(int row, int channels, ByChannel operand) {
    float* operands = &operands_[row * pitch_];
    for (int c = 0; c < channels; ++c) operands[c] = operand(c);
    for (int i = channels; i < pitch_; ++i) operands[i] = operands[i - channels];
  }

  // The last elements go through a whole tile: one that overlaps the tile before, or on the stack.
  template <class In, class Out, bool kMixes>
  void run(const Storage<In>* const* runs_in, void* const* runs_out, int64_t count,
           int channel) const {
    const int runs = planes(), length = kMixes ? kRgbTile * kLanes * period_ : kTileElements;
    const int overhang = kMixes && period_ > 1 ? kRgbOverhang : 0;
    const Storage<In>* in[3];
    Storage<Out>* out[3];
    const int outputs = !kMixes || form_.writes_pixels || form_.first_only ? 1 : 3;
    const int ratio = kMixes && form_.reads_pixels && !form_.writes_pixels ? 3 : 1;
    for (int i = 0; i < 3; ++i)
      in[i] = runs_in[i % runs], out[i] = static_cast<Storage<Out>*>(runs_out[i % outputs]);
    int64_t done = greater<int64_t>(count - overhang, 0) / length * length;
    const int first_channel =
        std::exchange(channel, run_tiles<In, Out, kMixes>(in, out, done, channel));
    if (const int64_t x = count - length;
        done < count && x > 0 && overhang == 0 && in[0] != runs_out[0]) {
      run_tiles<In, Out, kMixes>({in[0] + x, in[1] + x, in[2] + x},
                                 {out[0] + x, out[1] + x, out[2] + x}, length,
                                 period_ > 1 ? x % period_ : first_channel);
      return;
    }
    for (; done < count; done += length) {
      Storage<In> last_in[3 * kRgbTile * kLanes + kRgbOverhang] = {};
      Storage<Out> last_out[3 * kRgbTile * kLanes];
      const int rest = lesser<int64_t>(count - done, length), pitch = runs > 1 ? length : 0;
      const int out_pitch = outputs > 1 ? length / ratio : 0;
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
    if constexpr (kMixes) {
      if constexpr (std::is_same_v<In, Out>) {
        if (steps_.empty()) return split(in[0], out, count), 0;
      }
      if constexpr (sizeof(In) == 1 && sizeof(Out) == 1) {
        if (run_alone<Opcode::Grey>(in, out, count) ||
            run_alone<Opcode::Saturation>(in, out, count) ||
            run_alone<Opcode::Permute>(in, out, count))
          return 0;
      }
      run_rgb_tiles<In, Out>(in, out, count, form_, saturates_, [&](auto& tile) TV_INLINE_LAMBDA {
        apply<true, In>(tile, 0, [&](const float* operands, int i) TV_INLINE_LAMBDA {
          return broadcast(operands[i % 3]);
        });
      });
    } else {
      const int cycle = period_ * kLanes, advance = period_ > 1 ? kTileElements % cycle : 0;
      const Storage<In>* const from = in[0];
      Storage<Out>* const to = out[0];
      for (int64_t i = 0; i < count; i += kTileElements) {
        run_tile<In, Out>(from + i, to + i, channel);
        if (advance) channel += channel + advance < cycle ? advance : advance - cycle;
      }
    }
    return channel;
  }

  template <class Element>
  static TV_INLINE void fetch_pixels(Element* const* runs, bool interleaved, int64_t x) {
    constexpr uintptr_t kTileBytes = kRgbTile * kLanes * sizeof(Element);
    TV_UNROLL
    for (int c = 0; c < 3; ++c) {
      const uintptr_t now =
          interleaved ? uintptr_t(runs[0] + 3 * x) + c * kTileBytes : uintptr_t(runs[c] + x);
      TV_UNROLL
      for (uintptr_t byte = 0; byte < kTileBytes; byte += 64) fetch_ahead(now + byte);
    }
  }

  // Moves the bits as they are.
  template <class Element>
  TV_INLINE void split(const Element* in, Element* const (&runs)[3], int64_t count) const {
    Element* const out[3] = {runs[0], runs[1], runs[2]};
    const bool first_only = form_.first_only;
    for (int64_t x = 0; 3 * x < count; x += kRgbTile * kLanes) {
      fetch_pixels(&in, true, x), fetch_pixels(out, false, x);
      Bits bits[3 * kRgbTile];
      TV_UNROLL
      for (int i = 0; i < kRgbTile; ++i) {
        const Rgb<Bits> own = load_rgb(in + 3 * (x + i * kLanes));
        bits[3 * i] = own.r, bits[3 * i + 1] = own.g, bits[3 * i + 2] = own.b;
      }
      store_planes(out, x, first_only, bits);
    }
  }

  template <class Element>
  static TV_INLINE void store_planes(Element* const (&out)[3], int64_t x, bool first_only,
                                     const Bits* bits) {
    store_four<3>(out[0] + x, bits);
    if (!first_only) store_four<3>(out[1] + x, bits + 1), store_four<3>(out[2] + x, bits + 2);
  }

  // Interpreting one light step on bytes takes as long as its arithmetic, so the compiler is told
  // which it is, and the form.
  template <Opcode kOpcode>
  TV_INLINE bool run_alone(const uint8_t* const (&in)[3], uint8_t* const (&out)[3],
                           int64_t count) const {
    if (steps_.size() > 1 || !settled_by_store_ || steps_[0].opcode != kOpcode || steps_[0].as_v1)
      return false;
    Step step = steps_[0];
    step.opcode = kOpcode, step.dtype = Dtype::UInt8, step.as_v1 = false;
    const auto run_in = [&](Form form) TV_INLINE_LAMBDA {
      run_rgb_tiles<uint8_t, uint8_t>(in, out, count, form, true, [&](auto& tile) TV_INLINE_LAMBDA {
        step.apply<true, true>(tile, [&](int) TV_INLINE_LAMBDA { return Floats{}; });
      });
    };
    if (form_.writes_pixels)
      run_in({true, true, false});
    else if (form_.reads_pixels)
      run_in({true, false, form_.first_only});
    else
      run_in({false, false, form_.first_only});
    return true;
  }

  // `operand_of(operands, i)` is for tile[i].
  template <bool kRgb, class In, int kCount, class Operands>
  TV_INLINE void apply(Floats (&tile)[kCount], int channel, Operands operand_of) const {
    const float* operands = operands_.data() + channel;
    if (sizeof(In) == 1 && normalizes_) {
      const float* const terms = operands + steps_.size() * pitch_;
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) {
        tile[i] = Normalizer::apply(
            tile[i], [&](int k) TV_INLINE_LAMBDA { return operand_of(terms + k * pitch_, i); });
      }
      return;
    }
    for (const Step& step : steps_) {
      step.apply<kRgb, sizeof(In) == 1>(
          tile, [&](int i) TV_INLINE_LAMBDA { return operand_of(operands, i); });
      if (&step != settled_by_store_) step.settle(tile);
      operands += pitch_;
    }
  }

  template <class Out, int kCount>
  static TV_INLINE void encode_tile(const Floats (&tile)[kCount], bool saturates,
                                    Bits (&bits)[kCount]) {
    if (sizeof(Out) == 1 && saturates) {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i)
        bits[i] = Native<Floats>::truncate(lesser(tile[i], broadcast(255)));
    } else {
      TV_UNROLL
      for (int i = 0; i < kCount; ++i) bits[i] = encode<Out>(tile[i]);
    }
  }

  template <class In, class Out>
  TV_INLINE void run_tile(const Storage<In>* in, Storage<Out>* out, int channel) const {
    Floats tile[kTile];
    TV_UNROLL
    for (int i = 0; i < kTile; ++i) tile[i] = decode<In, Floats>(load_bits(in + i * kLanes));
    if (period_ > 1) {
      apply<false, In>(tile, channel, [&](const float* operands, int i) TV_INLINE_LAMBDA {
        return load<Floats>(operands + i * kLanes);
      });
    } else {
      apply<false, In>(tile, channel, [&](const float* operands, int) TV_INLINE_LAMBDA {
        return broadcast(*operands);
      });
    }
    Bits bits[kTile];
    encode_tile<Out>(tile, saturates_, bits);
    TV_UNROLL
    for (int i = 0; i < kTile; i += 4) store_four<1>(out + i * kLanes, bits + i);
  }

  template <class In, class Out, class Steps>
  static TV_INLINE void run_rgb_tiles(const Storage<In>* const (&runs_in)[3],
                                      Storage<Out>* const (&runs_out)[3], int64_t count, Form form,
                                      bool saturates, Steps steps) {
    const Storage<In>* const in[3] = {runs_in[0], runs_in[1], runs_in[2]};
    Storage<Out>* const out[3] = {runs_out[0], runs_out[1], runs_out[2]};
    const int64_t pixels = form.reads_pixels ? count / 3 : count;
    for (int64_t x = 0; x < pixels; x += kRgbTile * kLanes) {
      fetch_pixels(in, form.reads_pixels, x), fetch_pixels(out, form.writes_pixels, x);
      Floats tile[3 * kRgbTile];
      TV_UNROLL
      for (int i = 0; i < kRgbTile; ++i) {
        const Rgb<Floats> own = decode_rgb<In>(load_pixels(in, form.reads_pixels, x + i * kLanes));
        tile[3 * i] = own.r, tile[3 * i + 1] = own.g, tile[3 * i + 2] = own.b;
      }
      steps(tile);
      Bits bits[3 * kRgbTile];
      encode_tile<Out>(tile, saturates, bits);
      if (form.writes_pixels) {
        TV_UNROLL
        for (int i = 0; i < 3 * kRgbTile; i += 3)
          store_rgb(out[0] + 3 * x + i * kLanes, {bits[i], bits[i + 1], bits[i + 2]});
        continue;
      }
      store_planes(out, x, form.first_only, bits);
    }
  }

  Dtype target_;
  int period_;
  bool mixes_;
  Form form_;
  int pitch_;
  Scratch<float> operands_;  // a row for each step, and then for each of a Normalizer's terms
  std::vector<Step> steps_;
  const Step* settled_by_store_ = nullptr;
  bool saturates_ = false, normalizes_;
};

}  // namespace
}  // namespace tvcuda::cpu
