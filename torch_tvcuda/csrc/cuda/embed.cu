// Copies host bytes to the device as a kernel's arguments. A CUDA graph keeps those, whereas it
// would read a copy's source again at each replay, long after that was freed.
#include "device.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kEmbeddedBytes = 4000;

struct Bytes {
  uint8_t values[kEmbeddedBytes];
};

__global__ void embed_kernel(const __grid_constant__ Bytes bytes, uint8_t* to, const int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) store_global(to + i, bytes.values[i]);
}

}  // namespace

cudaError_t embed(const void* host, int64_t count, void* to, cudaStream_t stream) {
  Bytes bytes{};
  cudaError_t error = cudaSuccess;
  for (int64_t done = 0; done < count && error == cudaSuccess; done += kEmbeddedBytes) {
    const int part = lesser<int64_t>(count - done, kEmbeddedBytes);
    memcpy(bytes.values, static_cast<const uint8_t*>(host) + done, part);
    error = launch(embed_kernel, 1, 1024, 0, stream, bytes, static_cast<uint8_t*>(to) + done, part);
  }
  return error;
}

}  // namespace tvcuda::cuda
