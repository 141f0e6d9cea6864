// Branches and barriers. Diverged lanes meet where the code says that they do.
#include <algorithm>

#include "warp.h"

namespace machine {
namespace {

constexpr int kInstructionBytes = 16;
constexpr int64_t kMaxSteps = int64_t(1) << 31, kMaxEvents = 1 << 25;

// Leaves the `taken` lanes on the path, and keeps the others for later.
bool split(Warp& w, uint32_t taken) {
  if (!taken) return false;
  if (w.active != taken) w.paths.push_back({w.at, w.active & ~taken});
  w.active = taken;
  return true;
}

void wait(Warp& w, uint32_t lanes, int barrier, uint32_t members = 0) {
  if (!split(w, lanes)) return;
  w.waiting.push_back({{w.at, lanes}, barrier, members});
  w.active = 0;
}

// Lets go the lanes at one barrier of the warp, if all of its members have come.
bool reconverge(Warp& w) {
  for (const Waiting first : w.waiting) {
    if (first.barrier == Waiting::kBlockBarrier) continue;
    const auto members = [&](const Waiting& own) {
      return own.barrier >= Waiting::kWarpBarrier
                 ? own.members
                 : w.members[own.barrier][std::countr_zero(own.path.lanes)];
    };
    const auto is_along = [&](const Waiting& other) {
      return other.barrier == first.barrier && members(other) == members(first);
    };
    uint32_t missing = members(first);
    for (const Waiting& other : w.waiting) missing &= is_along(other) ? ~other.path.lanes : kAll;
    if (missing & w.alive) continue;
    const size_t before = w.paths.size();
    for (const Waiting& other : w.waiting) {
      if (!is_along(other)) continue;
      const auto same = std::find_if(w.paths.begin() + before, w.paths.end(),
                                     [&](Path path) { return path.at == other.path.at; });
      if (same == w.paths.end()) {
        w.paths.push_back(other.path);
      } else {
        same->lanes |= other.path.lanes;
      }
    }
    std::erase_if(w.waiting, is_along);
    return true;
  }
  return false;
}

OPCODE(nothing, "NOP YIELD ENDCOLLECTIVE") {
  return [](Warp&) {};
}

OPCODE(branch, "BRA CALL") {
  in.ignore({"REL", "NOINC", "U"});
  const int when = in.choose({"DIV", "CONV"});
  const Operand p = in.predicate_or(true);
  const Operand lanes =
      in.next_is(Kind::Register) ? in.next() : Operand{.kind = Kind::Integer, .value = -1};
  const int target = in.next().value / kInstructionBytes;
  return [=](Warp& w) {
    if (when >= 0 && bool(w.integer(lanes)[0] & w.alive & ~w.active) == when) return;
    if (split(w, w.mask & w.predicate(p))) w.at = target;
  };
}

OPCODE(branch_by_register, "BRX BRXU RET") {
  in.ignore({"REL", "NODEC"});
  const bool from_here = in.name != "RET";
  const Operand p = in.predicate_or(true), a = in.next(), offset = in.next();
  return [=](Warp& w) {
    if (!split(w, w.mask & w.predicate(p))) return;
    const auto bytes = w.pair(a);
    const auto targets = each([&](int i) {
      return int(int64_t(bytes[i] + offset.value) / kInstructionBytes + from_here * w.at);
    });
    while (w.active) {
      const int target = targets[std::countr_zero(w.active)];
      w.paths.push_back(
          {target, w.active & lanes_where([&](int i) { return targets[i] == target; })});
      w.active &= ~w.paths.back().lanes;
    }
  };
}

OPCODE(end, "EXIT") {
  const Operand p = in.predicate_or(true);
  return [=](Warp& w) {
    if (split(w, w.mask & w.predicate(p))) w.alive &= ~w.active, w.active = 0;
  };
}

OPCODE(convergence, "BSSY BREAK BSYNC") {
  const Operand p = in.predicate_or(true);
  const int barrier = in.next().value % 16;
  if (in.name == "BSYNC") return [=](Warp& w) { wait(w, w.mask & w.predicate(p), barrier); };
  if (in.name == "BREAK") {
    return [=](Warp& w) {
      const uint32_t leaving = w.mask & w.predicate(p);
      for_lanes(kAll, [&](int i) { w.members[barrier][i] &= ~leaving; });
    };
  }
  in.next();
  return [=](Warp& w) {
    const uint32_t lanes = w.mask & w.predicate(p);
    for_lanes(w.mask, [&](int i) { w.members[barrier][i] = lanes; });
  };
}

// Puts a barrier aside in a register, around a call, or takes it back.
OPCODE(move_barrier, "BMOV") {
  in.ignore({"32", "CLEAR"});
  const Operand d = in.next(), a = in.next();
  if (d.kind == Kind::Register) return [=](Warp& w) { w.put(d, w.members[a.value % 16]); };
  return [=](Warp& w) {
    for_lanes(w.mask, [&](int i) { w.members[d.value % 16][i] = w.registers[a.index][i]; });
  };
}

OPCODE(warp_barrier, "WARPSYNC") {
  const Operand lanes = in.take("ALL") ? Operand{.kind = Kind::Integer, .value = -1} : in.next();
  if (in.take("COLLECTIVE")) in.next();
  return [=](Warp& w) {
    const Words named = w.integer(lanes);
    uint32_t members = 0;
    for_lanes(w.mask, [&](int i) { members |= named[i]; });
    wait(w, w.mask, Waiting::kWarpBarrier, members);
  };
}

OPCODE(block_barrier, "BAR") {
  in.ignore({"SYNC", "DEFER_BLOCKING"});
  require(in.next().value == 0, "unknown barrier");
  return [](Warp& w) { wait(w, w.mask, Waiting::kBlockBarrier); };
}

}  // namespace

bool Warp::run(const std::vector<Instruction>& code, const std::vector<Step>& steps,
               std::vector<Event>* events, int& current) {
  for (int64_t left = events ? kMaxEvents - events->size() : kMaxSteps;
       reconverge(*this) || !paths.empty();) {
    at = paths.back().at, active = paths.back().lanes;
    paths.pop_back();
    while (active) {
      require(size_t(at) < steps.size(), "a jump outside the kernel");
      require(--left > 0, "a warp that does not end");
      current = at++;
      const Operand& guard = code[current].guard;
      const uint32_t lanes = mask = active & (predicates[guard.index] ^ -uint32_t(guard.inverted));
      const int64_t first_sector = events ? block->trace->sectors.size() : 0;
      passes = 0;
      if (lanes) steps[current](*this);
      if (events) {
        events->push_back({current, std::popcount(lanes), passes,
                           int32_t(block->trace->sectors.size() - first_sector), first_sector});
      }
    }
  }
  for (const Waiting& each : waiting) {
    require(each.barrier == Waiting::kBlockBarrier, "lanes wait for others that never come");
    paths.push_back(each.path);
  }
  waiting.clear();
  return !paths.empty();
}

}  // namespace machine
