// Crop, pad and flip: each output pixel copies one input pixel, or the fill.
#pragma once

#include "writer.h"

namespace tvcuda::cpu {
namespace {

// Calls `visit(type, left, columns)` for each strip. Strips bound the tables of very wide images.
template <class Visitor>
void for_each_strip(const Job& job, Visitor visit) {
  constexpr int kStripElements = 16 * 1024;
  const int strip = kStripElements / job.channels;
  with_type(job.source.dtype, [&](auto type) {
    for (int left = 0; left < job.width; left += strip) {
      visit(type, left, lesser(strip, job.width - left));
    }
  });
}

void gather_with(const Job& job, int image, int top, int bottom, Statistics statistics) {
  const View source = job.source[image];
  const Window window = job.window(image, source);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    Writer<T> writer(job, image, left, columns, source.is_interleaved(job.channels, sizeof(T)),
                     statistics);
    Reader<T> reader(source, window, job.fill(image), left, writer.layout());
    for_each_alike_image(job, reader, writer,
                         [&] { writer.write(reader, top, top, bottom - top); });
  });
}

void gather(const Job& job, int image, int top, int bottom) {
  gather_with(job, image, top, bottom, {});
}

}  // namespace
}  // namespace tvcuda::cpu
