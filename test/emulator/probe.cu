// Uses each intrinsic once. Both g++ and nvcc compile it, so the emulator's reading of an intrinsic
// and the interpreter's reading of its machine code check each other.
#include "cuda/device.cuh"

namespace tvcuda::cuda::probed {

// Of 32 words: three of integers and three of floats.
constexpr int kInputRows = 6;

__global__ void probe_kernel(const uint8_t* in, uint8_t* out) {
  const int lane = threadIdx.x;
  uint32_t* words = shared_at<uint32_t>(0);
  for (int i = lane; i < kInputRows * kWarp / 4; i += kWarp)
    copy_async(address_of(words + 4 * i), in + 16 * i);
  wait_for_copies();
  block_barrier();
  const auto row = [&](int index) { return words[index * kWarp + lane]; };
  int next = 0;
  const auto put = [&](auto... values) {
    (store_global(out + 4 * (kWarp * next++ + lane), bit_cast<uint32_t>(values)), ...);
  };
  const uint32_t a = row(0), b = row(1), c = row(2), all = ~0u;
  const float x = bit_cast<float>(row(3)), y = bit_cast<float>(row(4)), z = bit_cast<float>(row(5));

  int totals[4] = {};
  multiply_bytes(totals, make_uint2(a, b), c);
  put(totals[0], totals[1], totals[2], totals[3]);
  put(word_at(a, b, c), nearest_level(4 * x), truncated_level(4 * y), rough_reciprocal(x));
  put(dot_low(a, b, c), dot_high(a, b, c), __dp4a(a, b, c), __umulhi(a, b));
  put(__clz(a >> lane), __popc(a), __byte_perm(a, b, c & 0x7777), fmaf(x, y, -x * y));
  put(__saturatef(x / 64), __fadd_rz(x, y), __fmul_rz(z, 0x1p-140f), __float2int_rn(y * 1e8f));
  put(__shfl_sync(all, a, b % 32), __shfl_up_sync(all, a, 3), __shfl_xor_sync(all, x, 9));
  put(__ballot_sync(all, a > b), lesser(lesser<int>(a, b), int(c)), greater(greater(a, b), c));
  __syncwarp();
  atomicAdd(words + b % 4, a), atomicAdd(words + 8 + c % 8, 1u);
  block_barrier();
  put(row(0), __vimin_s32_relu(a, b));
}

void probe(const uint8_t* in, uint8_t* out) {
  launch(probe_kernel, 1, kWarp, 4 * kWarp * kInputRows, nullptr, in, out);
}

}  // namespace tvcuda::cuda::probed
