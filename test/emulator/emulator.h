// Runs CUDA kernels on the CPU, more strictly than hardware does. Each thread is a fiber.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace emulator {

struct Region {
  const uint8_t *begin, *end;

  template <class T>
  static Region of(const T& value) {
    const auto* begin = reinterpret_cast<const uint8_t*>(&value);
    return {begin, begin + sizeof value};
  }

  bool holds(const uint8_t* first, size_t bytes) const {
    return first >= begin && first + bytes <= end;
  }
};

// The global memory that kernels may touch. What they write, they may also read.
struct Memory {
  std::vector<Region> readable, outputs;
  Region scratch = {};
  bool in_place = false;  // otherwise the outputs start as poison, and must all be written
};

// A sector of 32 bytes counts once for each block that touches it, as a block's own cache would
// have it. No sharing between blocks is assumed.
struct Counts {
  int64_t launches, sectors_read, sectors_written, bytes_in_chunks, bytes_accessed;
};

// Calls `launches` twice, with blocks and threads in forward and in reverse order, and with
// different poison. Throws on any fault, or if the results differ.
void run(const Memory& memory, const std::function<void()>& launches);

struct Grid {
  const void* kernel;
  size_t blocks, threads, shared_bytes;
};

// A launch, for another executor. test/machine_code/launches.py mirrors the layout.
struct Diverted {
  struct Regions {
    const Region* first;
    size_t count;
  };

  Grid grid;
  Regions parameters, readable, writable;
};

// Unless it is null, `executor` takes the fibers' place, and `run` makes one pass. It returns null
// or a fault.
using Executor = const char* (*)(const Diverted*);
Executor divert(Executor executor);  // returns the one before

struct Card {
  int multiprocessors, shared_bytes;  // of each multiprocessor
};

// Launch code cuts its work to fit the card, so a small one makes a small job take many tiles.
Card& card();

// Returns what has been counted, and starts again.
Counts take_counts();

// For the shim.
void launch(Grid grid, const std::vector<Region>& parameters, const std::function<void()>& thread);
void allow_shared(const void* kernel, size_t bytes);
void barrier();

enum class Collective { Shuffle, Vote, Multiply, Sync };

struct Offer {
  uint32_t words[3];
};

// Waits for the lanes of `mask`, and returns what each lane of the warp offered.
const Offer* meet(Collective collective, uint32_t mask, const Offer& offer);

void start_copy(void* shared, const void* global);
void land_copies();

void require_in_thread(bool condition, const char* message);
void require_shared(const void* address, size_t bytes);
void check_global_access(const void* address, size_t bytes, bool writes);
void check_shared_access(const void* address, size_t bytes);  // passes any other memory

}  // namespace emulator
