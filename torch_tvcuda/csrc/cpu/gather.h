// Crop, pad and flip: each output pixel copies one input pixel, or the fill.
#pragma once

#include "writer.h"

namespace tvcuda::cpu {
namespace {

void gather(const Job& job, int image, int top, int bottom) {
  // Very wide images go in strips, which bounds the tables and buffers.
  constexpr int kStripElements = 16 * 1024;
  const int strip = kStripElements / job.channels;
  const View source = job.source[image];
  const Window window = job.window(image, source);
  with_type(job.source.dtype, [&](auto type) {
    using T = decltype(type);
    for (int left = 0; left < job.width; left += strip) {
      const Writer<T> writer(job, image, left, lesser(strip, job.width - left));
      const Reader<T> reader(source, window, job.fill(image), left, writer.layout());
      writer.write(reader, top, top, bottom - top);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
