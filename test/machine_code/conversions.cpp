// Conversions between integers and floats of every size.
#include <algorithm>

#include "rounding.h"

namespace machine {
namespace {

enum Format { Half, Brain, Single, Double };

Format format_of(Decoder& in) { return Format(in.choose({"F16", "BF16", "F32", "F64"}, Single)); }

struct IntegerType {
  int bits;
  bool is_signed;
  double least, most;

  explicit IntegerType(Decoder& in) {
    const int index = in.choose({"U8", "S8", "U16", "S16", "U32", "S32", "U64", "S64"}, 5);
    bits = 8 << index / 2, is_signed = index % 2;
    least = -std::ldexp(is_signed, bits - 1), most = std::ldexp(1, bits - is_signed) - 1;
  }

  // For types of up to 32 bits.
  uint32_t saturated(double whole) const {
    return int64_t(whole == whole ? std::min(std::max(whole, least), most) : 0);
  }
};

Lanes<double> read(const Warp& w, const Operand& a, Format format, bool flushes) {
  if (format == Double) return w.real_pair(a);
  if (format == Single) {
    const auto x = flushed(w.real(a), flushes);
    return each([&](int i) { return double(x[i]); });
  }
  const Words x = w.bits(a);
  return each([&](int i) {
    const double value = from_16_bits(x[i] >> a.shift, format == Brain);
    return (a.absolute ? std::fabs(value) : value) * (a.negated ? -1 : 1);
  });
}

template <class T>
void write(Warp& w, const Operand& d, Format format, const Lanes<T>& x) {
  if (format == Double) return w.put(d, each([&](int i) { return double(x[i]); }));
  if (format == Single) return w.put(d, each([&](int i) { return float(x[i]); }));
  w.put(d, each([&](int i) { return to_16_bits(x[i], format == Brain); }));
}

// Only the nearest is known for 16 bits.
Step rounded_to(Format format, Decoder& in, Step step) {
  return format >= Single ? rounded(in, step) : step;
}

struct ToWhole {
  int way;

  explicit ToWhole(Decoder& in) : way(in.choose({"FLOOR", "CEIL", "TRUNC", "RZ"})) {}

  Lanes<double> operator()(const Lanes<double>& x) const {
    if (way < 0) return each([&](int i) { return std::nearbyint(x[i]); });
    if (way == 0) return each([&](int i) { return std::floor(x[i]); });
    if (way == 1) return each([&](int i) { return std::ceil(x[i]); });
    return each([&](int i) { return std::trunc(x[i]); });
  }
};

OPCODE(integer_to_float, "I2F I2FP") {
  const Format format = format_of(in);
  const IntegerType type(in);
  const Operand d = in.next(), a = in.next();
  return rounded_to(format, in, [=](Warp& w) {
    if (type.bits == 64 && type.is_signed)
      return write(w, d, format, std::bit_cast<Lanes<int64_t>>(w.pair(a)));
    if (type.bits == 64) return write(w, d, format, w.pair(a));
    const Words x = w.integer(a);
    const uint32_t kept = kAll >> (32 - type.bits), sign = uint32_t(type.is_signed)
                                                           << (type.bits - 1);
    write(w, d, format,
          each([&](int i) { return int64_t((x[i] >> a.shift & kept) ^ sign) - sign; }));
  });
}

OPCODE(float_to_integer, "F2I") {
  in.ignore({"NTZ"});
  const bool flushes = in.take("FTZ");
  const Format format = format_of(in);
  const IntegerType type(in);
  const ToWhole to_whole(in);
  const Operand d = in.next(), a = in.next();
  return [=](Warp& w) {
    const auto x = to_whole(read(w, a, format, flushes));
    if (type.bits < 64) return w.put(d, each([&](int i) { return type.saturated(x[i]); }));
    w.put(d, each([&](int i) -> uint64_t {
            if (x[i] != x[i]) return 1ull << 63;
            if (x[i] >= type.most) return ~0ull >> type.is_signed;
            return x[i] < 0 ? int64_t(std::max(x[i], type.least)) : uint64_t(x[i]);
          }));
  };
}

OPCODE(float_to_float, "F2F") {
  const bool flushes = in.take("FTZ");
  const Format to = format_of(in), from = format_of(in);
  const Operand d = in.next(), a = in.next();
  return rounded_to(to, in, [=](Warp& w) { write(w, d, to, read(w, a, from, flushes)); });
}

OPCODE(round_float, "FRND") {
  const bool flushes = in.take("FTZ");
  const Format format = format_of(in);
  const ToWhole to_whole(in);
  const Operand d = in.next(), a = in.next();
  return [=](Warp& w) { write(w, d, format, to_whole(read(w, a, format, flushes))); };
}

OPCODE(pack_floats, "F2FP") {
  const bool is_brain = format_of(in) == Brain;
  in.ignore({"F32", "PACK_AB"});
  const Operand d = in.next(), a = in.next(), b = in.next();
  return [=](Warp& w) {
    const auto high = w.real(a), low = w.real(b);
    w.put(d, each([&](int i) {
            return to_16_bits(high[i], is_brain) << 16 | to_16_bits(low[i], is_brain);
          }));
  };
}

OPCODE(saturate_integer, "I2I") {
  const IntegerType type(in);
  require(in.take("S32") && in.take("SAT"), "unknown types");
  const Operand d = in.next(), a = in.next();
  return on_integers([=](int32_t x) { return type.saturated(x); }, d, a);
}

// Saturates two values, and shifts them into the third operand from below.
OPCODE(pack_integers, "I2IP F2IP") {
  const IntegerType type(in);
  const bool from_floats = in.name == "F2IP";
  require(type.bits <= 16 && (from_floats ? in.take("F32") : in.take("S32") && in.take("SAT")),
          "unknown types");
  in.ignore({"NTZ"});
  const ToWhole to_whole(in);
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return [=](Warp& w) {
    const auto narrowed = [&](const Operand& source) {
      const Words given = w.integer(source);
      const auto x = from_floats ? to_whole(read(w, source, Single, false))
                                 : each([&](int i) { return double(int32_t(given[i])); });
      return each([&](int i) { return type.saturated(x[i]) & kAll >> (32 - type.bits); });
    };
    const Words high = narrowed(a), low = narrowed(b), rest = w.bits(c);
    w.put(d, each([&](int i) {
            return ((rest[i] >> c.shift) << type.bits | high[i]) << type.bits | low[i];
          }));
  };
}

}  // namespace
}  // namespace machine
