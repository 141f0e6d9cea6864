// Kernels that are compiled with -fsanitize=thread call these on every access, which is how the
// emulator can see shared memory, and count its bank conflicts. The sanitizer itself is not linked.
#include "emulator.h"

#define TV_TRACE(name, bytes, ...)                                             \
  extern "C" void __tsan_##name(void* address __VA_OPT__(, ) __VA_ARGS__) {    \
    emulator::note_shared_access(address, bytes, __builtin_return_address(0)); \
  }
#define TV_TRACE_BOTH(bytes) TV_TRACE(read##bytes, bytes) TV_TRACE(write##bytes, bytes)

TV_TRACE_BOTH(1)
TV_TRACE_BOTH(2)
TV_TRACE_BOTH(4)
TV_TRACE_BOTH(8)
TV_TRACE_BOTH(16)
TV_TRACE(read_range, size, size_t size)
TV_TRACE(write_range, size, size_t size)

extern "C" void __tsan_init() {}
extern "C" void __tsan_vptr_update(void**, void*) {}
