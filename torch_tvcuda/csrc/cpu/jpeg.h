// JPEG's loss, without its entropy coding.
//
//   1. Convert rows to luma and subsampled chroma, padded to whole blocks.
//   2. Transform, quantise and transform back, in place. A vector holds a row of neighbouring
//   blocks.
//   3. Upsample the chroma and convert back.
//
// Step 3 needs the chroma rows around it, so steps 1 and 2 run one row of blocks ahead, in a ring.
#pragma once

#include "../core/jpeg.h"
#include "gather.h"

namespace tvcuda::cpu {
namespace {

class BlockCoder {
 public:
  BlockCoder(bool is_chroma, float quality) {
    static constexpr uint8_t kTables[2][64] = TV_JPEG_TABLES;
    for (int i = 0; i < jpeg::kBlock * kWidth; ++i) {
      steps_[i] = jpeg::quantiser(kTables[is_chroma][i / kWidth * jpeg::kBlock + i % jpeg::kBlock],
                                  quality);
    }
  }

  // One row of blocks.
  void run(uint8_t* rows, int pitch, int width) const {
    for (int x = 0; x < width; x += kWidth) {
      Ints parts[kParts][jpeg::kBlock];
      each(parts, [&](Ints& v, int row, int column)
                      TV_INLINE_LAMBDA { v = Ints(load_bits(rows + row * pitch + x + column)); });
      flip(parts);
      for (auto& part : parts) jpeg::forward<true>(part);
      flip(parts);
      for (auto& part : parts) jpeg::forward<false>(part);
      each(parts, [&](Ints& v, int row, int column) TV_INLINE_LAMBDA {
        v = jpeg::quantised<Floats>(v, load<Ints>(steps_ + row * kWidth + column));
      });
      for (auto& part : parts) jpeg::inverse<false>(part);
      flip(parts);
      for (auto& part : parts) jpeg::inverse<true>(part);
      flip(parts);
      each(parts, [&](Ints& v, int row, int column)
                      TV_INLINE_LAMBDA { store_bits(rows + row * pitch + x + column, Bits(v)); });
    }
  }

 private:
  // Vectors narrower than a block take it in two parts.
  static constexpr int kWidth = std::max(kLanes, jpeg::kBlock), kParts = kWidth / kLanes;

  template <class Visitor>
  static TV_INLINE void each(Ints (&parts)[kParts][jpeg::kBlock], Visitor visit) {
    TV_UNROLL
    for (int i = 0; i < kParts * jpeg::kBlock; ++i) {
      visit(parts[i / jpeg::kBlock][i % jpeg::kBlock], i % jpeg::kBlock, i / jpeg::kBlock * kLanes);
    }
  }

  template <int kCount>
  static TV_INLINE void flip(Ints (&parts)[kCount][jpeg::kBlock]) {
    TV_UNROLL
    for (auto& part : parts)
      transpose<Ints, jpeg::kBlock, std::min(kLanes, jpeg::kBlock) / 2>(part);
    if constexpr (kCount > 1) {
      for (int i = 0; i < kLanes; ++i) std::swap(parts[0][kLanes + i], parts[1][i]);
    }
  }

  int32_t steps_[jpeg::kBlock * kWidth];
};

class JpegCoder {
 public:
  static constexpr int kRows = 2 * jpeg::kBlock;  // of pixels, in a row of chroma blocks

  JpegCoder(const JpegJob& job, int image)
      : source_(job.source[image]),
        is_rgb_(job.channels == 3),
        width_(round_up(job.width, 4 * 16)),
        chroma_rows_(divide_up(job.height, 2)),
        layout_(job.channels, job.width, source_.is_interleaved(job.channels, 1)),
        reader_(source_, whole(source_), {}, 0, layout_),
        luma_coder_(false, job.parameters[image][0]),
        chroma_coder_(true, job.parameters[image][0]),
        copies_(2 * 3 * int64_t(width_)),
        planes_(kRing * kRows * int64_t(width_) * 3 / 2),
        sums_(2 * (width_ / 2 + 2 * kLanes)) {}

  // Codes the rows from `top`, a multiple of kRows.
  void code(int top) const {
    for (int y = top; y < top + kRows; y += 2) convert_pair(y);
    luma_coder_.run(luma(top), width_, source_.width);
    luma_coder_.run(luma(top + jpeg::kBlock), width_, source_.width);
    for (int c = 0; is_rgb_ && c < 2; ++c) {
      chroma_coder_.run(chroma(c, top / 2), width_ / 2, divide_up(source_.width, 2));
    }
  }

  // Planes of `out` lie `pitch` apart.
  void decode_row(int y, uint8_t* out, int64_t pitch) const {
    const uint8_t* lumas = luma(y);
    const int width = source_.width, samples = divide_up(width, 2);
    if (!is_rgb_) return void(memcpy(out, lumas, width));
    const bool interpolates = jpeg::interpolates_chroma(width);
    const int further = interpolates ? jpeg::further_sample(y, chroma_rows_) : y / 2;
    int32_t* const sums[2] = {&sums_[kLanes], &sums_[width_ / 2 + 3 * kLanes]};
    for (int c = 0; c < 2; ++c) {
      const uint8_t *near = chroma(c, y / 2), *far = chroma(c, further);
      for (int x = 0; x < samples; x += kLanes)
        store(sums[c] + x, 3 * load_bits(near + x) + load_bits(far + x));
      sums[c][-1] = sums[c][0], sums[c][samples] = sums[c][samples - 1];
    }
    const Ints lanes = lane_numbers(), near = lanes / 2 + 1;
    const Ints far = interpolates ? near + lanes % 2 * 2 - 1 : near;
    for (int x = 0; x < width; x += kLanes) {
      const auto sample = [&](int c) TV_INLINE_LAMBDA {
        const Ints around = load<Ints>(sums[c] + x / 2 - 1);
        return jpeg::upsampled(__builtin_shuffle(around, near), __builtin_shuffle(around, far),
                               lanes);
      };
      const Rgb<Ints> pixels = jpeg::to_rgb(Ints(load_bits(lumas + x)), sample(0), sample(1));
      store_bits(out + x, Bits(pixels.r));
      store_bits(out + pitch + x, Bits(pixels.g));
      store_bits(out + 2 * pitch + x, Bits(pixels.b));
    }
  }

 private:
  static constexpr int kRing = 2;

  uint8_t* luma(int y) const { return &planes_[int64_t(y % (kRing * kRows)) * width_]; }

  uint8_t* chroma(int c, int y) const {
    constexpr int kRingRows = kRing * kRows / 2;
    return &planes_[(4 * kRingRows + c * kRingRows + y % kRingRows) * int64_t(width_ / 2)];
  }

  // The row, with its last pixel repeated to `width_`.
  void pad_row(int y, uint8_t* buffer, const uint8_t* (&runs)[3]) const {
    for (int plane = 0; plane < layout_.planes; ++plane) {
      uint8_t* run = buffer + plane * width_;
      reader_.copy(lesser(y, source_.height - 1), 1, plane, run);
      const int pixel = layout_.pixel, end = round_up(source_.width, kRows) * pixel;
      for (int i = layout_.length; i < end; ++i) run[i] = run[i - pixel];
      runs[plane] = run;
    }
  }

  void convert_pair(int y) const {
    const uint8_t* runs[2][3] = {};
    for (int j = 0; j < 2; ++j) pad_row(y + j, &copies_[3 * j * int64_t(width_)], runs[j]);
    uint8_t* const lumas[2] = {luma(y), luma(y + 1)};
    if (!is_rgb_) {
      for (int j = 0; j < 2; ++j) memcpy(lumas[j], runs[j][0], width_);
      return;
    }
    uint8_t* const chromas[2] = {chroma(0, y / 2), chroma(1, y / 2)};
    const bool interleaved = layout_.pixel > 1;
    for (int x = 0, end = round_up(source_.width, kRows); x < end; x += 2 * kLanes) {
      Ints sums[2][2] = {};
      TV_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Rgb<Bits> bits = load_pixels(runs[i / 2], interleaved, x + i % 2 * kLanes);
        const Rgb<Ints> pixels{Ints(bits.r), Ints(bits.g), Ints(bits.b)};
        store_bits(lumas[i / 2] + x + i % 2 * kLanes, Bits(jpeg::luma(pixels)));
        sums[0][i % 2] += jpeg::blue_chroma(pixels), sums[1][i % 2] += jpeg::red_chroma(pixels);
      }
      TV_UNROLL
      for (int c = 0; c < 2; ++c) {
        const Ints even = 2 * lane_numbers();
        const Ints sum = __builtin_shuffle(sums[c][0], sums[c][1], even) +
                         __builtin_shuffle(sums[c][0], sums[c][1], even + 1);
        store_bits(chromas[c] + x / 2, Bits(jpeg::downsampled(sum, lane_numbers())));
      }
    }
    // Below the image it is the last chroma row that repeats, not the last row of pixels.
    for (int c = 0; c < 2 && y / 2 >= chroma_rows_; ++c)
      memcpy(chromas[c], chroma(c, y / 2 - 1), width_ / 2);
  }

  View source_;
  bool is_rgb_;
  int width_, chroma_rows_;
  RunLayout layout_;
  Reader<uint8_t> reader_;
  BlockCoder luma_coder_, chroma_coder_;
  Scratch<uint8_t> copies_, planes_;
  Scratch<int32_t> sums_;
};

void compress(const JpegJob& job, int image, int top, int bottom) {
  const JpegCoder coder(job, image);
  const Band<uint8_t> band(job, image, 0, RunLayout(job.channels, job.width, false));
  int coded = greater(top - 1, 0) / coder.kRows * coder.kRows;
  for (int y = top; y < bottom; ++y) {
    for (; coded <= lesser(y + 1, job.height - 1); coded += coder.kRows) coder.code(coded);
    coder.decode_row(y, band.run((y - top) % band.kRows, 0), band.plane_pitch());
    band.row_done(y, top, bottom);
  }
}

}  // namespace
}  // namespace tvcuda::cpu
