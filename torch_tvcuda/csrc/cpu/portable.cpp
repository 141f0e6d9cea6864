#include "isa/portable.h"
// Only now that the instruction set is switched on.
#include "families.h"

const tvcuda::cpu::Kernels tvcuda::cpu::kPortable = kFamilies;
