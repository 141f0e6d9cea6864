// The state of a warp and of its block, and how operands are read and written, 32 lanes at a time.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "../emulator/emulator.h"
#include "instruction.h"
#include "timing.h"

namespace machine {

constexpr int kLanes = 32;
constexpr uint32_t kAll = ~0u;
constexpr uint8_t kPoison = 0x7b;
constexpr uint32_t kReservedShared = 1024, kStackBytes = 1024;
// The upper halves of generic addresses that no process can have.
constexpr uint32_t kSharedWindow = 0x7f000000, kLocalWindow = 0x7e000000;

template <class T>
using Lanes = std::array<T, kLanes>;
using Words = Lanes<uint32_t>;

// Simple enough for the compiler to vectorise.
template <class Function>
[[gnu::always_inline]] inline auto each(Function of_lane) {
  Lanes<decltype(of_lane(0))> values;
#pragma GCC unroll 2
  for (int i = 0; i < kLanes; ++i) values[i] = of_lane(i);
  return values;
}

template <class Function>
[[gnu::always_inline]] inline uint32_t lanes_where(Function holds) {
  uint32_t mask = 0;
#pragma GCC unroll 2
  for (int i = 0; i < kLanes; ++i) mask |= uint32_t(holds(i)) << i;
  return mask;
}

template <class Function>
[[gnu::always_inline]] inline void for_lanes(uint32_t mask, Function visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

inline uint32_t bit(uint32_t mask, int lane) { return mask >> lane & 1; }

template <class T>
Lanes<T> splat(T value) {
  return each([=](int) { return value; });
}

struct Block {
  std::array<std::vector<uint8_t>, 5> banks;
  std::vector<emulator::Region> readable, writable;  // sorted, and apart
  std::vector<uint8_t> shared;
  Trace* trace = nullptr;
};

// Lanes that are at one instruction together.
struct Path {
  int at;
  uint32_t lanes;
};

struct Waiting {
  static constexpr int kWarpBarrier = 16, kBlockBarrier = 17;  // after B0 to B15

  Path path;
  int barrier;
  uint32_t members;  // of a warp's barrier
};

struct Copy {
  uint8_t* to;
  const uint8_t* from;  // null for zeros
  int bytes, group;
};

class Warp {
 public:
  alignas(64) Words registers[kRegisters];
  uint32_t predicates[16];
  Block* block;
  std::vector<uint8_t> local;

  int at;                        // the next instruction
  uint32_t alive, active, mask;  // not yet ended; on this path; and passed by the guard
  std::vector<Path> paths;
  std::vector<Waiting> waiting;
  Words members[16];  // of B0 to B15, as each lane holds them

  std::vector<Copy> copies;
  int groups, copy_scoreboard;
  int passes;  // through shared memory or the cache, by this instruction

  // Runs until the warp ends or meets a block's barrier, and says whether it did the latter.
  bool run(const std::vector<Instruction>& code, const std::vector<Step>& steps,
           std::vector<Event>* events, int& current);

  const uint8_t* constant(int bank, uint64_t offset, size_t bytes) const {
    require(size_t(bank) < block->banks.size() && offset < block->banks[bank].size() &&
                offset + bytes <= block->banks[bank].size(),
            "a read outside the constants");
    return block->banks[bank].data() + offset;
  }

  uint32_t predicate(const Operand& a) const {
    if (a.kind == Kind::Predicate) return predicates[a.index] ^ -uint32_t(a.inverted);
    return lanes_where([&](int i) { return registers[a.index][i] >> 31; });
  }

  // Without the operand's sign.
  [[gnu::always_inline]] Words bits(const Operand& a, int word = 0) const {
    if (a.kind == Kind::Register) return registers[a.index + word];
    uint32_t value = a.value >> 32 * word;
    if (a.kind == Kind::Constant)
      memcpy(&value, constant(a.bank, a.value + registers[a.index][0] + 4 * word, 4), 4);
    return splat(value);
  }

  [[gnu::always_inline]] Words integer(const Operand& a) const {
    const Words x = bits(a);
    const uint32_t flip = -uint32_t(a.negated | a.inverted), one = a.negated;
    return each([&](int i) { return (x[i] ^ flip) + one; });
  }

  [[gnu::always_inline]] Lanes<float> real(const Operand& a) const {
    const Words x = bits(a);
    const uint32_t keep = kAll >> a.absolute, flip = uint32_t(a.negated) << 31;
    return each([&](int i) { return std::bit_cast<float>((x[i] & keep) ^ flip); });
  }

  Lanes<uint64_t> pair(const Operand& a) const {
    if (a.kind == Kind::Float) return splat(uint64_t(a.value) << 32);
    const Words low = bits(a), high = bits(a, 1);
    return each([&](int i) { return uint64_t(high[i]) << 32 | low[i]; });
  }

  Lanes<double> real_pair(const Operand& a) const {
    const Lanes<uint64_t> x = pair(a);
    const uint64_t keep = ~0ull >> a.absolute, flip = uint64_t(a.negated) << 63;
    return each([&](int i) { return std::bit_cast<double>((x[i] & keep) ^ flip); });
  }

  void set(const Operand& d, uint32_t lanes) {
    if (d.index % 8 == kTrue) return;
    const uint32_t written = d.index > kTrue ? kAll : mask;
    predicates[d.index] = (predicates[d.index] & ~written) | (lanes & written);
  }

  template <class T>
  [[gnu::always_inline]] void put(const Operand& d, const Lanes<T>& values, int word = 0) {
    if (d.index == kZero) return;
    if constexpr (sizeof(T) == 8) {
      const auto wide = std::bit_cast<Lanes<uint64_t>>(values);
      put(d, each([&](int i) { return uint32_t(wide[i]); }));
      put(d, each([&](int i) { return uint32_t(wide[i] >> 32); }), 1);
    } else {
      const auto x = std::bit_cast<Words>(values);
      Words& to = registers[d.index + word];
      const uint32_t lanes = mask;
      if (d.index >= kFirstUniform) {
        to = splat(x[std::countr_zero(lanes)]);
      } else if (lanes == kAll) {
        to = x;
      } else {
        to = each([&](int i) { return to[i] ^ ((to[i] ^ x[i]) & -bit(lanes, i)); });
      }
    }
  }
};

// The usual step: `function` of each lane's integer operands.
template <class Function, class... Operands>
Step on_integers(Function function, Operand d, Operands... sources) {
  return [=](Warp& w) {
    [&](const auto&... x) {
      w.put(d, each([&](int i) { return uint32_t(function(x[i]...)); }));
    }(w.integer(sources)...);
  };
}

// How a comparison joins its last predicate.
struct Join {
  int how;

  explicit Join(Decoder& in) : how(in.choose({"AND", "OR", "XOR"}, 0)) {}
  uint32_t operator()(uint32_t a, uint32_t b) const {
    return how == 0 ? a & b : how == 1 ? a | b : a ^ b;
  }
};

}  // namespace machine
