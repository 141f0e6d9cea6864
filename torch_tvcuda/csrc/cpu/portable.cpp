// For the vectors that every processor of its kind has.
#ifdef __aarch64__
#include "isa/neon.h"
#else
#include "isa/portable.h"
#endif
// Only now that the primitives are defined.
#include "families.h"

const tvcuda::cpu::Kernels tvcuda::cpu::kPortable = kFamilies;
