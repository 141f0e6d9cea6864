#pragma once

#include "box_blur.h"
#include "decoder/decoder.h"
#include "erase.h"
#include "gather.h"
#include "jpeg.h"
#include "measure.h"
#include "noise.h"
#include "pillow_warp.h"
#include "reduce.h"
#include "resample.h"
#include "stencil.h"
#include "warp.h"

namespace tvcuda::cpu {
namespace {

constexpr Kernels kFamilies{gather,
                            resample,
                            reduce,
                            blur,
                            sharpen,
                            warp,
                            add_noise,
                            compress,
                            erase,
                            measure,
                            resample_as_pillow,
                            warp_as_pillow,
                            box_blur,
                            decoder::inspect,
                            decoder::decode};

}  // namespace
}  // namespace tvcuda::cpu
