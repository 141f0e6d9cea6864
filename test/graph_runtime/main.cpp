// Captures an upload, changes its source, replays it and destroys the graph, for several sizes.
#include <algorithm>
#include <cstdio>

#include "binding/capture.h"

using namespace tvcuda;

cudaError_t cuda::embed(const void* host, int64_t count, void* to, cudaStream_t stream) {
  const std::vector<char> bytes((const char*)host, (const char*)host + count);
  stream->nodes.push_back([=] { memcpy(to, bytes.data(), count); });
  return cudaSuccess;
}

int main() {
  int pinned = 0;
  const auto pin = [&](int64_t count) {
    ++pinned;
    return binding::Pinned(malloc(count), [&](void* data) { free(data), --pinned; });
  };
  for (const int count : {4000, 4001, 3000000}) {
    std::vector<char> host(count, 7), device(count);
    Graph graph;
    binding::copy_in_graph(host.data(), count, device.data(), &graph, pin);
    std::ranges::fill(host, 9);
    for (const auto& node : graph.nodes) node();
    printf("%d bytes: %zu nodes, replayed %s, %d pinned\n", count, graph.nodes.size(),
           std::ranges::count(device, 7) == count ? "right" : "wrong", pinned);
    const int before = pinned;
    for (const auto object : graph.owned) cudaUserObjectRelease(object, 1);
    if (pinned != before) puts("freed in CUDA's callback");
  }
}
