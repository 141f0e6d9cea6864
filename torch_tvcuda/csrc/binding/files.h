// The JPEG decoder, for sources/jpeg.py. These are no operators, since no trace holds a file.
#pragma once

#include <atomic>

#include "cpu_backend.h"

namespace tvcuda::binding {

extern "C" C10_EXPORT cpu::JpegShape tvcuda_inspect(const uint8_t* file, int64_t size) {
  try {
    return std::get<cpu::Inspect>(CpuBackend::kernels())(file, size);
  } catch (const std::bad_alloc&) {
    return {};
  }
}

// Regions differ widely in cost, so each thread takes the next one that is waiting.
extern "C" C10_EXPORT void tvcuda_decode(cpu::JpegRegion* regions, int64_t count) {
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, count, CpuBackend::is_forked() ? count : 1, [&](int64_t, int64_t) {
    for (int64_t i; (i = next++) < count;) {
      cpu::JpegRegion& region = regions[i];
      const int64_t bytes = int64_t(region.channels) * region.height * region.width;
      CpuBackend::prefer_huge_pages(region.pixels, region.pixels + bytes);
      try {
        region.is_decoded = std::get<cpu::Decode>(CpuBackend::kernels())(region);
      } catch (const std::bad_alloc&) {
        region.is_decoded = false;
      }
    }
  });
}

}  // namespace tvcuda::binding
