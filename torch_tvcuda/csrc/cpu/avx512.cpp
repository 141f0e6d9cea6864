#ifdef __x86_64__
#include "isa/avx512.h"
// Only now that the instruction set is switched on.
#include "families.h"

const tvcuda::cpu::Kernels tvcuda::cpu::kAvx512 = kFamilies;
#endif
