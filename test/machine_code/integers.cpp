// Integer and logic instructions. The uniform datapath's forms are the same on uniform registers.
#include <algorithm>

#include "warp.h"

namespace machine {
namespace {

using Wide = Lanes<uint64_t>;

bool is_discarded(const Operand& carry) { return carry.index % 8 == kTrue; }

// In 33 bits, so that a negation carries.
Wide addend(const Warp& w, const Operand& a) {
  const Words x = w.bits(a);
  const uint32_t flip = -uint32_t(a.negated | a.inverted);
  return each([&](int i) { return uint64_t(x[i] ^ flip) + a.negated; });
}

void put_sum(Warp& w, const Operand& d, const Operand& carry, const Wide& sum) {
  w.put(d, each([&](int i) { return uint32_t(sum[i]); }));
  w.set(carry, lanes_where([&](int i) { return uint32_t(sum[i] >> 32) > 0; }));
}

// What to XOR with, for unsigned order to stand in for the instruction's own.
uint32_t order_of(Decoder& in) { return in.choose({"S32", "U32"}, 0) ? 0 : 1u << 31; }

struct TruthTable {
  uint32_t rows[8];

  explicit TruthTable(const Operand& table) {
    for (int row = 0; row < 8; ++row) rows[row] = -bit(table.value, row);
  }

  uint32_t operator()(uint32_t a, uint32_t b, uint32_t c) const {
    const auto pick = [](uint32_t by, uint32_t no, uint32_t yes) {
      return (no & ~by) | (yes & by);
    };
    return pick(a, pick(b, pick(c, rows[0], rows[1]), pick(c, rows[2], rows[3])),
                pick(b, pick(c, rows[4], rows[5]), pick(c, rows[6], rows[7])));
  }
};

OPCODE(move, "MOV UMOV S2R S2UR") {
  const Operand d = in.next(), a = in.next();
  return on_integers([](uint32_t x) { return x; }, d, a);
}

OPCODE(move_pair, "CS2R") {
  const bool is_single = in.take("32");
  const Operand d = in.next();
  require(in.next().index == kZero, "unknown operands");
  return [=](Warp& w) { is_single ? w.put(d, Words{}) : w.put(d, Wide{}); };
}

OPCODE(to_uniform, "R2UR") {
  const Operand differs = in.predicate_or(true), d = in.next(), a = in.next();
  return [=](Warp& w) {
    const Words x = w.integer(a);
    const uint32_t first = x[std::countr_zero(w.mask)];
    w.put(d, x);
    w.set(differs, w.mask & lanes_where([&](int i) { return x[i] != first; }) ? kAll : 0);
  };
}

OPCODE(select, "SEL USEL") {
  const Operand d = in.next(), a = in.next(), b = in.next(), p = in.next();
  return [=](Warp& w) {
    const Words x = w.integer(a), y = w.integer(b);
    const uint32_t first = w.predicate(p);
    w.put(d, each([&](int i) { return y[i] ^ ((x[i] ^ y[i]) & -bit(first, i)); }));
  };
}

OPCODE(add_two, "VIADD") {
  const Operand d = in.next(), a = in.next(), b = in.next();
  return on_integers(std::plus(), d, a, b);
}

OPCODE(add_three, "IADD3 UIADD3") {
  const bool extends = in.take("X");
  const Operand d = in.next(), out = in.predicate_or(true), second_out = in.predicate_or(true);
  const Operand a = in.next(), b = in.next(), c = in.next();
  const Operand p = in.predicate_or(false), q = in.predicate_or(false);
  if (!extends && is_discarded(out) && is_discarded(second_out))
    return on_integers([](uint32_t x, uint32_t y, uint32_t z) { return x + y + z; }, d, a, b, c);
  return [=](Warp& w) {
    const Wide x = addend(w, a), y = addend(w, b), z = addend(w, c);
    const uint32_t one = w.predicate(p), two = w.predicate(q);
    const Wide sum = each([&](int i) { return x[i] + y[i] + z[i] + (bit(one, i) + bit(two, i)); });
    put_sum(w, d, out, sum);
    w.set(second_out, lanes_where([&](int i) { return uint32_t(sum[i] >> 32) > 1; }));
  };
}

OPCODE(multiply_add, "IMAD UIMAD") {
  in.ignore({"MOV", "SHL", "IADD"});
  const bool is_signed = !in.take("U32"), extends = in.take("X");
  const bool is_wide = in.take("WIDE"), is_high = in.take("HI");
  const Operand d = in.next(), out = in.predicate_or(true);
  const Operand a = in.next(), b = in.next(), c = in.next(), p = in.predicate_or(false);
  if (!is_wide && !is_high && !extends && is_discarded(out))
    return on_integers([](uint32_t x, uint32_t y, uint32_t z) { return x * y + z; }, d, a, b, c);
  return [=](Warp& w) {
    const Words x = w.integer(a), y = w.integer(b);
    const uint32_t carry = w.predicate(p);
    if (!is_wide && !is_high) {
      const Wide z = addend(w, c);
      return put_sum(w, d, out, each([&](int i) { return x[i] * y[i] + z[i] + bit(carry, i); }));
    }
    const Wide given = w.pair(c);
    const uint64_t flip = -uint64_t(c.negated | c.inverted), sign = uint64_t(is_signed) << 31;
    const Wide z = each([&](int i) { return (given[i] ^ flip) + c.negated; });
    const Wide sum = each([&](int i) {
      return ((x[i] ^ sign) - sign) * ((y[i] ^ sign) - sign) + z[i] + bit(carry, i);
    });
    if (!is_discarded(out)) w.set(out, lanes_where([&](int i) { return sum[i] < z[i]; }));
    is_wide ? w.put(d, sum) : w.put(d, each([&](int i) { return uint32_t(sum[i] >> 32); }));
  };
}

OPCODE(shift_add, "LEA ULEA") {
  in.ignore({"X"});
  const bool is_high = in.take("HI"), extends_sign = in.take("SX32");
  const Operand d = in.next(), out = in.predicate_or(true), a = in.next(), b = in.next();
  const Operand above = is_high && !extends_sign ? in.next() : Operand{.kind = Kind::Register};
  const int by = in.next().value % 32;
  const Operand p = in.predicate_or(false);
  return [=](Warp& w) {
    const Words low = w.bits(a), y = w.integer(above);
    const Wide z = addend(w, b);
    const uint32_t flip = -uint32_t(a.negated | a.inverted), carry = w.predicate(p);
    const uint64_t sign = uint64_t(extends_sign) << 31;
    put_sum(w, d, out, each([&](int i) {
              const uint64_t pair = ((low[i] ^ sign) - sign) | uint64_t(y[i]) << 32;
              return (uint32_t(pair << by >> 32 * is_high) ^ flip) + z[i] +
                     (a.negated + bit(carry, i));
            }));
  };
}

OPCODE(logic, "LOP3 ULOP3") {
  in.ignore({"LUT"});
  const bool needs_both = in.take("PAND");
  const Operand out = in.predicate_or(true), d = in.next(), a = in.next(), b = in.next(),
                c = in.next();
  const TruthTable table(in.next());
  const Operand p = in.predicate_or(false);
  return [=](Warp& w) {
    const Words x = w.integer(a), y = w.integer(b), z = w.integer(c);
    const Words result = each([&](int i) { return table(x[i], y[i], z[i]); });
    w.put(d, result);
    if (is_discarded(out)) return;
    const uint32_t any = lanes_where([&](int i) { return result[i] != 0; });
    w.set(out, needs_both ? any & w.predicate(p) : any | w.predicate(p));
  };
}

OPCODE(predicate_logic, "PLOP3 UPLOP3") {
  in.ignore({"LUT"});
  const Operand d = in.next(), e = in.next(), a = in.next(), b = in.next(), c = in.next();
  const TruthTable first(in.next()), second(in.next());
  return [=](Warp& w) {
    const uint32_t x = w.predicate(a), y = w.predicate(b), z = w.predicate(c);
    w.set(d, first(x, y, z)), w.set(e, second(x, y, z));
  };
}

OPCODE(funnel_shift, "SHF USHF") {
  const bool is_left = in.choose({"R", "L"}) == 1, wraps = in.take("W");
  const int type = in.choose({"U32", "S32", "U64", "S64"}, 0), down = 32 * in.take("HI");
  const uint32_t limit = type < 2 ? 32 : 64, kept = wraps ? limit - 1 : kAll;
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  const auto by = [&](auto shift) {
    return on_integers(
        [=](uint32_t low, uint32_t given, uint32_t high) {
          const uint64_t count = std::min(given & kept, limit);  // in two parts, since it may be 64
          return shift(shift(uint64_t(high) << 32 | low, count / 2), count - count / 2) >> down;
        },
        d, a, b, c);
  };
  if (is_left) return by([](uint64_t x, uint64_t count) { return x << count; });
  if (type % 2) return by([](int64_t x, uint64_t count) { return x >> count; });
  return by([](uint64_t x, uint64_t count) { return x >> count; });
}

OPCODE(permute, "PRMT UPRMT") {
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  if (in.take("F4E")) {
    return on_integers([](uint32_t low, uint32_t by,
                          uint32_t high) { return (uint64_t(high) << 32 | low) >> by % 4 * 8; },
                       d, a, b, c);
  }
  return on_integers(
      [](uint32_t low, uint32_t selector, uint32_t high) {
        const auto pick = [&](int n) {
          const uint32_t own = selector >> 4 * n,
                         byte = (own & 4 ? high : low) >> 8 * (own & 3) & 255;
          return (own & 8 ? (byte >> 7) * 255 : byte) << 8 * n;
        };
        return pick(0) | pick(1) | pick(2) | pick(3);
      },
      d, a, b, c);
}

// Field `index` of those that are `bits` wide.
uint32_t field(uint32_t word, int bits, int index, bool is_signed) {
  const uint32_t sign = uint32_t(is_signed) << (bits - 1);
  return ((word >> bits * index & kAll >> (32 - bits)) ^ sign) - sign;
}

OPCODE(dot_product, "IDP") {
  const bool has_four = in.choose({"2A", "4A"}) == 1;
  const int first = 2 * in.choose({"LO", "HI"}, 0);
  const bool left = in.choose({"U8", "S8", "U16", "S16"}) % 2, right = in.choose({"U8", "S8"});
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  if (has_four) {
    return on_integers(
        [=](uint32_t x, uint32_t y, uint32_t sum) {
          const auto term = [&](int n) { return field(x, 8, n, left) * field(y, 8, n, right); };
          return sum + term(0) + term(1) + term(2) + term(3);
        },
        d, a, b, c);
  }
  return on_integers(
      [=](uint32_t x, uint32_t y, uint32_t sum) {
        const auto term = [&](int n) {
          return field(x, 16, n, left) * field(y, 8, first + n, right);
        };
        return sum + term(0) + term(1);
      },
      d, a, b, c);
}

OPCODE(extreme, "IMNMX VIMNMX VIMNMX3 VIADDMNMX") {
  const int halves = in.choose({"U16x2", "S16x2"});
  const uint32_t order = halves < 0 ? order_of(in) : halves << 15;
  const uint32_t floor = in.take("RELU") ? order : 0;
  const bool adds = in.name == "VIADDMNMX";
  const Operand d = in.next(), a = in.next(), b = in.next();
  const Operand c = in.next_is(Kind::Predicate) ? b : in.next(), p = in.next();
  return [=](Warp& w) {
    const Words x = w.integer(a), y = w.integer(b), z = w.integer(c);
    const uint32_t least = w.predicate(p);
    const auto part = [&](int i, int shift, uint32_t kept) {
      const auto ranked = [&](uint32_t value) { return (value & kept) ^ order; };
      const uint32_t one = ranked((x[i] >> shift) + (y[i] >> shift & -uint32_t(adds)));
      const uint32_t three = ranked(z[i] >> shift), two = adds ? three : ranked(y[i] >> shift);
      const uint32_t flip = -bit(least, i);
      return (std::max(std::max(std::max(one ^ flip, two ^ flip), three ^ flip) ^ flip, floor) ^
              order)
             << shift;
    };
    if (halves < 0) return w.put(d, each([&](int i) { return part(i, 0, kAll); }));
    w.put(d, each([&](int i) { return part(i, 0, 0xffff) | part(i, 16, 0xffff); }));
  };
}

OPCODE(compare, "ISETP UISETP") {
  const int holds =
      in.choose({"F", "LT", "EQ", "LE", "GT", "NE", "GE", "T"}, 0);  // a bit for <, = and >
  const uint32_t order = order_of(in);
  const bool extends = in.take("EX");
  const Join join(in);
  const Operand d = in.next(), e = in.next(), a = in.next(), b = in.next(), p = in.next();
  const Operand below = in.predicate_or(false);
  return [=](Warp& w) {
    const Words x = w.integer(a), y = w.integer(b);
    const uint32_t less = lanes_where([&](int i) { return (x[i] ^ order) < (y[i] ^ order); });
    const uint32_t equal = lanes_where([&](int i) { return x[i] == y[i]; }), other = w.predicate(p);
    const uint32_t result = (less & -bit(holds, 0)) | (~less & ~equal & -bit(holds, 2)) |
                            (equal & (extends ? w.predicate(below) : -bit(holds, 1)));
    w.set(d, join(result, other)), w.set(e, join(~result, other));
  };
}

OPCODE(to_predicates, "R2P") {
  in.next();
  const Operand a = in.next(), chosen = in.next();
  return [=](Warp& w) {
    const Words x = w.bits(a);
    for_lanes(chosen.value & 127, [&](int p) {
      w.set({.index = p}, lanes_where([&](int i) { return bit(x[i], p + a.shift); }));
    });
  };
}

OPCODE(from_predicates, "P2R") {
  const int shift = 8 * in.choose({"B0", "B1", "B2", "B3"}, 0);
  const Operand d = in.next();
  in.next();
  const Operand a = in.next(), chosen = in.next();
  return [=](Warp& w) {
    Words x = w.bits(a);
    for_lanes(chosen.value & 127, [&](int p) {
      x = each([&](int i) {
        return (x[i] & ~(1u << (p + shift))) | bit(w.predicates[p], i) << (p + shift);
      });
    });
    w.put(d, x);
  };
}

OPCODE(absolute, "IABS") {
  const Operand d = in.next(), a = in.next();
  return on_integers([](uint32_t x) { return x >> 31 ? -x : x; }, d, a);
}

OPCODE(distance, "VABSDIFF") {
  const uint32_t order = order_of(in);
  const Operand d = in.next(), a = in.next(), b = in.next(), c = in.next();
  return on_integers(
      [=](uint32_t x, uint32_t y, uint32_t sum) {
        return sum + ((x ^ order) < (y ^ order) ? y - x : x - y);
      },
      d, a, b, c);
}

OPCODE(extend_sign, "SGXT USGXT") {
  const bool is_signed = !in.take("U32");
  const uint32_t kept = in.take("W") ? 31 : kAll;
  const Operand d = in.next(), a = in.next(), b = in.next();
  return on_integers(
      [=](uint32_t x, uint32_t bits) {
        return bits & kept ? field(x, std::min(bits & kept, 32u), 0, is_signed) : 0;
      },
      d, a, b);
}

OPCODE(bit_mask, "BMSK UBMSK") {
  const uint32_t kept = in.take("W") ? 31 : kAll;
  const Operand d = in.next(), a = in.next(), b = in.next();
  return on_integers(
      [=](uint32_t first, uint32_t count) {
        return ((1ull << std::min(count & kept, 32u)) - 1) << std::min(first & kept, 32u);
      },
      d, a, b);
}

OPCODE(count_bits, "POPC UPOPC") {
  const Operand d = in.next(), a = in.next();
  return on_integers([](uint32_t x) { return std::popcount(x); }, d, a);
}

OPCODE(reverse_bits, "BREV UBREV") {
  const Operand d = in.next(), a = in.next();
  return on_integers(
      [](uint32_t x) {
        uint32_t reversed = 0;
        for (int n = 0; n < 32; ++n) reversed |= bit(x, n) << (31 - n);
        return reversed;
      },
      d, a);
}

OPCODE(leading_one, "FLO UFLO") {
  const bool is_signed = !in.take("U32"), from_top = in.take("SH");
  const Operand d = in.next(), a = in.next();
  return on_integers(
      [=](uint32_t x) {
        const int zeros = std::countl_zero(is_signed && x >> 31 ? ~x : x);
        return from_top && zeros < 32 ? zeros : 31 - zeros;
      },
      d, a);
}

}  // namespace
}  // namespace machine
