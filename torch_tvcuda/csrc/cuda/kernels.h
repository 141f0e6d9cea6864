// The CUDA backend's boundary. Each call is one launch on `stream`, and never synchronises.
#pragma once

#include <cuda_runtime.h>

#include "../core/job.h"

namespace tvcuda::cuda {

cudaError_t gather(const Job& job, cudaStream_t stream);
cudaError_t resample(const ResampleJob& job, cudaStream_t stream);

}  // namespace tvcuda::cuda
