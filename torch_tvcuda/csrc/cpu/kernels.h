// The CPU backend's boundary. The same kernels are compiled once for each instruction set.
#pragma once

#include <cstdint>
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

struct JpegShape {
  int channels, height, width;
  int metadata_end;  // of the last comment or application segment
};

// All zeros, unless the file is one that we decode, and that libjpeg would read without an error.
using Inspect = JpegShape (*)(const uint8_t* file, int64_t size);

struct JpegRegion {
  const uint8_t* file;
  int64_t size;
  uint8_t* pixels;  // without gaps: 1 or 3 planes, or 4 interleaved channels
  int channels, top, left, height, width;
  bool is_decoded;
};

// False says that the file is irregular, and that the pixels are incomplete.
using Decode = bool (*)(const JpegRegion&);

using Kernels = std::tuple<Kernel<Job>, Kernel<ResampleJob>, Kernel<ReduceJob>, Kernel<BlurJob>,
                           Kernel<SharpenJob>, Kernel<WarpJob>, Kernel<NoiseJob>, Kernel<JpegJob>,
                           Kernel<EraseJob>, Kernel<MeasureJob>, Kernel<PillowResampleJob>,
                           Kernel<PillowWarpJob>, Kernel<BoxBlurJob>, Inspect, Decode>;

extern const Kernels kPortable, kAvx2, kAvx512;

}  // namespace cpu
}  // namespace tvcuda
