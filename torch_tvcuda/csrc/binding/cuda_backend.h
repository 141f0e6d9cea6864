// All of the CUDA path that only a GPU can run: device guard, stream, upload and error check.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "../cuda/kernels.h"
#include "capture.h"
#include "tensors.h"

namespace tvcuda::binding {

inline bool means_no_kernels(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
         error == cudaErrorUnsupportedPtxVersion || error == cudaErrorInvalidPtx ||
         error == cudaErrorJitCompilerNotFound || error == cudaErrorJitCompilationDisabled;
}

// Why a card cannot run our kernels, or null. It launches nothing, so a capture may be under way.
inline const char* kernel_error(int device) {
  if (device >= c10::cuda::device_count()) return nullptr;  // a trace for another machine
  const c10::cuda::CUDAGuard guard(device);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, cuda::any_kernel());
  if (error != cudaSuccess) cudaGetLastError();  // or torch's next check would find it
  return means_no_kernels(error) ? cudaGetErrorString(error) : nullptr;
}

class CudaBackend {
 public:
  explicit CudaBackend(at::Device device) : guard_(on_cuda(device)) {}

  at::Device device() const { return guard_.current_device(); }

  // Through a pinned copy of our own: the host need not wait, and may change its tensor at once.
  at::Tensor upload(const at::Tensor& host) const {
    if (c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None) {
      const at::Tensor copy = at::empty(host.sizes(), host.options().device(device()));
      // A strict capture forbids allocating pinned memory.
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      check(copy_in_graph(host.contiguous().const_data_ptr(), host.nbytes(),
                          copy.mutable_data_ptr(), c10::cuda::getCurrentCUDAStream(), pin));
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
    check(
        cuda::run(job, {c10::cuda::getCurrentCUDAStream(), static_cast<uint8_t*>(scratch.get())}));
  }

 private:
  static Pinned pin(int64_t count) {
    const auto tensor = std::make_shared<at::Tensor>(
        at::empty({count}, at::TensorOptions(at::kByte).pinned_memory(true)));
    return {tensor, tensor->mutable_data_ptr()};
  }

  void check(cudaError_t error) const {
    if (means_no_kernels(error)) cudaGetLastError();
    TORCH_CHECK_NOT_IMPLEMENTED(!means_no_kernels(error), "this build has no kernels for ",
                                device(), " (", cudaGetErrorString(error),
                                "); `python -m torch_tvcuda check` says what to do");
    C10_CUDA_CHECK(error);
  }

  static at::Device on_cuda(at::Device device) {
    TORCH_CHECK_VALUE(device.is_cuda(), "parameter rows are on a GPU, but images is on ", device);
    return device;
  }

  c10::cuda::CUDAGuard guard_;
};

}  // namespace tvcuda::binding
