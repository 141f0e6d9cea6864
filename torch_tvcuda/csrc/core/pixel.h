// The pixel program: steps that every family runs on its values before it stores them. It is
// interpreted once per tile of lanes, never per pixel. Each step rounds to its own dtype, as it
// would alone, so a fused chain equals the unfused one bit for bit.
#pragma once

#include "pillow/colour.h"
#include "reduction.h"

namespace tvcuda {

// These numbers are stored in exported programs. The comments give the operands.
enum class Opcode : int32_t {
  Round,
  Multiply,    // a factor a channel
  Subtract,    // a value a channel
  Divide,      // a value a channel
  Brightness,  // the factor
  Gamma,       // the exponent and the gain
  Invert,
  Posterize,         // the number of levels
  Solarize,          // the threshold
  Contrast,          // the factor and 1 minus it; needs the grey mean
  SubtractMinimum,   // needs the extrema
  Stretch,           // needs the extrema
  Equalize,          // needs the histogram
  Grey,              // this and the next three mix the channels of RGB
  Saturation,        // the factor and 1 minus it
  Hue,               // the turn
  Permute,           // the source of each channel
  Signed,            // reads a byte as int8
  Clamp,             // the lowest and the highest
  AtLeast,           // a bound a channel; gives NaN below it
  AtMost,            // a bound a channel; gives the dtype's white up to it, and otherwise black
  Darkest,           // mixes: gives each channel of RGB the least of them
  LookUp,            // what each level becomes. This and the rest are for uint8 sources.
  PillowBrightness,  // the factor and the bias
  PillowContrast,    // the same; needs Pillow's mean
  PillowStretch,     // needs Pillow's stretch
  PillowGrey,        // this and the next two mix
  PillowSaturation,  // the factor and the bias
  PillowHue,         // the shift, from 0 to 255
  End,
};

// Added to an opcode, for the arithmetic of torchvision's v1.
constexpr int kAsV1 = 64;

template <class T, class Lane, int kCount>
TV_INLINE void round_tile(Lane (&tile)[kCount]) {
  TV_UNROLL
  for (int i = 0; i < kCount; ++i) tile[i] = decode<T, Lane>(encode<T>(tile[i]));
}

template <class Lane, int kCount>
TV_INLINE void round_tile(Dtype dtype, Lane (&tile)[kCount]) {
  if (dtype == Dtype::Float32) return;
  if (dtype == Dtype::Float16) return round_tile<Float16>(tile);
  if (dtype == Dtype::BFloat16) return round_tile<BFloat16>(tile);
  round_tile<uint8_t>(tile);
}

// One value a channel, of which the last serves all further channels.
struct PerChannel {
  const float* values;
  int count;

  TV_INLINE float operator[](int channel) const { return values[lesser(channel, count - 1)]; }
};

// What stands outside an image. If `raw`, each value holds an element's own bits, which a float
// could not carry for every pattern.
struct Fill : PerChannel {
  bool raw;

  template <class T>
  TV_INLINE uint32_t bits(int channel) const {
    const float value = (*this)[channel];
    return raw ? Storage<T>(bit_cast<uint32_t>(value)) : encode<T>(value);
  }
};

// In a row, a step is its opcode and its dtype, then its operands.
constexpr int kStepHeader = 2;
constexpr int kMaxSteps = 64;

// Just under 256, so that each level takes an equal share of [0, 1] and 1 gives 255.
constexpr float kUnitToLevels = 255.999f, kLevelsToUnit = 1.0 / 255;

// The bin of a histogram.
template <class T>
TV_INLINE uint32_t level_of(uint32_t bits) {
  return sizeof(T) == 1 ? bits : encode<uint8_t>(decode<T, float>(bits) * kUnitToLevels);
}

struct Step {
  Opcode opcode;
  Dtype dtype;
  PerChannel operands;
  Statistics statistics;
  bool as_v1;
  float first = operands[0], second = operands[1], third = operands[2];

  TV_INLINE bool mixes() const {
    return (opcode >= Opcode::Grey && opcode <= Opcode::Permute) || opcode == Opcode::Darkest ||
           (opcode >= Opcode::PillowGrey && opcode <= Opcode::PillowHue);
  }
  TV_INLINE bool is_integer() const { return dtype == Dtype::UInt8; }
  TV_INLINE float bound() const { return is_integer() ? 255 : 1; }

  TV_INLINE bool clamps() const {
    return opcode == Opcode::Brightness || opcode == Opcode::Contrast ||
           opcode == Opcode::Stretch || opcode == Opcode::Saturation ||
           opcode == Opcode::PillowBrightness || opcode == Opcode::PillowContrast ||
           opcode == Opcode::PillowSaturation;
  }

  // The one value that the step takes for a channel, if it takes any.
  TV_INLINE float operand(int channel) const {
    const int index = channel - statistics.first_channel;
    switch (opcode) {
      case Opcode::Subtract:
      case Opcode::Divide: return rounded(operands[channel]);
      case Opcode::Solarize: return is_integer() ? operands[0] : rounded(operands[0]);
      case Opcode::PillowBrightness: return 0;
      case Opcode::PillowContrast:
      case Opcode::Contrast: return statistics.values[0];
      case Opcode::PillowStretch:
      case Opcode::Equalize: return index * kLevels;
      case Opcode::SubtractMinimum:
      case Opcode::Stretch: {
        // A flat channel is only clamped, and in v1 so is one with a NaN.
        const float low = statistics.values[2 * index], high = statistics.values[2 * index + 1];
        const bool stays = as_v1 ? !(high - low > 0x1p-128f) : low == high;
        if (opcode == Opcode::Stretch) return stays ? bound() : high - low;
        return stays ? 0 : low;
      }
      case Opcode::Multiply:
      case Opcode::AtLeast:
      case Opcode::AtMost: return operands[channel];
      default: return 0;
    }
  }

  // `operand_of(i)` is the operand for tile[i]. If kRgb, the tile is red, green, blue, red, and so
  // on; otherwise steps that mix do nothing. So do the steps for uint8 sources, without
  // kFromLevels. `settle` must follow.
  template <bool kRgb, bool kFromLevels, class Lane, int kCount, class Operands>
  TV_INLINE void apply(Lane (&tile)[kCount], Operands operand_of) const {
    const float top = bound();
    const float to_unit = is_integer() ? kLevelsToUnit : 1;
    const float from_unit = is_integer() ? kUnitToLevels : 1;
#define TV_EACH(expression)          \
  TV_UNROLL                          \
  for (int i = 0; i < kCount; ++i) { \
    const Lane v = tile[i];          \
    tile[i] = (expression);          \
  }                                  \
  break
    switch (opcode) {
      case Opcode::Multiply: TV_EACH(v * operand_of(i));
      case Opcode::Subtract:
      case Opcode::SubtractMinimum: TV_EACH(v - operand_of(i));
      case Opcode::Divide: TV_EACH(v / operand_of(i));
      case Opcode::Brightness: TV_EACH(v * first);
      case Opcode::Gamma: TV_EACH(gained(power(v * to_unit, first), second) * from_unit);
      case Opcode::Invert: TV_EACH(top - v);
      case Opcode::Posterize: TV_EACH(posterized(v, first));
      case Opcode::Solarize: TV_EACH(v >= operand_of(i) ? top - v : v);
      case Opcode::Contrast: TV_EACH(blend(v, first, operand_of(i), second, as_v1));
      case Opcode::Stretch: TV_EACH(v * top / operand_of(i));
      case Opcode::PillowStretch:
      case Opcode::Equalize:
        TV_EACH(Native<Lane>::look_up(statistics.values,
                                      encode<uint8_t>(v) + Native<Lane>::truncate(operand_of(i))));
      case Opcode::Signed: TV_EACH(v >= 128 ? v - 256 : v);
      case Opcode::Clamp: TV_EACH(clamp(v, splat<Lane>(first), splat<Lane>(second)));
      case Opcode::AtLeast: TV_EACH(v >= operand_of(i) ? v : splat<Lane>(NAN));
      case Opcode::AtMost: TV_EACH(v <= operand_of(i) ? splat<Lane>(top) : Lane{});
      case Opcode::LookUp:
        if constexpr (kFromLevels) {
          const BitsOf<Lane> last = BitsOf<Lane>{} + uint32_t(operands.count - 1);
          TV_EACH(Native<Lane>::look_up(operands.values, lesser(encode<uint8_t>(v), last)));
        }
        break;
      case Opcode::PillowBrightness:
      case Opcode::PillowContrast:
        if constexpr (kFromLevels) {
          TV_EACH(pillow::enhanced(v, operand_of(i), first, second));
        }
        break;
      default:
        if constexpr (kRgb) mix<kFromLevels>(tile, to_unit, from_unit);
    }
#undef TV_EACH
  }

  // Clamps, if the step does, and rounds to its dtype. A store may do this for the last step.
  template <class Lane, int kCount>
  TV_INLINE void settle(Lane (&tile)[kCount]) const {
    if (!clamps()) return round_tile(dtype, tile);
    TV_UNROLL
    for (int i = 0; i < kCount; ++i) tile[i] = limit(tile[i], bound());
    round_tile(dtype, tile);
  }

 private:
  TV_INLINE float rounded(float value) const {
    float tile[1] = {value};
    round_tile(dtype, tile);
    return tile[0];
  }

  // torchvision clamps only with a gain.
  template <class Lane>
  static TV_INLINE Lane gained(Lane value, float gain) {
    return gain == 1 ? value : limit(value * gain, 1);
  }

  template <class Lane>
  TV_INLINE Lane posterized(Lane value, float levels) const {
    const float width = (is_integer() ? 256 : 1) / levels;  // a power of two
    return Native<Lane>::floor(limit(value * (1 / width), levels - 1)) * width;
  }

  template <class Lane>
  static TV_INLINE Lane channel_of(Rgb<Lane> pixel, float index) {
    return index == 0 ? pixel.r : index == 1 ? pixel.g : pixel.b;
  }

  template <bool kFromLevels, class Lane, int kCount>
  TV_INLINE void mix(Lane (&tile)[kCount], float to_unit, float from_unit) const {
    const bool integer = is_integer();
#define TV_EACH_PIXEL(statement)                         \
  TV_UNROLL                                              \
  for (int i = 0; i < kCount; i += 3) {                  \
    Rgb<Lane> p{tile[i], tile[i + 1], tile[i + 2]};      \
    statement;                                           \
    tile[i] = p.r, tile[i + 1] = p.g, tile[i + 2] = p.b; \
  }                                                      \
  break
    switch (opcode) {
      case Opcode::Grey: TV_EACH_PIXEL(p.r = p.g = p.b = grey(p, false, as_v1));
      case Opcode::Saturation: TV_EACH_PIXEL(p = saturated(p, integer, first, second, as_v1));
      case Opcode::Hue:
        if (as_v1 && integer) {
          TV_UNROLL
          for (int i = 0; i < kCount; ++i) tile[i] = divided_as_v1(tile[i], 255);
          to_unit = 1;
        }
        TV_EACH_PIXEL(p = scaled(turn_hue(scaled(p, to_unit), first, as_v1), from_unit));
      case Opcode::Permute:
        TV_EACH_PIXEL((p = {channel_of(p, first), channel_of(p, second), channel_of(p, third)}));
      case Opcode::Darkest: TV_EACH_PIXEL(p.r = p.g = p.b = lesser(lesser(p.r, p.g), p.b));
      default: break;
    }
    if constexpr (kFromLevels) {
      switch (opcode) {
        case Opcode::PillowGrey: TV_EACH_PIXEL(p.r = p.g = p.b = pillow::grey(p));
        case Opcode::PillowSaturation: TV_EACH_PIXEL(p = pillow::saturated(p, first, second));
        case Opcode::PillowHue: TV_EACH_PIXEL(p = pillow::shift_hue(p, first));
        default: break;
      }
    }
#undef TV_EACH_PIXEL
  }
};

// Brightness alone, as a program would do it to values of T.
template <class T, class Lane, int kCount>
TV_INLINE void brighten(Lane (&tile)[kCount], float factor) {
  const Step step{Opcode::Brightness, dtype_of<T>(), {}, {}, false, factor, 0, 0};
  step.apply<false, false>(tile, [&](int) TV_INLINE_LAMBDA { return Lane{}; });
  step.settle(tile);
}

// Any float, NaN included, gives a valid enumerator.
template <class Enum>
TV_INLINE Enum read_enum(float field, Enum end, Enum otherwise) {
  return field >= 0 && field < float(int(end)) ? Enum(int(field)) : otherwise;
}

TV_INLINE Reduction needs(Opcode opcode) {
  switch (opcode) {
    case Opcode::Contrast: return Reduction::GreyMean;
    case Opcode::SubtractMinimum:
    case Opcode::Stretch: return Reduction::Extrema;
    case Opcode::Equalize: return Reduction::Histogram;
    case Opcode::PillowContrast: return Reduction::PillowMean;
    case Opcode::PillowStretch: return Reduction::PillowStretch;
    default: return Reduction::None;
  }
}

struct Program {
  const float* row;
  int steps, step_fields;
  Statistics statistics;

  // A step whose statistics were not gathered only rounds.
  TV_INLINE Step operator[](int index) const {
    const float* fields = row + index * step_fields;
    const bool as_v1 = fields[0] >= kAsV1;
    const Opcode opcode = read_enum(fields[0] - as_v1 * kAsV1, Opcode::End, Opcode::Round);
    const bool can_run = needs(opcode) == Reduction::None || needs(opcode) == statistics.kind;
    return {can_run ? opcode : Opcode::Round,
            read_enum(fields[1], Dtype::Float32, Dtype::Float32),
            {fields + kStepHeader, step_fields - kStepHeader},
            statistics,
            as_v1};
  }

  TV_INLINE bool mixes() const {
    for (int i = 0; i < steps; ++i) {
      if ((*this)[i].mixes()) return true;
    }
    return false;
  }

  // Whether a step would only round values that are rounded already. Steps that an image's draw
  // left out are like this.
  TV_INLINE bool idles(int index, Dtype source) const {
    const Step step = (*this)[index];
    return step.opcode == Opcode::Round &&
           step.dtype == (index == 0 ? source : (*this)[index - 1].dtype);
  }

  TV_INLINE Program from(int first) const {
    return {row + first * step_fields, steps - first, step_fields, statistics};
  }
};

}  // namespace tvcuda
