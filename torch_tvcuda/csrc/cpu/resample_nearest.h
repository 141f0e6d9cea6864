// Nearest resize: each output row is one shuffle of one source row.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

void resample_nearest(const ResampleJob& job, int image, int top, int bottom) {
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const Sampler<float> down(job.filter, resize.y.inputs, resize.y.outputs);
  const Sampler<float> across(job.filter, resize.x.inputs, resize.x.outputs);
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    const bool interleaved = source.is_interleaved(job.channels, sizeof(T));
    const Range kept = resize.x.kept.slice(left, columns);
    const Stretch inputs = across.inputs_of(kept);
    const RunLayout in(job.channels, inputs.count, interleaved),
        out(job.channels, columns, interleaved);
    Reader<T> reader(source, resize.window, job.fill(image), inputs.first, in);
    Band<T> band(job, image, left, out);

    std::vector<int64_t> offsets(out.length);
    for (int x = 0, i = 0; x < columns; ++x) {
      const int64_t first = int64_t(across.nearest(kept[x]) - inputs.first) * in.pixel;
      for (int c = 0; c < in.pixel; ++c) offsets[i++] = (first + c) * sizeof(T);
    }
    const Shuffle<Storage<T>> shuffle(std::move(offsets));
    const int64_t reach = int64_t(in.length) + kWindowBytes;
    const Scratch<Storage<T>> copy(reach);
    const bool is_direct = band.destination(out, top, 0);
    for_each_alike_image(job, reader, band, [&] {
      for (int y = top; y < bottom; ++y) {
        const int row = down.nearest(resize.y.kept[y]);
        for (int plane = 0; plane < in.planes; ++plane) {
          const auto* run =
              reinterpret_cast<const uint8_t*>(reader.read(row, plane, copy.data(), reach));
          Storage<T>* const to =
              is_direct ? band.destination(out, y, plane) : band.run((y - top) % band.kRows, plane);
          shuffle.template run<1>(run, 0, run + reach * sizeof(T), to, 0);
        }
        if (!is_direct) band.row_done(y, top, bottom);
      }
    });
  });
}

}  // namespace
}  // namespace tvcuda::cpu
