// The kernels for any processor, on GCC's generic 16-byte vectors.
#include "kernels.h"
#include "standard.h"

#define TV_VECTOR_BYTES 16
#define TV_WINDOW_BYTES 16
#include "families.h"

namespace tvcuda::cpu {
namespace {

using NarrowBytes = uint8_t __attribute__((vector_size(kLanes)));
using NarrowShorts = uint16_t __attribute__((vector_size(2 * kLanes)));

Bytes load_windows(const uint8_t* base, const int64_t (&offsets)[kWindows]) {
  return load<Bytes>(base + offsets[0]);
}

Bits load_quads(const uint8_t* base, const uint32_t* offsets) {
  return load<Bits>(base + offsets[0]);
}

Bytes pick(Bytes windows, Bytes choice) {
  return choice < kPickZero ? __builtin_shuffle(windows, choice) : Bytes{};
}

Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  const Ints even = (Ints(Bits(a) << 16) >> 16) * (Ints(Bits(b) << 16) >> 16);
  return sum + even + (Ints(a) >> 16) * (Ints(b) >> 16);
}

Bytes pack(const Ints (&values)[4]) {
  uint8_t bytes[kBytes];
  for (int i = 0; i < 4; ++i) {
    store_bits(bytes + i * kLanes, Bits(clamp(values[i], Ints{}, Ints{} + 255)));
  }
  return load<Bytes>(bytes);
}

Bytes look_up(const uint8_t* table, Bytes levels) {
  for (int i = 0; i < kBytes; ++i) levels[i] = table[levels[i]];
  return levels;
}

bool all_lanes(Ints mask) { return mask[0] & mask[1] & mask[2] & mask[3]; }
Floats minimum(Floats a, Floats b) { return b < a ? b : a; }
Floats maximum(Floats a, Floats b) { return b > a ? b : a; }

Doubles widened(Floats values, int half) { return Doubles{values[2 * half], values[2 * half + 1]}; }

Floats round_down(Floats values) {
  const Floats whole = __builtin_convertvector(__builtin_convertvector(values, Ints), Floats);
  return (values < 0x1p23f) & (values > -0x1p23f) ? whole > values ? whole - 1 : whole : values;
}

// Fused only where the processor can, as in torch.
Floats multiply_add(Floats a, Floats b, Floats c) {
  if (!kFusesMultiplyAdd) return a * b + c;
  for (int i = 0; i < kLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

Bits load_bits(const uint8_t* from) {
  return __builtin_convertvector(load<NarrowBytes>(from), Bits);
}

Bits load_bits(const uint16_t* from) {
  return __builtin_convertvector(load<NarrowShorts>(from), Bits);
}

void store_bits(uint8_t* to, Bits bits) { store(to, __builtin_convertvector(bits, NarrowBytes)); }
void store_bits(uint16_t* to, Bits bits) { store(to, __builtin_convertvector(bits, NarrowShorts)); }

void store_three_quarters(uint8_t* to, Bytes bytes) { memcpy(to, &bytes, 12); }

Bits to_halves(Floats values) {
  Bits bits{};
  for (int i = 0; i < kLanes; ++i) bits[i] = Native<float>::to_half(values[i]);
  return bits;
}

Floats from_halves(Bits bits) {
  Floats values{};
  for (int i = 0; i < kLanes; ++i) values[i] = Native<float>::from_half(bits[i]);
  return values;
}

}  // namespace

const Kernels kPortable = kFamilies;

}  // namespace tvcuda::cpu
