// JPEG's loss, without its entropy coding, in two launches, since upsampling reads across blocks.
//
//   1. Convert a staged tile to luma and subsampled chroma. Eight threads take each 8x8 block
//   through
//      the transform, the quantiser and back, by rows and by columns. The planes go to scratch.
//   2. Upsample the chroma, convert back, run the pixel program and store.
#include "../core/jpeg.h"
#include "epilogue.cuh"
#include "stage.cuh"

namespace tvcuda::cuda {
namespace {

using jpeg::kBlock;
constexpr int kUnit = 2 * kBlock;  // pixels along a chroma block

__device__ const uint8_t kTables[2][64] = TV_JPEG_TABLES;

// The coded image. Each row of units is 16 rows of luma, then for RGB 8 rows with the two chroma
// planes side by side. A tile in shared memory has the same shape.
struct Planes {
  uint8_t* data;
  int32_t pitch, unit_rows;
  int64_t image_bytes;

  Planes(const Job& job, uint8_t* scratch)
      : data(scratch),
        pitch(round_up(job.width, kUnit)),
        unit_rows(job.channels == 3 ? kUnit + kBlock : kUnit),
        image_bytes(int64_t(divide_up(job.height, kUnit)) * unit_rows * pitch) {}

  TV_DEVICE uint8_t* row(uint32_t image, int unit, int index) const {
    return data + image * image_bytes + int64_t(unit * unit_rows + index) * pitch;
  }
};

// A spare word after each block keeps the rows of neighbouring blocks in different banks.
constexpr int kBlocksAcross = kTileColumns / kBlock, kSamplePitch = kBlocksAcross * (kBlock + 1);
constexpr int kStepsOffset = kBlockStateBytes, kSamplesOffset = kStepsOffset + 2 * 64 * 4;
constexpr int kStageOffset = kSamplesOffset + (kUnit + kBlock) * kSamplePitch * 4;

TV_DEVICE int32_t* sample_at(int row, int column) {
  return shared_at<int32_t>(kSamplesOffset) + row * kSamplePitch + column + column / kBlock;
}

template <int kChannels>
struct CodeBlock {
  Strip strip;
  Source<uint8_t, kChannels> source;

  TV_DEVICE CodeBlock(const Job& job, const Strip& own)
      : strip(own), source(job.source[own.image], whole(job.source[own.image]), {}, own) {}

  // The last pixel repeats past the image's right and bottom.
  TV_DEVICE void convert(int top) const {
    const Stage<uint8_t, kChannels> stage(source, strip, kStageOffset);
    stage.load(top);
    const int last_row = lesser(kUnit + 0, strip.bottom - top) - 1;
    const auto pixel = [&](int row, int column) {
      const auto value = [&](int c) -> int32_t {
        return stage.column(column, c % kChannels)[lesser(row, last_row) * stage.kRowElements];
      };
      return Rgb<int32_t>{value(0), value(1), value(2)};
    };
    for (int row = own_row(kBlock); row < own_row(kBlock) + kBlock; ++row) {
      const Rgb<int32_t> own = pixel(row, own_column());
      *sample_at(row, own_column()) = kChannels == 3 ? jpeg::luma(own) : own.r;
    }
    for (int i = threadIdx.x; kChannels == 3 && i < kBlock * kTileColumns / 2; i += kThreads) {
      const int row = i / (kTileColumns / 2), column = i % (kTileColumns / 2);
      int32_t blue = 0, red = 0;
      TV_UNROLL
      for (int k = 0; k < 4; ++k) {
        // Below the image it is the last chroma row that repeats, not the last row of pixels.
        const Rgb<int32_t> corner =
            pixel(2 * lesser(row, last_row / 2) + k / 2, 2 * column + k % 2);
        blue += jpeg::blue_chroma(corner), red += jpeg::red_chroma(corner);
      }
      *sample_at(kUnit + row, column) = jpeg::downsampled(blue, column);
      *sample_at(kUnit + row, kTileColumns / 2 + column) = jpeg::downsampled(red, column);
    }
  }
};

// Calls `visit(values, row, column)` on each block's rows or columns, with their first's place.
template <bool kByRows, class Visitor>
TV_DEVICE void for_each_line(int rows, Visitor visit) {
  block_barrier();
  for (int i = threadIdx.x; i < rows * kBlocksAcross; i += kThreads) {
    const int row = kByRows ? i / kBlocksAcross : i / kTileColumns * kBlock;
    const int column = kByRows ? i % kBlocksAcross * kBlock : i % kTileColumns;
    int32_t *first = sample_at(row, column), values[kBlock];
    TV_UNROLL
    for (int k = 0; k < kBlock; ++k) values[k] = first[k * (kByRows ? 1 : kSamplePitch)];
    visit(values, row, column);
    TV_UNROLL
    for (int k = 0; k < kBlock; ++k) first[k * (kByRows ? 1 : kSamplePitch)] = values[k];
  }
}

template <int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    jpeg_code_kernel(const __grid_constant__ JpegJob job, const Tiling tiling,
                     const Planes planes) {
  if (tiling.idles(job) || job.skips(tiling.strip(job).image)) return;
  const auto& block = shared_by_block([&] { return CodeBlock<kChannels>(job, tiling.strip(job)); });
  const Strip& strip = block.strip;
  int32_t* steps = shared_at<int32_t>(kStepsOffset);
  if (const int i = threadIdx.x; i < 2 * 64)
    steps[i] = jpeg::quantiser(kTables[i / 64][i % 64], job.parameters[strip.image][0]);

  for (int top = strip.top; top < strip.bottom; top += kUnit) {
    block.convert(top);
    for_each_line<true>(planes.unit_rows,
                        [](int32_t (&values)[kBlock], int, int) { jpeg::forward<true>(values); });
    for_each_line<false>(planes.unit_rows, [&](int32_t (&values)[kBlock], int row, int column) {
      jpeg::forward<false>(values);
      TV_UNROLL
      for (int k = 0; k < kBlock; ++k) {
        values[k] = jpeg::quantised<float>(values[k],
                                           steps[row / kUnit * 64 + k * kBlock + column % kBlock]);
      }
      jpeg::inverse<false>(values);
    });
    for_each_line<true>(planes.unit_rows, [&](int32_t (&values)[kBlock], int row, int column) {
      jpeg::inverse<true>(values);
      const int halves = row < kUnit ? 1 : 2, x = column % (kTileColumns / halves);
      if (x * halves >= round_up(strip.columns, kUnit)) return;
      unsigned long long levels = 0;
      TV_UNROLL
      for (int k = 0; k < kBlock; ++k) levels |= uint64_t(values[k]) << 8 * k;
      const int plane = column / (kTileColumns / halves);
      store_global(planes.row(strip.image, top / kUnit, row) +
                       (plane * planes.pitch + strip.left) / halves + x,
                   levels);
    });
  }
}

template <int kChannels>
using Finish = Epilogue<uint8_t, kChannels, kStagedRows>;

template <int kChannels>
__global__ void __launch_bounds__(kThreads, 2)
    jpeg_decode_kernel(const __grid_constant__ JpegJob job, const Tiling tiling,
                       const Planes planes) {
  if (tiling.idles(job)) return;
  const auto& epilogue = shared_by_block([&] { return Finish<kChannels>(job, tiling.strip(job)); });
  const Strip& strip = epilogue.strip;
  const int x = strip.left + lesser(own_column(), strip.columns - 1);
  const bool interpolates = jpeg::interpolates_chroma(strip.width);
  const int far_x = interpolates ? jpeg::further_sample(x, divide_up(strip.width, 2)) : x / 2;
  epilogue.tabulate();
  for (int top = strip.top; top < strip.bottom; top += kUnit) {
    uint32_t tile[kStagedRows * kChannels] = {};
#pragma unroll 1
    for (int row = 0; row < kStagedRows; ++row) {
      const int y = lesser(top + own_row(kStagedRows) + row, strip.bottom - 1);
      if (job.skips(strip.image)) {
        TV_UNROLL
        for (int c = 0; c < kChannels; ++c)
          tile[c] = load_global<uint8_t>(job.source[strip.image].at(c, y, x));
        rotate<kChannels>(tile);
        continue;
      }
      tile[0] = load_global<uint8_t>(planes.row(strip.image, y / kUnit, y % kUnit) + x);
      if constexpr (kChannels == 3) {
        const int far_y =
            interpolates ? jpeg::further_sample(y, divide_up(strip.height, 2)) : y / 2;
        const uint8_t* near = planes.row(strip.image, y / kUnit, kUnit + y / 2 % kBlock);
        const uint8_t* far = planes.row(strip.image, far_y / kBlock, kUnit + far_y % kBlock);
        const auto chroma = [&](int first) {
          const auto column = [&](int i) {
            return 3 * load_global<uint8_t>(near + first + i) +
                   load_global<uint8_t>(far + first + i);
          };
          return jpeg::upsampled(column(x / 2), column(far_x), x);
        };
        const Rgb<int32_t> pixel =
            jpeg::to_rgb<int32_t>(tile[0], chroma(0), chroma(planes.pitch / 2));
        tile[0] = pixel.r, tile[1] = pixel.g, tile[2] = pixel.b;
      }
      rotate<kChannels>(tile);
    }
    epilogue.finish(tile, top);
  }
}

template <int kChannels>
cudaError_t compress(const JpegJob& job, Queue queue) {
  const Tiling tiling(job, kChannels);
  const Planes planes(job, queue.scratch);
  const cudaError_t error =
      launch(jpeg_code_kernel<kChannels>, tiling.blocks(job), kThreads,
             kStageOffset + Stage<uint8_t, kChannels>::kBytes, queue.stream, job, tiling, planes);
  if (error != cudaSuccess) return error;
  return launch(jpeg_decode_kernel<kChannels>, tiling.blocks(job), kThreads,
                Finish<kChannels>::shared_bytes(job, 0), queue.stream, job, tiling, planes);
}

}  // namespace

int64_t scratch_bytes(const JpegJob& job) { return job.count * Planes(job, nullptr).image_bytes; }

cudaError_t run(const JpegJob& job, Queue queue) {
  return job.channels == 3 ? compress<3>(job, queue) : compress<1>(job, queue);
}

}  // namespace tvcuda::cuda
