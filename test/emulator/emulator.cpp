#include "emulator.h"

#include <ucontext.h>

#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "cuda_runtime.h"

constexpr size_t kMaxThreads = 1024, kUsualSharedBytes = 48 * 1024, kMaxSharedBytes = 227 * 1024,
                 kMaxParameterBytes = 4096;
constexpr size_t kWarp = 32, kSector = 32, kStackBytes = 128 * 1024, kGuardBytes = 16 * 1024;

namespace tvcuda::cuda {
alignas(16) uint4 shared_storage[(kMaxSharedBytes + kGuardBytes) / sizeof(uint4)];
}

namespace emulator {
namespace {

enum class State { Ready, AtCollective, AtBarrier, Done };

struct Copy {
  uint8_t* to;
  const uint8_t* from;
};

// For __builtin_setjmp. Unlike swapcontext, it makes no system call, and sanitizers leave it alone.
using Place = void* [5];

struct Fiber {
  Place start, paused;
  std::unique_ptr<char[]> stack;
  State state;
  Collective collective;
  uint32_t mask;
  Offer offer;
  std::vector<Copy> copies;
};

uint8_t* const shared = reinterpret_cast<uint8_t*>(tvcuda::cuda::shared_storage);
Fiber fibers[kMaxThreads];
Place scheduler;
Offer offers[kWarp];
Executor executor;
const std::function<void()>* thread_body;
const Memory* memory;
size_t shared_size;
bool reversed;
std::string fault;
Counts counts;
std::map<const void*, size_t> allowed_shared;
std::vector<uintptr_t> sectors[2];

// A large float, and a NaN.
uint8_t poison() { return reversed ? 0xff : 0x7b; }

void require(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(std::string("emulator: ") + message);
}

[[gnu::noipa, gnu::no_sanitize_address]] void jump(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void switch_places(Place from, Place to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  switch_places(fiber.paused, scheduler);
}

// Every block comes back to the start, however the last one ended.
void live() {
  if (!__builtin_setjmp(fibers[threadIdx.x].start)) jump(scheduler);
  (*thread_body)();
  pause(State::Done);
}

[[gnu::noipa]] void create_fiber(size_t thread) {
  threadIdx.x = thread;
  fibers[thread].stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibers[thread].stack.get(), 0, kStackBytes};
  makecontext(&context, live, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

size_t in_order(size_t index, size_t count) { return reversed ? count - 1 - index : index; }

size_t count_state(size_t first, size_t count, State state) {
  return std::count_if(fibers + first, fibers + first + count,
                       [&](const Fiber& fiber) { return fiber.state == state; });
}

// Lets go the lanes that wait with `caller`, if all of its mask do.
bool release(Fiber* warp, size_t lanes, const Fiber& caller) {
  const auto is_named = [&](size_t lane) { return caller.mask >> lane & 1; };
  for (size_t lane = 0; lane < kWarp; ++lane) {
    const bool has_ended = lane >= lanes || warp[lane].state == State::Done;
    if (!is_named(lane) || (has_ended && caller.collective == Collective::Sync)) continue;
    if (has_ended || warp[lane].state != State::AtCollective || warp[lane].mask != caller.mask ||
        warp[lane].collective != caller.collective)
      return false;
  }
  for (size_t lane = 0; lane < lanes; ++lane) {
    if (is_named(lane) && warp[lane].state == State::AtCollective)
      warp[lane].state = State::Ready, offers[lane] = warp[lane].offer;
  }
  return true;
}

// A warp runs as far ahead of the others as it may, which is what exposes a missing barrier.
void run_warp(size_t first, size_t lanes) {
  constexpr const char* kSkipped[] = {"some lanes skipped a shuffle", "some lanes skipped a vote",
                                      "some lanes skipped a matrix product",
                                      "some lanes skipped a warp's barrier"};
  Fiber* const warp = fibers + first;
  for (size_t i = 0; i < lanes; ++i) warp[i].state = State::Ready;
  for (;;) {
    for (size_t i = 0; i < lanes; ++i) {
      threadIdx.x = first + in_order(i, lanes);
      if (fibers[threadIdx.x].state != State::Ready) continue;
      switch_places(scheduler, fibers[threadIdx.x].paused);
      require(fault.empty(), fault.c_str());
    }
    const Fiber* waiting = nullptr;
    bool moved = false;
    for (size_t i = 0; i < lanes; ++i) {
      if (warp[i].state != State::AtCollective) continue;
      waiting = &warp[i];
      moved |= release(warp, lanes, warp[i]);
    }
    if (!waiting) return;
    require(moved, kSkipped[int(waiting->collective)]);
  }
}

void run_block(size_t threads) {
  std::fill_n(shared, shared_size + kGuardBytes, poison());
  for (size_t i = 0; i < threads; ++i) {
    Fiber& fiber = fibers[i];
    if (!fiber.stack) create_fiber(i);
    memcpy(fiber.paused, fiber.start, sizeof(Place));
    fiber.copies.clear();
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
  if (executor) {
    for (const Region output : allowed.outputs) {
      if (!allowed.in_place) fill_with_poison(output);
    }
    fill_with_poison(allowed.scratch);
    return launches();
  }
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

Executor divert(Executor other) { return std::exchange(executor, other); }

Card& card() {
  static Card current{132, 228 * 1024};
  return current;
}

void allow_shared(const void* kernel, size_t bytes) {
  require(bytes + 1024 <= size_t(card().shared_bytes), "too much shared memory");
  allowed_shared[kernel] = bytes;
}

Counts take_counts() { return std::exchange(counts, {}); }

void launch(Grid grid, const std::vector<Region>& parameters, const std::function<void()>& thread) {
  const auto [kernel, blocks, threads, shared_bytes] = grid;
  size_t parameter_bytes = 0;
  for (const Region parameter : parameters) parameter_bytes += parameter.end - parameter.begin;
  require(blocks > 0 && blocks <= INT32_MAX, "the grid is empty or too large");
  require(threads > 0 && threads <= kMaxThreads, "the block is empty or too large");
  require(shared_bytes <= std::max(kUsualSharedBytes, allowed_shared[kernel]),
          "too much shared memory");
  require(parameter_bytes <= kMaxParameterBytes, "the parameters are too large");
  gridDim = blocks, blockDim = threads, thread_body = &thread, shared_size = shared_bytes;
  counts.launches += !reversed;
  if (executor) {
    std::vector<Region> writable = memory->outputs;
    writable.push_back(memory->scratch);
    const Diverted diverted{grid,
                            {parameters.data(), parameters.size()},
                            {memory->readable.data(), memory->readable.size()},
                            {writable.data(), writable.size()}};
    if (const char* problem = executor(&diverted)) throw std::runtime_error(problem);
    return;
  }
  for (size_t i = 0; i < blocks; ++i) {
    blockIdx.x = in_order(i, blocks);
    sectors[0].clear(), sectors[1].clear();
    run_block(threads);
    counts.sectors_read += take_distinct(sectors[0]);
    counts.sectors_written += take_distinct(sectors[1]);
  }
}

void barrier() { pause(State::AtBarrier); }

const Offer* meet(Collective collective, uint32_t mask, const Offer& offer) {
  require_in_thread(mask >> threadIdx.x % kWarp & 1, "a lane outside its own mask");
  Fiber& fiber = fibers[threadIdx.x];
  fiber.collective = collective, fiber.mask = mask, fiber.offer = offer;
  pause(State::AtCollective);
  return offers;
}

// Until its wait, a copy may or may not have landed, so neither the old bytes nor the new will do.
void start_copy(void* to, const void* from) {
  require_shared(to, sizeof(uint4));
  check_global_access(from, sizeof(uint4), false);
  memset(to, poison(), sizeof(uint4));
  fibers[threadIdx.x].copies.push_back(
      {static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from)});
}

void land_copies() {
  for (const Copy& copy : std::exchange(fibers[threadIdx.x].copies, {}))
    memcpy(copy.to, copy.from, sizeof(uint4));
}

// An exception cannot leave a fiber, so the scheduler throws it.
void require_in_thread(bool condition, const char* message) {
  if (condition) return;
  fault = message;
  pause(State::Done);
}

void require_shared(const void* address, size_t bytes) {
  require_in_thread(uintptr_t(address) - uintptr_t(shared) < sizeof tvcuda::cuda::shared_storage,
                    "an address outside shared memory");
  check_shared_access(address, bytes);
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

void check_shared_access(const void* address, size_t bytes) {
  const uintptr_t offset = uintptr_t(address) - uintptr_t(shared);
  if (offset >= sizeof tvcuda::cuda::shared_storage) return;
  require_in_thread(offset % bytes == 0, "a misaligned shared access");
  require_in_thread(offset + bytes <= shared_size, "an access past the end of shared memory");
}

}  // namespace emulator
