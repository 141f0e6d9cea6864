// The CUDA backend's boundary. No call synchronises. Each is one launch, or two if it has scratch.
#pragma once

#include <cuda_runtime.h>

#include "../core/job.h"

namespace tvcuda::cuda {

struct Queue {
  cudaStream_t stream;
  uint8_t* scratch;  // `scratch_bytes(job)` of device memory, uninitialised
};

inline int64_t scratch_bytes(const Job&) { return 0; }
inline int64_t scratch_bytes(const DrawJob&) { return 0; }
int64_t scratch_bytes(const ReduceJob& job);
int64_t scratch_bytes(const JpegJob& job);
int64_t scratch_bytes(const MeasureJob& job);

cudaError_t run(const Job& job, Queue queue);
cudaError_t run(const ResampleJob& job, Queue queue);
cudaError_t run(const ReduceJob& job, Queue queue);
cudaError_t run(const BlurJob& job, Queue queue);
cudaError_t run(const SharpenJob& job, Queue queue);
cudaError_t run(const WarpJob& job, Queue queue);
cudaError_t run(const NoiseJob& job, Queue queue);
cudaError_t run(const JpegJob& job, Queue queue);
cudaError_t run(const MeasureJob& job, Queue queue);
cudaError_t run(const EraseJob& job, Queue queue);
cudaError_t run(const DrawJob& job, Queue queue);
cudaError_t run(const PillowResampleJob& job, Queue queue);
cudaError_t run(const PillowWarpJob& job, Queue queue);
cudaError_t run(const BoxBlurJob& job, Queue queue);

constexpr int kEmbeddedBytes = 4000;  // the most that `embed` takes
cudaError_t embed(const void* host, int64_t count, void* to, cudaStream_t stream);

// All kernels are built for the same cards, so one can answer for the rest.
const void* any_kernel();

}  // namespace tvcuda::cuda
