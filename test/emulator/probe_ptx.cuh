// For nvcc, what intrinsics.h gives to g++. These hide csrc's own, which has only those in use.
#pragma once

namespace tvcuda::cuda::probed {


TV_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#define TV_ON_WORDS(name, instruction)                              \
  TV_DEVICE uint32_t name(uint32_t a, uint32_t b, uint32_t c) {     \
    asm(instruction " %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); \
    return c;                                                       \
  }

TV_ON_WORDS(dot_low, "dp2a.lo.s32.u32")
TV_ON_WORDS(dot_high, "dp2a.hi.s32.u32")
TV_ON_WORDS(word_at, "prmt.b32.f4e")

#define TV_TO_LEVEL(name, instruction)                      \
  TV_DEVICE uint32_t name(float value) {                    \
    uint32_t level;                                         \
    asm(instruction " %0, %1;" : "=r"(level) : "f"(value)); \
    return level;                                           \
  }

TV_TO_LEVEL(nearest_level, "cvt.rni.u8.f32")
TV_TO_LEVEL(truncated_level, "cvt.rzi.u8.f32")

TV_DEVICE uint32_t pack_halves(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

TV_DEVICE float rough_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

TV_DEVICE void multiply_tiles(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3,
                              uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

TV_DEVICE void multiply_bytes(int (&c)[4], uint2 rows, uint32_t column) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(rows.x), "r"(rows.y), "r"(column));
}

}  // namespace tvcuda::cuda::probed
