// The primitives for 64-bit Arm, on which every processor has NEON.
#pragma once

#include <arm_neon.h>

#include "../kernels.h"
#include "../standard.h"

#define TV_VECTOR_BYTES 16
#define TV_WINDOW_BYTES 16
#include "../vectors.h"

namespace tvcuda::cpu {
namespace {

Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]) {
  return load<Bytes>(base + offsets[0]);
}

Bits load_quads(const uint8_t* base, const uint32_t* offsets) {
  return load<Bits>(base + offsets[0]);
}

// An index past the table gives zero, and x86 would ignore its middle bits.
Bytes pick(Bytes windows, Bytes choice) { return vqtbl1q_u8(windows, choice & (kPickZero | 15)); }

Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  const int32x4_t low = vmull_s16(vget_low_s16(a), vget_low_s16(b)), high = vmull_high_s16(a, b);
  return Ints(Bits(sum) + Bits(vpaddq_s32(low, high)));
}

Shorts narrowed(Ints a, Ints b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
Bytes narrowed(Shorts a, Shorts b) { return vqmovun_high_s16(vqmovun_s16(a), b); }
Shorts load_shorts(const uint8_t* from) { return Shorts(vmovl_u8(vld1_u8(from))); }

// The narrowing shift leaves four bits of each byte.
int first_true(Bytes mask) {
  return std::countr_zero(uint64_t(vshrn_n_u16(uint16x8_t(mask), 4))) / 4;
}

Bytes look_up(const uint8_t* table, Bytes levels) {
  Bytes result = vqtbl4q_u8(vld1q_u8_x4(table), levels);
  TV_UNROLL
  for (int first = 64; first < 256; first += 64)
    result = vqtbx4q_u8(result, vld1q_u8_x4(table + first), levels - uint8_t(first));
  return result;
}

bool all_lanes(Ints mask) { return vminvq_u32(Bits(mask)) != 0; }
// NEON's own minimum and maximum treat NaN otherwise.
Floats minimum(Floats a, Floats b) { return b < a ? b : a; }
Floats maximum(Floats a, Floats b) { return b > a ? b : a; }

Doubles widened(Floats values, int half) {
  return half ? vcvt_high_f64_f32(values) : vcvt_f64_f32(vget_low_f32(values));
}

Doubles widened(Ints values, int half) {
  return vcvtq_f64_s64(half ? vmovl_high_s32(values) : vmovl_s32(vget_low_s32(values)));
}

Ints truncated(Doubles lower, Doubles upper) {
  return vqmovn_high_s64(vqmovn_s64(vcvtq_s64_f64(lower)), vcvtq_s64_f64(upper));
}

Floats round_down(Floats values) { return vrndmq_f32(values); }
Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

TV_INLINE uint16x4_t narrow(Bits bits) { return vmovn_u32(bits); }

Bits load_bits(const uint8_t* from) {
  return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from)))));
}

Bits load_bits(const uint16_t* from) { return vmovl_u16(load<uint16x4_t>(from)); }

void store_bits(uint8_t* to, Bits bits) {
  store(to, uint32x2_t(vmovn_u16(vcombine_u16(narrow(bits), narrow(bits))))[0]);
}

void store_bits(uint16_t* to, Bits bits) { store(to, narrow(bits)); }
void store_three_quarters(uint8_t* to, Bytes bytes) { memcpy(to, &bytes, 12); }
Bits to_halves(Floats values) { return vmovl_u16(uint16x4_t(vcvt_f16_f32(values))); }
Floats from_halves(Bits bits) { return vcvt_f32_f16(float16x4_t(narrow(bits))); }

}  // namespace
}  // namespace tvcuda::cpu
