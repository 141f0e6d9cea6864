// Copies a few host bytes to the device as a kernel's arguments. A CUDA graph keeps those, whereas
// it would read a copy's source again at each replay.
#include "device.cuh"

namespace tvcuda::cuda {
namespace {

struct Bytes {
  uint8_t values[kEmbeddedBytes];
};

__global__ void embed_kernel(const __grid_constant__ Bytes bytes, uint8_t* to, const int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) store_global(to + i, bytes.values[i]);
}

}  // namespace

cudaError_t embed(const void* host, int64_t count, void* to, cudaStream_t stream) {
  if (count > kEmbeddedBytes) return cudaErrorInvalidConfiguration;
  if (count == 0) return cudaSuccess;
  Bytes bytes{};
  memcpy(bytes.values, host, count);
  return launch(embed_kernel, 1, 1024, 0, stream, bytes, static_cast<uint8_t*>(to), int(count));
}

const void* any_kernel() { return reinterpret_cast<const void*>(embed_kernel); }

}  // namespace tvcuda::cuda
