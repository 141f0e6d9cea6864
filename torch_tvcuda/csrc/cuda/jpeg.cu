// JPEG's loss, without its entropy coding, in two launches, since upsampling reads across blocks.
//
//   1. Convert a tile to luma and subsampled chroma. Eight threads take each 8x8 block through the
//      transform, the quantiser and back, by rows and by columns. The planes go to scratch.
//   2. Stage a tile of the planes, upsample the chroma and convert back, into the canvas.
#include "../core/jpeg.h"
#include "walk.cuh"

namespace tvcuda::cuda {
namespace {

using jpeg::kBlock;
constexpr int kUnit = 2 * kBlock;  // pixels along a chroma block
// A tile is one row of units. A thread owns one column of half its rows.
constexpr int kTileColumns = 128, kThreads = 2 * kTileColumns;

TV_DEVICE int own_column() { return threadIdx.x % kTileColumns; }
TV_DEVICE int first_own_row() { return threadIdx.x / kTileColumns * kBlock; }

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
constexpr int kSamplesEnd = kSamplesOffset + (kUnit + kBlock) * kSamplePitch * 4;

TV_DEVICE int32_t* sample_at(int row, int column) {
  return shared_at<int32_t>(kSamplesOffset) + row * kSamplePitch + column + column / kBlock;
}

template <int kChannels>
struct CodeBlock {
  Strip strip;
  Reader<uint8_t, kChannels> reader;

  // The last pixel repeats past the image's right and bottom.
  TV_DEVICE void convert(const Tile& tile, int rows) const {
    const int last_row = rows - 1, last_column = strip.columns - 1;
    const auto pixel = [&](int row, int column) {
      const auto value = [&](int c) -> int32_t {
        return tile.bits<uint8_t>(c % kChannels, lesser(row, last_row),
                                  lesser(column, last_column));
      };
      return Rgb<int32_t>{value(0), value(1), value(2)};
    };
    for (int row = first_own_row(); row < first_own_row() + kBlock; ++row) {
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
    jpeg_code_kernel(const __grid_constant__ JpegJob job, const __grid_constant__ Tiling tiling,
                     const Planes planes) {
  if (job.skips(tiling.image())) return;
  auto& block = block_state<CodeBlock<kChannels>>();
  if (leads_warp(kSourceWarp)) {
    const Strip own = block.strip = tiling.strip(job);
    block.reader.open(job.source[own.image], own);
  }
  block_barrier();
  const Strip& strip = block.strip;
  int32_t* steps = shared_at<int32_t>(kStepsOffset);
  if (const int i = threadIdx.x; i < 2 * 64)
    steps[i] = jpeg::quantiser(kTables[i / 64][i % 64], job.parameters[strip.image][0]);

  scan(tiling, strip, block.reader, [&](const Tile& tile, Stretch rows) {
    block.convert(tile, rows.count);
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
      store_global(planes.row(strip.image, rows.first / kUnit, row) +
                       (plane * planes.pitch + strip.left) / halves + x,
                   levels);
    });
  });
}

// A staged tile of the planes: its luma, then each chroma plane with a margin of one sample. Those
// rows start on the chunk before the margin.
constexpr int kChromaRows = kBlock + 2, kChromaPitch = kTileColumns / 2 + 2 * kChunkBytes;
constexpr int kLumaBytes = kUnit * kTileColumns, kChromaBytes = kChromaRows * kChromaPitch;
constexpr int kCodedBytes = kLumaBytes + 2 * kChromaBytes;

// Of the chroma sample in a row of the planes.
TV_DEVICE int chroma_column(const Planes& planes, int plane, int sample) {
  return plane * planes.pitch / 2 + sample;
}

TV_DEVICE int first_chroma_column(const Planes& planes, const Strip& strip, int plane) {
  return greater(chroma_column(planes, plane, strip.left / 2 - 1), 0) / kChunkBytes * kChunkBytes;
}

template <int kChannels>
TV_DEVICE void request_planes(const Planes& planes, const Strip& strip, int top, int buffer) {
  static_assert(kCodedBytes <= kThreads * kChunkBytes);
  if (const int byte = threadIdx.x * kChunkBytes;
      byte < (kChannels == 3 ? kCodedBytes : kLumaBytes)) {
    int unit = top / kUnit, row = byte / kTileColumns, column = strip.left + byte % kTileColumns;
    int end = strip.left + strip.columns;
    if (byte >= kLumaBytes) {
      const int plane = (byte - kLumaBytes) / kChromaBytes,
                own = (byte - kLumaBytes) % kChromaBytes;
      const int y = clamp(top / 2 - 1 + own / kChromaPitch, 0, (strip.height - 1) / 2);
      unit = y / kBlock, row = kUnit + y % kBlock;
      column = first_chroma_column(planes, strip, plane) + own % kChromaPitch;
      end = chroma_column(planes, plane, lesser(end / 2, (strip.width - 1) / 2) + 1);
    }
    if (column < end) copy_async(buffer + byte, planes.row(strip.image, unit, row) + column);
  }
}

// An image that skips the codec is read from its source instead.
template <int kChannels>
struct PlaneReader {
  const Planes& planes;
  Block<uint8_t, kChannels>& block;
  bool skips;

  TV_DEVICE void plan(int turn, Stretch rows) const {
    if (skips) block.reader.plan(turn, rows);
  }

  TV_DEVICE void request(int turn, int buffer) const {
    if (skips) return block.reader.request(turn, buffer);
    request_planes<kChannels>(planes, block.strip, block.strip.top + turn * kUnit, buffer);
  }
};

template <int kChannels>
TV_DEVICE void decode_tile(const Planes& planes, const Strip& strip, const uint8_t* staged,
                           int rows, const Tile& canvas) {
  if (own_column() >= strip.columns) return;
  const int x = strip.left + own_column();
  const bool interpolates = jpeg::interpolates_chroma(strip.width);
  const int far_x = interpolates ? jpeg::further_sample(x, divide_up(strip.width, 2)) : x / 2;
  TV_UNROLL
  for (int i = 0; i < kBlock; ++i) {
    const int row = first_own_row() + i;
    if (row >= rows) return;
    Rgb<int32_t> pixel{staged[row * kTileColumns + own_column()]};
    if constexpr (kChannels == 3) {
      const int near = 1 + row / 2, far = near + (!interpolates ? 0 : i % 2 ? 1 : -1);
      const auto chroma = [&](int plane) {
        const uint8_t* samples =
            staged + kLumaBytes + plane * kChromaBytes +
            (chroma_column(planes, plane, 0) - first_chroma_column(planes, strip, plane));
        const auto column = [&](int at) {
          return 3 * samples[near * kChromaPitch + at] + samples[far * kChromaPitch + at];
        };
        return jpeg::upsampled(column(x / 2), column(far_x), x);
      };
      pixel = jpeg::to_rgb<int32_t>(pixel.r, chroma(0), chroma(1));
      canvas.bits<uint8_t>(1, row, own_column()) = pixel.g;
      canvas.bits<uint8_t>(2, row, own_column()) = pixel.b;
    }
    canvas.bits<uint8_t>(0, row, own_column()) = pixel.r;
  }
}

template <int kChannels>
__global__ void __launch_bounds__(kThreads, resident(3))
    jpeg_decode_kernel(const __grid_constant__ JpegJob job, const __grid_constant__ Tiling tiling,
                       const Planes planes) {
  if (tiling.idles(job)) return;
  auto& block = block_state<Block<uint8_t, kChannels>>();
  const bool skips = job.skips(tiling.image());
  if (skips && leads_warp(kSourceWarp)) {
    const Strip own = tiling.strip(job);
    block.reader.open(job.source[own.image], own);
  }
  block.open(job, tiling);
  PlaneReader<kChannels> reader{planes, block, skips};
  block.walk(tiling, reader, [&](const Turn& turn) {
    if (skips) return block.reader.complete(turn.index, turn.buffer);
    const Tile canvas = block.target.canvas(turn.rows, turn.spare);
    decode_tile<kChannels>(planes, block.strip, at_address<uint8_t>(turn.buffer), turn.rows.count,
                           canvas);
    block_barrier();
    return canvas;
  });
}

template <int kChannels>
cudaError_t compress(const JpegJob& job, Queue queue) {
  // The first kernel runs no program, so its samples may lie where that would.
  Tiling tiling(job, kChannels, 3, kTileColumns, kSamplesEnd);
  tiling.cut(job, kUnit, 2, kMaxSide, kUnit);
  tiling.set_first_buffer(kCodedBytes);
  const Planes planes(job, queue.scratch);
  const auto pass = [&](auto kernel) {
    return launch(kernel, tiling.blocks(job), kThreads, tiling.shared_bytes, queue.stream, job,
                  tiling, planes);
  };
  const cudaError_t error = pass(jpeg_code_kernel<kChannels>);
  return error == cudaSuccess ? pass(jpeg_decode_kernel<kChannels>) : error;
}

}  // namespace

int64_t scratch_bytes(const JpegJob& job) { return job.count * Planes(job, nullptr).image_bytes; }

cudaError_t run(const JpegJob& job, Queue queue) {
  return job.channels == 3 ? compress<3>(job, queue) : compress<1>(job, queue);
}

}  // namespace tvcuda::cuda
