#include "emulator.h"

#include <ucontext.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include "cuda_runtime.h"

// The limits of sm_80, without opting in to more shared memory.
constexpr size_t kMaxThreads = 1024, kMaxSharedBytes = 48 * 1024, kMaxParameterBytes = 4096;
constexpr size_t kWarp = 32, kSector = 32, kStackBytes = 128 * 1024, kGuardBytes = 16 * 1024;

namespace tvcuda::cuda {
alignas(16) uint4 shared_storage[(kMaxSharedBytes + kGuardBytes) / sizeof(uint4)];
}

namespace emulator {
namespace {

enum class State { Ready, AtShuffle, AtBarrier, Done };

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack;
  State state;
  uint32_t offered, received;
  int source_lane;
};

uint8_t* const shared = reinterpret_cast<uint8_t*>(tvcuda::cuda::shared_storage);
Fiber fibers[kMaxThreads];
ucontext_t scheduler;
const std::function<void()>* thread_body;
const Memory* memory;
size_t shared_size;
bool reversed, in_thread;
std::string fault;
Counts counts;
std::vector<uintptr_t> sectors[2];
int sampling;

// Each instruction's shared accesses since the warp last paused: for each lane, offsets and sizes.
std::map<const void*, std::vector<std::pair<size_t, size_t>>[kWarp]> shared_accesses;

// Lanes meet at their nth execution of an instruction. A transaction serves one word of each of 32
// banks.
void count_shared_transactions() {
  for (const auto& [instruction, lanes] : shared_accesses) {
    for (size_t turn = 0;; ++turn) {
      std::set<size_t> words;
      for (const auto& lane : lanes) {
        if (turn >= lane.size()) continue;
        const auto [offset, bytes] = lane[turn];
        for (size_t word = offset / 4; word <= (offset + bytes - 1) / 4; ++word) words.insert(word);
      }
      if (words.empty()) break;
      int in_bank[kWarp] = {};
      for (const size_t word : words) ++in_bank[word % kWarp];
      counts.shared_transactions += *std::max_element(in_bank, in_bank + kWarp);
      counts.least_shared_transactions += (words.size() + kWarp - 1) / kWarp;
    }
  }
  shared_accesses.clear();
}

// A large float, and a NaN.
uint8_t poison() { return reversed ? 0xff : 0x7b; }

void require(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(std::string("emulator: ") + message);
}

void pause(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  swapcontext(&fiber.context, &scheduler);
}

// An exception cannot leave a fiber, so the scheduler throws it.
void require_in_thread(bool condition, const char* message) {
  if (condition) return;
  fault = message;
  pause(State::Done);
}

void start_thread() {
  (*thread_body)();
  pause(State::Done);
}

size_t in_order(size_t index, size_t count) { return reversed ? count - 1 - index : index; }

size_t count_state(size_t first, size_t count, State state) {
  return std::count_if(fibers + first, fibers + first + count,
                       [&](const Fiber& fiber) { return fiber.state == state; });
}

// A warp runs as far ahead of the others as it may, which is what exposes a missing barrier.
void run_warp(size_t first, size_t lanes) {
  for (;;) {
    for (size_t i = 0; i < lanes; ++i) {
      threadIdx.x = first + in_order(i, lanes);
      in_thread = true;
      swapcontext(&scheduler, &fibers[threadIdx.x].context);
      in_thread = false;
      require(fault.empty(), fault.c_str());
    }
    count_shared_transactions();
    const size_t shuffling = count_state(first, lanes, State::AtShuffle);
    if (shuffling == 0) return;
    require(shuffling == kWarp, "some lanes skipped a shuffle");
    for (size_t i = first; i < first + lanes; ++i) {
      fibers[i].received = fibers[first + fibers[i].source_lane].offered;
    }
  }
}

void run_block(size_t threads) {
  std::fill_n(shared, shared_size + kGuardBytes, poison());
  for (size_t i = 0; i < threads; ++i) {
    Fiber& fiber = fibers[i];
    if (!fiber.stack) {
      fiber.stack.reset(new char[kStackBytes]);
      getcontext(&fiber.context);
    }
    fiber.context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
    makecontext(&fiber.context, start_thread, 0);
  }
  const size_t warps = (threads + kWarp - 1) / kWarp;
  for (size_t waiting = threads; waiting > 0;) {
    for (size_t i = 0; i < warps; ++i) {
      const size_t first = in_order(i, warps) * kWarp;
      run_warp(first, std::min(kWarp, threads - first));
    }
    waiting = count_state(0, threads, State::AtBarrier);
    require(waiting == 0 || waiting == threads, "some threads skipped a barrier");
  }
  require(size_t(std::count(shared + shared_size, shared + shared_size + kGuardBytes, poison())) ==
              kGuardBytes,
          "a write past the end of shared memory");
}

int64_t take_distinct(std::vector<uintptr_t>& touched) {
  std::sort(touched.begin(), touched.end());
  const int64_t distinct = std::unique(touched.begin(), touched.end()) - touched.begin();
  touched.clear();
  return distinct;
}

void fill_with_poison(Region region) {
  std::fill_n(const_cast<uint8_t*>(region.begin), region.end - region.begin, poison());
}

}  // namespace

void run(const Memory& allowed, const std::function<void()>& launches) {
  memory = &allowed;
  fault.clear();
  reversed = false;
  if (sampling) return launches();
  const auto snapshot = [&] {
    std::vector<std::vector<uint8_t>> bytes;
    for (const Region output : allowed.outputs) bytes.emplace_back(output.begin, output.end);
    return bytes;
  };
  const auto before = snapshot();
  std::vector<std::vector<uint8_t>> results[2];
  for (const bool order : {false, true}) {
    reversed = order;
    for (size_t i = 0; i < before.size(); ++i) {
      std::copy(before[i].begin(), before[i].end(), const_cast<uint8_t*>(allowed.outputs[i].begin));
      if (!allowed.in_place) fill_with_poison(allowed.outputs[i]);
    }
    fill_with_poison(allowed.scratch);
    launches();
    results[order] = snapshot();
  }
  require(results[0] == results[1], "the result depends on thread order or on unwritten memory");
}

void sample_blocks(int one_in) { sampling = one_in; }

Counts take_counts() { return std::exchange(counts, {}); }

void launch(unsigned blocks, unsigned threads, size_t shared_bytes, size_t parameter_bytes,
            const std::function<void()>& thread) {
  require(blocks > 0 && blocks <= INT32_MAX, "the grid is empty or too large");
  require(threads > 0 && threads <= kMaxThreads, "the block is empty or too large");
  require(shared_bytes <= kMaxSharedBytes, "too much shared memory");
  require(parameter_bytes <= kMaxParameterBytes, "the parameters are too large");
  gridDim = blocks, blockDim = threads, thread_body = &thread, shared_size = shared_bytes;
  counts.launches += !reversed;
  for (size_t i = 0; i < (sampling ? blocks / sampling : blocks); ++i) {
    blockIdx.x = in_order(i, blocks);
    sectors[0].clear(), sectors[1].clear();
    run_block(threads);
    counts.sectors_read += take_distinct(sectors[0]);
    counts.sectors_written += take_distinct(sectors[1]);
  }
}

void barrier() { pause(State::AtBarrier); }

uint32_t shuffle(uint32_t value, int source_lane) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.offered = value, fiber.source_lane = source_lane;
  pause(State::AtShuffle);
  return fiber.received;
}

void check_global_access(const void* address, size_t bytes, bool writes) {
  const auto* first = static_cast<const uint8_t*>(address);
  require_in_thread(uintptr_t(first) % bytes == 0, "a misaligned global access");
  const auto any_holds = [&](const std::vector<Region>& regions) {
    return std::any_of(regions.begin(), regions.end(),
                       [&](Region region) { return region.holds(first, bytes); });
  };
  require_in_thread(any_holds(memory->outputs) || memory->scratch.holds(first, bytes) ||
                        (!writes && any_holds(memory->readable)),
                    writes ? "a write outside the output" : "a read outside the input");
  if (reversed) return;
  sectors[writes].push_back(uintptr_t(first) / kSector);
  counts.bytes_accessed += bytes;
  counts.bytes_in_chunks += bytes == sizeof(uint4) ? bytes : 0;
}

void note_shared_access(const void* address, size_t bytes, const void* instruction) {
  const uintptr_t offset = uintptr_t(address) - uintptr_t(shared);
  if (in_thread && offset < shared_size)
    shared_accesses[instruction][threadIdx.x % kWarp].emplace_back(offset, bytes);
}

void check_shared_access(const void* address, size_t bytes) {
  const uintptr_t offset = uintptr_t(address) - uintptr_t(shared);
  if (offset >= sizeof tvcuda::cuda::shared_storage) return;
  require_in_thread(offset % bytes == 0, "a misaligned shared access");
  require_in_thread(offset + bytes <= shared_size, "an access past the end of shared memory");
}

}  // namespace emulator
