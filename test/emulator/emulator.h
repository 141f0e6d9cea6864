// Runs CUDA kernels on the CPU, more strictly than hardware does. Each thread is a fiber.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace emulator {

struct Region {
  const uint8_t *begin, *end;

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
  // Only in a build that traces shared memory: its transactions, and the fewest that could do.
  int64_t shared_transactions, least_shared_transactions;
};

// Calls `launches` twice, with blocks and threads in forward and in reverse order, and with
// different poison. Throws on any fault, or if the results differ.
void run(const Memory& memory, const std::function<void()>& launches);

// From now on only counts: runs this share of each launch's blocks, once, and checks no result.
void sample_blocks(int one_in);

// Returns what has been counted, and starts again.
Counts take_counts();

// For the shim.
void launch(unsigned blocks, unsigned threads, size_t shared_bytes, size_t parameter_bytes,
            const std::function<void()>& thread);
void barrier();
uint32_t shuffle(uint32_t value, int source_lane);
void check_global_access(const void* address, size_t bytes, bool writes);
void note_shared_access(const void* address, size_t bytes, const void* instruction);
void check_shared_access(const void* address, size_t bytes);

}  // namespace emulator
