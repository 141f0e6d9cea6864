#ifdef __x86_64__
#include "isa/avx2.h"
// Only now that the instruction set is switched on.
#include "families.h"

const tvcuda::cpu::Kernels tvcuda::cpu::kAvx2 = kFamilies;
#endif
