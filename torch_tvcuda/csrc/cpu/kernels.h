// The CPU backend's boundary. The same kernels are compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace tvcuda {

struct Job;
struct ResampleJob;

namespace cpu {

// Each computes rows [top, bottom) of one target image.
struct Kernels {
  void (*gather)(const Job&, int image, int top, int bottom);
  void (*resample)(const ResampleJob&, int image, int top, int bottom);
};

extern const Kernels kPortable, kAvx2, kAvx512;

}  // namespace cpu
}  // namespace tvcuda
