// One small kernel, which reverses 64 words through shared memory, and each way of breaking it.
#include <string>

#include "cuda/device.cuh"

namespace tvcuda::cuda {
namespace {

constexpr int kWords = 64;

struct Oversized {
  char bytes[5000];
};

__global__ void oversized_kernel(Oversized) {}

__global__ void reverse_kernel(const std::string* fault, const uint8_t* in, uint8_t* out) {
  const auto has = [&](const char* name) { return *fault == name; };
  const int i = threadIdx.x;
  uint32_t* words = shared_at<uint32_t>(0);
  if (has("misaligned global")) load_global<Chunk>(in + 4);
  if (has("misaligned shared")) *shared_at<Chunk>(4) = make_uint4(0, 0, 0, 0);
  if (has("shared read overrun")) [[maybe_unused]]
    const Chunk past = *shared_at<Chunk>(4 * kWords);
  if (has("shared write overrun")) words[kWords] = 0;
  if (has("read overrun")) load_global<uint32_t>(in + 4 * kWords);
  if (has("write to input")) store_global(const_cast<uint8_t*>(in), 0u);
  if (has("skipped shuffle") && i != 3) warp_sum(1.f);
  if (has("skipped vote") && i != 3) __ballot_sync(~0u, true);
  if (has("shuffle outside mask") && i % kWarp < 2) __shfl_sync(3, i, 2);
  if (has("misaligned pair")) *shared_at<uint2>(4) = make_uint2(0, 0);
  if (has("global atomic")) atomicAdd(reinterpret_cast<uint32_t*>(out), 1u);
  if (int sums[4] = {}; has("skipped mma") && i != 3) multiply_bytes(sums, make_uint2(0, 0), 0);
  if (has("async read overrun")) copy_async(address_of(words), in + 4 * kWords);
  if (has("async write overrun")) copy_async(address_of(words + kWords), in);
  if (has("misaligned async")) copy_async(address_of(words + 2), in);
  if (fault->starts_with("copied")) {
    if (i % 4 == 0) copy_async(address_of(words + i), in + 4 * i);
    if (!has("copied without wait")) wait_for_copies();
  } else if (!(has("unwritten shared") && i == 5)) {
    words[i] = load_global<uint32_t>(in + 4 * i);
  }
  if (!has("missing barrier") && !(has("skipped barrier") && i == 7)) block_barrier();
  if (!(has("unwritten output") && i == 9)) store_global(out + 4 * i, words[kWords - 1 - i]);
  if (has("copied over readers") && i % 4 == 0) copy_async(address_of(words + i), in + 4 * i);
  if (has("racing blocks")) store_global(out, blockIdx.x);
}

}  // namespace

void reverse_words(const std::string& fault, const uint8_t* in, uint8_t* out) {
  if (fault == "large parameters") launch(oversized_kernel, 1, 1, 0, nullptr, Oversized{});
  const int blocks = fault == "empty grid" ? 0 : fault == "racing blocks" ? 2 : 1;
  launch(reverse_kernel, blocks, fault == "large block" ? 1025 : kWords,
         fault == "large shared" ? 228 * 1024 : 4 * kWords, nullptr, &fault, in, out);
}

}  // namespace tvcuda::cuda
