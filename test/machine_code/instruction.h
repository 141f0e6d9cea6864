// An instruction as encoding.py lays it out, and the way an opcode becomes a step.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace machine {

enum class Kind : int32_t { Unknown, Register, Predicate, Integer, Float, Constant, Address };

// Uniform registers and predicates follow the others, then come zeros and the special registers.
constexpr int kFirstUniform = 256, kZero = 320, kSpecial = 324, kTrue = 7, kUniformTrue = 15;
enum Special { ThreadX = kSpecial, BlockX, LaneId, SharedWindow, LowerLanes, kRegisters };

struct Operand {
  Kind kind = Kind::Unknown;
  int32_t index = kZero, second = kZero;  // a place is the sum of both registers and the value
  int32_t bank = 0;
  int32_t shift = 0, high_shift = 16;  // to the chosen byte or half, and to a pair's upper half
  bool negated = false, inverted = false, absolute = false, wide = false;
  int64_t value = 0;  // for a float, the 32 bits that the instruction holds
};

struct Instruction {
  char opcode[64];
  int32_t control, count;
  Operand guard, operands[8];
};

class Warp;
using Step = std::function<void(Warp&)>;

inline void require(bool condition, const char* message) {
  if (!condition) [[unlikely]]
    throw std::runtime_error(message);
}

// Hands out flags and operands. One that nobody takes makes the instruction unknown.
class Decoder {
 public:
  explicit Decoder(const Instruction& instruction);

  std::string name;
  int control;

  bool take(std::string_view flag) { return choose({flag}) == 0; }
  int choose(std::initializer_list<std::string_view> flags, int usual = -1);  // takes the first
  void ignore(std::initializer_list<std::string_view> flags);

  bool has_more() const { return next_ != end_; }
  bool next_is(Kind kind) const { return has_more() && next_->kind == kind; }
  Operand next();
  Operand predicate_or(bool absent);  // as a destination, an absent one is discarded
  void finish() const;

 private:
  std::vector<std::string> flags_;
  const Operand *next_, *end_;
};

using Opcode = Step (*)(Decoder& in);
std::map<std::string, Opcode, std::less<>>& opcodes();
bool define(const char* names, Opcode opcode);

// OPCODE(id, "NAME OTHER") { take flags and operands from `in`; return a step }
#define OPCODE(id, names)                         \
  Step id(Decoder& in);                           \
  const bool id##_is_defined = define(names, id); \
  Step id([[maybe_unused]] Decoder& in)

}  // namespace machine
