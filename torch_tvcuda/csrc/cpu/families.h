#pragma once

#include "erase.h"
#include "gather.h"
#include "jpeg.h"
#include "measure.h"
#include "noise.h"
#include "reduce.h"
#include "resample.h"
#include "stencil.h"
#include "warp.h"

namespace tvcuda::cpu {
namespace {

constexpr Kernels kFamilies{gather, resample,  reduce,   blur,  sharpen,
                            warp,   add_noise, compress, erase, measure};

}  // namespace
}  // namespace tvcuda::cpu
