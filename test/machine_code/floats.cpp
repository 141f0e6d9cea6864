// Arithmetic in half, single and double precision.
#include <numbers>

#include "rounding.h"

namespace machine {
namespace {

template <class Function, class... Operands>
Step on_floats(Decoder& in, Function function, Operand d, Operands... sources) {
  const bool flushes = in.take("FTZ"), saturates = in.take("SAT");
  return rounded(in, [=](Warp& w) {
    const Lanes<float> y = [&](const auto&... x) {
      return flushed(each([&](int i) { return float(function(x[i]...)); }), flushes);
    }(flushed(w.real(sources), flushes)...);
    if (saturates) return w.put(d, each([&](int i) { return y[i] > 0 ? std::min(y[i], 1.f) : 0; }));
    w.put(d, each([&](int i) { return y[i] == y[i] ? y[i] : kNan; }));
  });
}

template <class Function, class... Operands>
Step on_doubles(Decoder& in, Function function, Operand d, Operands... sources) {
  return rounded(in, [=](Warp& w) {
    [&](const auto&... x) {
      w.put(d, each([&](int i) { return function(x[i]...); }));
    }(w.real_pair(sources)...);
  });
}

double half_of(const Operand& a, uint32_t bits, int shift, bool is_brain) {
  const float x = from_16_bits(bits >> shift, is_brain);
  return (a.absolute ? std::fabs(x) : x) * (a.negated ? -1 : 1);
}

template <class Function, class... Operands>
Step on_halves(Decoder& in, Function function, Operand d, Operands... sources) {
  in.ignore({"MMA"});
  const bool is_brain = in.take("BF16_V2"), widens = in.take("F32"), saturates = in.take("SAT");
  return [=](Warp& w) {
    const auto narrowed = [&](double x) {
      return to_16_bits(!saturates ? x : x > 0 ? std::min(x, 1.) : 0, is_brain);
    };
    [&](const auto&... x) {
      w.put(d, each([&](int i) {
              const double low = function(half_of(sources, x[i], sources.shift, is_brain)...);
              if (widens) return std::bit_cast<uint32_t>(float(low));
              return narrowed(low) |
                     narrowed(function(half_of(sources, x[i], sources.high_shift, is_brain)...))
                         << 16;
            }));
    }(w.bits(sources)...);
  };
}

// The first letter is the precision.
template <class Function, class... Operands>
Step in_precision(Decoder& in, Function function, Operands... operands) {
  if (in.name[0] == 'H') return on_halves(in, function, operands...);
  if (in.name[0] == 'D') return on_doubles(in, function, operands...);
  return on_floats(in, function, operands...);
}

OPCODE(add, "HADD2 FADD DADD") {
  const Operand d = in.next(), a = in.next(), b = in.next();
  return in_precision(in, std::plus(), d, a, b);
}

OPCODE(multiply, "HMUL2 FMUL DMUL") {
  const double scale = std::ldexp(1, in.choose({"D8", "D4", "D2", "M1", "M2", "M4", "M8"}, 3) - 3);
  const Operand d = in.next(), a = in.next(), b = in.next();
  if (scale == 1) return in_precision(in, std::multiplies(), d, a, b);
  return on_floats(in, [=](double x, double y) { return x * y * scale; }, d, a, b);
}

OPCODE(multiply_add, "HFMA2 FFMA DFMA") {
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return in_precision(in, [](auto x, auto y, auto z) { return std::fma(x, y, z); }, d, a, b, c);
}

OPCODE(select, "FSEL") {
  const bool flushes = in.take("FTZ");
  const Operand d = in.next(), a = in.next(), b = in.next(), p = in.next();
  return [=](Warp& w) {
    const auto x = std::bit_cast<Words>(flushed(w.real(a), flushes));
    const auto y = std::bit_cast<Words>(flushed(w.real(b), flushes));
    const uint32_t first = w.predicate(p);
    w.put(d, each([&](int i) { return y[i] ^ ((x[i] ^ y[i]) & -bit(first, i)); }));
  };
}

// -0 is less than +0.
inline float extreme_of(float x, float y, bool least, bool keeps_nan) {
  const auto rank = [](float value) {
    const int32_t bits = std::bit_cast<int32_t>(value);
    return bits ^ (bits >> 31 & INT32_MAX);
  };
  const bool x_is_nan = x != x, y_is_nan = y != y;
  const float chosen = y_is_nan | (!x_is_nan & ((rank(x) < rank(y)) == least)) ? x : y;
  return (x_is_nan & y_is_nan) | (keeps_nan & (x_is_nan | y_is_nan)) ? kNan : chosen;
}

OPCODE(extreme, "FMNMX HMNMX2") {
  const bool keeps_nan = in.take("NAN");
  const Operand d = in.next(), a = in.next(), b = in.next(), p = in.next();
  if (in.name == "HMNMX2") {
    require(p.index == kTrue, "unknown operands");
    return on_halves(
        in, [=](float x, float y) { return extreme_of(x, y, !p.inverted, keeps_nan); }, d, a, b);
  }
  const bool flushes = in.take("FTZ");
  return [=](Warp& w) {
    const auto x = flushed(w.real(a), flushes), y = flushed(w.real(b), flushes);
    const uint32_t least = w.predicate(p);
    w.put(d, each([&](int i) { return extreme_of(x[i], y[i], bit(least, i), keeps_nan); }));
  };
}

// `holds` has a bit for each of <, =, > and unordered.
template <class T>
uint32_t compared(int holds, const Lanes<T>& x, const Lanes<T>& y) {
  return lanes_where([&](int i) {
    return bit(holds, 3 - 3 * (x[i] < y[i]) - 2 * (x[i] == y[i]) - (x[i] > y[i]));
  });
}

OPCODE(compare, "FSETP DSETP FSET") {
  const int holds = in.choose({"F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU", "EQU",
                               "LEU", "GTU", "NEU", "GEU", "T"},
                              0);
  const bool flushes = in.take("FTZ"), is_double = in.name == "DSETP",
             gives_float = in.name == "FSET" && in.take("BF");
  const Join join(in);
  const Operand d = in.next(), e = in.predicate_or(true), a = in.next(), b = in.next(),
                p = in.next();
  require(gives_float == (d.kind == Kind::Register), "unknown operands");
  return [=](Warp& w) {
    const uint32_t other = w.predicate(p);
    const uint32_t result =
        is_double ? compared(holds, w.real_pair(a), w.real_pair(b))
                  : compared(holds, flushed(w.real(a), flushes), flushed(w.real(b), flushes));
    const uint32_t joined = join(result, other);
    if (gives_float) return w.put(d, each([&](int i) { return float(int(bit(joined, i))); }));
    w.set(d, joined), w.set(e, join(~result, other));
  };
}

// Whether a division takes its slow path. The limits are undocumented, and assumed.
OPCODE(check_division, "FCHK") {
  const Operand d = in.next(), a = in.next(), b = in.next();
  return [=](Warp& w) {
    const Words top = w.bits(a), bottom = w.bits(b);
    w.set(d, lanes_where([&](int i) {
            const int x = int(top[i] >> 23 & 255) - 127, y = int(bottom[i] >> 23 & 255) - 127;
            return (x <= -103) | (x >= 128) | (y <= -126) | (y >= 125) | (x - y <= -125) |
                   (x - y >= 127);
          }));
  };
}

// Correctly rounded here, and approximate on a GPU.
OPCODE(special_function, "MUFU") {
  const Operand d = in.next(), a = in.next();
  const auto single = [&](auto function) -> Step {
    return [=](Warp& w) {
      const auto x = flushed(w.real(a), true);
      w.put(d, each([&](int i) { return flushed(float(function(double(x[i])))); }));
    };
  };
  const auto upper_half = [&](auto function) -> Step {
    return [=](Warp& w) {
      const auto x = std::bit_cast<Words>(w.real(a));
      w.put(d, each([&](int i) {
              return uint32_t(
                  std::bit_cast<uint64_t>(function(std::bit_cast<double>(uint64_t(x[i]) << 32))) >>
                  32);
            }));
    };
  };
  const auto reciprocal = [](double x) { return 1 / x; };
  const auto reciprocal_root = [](double x) { return 1 / std::sqrt(x); };
  if (in.take("RCP")) return single(reciprocal);
  if (in.take("RSQ")) return single(reciprocal_root);
  if (in.take("RCP64H")) return upper_half(reciprocal);
  if (in.take("RSQ64H")) return upper_half(reciprocal_root);
  if (in.take("SQRT")) return single([](double x) { return std::sqrt(x); });
  if (in.take("EX2")) return single([](double x) { return std::exp2(x); });
  if (in.take("LG2")) return single([](double x) { return std::log2(x); });
  if (in.take("SIN")) return single([](double x) { return std::sin(2 * std::numbers::pi * x); });
  require(in.take("COS"), "unknown function");
  return single([](double x) { return std::cos(2 * std::numbers::pi * x); });
}

}  // namespace
}  // namespace machine
