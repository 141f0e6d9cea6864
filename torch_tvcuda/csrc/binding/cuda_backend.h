// All of the CUDA path that only a GPU can run: device guard, stream, upload and error check.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "../cuda/kernels.h"
#include "tensors.h"

namespace tvcuda::binding {

class CudaBackend {
 public:
  explicit CudaBackend(at::Device device) : guard_(on_cuda(device)) {}

  at::Device device() const { return guard_.current_device(); }

  // Through a pinned copy of our own: the host need not wait, and may change its tensor at once.
  at::Tensor upload(const at::Tensor& host) const {
    if (c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None) {
      const at::Tensor copy = at::empty(host.sizes(), host.options().device(device()));
      C10_CUDA_CHECK(cuda::embed(host.contiguous().const_data_ptr(), host.nbytes(),
                                 copy.mutable_data_ptr(), c10::cuda::getCurrentCUDAStream()));
      return copy;
    }
    const at::Tensor pinned = at::empty(host.sizes(), host.options().pinned_memory(true));
    return pinned.copy_(host).to(device(), host.scalar_type(), /*non_blocking=*/true);
  }

  // The allocator hands the scratch on only to later work on the same stream.
  template <class FamilyJob>
  void run(const FamilyJob& job) const {
    const c10::DataPtr scratch =
        c10::cuda::CUDACachingAllocator::get()->allocate(cuda::scratch_bytes(job));
    C10_CUDA_CHECK(
        cuda::run(job, {c10::cuda::getCurrentCUDAStream(), static_cast<uint8_t*>(scratch.get())}));
  }

 private:
  static at::Device on_cuda(at::Device device) {
    TORCH_CHECK_VALUE(device.is_cuda(), "parameter rows are on a GPU, but images is on ", device);
    return device;
  }

  c10::cuda::CUDAGuard guard_;
};

}  // namespace tvcuda::binding
