// What warps issued, and a model of the time that one SM takes for it.
#pragma once

#include <cstdint>
#include <vector>

namespace machine {

struct Event {
  int32_t op, lanes, passes, sectors;
  int64_t first_sector;
};

struct Trace {
  std::vector<std::vector<Event>> warps;  // block after block
  std::vector<int64_t> sectors;
};

// These two mirror model.py.
struct Op {
  int32_t control, pipe, kind, latency;
};

struct Sm {
  const Op* ops;
  int64_t resident_blocks;
  double dram_bytes_a_cycle;
};

struct Timing {
  int64_t cycles, distinct_sectors;
};

Timing simulate(const Sm& sm, const Trace& trace, int warps_a_block);

}  // namespace machine
