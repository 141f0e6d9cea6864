// Adds noise to an image. Both are read as runs, whatever their strides.
#pragma once

#include "gather.h"

namespace tvcuda::cpu {
namespace {

void add_noise(const NoiseJob& job, int image, int top, int bottom) {
  const View source = job.source[image], noise = job.noise[image];
  const float* row = job.parameters[image];
  const float mean = row[0], sigma = row[1];
  const bool clips = row[2] != 0;
  for_each_strip(job, [&]<class T>(T, int left, int columns) {
    using Noise = NoiseOf<T>;
    const RunLayout layout(job.channels, columns, source.is_interleaved(job.channels, sizeof(T)));
    const Reader<T> pixels(source, whole(source), {}, left, layout);
    const Reader<Noise> normals(noise, whole(noise), {}, left, layout);
    const Band<T> band(job, image, left, layout);
    const int reach = round_up(layout.length, kLanes);
    const Scratch<Storage<T>> pixel_copy(reach);
    const Scratch<Storage<Noise>> normal_copy(reach);
    for (int y = top; y < bottom; ++y) {
      for (int plane = 0; plane < layout.planes; ++plane) {
        const Storage<T>* in = pixels.read(y, plane, pixel_copy.data(), reach);
        const Storage<Noise>* normal = normals.read(y, plane, normal_copy.data(), reach);
        Storage<T>* out = band.run((y - top) % band.kRows, plane);
        for (int x = 0; x < reach; x += kLanes) {
          store_bits(out + x,
                     noised<T>(decode<T, Floats>(load_bits(in + x)),
                               decode<Noise, Floats>(load_bits(normal + x)), mean, sigma, clips));
        }
      }
      band.row_done(y, top, bottom);
    }
  });
}

}  // namespace
}  // namespace tvcuda::cpu
