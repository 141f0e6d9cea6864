#include "instruction.h"

#include <algorithm>
#include <sstream>

namespace machine {

Decoder::Decoder(const Instruction& instruction)
    : control(instruction.control), next_(instruction.operands), end_(next_ + instruction.count) {
  std::istringstream parts(instruction.opcode);
  std::getline(parts, name, '.');
  for (std::string flag; std::getline(parts, flag, '.');) flags_.push_back(flag);
}

int Decoder::choose(std::initializer_list<std::string_view> flags, int usual) {
  const auto own = std::find_first_of(flags_.begin(), flags_.end(), flags.begin(), flags.end());
  if (own == flags_.end()) return usual;
  const int index = std::find(flags.begin(), flags.end(), *own) - flags.begin();
  flags_.erase(own);
  return index;
}

void Decoder::ignore(std::initializer_list<std::string_view> flags) {
  for (const std::string_view flag : flags) take(flag);
}

Operand Decoder::next() {
  require(has_more() && next_->kind != Kind::Unknown, "unknown operands");
  return *next_++;
}

Operand Decoder::predicate_or(bool absent) {
  if (next_is(Kind::Predicate)) return next();
  return {.kind = Kind::Predicate, .index = kTrue, .inverted = !absent};
}

void Decoder::finish() const {
  if (!flags_.empty()) throw std::runtime_error("unknown flag " + flags_[0]);
  require(!has_more(), "unknown operands");
}

std::map<std::string, Opcode, std::less<>>& opcodes() {
  static std::map<std::string, Opcode, std::less<>> all;
  return all;
}

bool define(const char* names, Opcode opcode) {
  std::istringstream words(names);
  for (std::string name; words >> name;) opcodes()[name] = opcode;
  return true;
}

}  // namespace machine
