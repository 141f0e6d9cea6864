// The decoder needs GCC, whose coverage libFuzzer does not read. This counts its edges where
// libFuzzer looks.
#include <cstdint>

__attribute__((section("__libfuzzer_extra_counters"))) uint8_t counters[1 << 16];

extern "C" void __wrap___sanitizer_cov_trace_pc() {
  static uintptr_t previous;
  const uintptr_t here = uintptr_t(__builtin_return_address(0)) * 0x9e3779b97f4a7c15 >> 48;
  ++counters[here ^ previous];
  previous = here / 2;
}
