// Copies host bytes to the device inside a CUDA graph, as one node whatever their number.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "../cuda/kernels.h"

namespace tvcuda::binding {

// Pinned memory, which a graph's copy reads again at each replay.
using Pinned = std::shared_ptr<void>;

// CUDA releases what a graph owns from a callback that must not call CUDA, as freeing pinned memory
// may. So the memory waits here for the next capture.
class Released {
 public:
  static void add(void* pinned) {
    const std::lock_guard lock(all().mutex_);
    all().list_.emplace_back(static_cast<Pinned*>(pinned));
  }

  static void free() {
    std::vector<std::unique_ptr<Pinned>> freed;  // once the lock is gone
    const std::lock_guard lock(all().mutex_);
    freed.swap(all().list_);
  }

 private:
  static Released& all() {
    static auto* released = new Released;  // a graph may outlive this library's statics
    return *released;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Pinned>> list_;
};

// `stream` must be capturing. `pin(count)` allocates. The caller may free `host` at once.
template <class Allocator>
cudaError_t copy_in_graph(const void* host, int64_t count, void* to, cudaStream_t stream,
                          Allocator pin) {
  if (count <= cuda::kEmbeddedBytes) return cuda::embed(host, count, to, stream);
  Released::free();
  cudaStreamCaptureStatus status;
  cudaGraph_t graph;
  if (const auto error = cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph)) return error;
  if (status != cudaStreamCaptureStatusActive) return cudaErrorStreamCaptureInvalidated;

  auto pinned = std::make_unique<Pinned>(pin(count));
  const void* from = memcpy(pinned->get(), host, count);
  cudaUserObject_t owner;
  if (const auto error = cudaUserObjectCreate(&owner, pinned.get(), Released::add, 1,
                                              cudaUserObjectNoDestructorSync))
    return error;
  pinned.release();
  if (const auto error = cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove)) {
    cudaUserObjectRelease(owner, 1);
    return error;
  }
  return cudaMemcpyAsync(to, from, count, cudaMemcpyHostToDevice, stream);
}

}  // namespace tvcuda::binding
