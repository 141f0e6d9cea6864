// A libFuzzer target for the JPEG decoder. A crop must stay in bounds, and equal that part of the
// whole image.
#include <cstdlib>

#include TV_PRIMITIVES
// Only now that the instruction set is switched on.
#include "cpu/decoder/decoder.h"

using namespace tvcuda::cpu;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* file, size_t size) {
  const JpegShape shape = decoder::inspect(file, size);
  if (shape.channels == 0) return 0;
  uint64_t state = size * 256 + file[size / 2];
  const auto below = [&](int end) {
    return int((state = state * 6364136223846793005 + 1) >> 33) % end;
  };
  const int top = below(shape.height), left = below(shape.width);
  const int height = 1 + below(shape.height - top), width = 1 + below(shape.width - left);
  const int channels = below(2) ? 3 : shape.channels;

  std::vector<uint8_t> whole(size_t(4) * shape.height * shape.width),
      crop(size_t(channels) * height * width);
  const int64_t bytes = size;
  const bool has_crop =
      decoder::decode({file, bytes, crop.data(), channels, top, left, height, width});
  if (!decoder::decode({file, bytes, whole.data(), 4, 0, 0, shape.height, shape.width}) ||
      !has_crop)
    return 0;
  for (int c = 0; c < channels; ++c) {
    for (int y : {0, below(height), height - 1}) {
      for (int x = 0; x < width; ++x) {
        if (crop[(size_t(c) * height + y) * width + x] !=
            whole[(size_t(top + y) * shape.width + left + x) * 4 + c])
          abort();
      }
    }
  }
  return 0;
}
