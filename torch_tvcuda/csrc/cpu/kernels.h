// The CPU backend's boundary. The same kernels are compiled once for each instruction set.
#pragma once

#include <tuple>

namespace tvcuda {

struct Job;
struct ResampleJob;
struct ReduceJob;
struct BlurJob;
struct SharpenJob;
struct WarpJob;
struct NoiseJob;
struct JpegJob;
struct MeasureJob;
struct EraseJob;
struct PillowResampleJob;
struct PillowWarpJob;
struct BoxBlurJob;

namespace cpu {

// Computes rows [top, bottom) of one target image.
template <class FamilyJob>
using Kernel = void (*)(const FamilyJob&, int image, int top, int bottom);

using Kernels = std::tuple<Kernel<Job>, Kernel<ResampleJob>, Kernel<ReduceJob>, Kernel<BlurJob>,
                           Kernel<SharpenJob>, Kernel<WarpJob>, Kernel<NoiseJob>, Kernel<JpegJob>,
                           Kernel<EraseJob>, Kernel<MeasureJob>, Kernel<PillowResampleJob>,
                           Kernel<PillowWarpJob>, Kernel<BoxBlurJob>>;

extern const Kernels kPortable, kAvx2, kAvx512;

}  // namespace cpu
}  // namespace tvcuda
