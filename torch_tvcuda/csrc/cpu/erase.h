// Overwrites a box of each image.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

void erase(const EraseJob& job, int image, int top, int bottom) {
  const Erasure erasure = job.erasure(image);
  const View &from = erasure.values, &to = erasure.box;
  with_type(job.target.dtype, [&]<class T>(T) {
    const int width = to.width;
    const int64_t step = to.column_stride, from_step = from.column_stride;
    for (int y = top; y < lesser(bottom, to.height); ++y) {
      for (int c = 0; c < job.channels; ++c) {
        const uint8_t* in = from.at(c, y, 0);
        uint8_t* out = to.at(c, y, 0);
        if (step == sizeof(T) && from_step == 0) {
          std::fill_n(reinterpret_cast<Storage<T>*>(out), width, load<Storage<T>>(in));
          continue;
        }
        for (int x = 0; x < width; ++x) memcpy(out + x * step, in + x * from_step, sizeof(T));
      }
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
