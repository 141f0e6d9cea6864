// Loads, stores and atomics. Every address is checked, and what it costs is counted.
#include <algorithm>

#include "warp.h"

namespace machine {
namespace {

enum class Space { Generic, Global, Shared, Local, Constant };
using Addresses = Lanes<uint64_t>;
using Pointers = Lanes<uint8_t*>;

struct Access {
  Space space;
  int bytes;
  bool is_signed;
};

Access access_of(Decoder& in) {
  in.ignore({"E", "CONSTANT", "STRONG", "SM", "GPU", "SYS", "BYPASS", "LTC64B", "LTC128B",
             "LTC256B", "EF", "EL", "LU", "NA"});
  constexpr int kBytes[] = {1, 1, 2, 2, 4, 8, 16};
  const int type = in.choose({"U8", "S8", "U16", "S16", "32", "64", "128"}, 4);
  const size_t space = std::string_view(" GSLC").find(in.name.back());
  return {space == std::string_view::npos ? Space::Generic : Space(space), kBytes[type],
          type == 1 || type == 3};
}

Addresses addresses_of(const Warp& w, const Operand& a) {
  const Words &low = w.registers[a.index], &high = w.registers[a.wide ? a.index + 1 : kZero];
  const uint64_t rest = a.value + w.registers[a.second][0];
  return each([&](int i) { return (uint64_t(high[i]) << 32 | low[i]) + rest; });
}

// The most distinct units of `bytes` that lie in the same banks.
int deepest_bank(const Addresses& at, uint32_t lanes, int bytes) {
  const int shift = std::countr_zero(unsigned(bytes));
  uint32_t rows[kLanes][kLanes];
  uint8_t depth[kLanes] = {};
  for_lanes(lanes, [&](int i) {
    const uint32_t bank = at[i] % 128 >> shift, row = at[i] / 128;
    int known = 0;
    while (known < depth[bank] && rows[bank][known] != row) ++known;
    if (known == depth[bank]) rows[bank][depth[bank]++] = row;
  });
  return *std::max_element(depth, depth + kLanes);
}

// Counts a wide access as one pass if a whole warp's distinct words allow it, which is generous.
int bank_passes(const Addresses& at, uint32_t lanes, int bytes) {
  const int whole = deepest_bank(at, lanes, std::max(bytes, 4));
  if (bytes <= 4 || whole == 1) return whole;
  int passes = 0;
  for (int first = 0, group = 128 / bytes; first < kLanes; first += group)
    passes += deepest_bank(at, lanes & ((1u << group) - 1) << first, bytes);
  return passes;
}

// Records the distinct sectors, and returns the number of cache lines.
int trace_sectors(std::vector<int64_t>& sectors, const Addresses& at, uint32_t lanes) {
  const size_t first = sectors.size();
  for_lanes(lanes, [&](int i) {
    if (sectors.size() == first || sectors.back() != int64_t(at[i] / 32))
      sectors.push_back(at[i] / 32);
  });
  std::sort(sectors.begin() + first, sectors.end());
  sectors.erase(std::unique(sectors.begin() + first, sectors.end()), sectors.end());
  int lines = 0;
  for (size_t i = first; i < sectors.size(); ++i)
    lines += i == first || sectors[i] / 4 != sectors[i - 1] / 4;
  return lines;
}

void check_global(const std::vector<emulator::Region>& regions, const Pointers& at, uint32_t lanes,
                  int bytes, const char* fault) {
  while (lanes) {
    const uint8_t* first = at[std::countr_zero(lanes)];
    const auto found =
        std::partition_point(regions.begin(), regions.end(),
                             [&](emulator::Region region) { return region.end <= first; });
    require(found != regions.end() && found->end - found->begin >= bytes, fault);
    const uintptr_t begin = uintptr_t(found->begin), last = found->end - found->begin - bytes;
    require(uintptr_t(first) - begin <= last, fault);
    lanes &= ~lanes_where([&](int i) { return uintptr_t(at[i]) - begin <= last; });
  }
}

// Where the bytes of each of `lanes` are. Raises the instruction's passes to what these take.
Pointers locate(Warp& w, const Operand& a, Space space, int bytes, uint32_t lanes, bool writes) {
  Addresses at = addresses_of(w, a);
  const auto none = [&](auto fails) { return !(lanes & lanes_where(fails)); };
  require(none([&](int i) { return (at[i] & (bytes - 1)) != 0; }), "a misaligned access");
  Block& block = *w.block;
  Pointers found = std::bit_cast<Pointers>(at);
  uint32_t shared = space == Space::Shared ? lanes : 0, local = space == Space::Local ? lanes : 0;
  if (space == Space::Constant) {
    for_lanes(lanes, [&](int i) {
      found[i] = const_cast<uint8_t*>(w.constant(a.bank, uint32_t(at[i]), bytes));
    });
    return found;
  }
  if (space == Space::Generic) {
    shared = lanes & lanes_where([&](int i) { return at[i] >> 32 == kSharedWindow; });
    local = lanes & lanes_where([&](int i) { return at[i] >> 32 == kLocalWindow; });
  }
  int passes = 0;
  if (const uint32_t global = lanes & ~shared & ~local) {
    check_global(writes ? block.writable : block.readable, found, global, bytes,
                 writes ? "a write outside the output" : "a read outside the input");
    if (block.trace) passes += trace_sectors(block.trace->sectors, at, global);
  }
  at = each([&](int i) { return at[i] & 0xffffff; });
  if (shared) {
    const uint64_t end = block.shared.size();
    uint8_t* const begin = block.shared.data();
    require(none([&](int i) {
              return bit(shared, i) & ((at[i] < kReservedShared) | (at[i] + bytes > end));
            }),
            "an access outside shared memory");
    found = each([&](int i) { return bit(shared, i) ? begin + at[i] : found[i]; });
    if (block.trace) passes += bank_passes(at, shared, bytes);
  }
  if (local) {
    require(none([&](int i) { return bit(local, i) && at[i] + bytes > kStackBytes; }),
            "an access outside the stack");
    w.local.resize(kLanes * kStackBytes, kPoison);
    for_lanes(local, [&](int i) { found[i] = w.local.data() + i * kStackBytes + at[i]; });
    passes += std::max(bytes / 4, 1);
  }
  w.passes = std::max(w.passes, passes);
  return found;
}

// Calls `visit` with the type that a register's part of the access has.
template <class Visitor>
Step with_type(Access access, Visitor visit) {
  if (access.bytes == 1) return access.is_signed ? visit(int8_t()) : visit(uint8_t());
  if (access.bytes == 2) return access.is_signed ? visit(int16_t()) : visit(uint16_t());
  return visit(uint32_t());
}

OPCODE(load, "LD LDG LDS LDL LDC ULDC") {
  const Access access = access_of(in);
  const Operand d = in.next(), a = in.next();
  return with_type(access, [&]<class T>(T) -> Step {
    return [=](Warp& w) {
      // One lane will do where all read the same constant.
      const bool is_uniform = access.space == Space::Constant && a.index >= kFirstUniform;
      const uint32_t lanes = is_uniform ? 1 : w.mask;
      const Pointers from = locate(w, a, access.space, access.bytes, lanes, false);
      for (int word = 0; word * 4 < access.bytes; ++word) {
        Words x{};
        for_lanes(lanes, [&](int i) { x[i] = reinterpret_cast<const T*>(from[i])[word]; });
        w.put(d, is_uniform ? splat(x[0]) : x, word);
      }
    };
  });
}

OPCODE(store, "ST STG STS STL") {
  const Access access = access_of(in);
  const Operand a = in.next(), source = in.next();
  return with_type(access, [&]<class T>(T) -> Step {
    return [=](Warp& w) {
      const Pointers to = locate(w, a, access.space, access.bytes, w.mask, true);
      for (int word = 0; word * 4 < access.bytes; ++word) {
        const Words x = w.bits(source, word);
        for_lanes(w.mask, [&](int i) { reinterpret_cast<T*>(to[i])[word] = x[i]; });
      }
    };
  });
}

// A copy lands at its wait, and its destination is poison until then.
OPCODE(start_copy, "LDGSTS") {
  const int bytes = access_of(in).bytes;
  const Operand a = in.next(), b = in.next(), reads = in.predicate_or(true);
  return [=](Warp& w) {
    const uint32_t reading = w.mask & w.predicate(reads);
    const Pointers to = locate(w, a, Space::Shared, bytes, w.mask, true);
    const Pointers from = locate(w, b, Space::Global, bytes, reading, false);
    for_lanes(w.mask, [&](int i) {
      memset(to[i], kPoison, bytes);
      w.copies.push_back({to[i], bit(reading, i) ? from[i] : nullptr, bytes, w.groups});
    });
  };
}

OPCODE(commit_copies, "LDGDEPBAR") {
  const int scoreboard = in.control >> 5 & 7;
  return [=](Warp& w) { ++w.groups, w.copy_scoreboard = scoreboard; };
}

OPCODE(wait_for_copies, "DEPBAR") {
  in.ignore({"LE"});
  const int scoreboard = in.next().value, pending = in.next().value;
  return [=](Warp& w) {
    if (scoreboard != w.copy_scoreboard) return;
    auto copy = w.copies.begin();
    for (; copy != w.copies.end() && copy->group < w.groups - pending; ++copy)
      copy->from ? memcpy(copy->to, copy->from, copy->bytes) : memset(copy->to, 0, copy->bytes);
    w.copies.erase(w.copies.begin(), copy);
  };
}

OPCODE(atomic, "ATOMS") {
  // CAST is a CAS that returns whether it stored.
  enum { Add, Min, Max, And, Or, Xor, Exchange, Cas, Cast, Count };
  const int how =
      in.choose({"ADD", "MIN", "MAX", "AND", "OR", "XOR", "EXCH", "CAS", "CAST", "POPC"});
  require(how >= 0 && (how != Count || in.take("INC")), "unknown operation");
  in.ignore({"SPIN"});
  const uint64_t order = in.take("S32") ? 1u << 31 : 0;
  const int bytes = access_of(in).bytes;
  const Operand out = in.predicate_or(true), d = out.index == kTrue ? in.next() : Operand{},
                a = in.next();
  const Operand b = how == Count ? Operand{.kind = Kind::Integer, .value = 1} : in.next();
  const Operand c = how == Cas || how == Cast ? in.next() : b;
  return [=](Warp& w) {
    const Pointers at = locate(w, a, Space::Shared, bytes, w.mask, true);
    const auto given = w.pair(b), replacement = w.pair(c);
    Lanes<uint64_t> results{};
    for_lanes(w.mask, [&](int i) {
      const uint64_t y = bytes == 4 ? uint32_t(given[i]) : given[i];
      const uint64_t x =
          bytes == 4 ? *reinterpret_cast<uint32_t*>(at[i]) : *reinterpret_cast<uint64_t*>(at[i]);
      const bool is_less = (x ^ order) < (y ^ order);
      const uint64_t swapped = x == y ? replacement[i] : x;
      const uint64_t next[] = {x + y, is_less ? x : y, is_less ? y : x, x & y, x | y, x ^ y,
                               y,     swapped,         swapped,         x + y};
      memcpy(at[i], &next[how], bytes == 4 ? 4 : 8);
      results[i] = how == Cast ? x == y : x;
    });
    w.set(out, lanes_where([&](int i) { return results[i] != 0; }));
    bytes == 4 ? w.put(d, each([&](int i) { return uint32_t(results[i]); })) : w.put(d, results);
  };
}

}  // namespace
}  // namespace machine
