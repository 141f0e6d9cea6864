// Uses each intrinsic once. Both g++ and nvcc compile it, so the emulator's reading of an intrinsic
// and the interpreter's reading of its machine code check each other.
#include "cuda/device.cuh"
#ifdef __CUDACC__
#include "probe_ptx.cuh"
#endif

namespace tvcuda::cuda::probed {

// Of 32 words: six of halves, three of integers and three of floats.
constexpr int kInputRows = 12;

__global__ void probe_kernel(const uint8_t* in, uint8_t* out) {
  const int lane = threadIdx.x;
  uint32_t* words = shared_at<uint32_t>(0);
  for (int i = lane; i < kInputRows * kWarp / 4; i += kWarp) copy_async(address_of(words + 4 * i), in + 16 * i);
  wait_for_copies();
  block_barrier();
  const auto row = [&](int index) { return words[index * kWarp + lane]; };
  int next = 0;
  const auto put = [&](auto... values) {
    (store_global(out + 4 * (kWarp * next++ + lane), bit_cast<uint32_t>(values)), ...);
  };
  const uint32_t a = row(6), b = row(7), c = row(8), all = ~0u;
  const float x = bit_cast<float>(row(9)), y = bit_cast<float>(row(10)),
              z = bit_cast<float>(row(11));

  float sums[4] = {};
  multiply_tiles(sums, row(0), row(1), row(2), row(3), row(4), row(5));
  put(sums[0], sums[1], sums[2], sums[3]);
  int totals[4] = {};
  multiply_bytes(totals, make_uint2(a, b), c);
  put(totals[0], totals[1], totals[2], totals[3]);
  put(word_at(a, b, c), nearest_level(4 * x), truncated_level(4 * y));
  put(pack_halves(x, y), pack_halves(x * 1e-7f, y * 1e3f), rough_reciprocal(x), fmaf(x, y, -x * y));
  put(dot_low(a, b, c), dot_high(a, b, c), __dp4a(a, b, c), __umulhi(a, b));
  put(__clz(a >> lane), __ffs(a << lane), __popc(a), __funnelshift_l(a, b, c),
      __funnelshift_r(a, b, c));
  put(__saturatef(x / 64), __fadd_rz(x, y), __fadd_rd(x, y), __fmaf_rz(x, y, z),
      __fmaf_rd(x, y, z));
  put(__float2int_rn(x), __float2int_rd(x), __float2int_rn(y * 1e8f), x > y ? 1.f : 0.f);
  put(__shfl_sync(all, a, b % 32), __shfl_sync(all, a, 3, 8), __shfl_up_sync(all, a, 3, 16));
  put(__shfl_down_sync(all, a, 5), __shfl_down_sync(all, a, 1, 4), __shfl_xor_sync(all, x, 9));
  put(__ballot_sync(all, a > b), __any_sync(all, lane == 7), __all_sync(all, lane != 7));
  put(lesser(lesser<int>(a, b), int(c)), greater(greater(a, b), c), __byte_perm(a, b, c & 0x7777));

  const uint32_t odd = __ballot_sync(all, a & 1);
  put(a & 1 ? __shfl_sync(odd, b, __ffs(odd) - 1) : __ballot_sync(~odd, b & 1));
  __syncwarp();
  atomicAdd(words + b % 4, a), atomicMin(words + 4, a), atomicMax(shared_at<int>(20), int(a));
  atomicAdd(words + 8 + c % 8, 1u);
  atomicAdd(shared_at<unsigned long long>(64), static_cast<unsigned long long>(a) * b);
  block_barrier();
  put(row(0));
}

void probe(const uint8_t* in, uint8_t* out) {
  launch(probe_kernel, 1, kWarp, 4 * kWarp * kInputRows, nullptr, in, out);
}

}  // namespace tvcuda::cuda::probed
