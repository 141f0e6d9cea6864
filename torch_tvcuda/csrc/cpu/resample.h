// Resize, in whichever arithmetic torchvision uses for the dtype, or in Pillow's.
#pragma once

#include "resample_at_once.h"
#include "resample_fixed.h"
#include "resample_float.h"
#include "resample_nearest.h"

namespace tvcuda::cpu {
namespace {

void resample(const ResampleJob& job, int image, int top, int bottom) {
  if (is_nearest(job.filter)) return resample_nearest(job, image, top, bottom);
  if (job.filter == Filter::BilinearAtOnce) {
    return with_type(job.source.dtype,
                     [&]<class T>(T) { resample_at_once<T>(job, image, top, bottom); });
  }
  if (job.source.dtype == Dtype::UInt8 && job.fixed_point)
    return resample_fixed<1>(job, image, top, bottom);
  with_type(job.source.dtype,
            [&](auto type) { resample_float<decltype(type)>(job, image, top, bottom); });
}

void resample_as_pillow(const PillowResampleJob& job, int image, int top, int bottom) {
  resample_fixed<2>(job, image, top, bottom);
}

}  // namespace
}  // namespace tvcuda::cpu
