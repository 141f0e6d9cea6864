// Stands in for the part of CUDA that binding/capture.h uses. A stream is the graph that it
// records.
#pragma once

#include <cstring>
#include <functional>
#include <vector>

using cudaUserObject_t = std::function<void()>*;

struct Graph {
  std::vector<std::function<void()>> nodes;
  std::vector<cudaUserObject_t> owned;
};

using cudaGraph_t = Graph*;
using cudaStream_t = Graph*;
enum cudaError_t { cudaSuccess, cudaErrorStreamCaptureInvalidated };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusActive };
enum { cudaUserObjectNoDestructorSync, cudaGraphUserObjectMove, cudaMemcpyHostToDevice };

inline cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                            void*, cudaGraph_t* graph) {
  *status = cudaStreamCaptureStatusActive, *graph = stream;
  return cudaSuccess;
}

inline cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data,
                                        void (*destroy)(void*), int, int) {
  *object = new std::function<void()>([=] { destroy(data); });
  return cudaSuccess;
}

inline void cudaUserObjectRelease(cudaUserObject_t object, int) { (*object)(), delete object; }

inline cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, int, int) {
  graph->owned.push_back(object);
  return cudaSuccess;
}

// As in CUDA, the node holds the address, and reads it at each replay.
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, int,
                                   cudaStream_t stream) {
  stream->nodes.push_back([=] { memcpy(to, from, count); });
  return cudaSuccess;
}
