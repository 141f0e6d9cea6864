// How a job is cut into blocks. A block owns a strip of one image, and walks down it tile by tile.
// No result depends on the cut, so it is free to follow the batch and the card.
#pragma once

#include <bit>

#include "program.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
struct Pixel {};

// RGB keeps a pixel in one thread, and so may RGBA. Any other image goes one channel at a time.
template <bool kWithRgba, class Visitor>
cudaError_t with_pixel_type(const Job& job, Visitor visit) {
  return with_type(job.source.dtype, [&]<class T>(T) {
    if (job.channels == 3) return visit(Pixel<T, 3>{});
    if constexpr (kWithRgba) {
      if (job.channels == 4) return visit(Pixel<T, 4>{});
    }
    return visit(Pixel<T, 1>{});
  });
}

template <class Visitor>
cudaError_t with_grey_or_rgb(const Job& job, Visitor visit) {
  return job.channels == 3 ? visit(Number<3>{}) : visit(Number<1>{});
}

// Whether the host can see that both sides are, which it cannot for a list.
inline bool is_interleaved(const Job& job) {
  const auto is = [](const Images& images, int channels) {
    return !images.descriptors.external &&
           images[0].is_interleaved(channels, size_of(images.dtype));
  };
  return is(job.source, job.channels) && is(job.target, job.target_channels);
}

// Whether the host can see that every element of a uint8 source is aligned as its result is.
inline bool is_aligned_alike(const Job& job) {
  if (job.windows.fields || job.source.descriptors.external || job.target.descriptors.external)
    return false;
  const View from = job.source[0], to = job.target[0];
  const int64_t size = size_of(job.target.dtype);
  const int64_t skews = (uintptr_t(from.data) * size ^ uintptr_t(to.data)) |
                        (from.row_stride * size ^ to.row_stride) |
                        (job.source.frame_stride() * size ^ job.target.frame_stride());
  return skews % kChunkBytes == 0 && job.channels == job.target_channels &&
         from.column_stride * size == to.column_stride &&
         from.channel_stride * size == to.channel_stride;
}

// Whether it can see that interleaved RGB becomes planes of bytes, which are stored without a
// canvas.
inline bool separates(const Job& job) {
  return !job.windows.fields && !job.source.descriptors.external &&
         !job.target.descriptors.external && job.channels == 3 && job.target_channels == 3 &&
         job.target.dtype == Dtype::UInt8 && job.source[0].is_interleaved(3, 1) &&
         job.target[0].column_stride == 1;
}

// Divides numbers below 2^31 by one that the host knows.
class KnownDivisor {
 public:
  KnownDivisor(uint32_t divisor = 1) : divisor_(divisor), shift_(31 + std::bit_width(divisor - 1)) {
    factor_ = divide_up<uint64_t>(1ull << shift_, divisor);
  }

  TV_INLINE operator uint32_t() const { return divisor_; }
  TV_INLINE uint32_t quotient(uint32_t value) const { return uint64_t(value) * factor_ >> shift_; }
  TV_INLINE uint32_t remainder(uint32_t value) const { return value - quotient(value) * divisor_; }

 private:
  uint32_t divisor_, shift_, factor_;
};

struct Strip {
  uint32_t image;
  int channel, top, bottom, left, columns;
  int height, width;  // of the whole target

  // Ragged targets are all cut as the largest is, so some blocks have nothing to do.
  TV_DEVICE bool is_empty() const { return top >= bottom || columns <= 0; }
};

// Shared memory holds the block's state, the program, the family's own bytes, and the buffers.
struct Tiling {
  int channels, pixel_bytes, planes, columns, rows, tile_rows;
  KnownDivisor groups, across, cells;  // of channels, of strips in a row, and of strips in all
  int own_offset, buffers[3], shared_bytes;
  int multiprocessors, resident, shared_limit;  // `resident` blocks share a multiprocessor
  int64_t source_pixels = 0;  // of an image, if the work grows with those and the host knows them
  int missing_rows = 0;       // of the first tile
  bool has_third_buffer = false, staggers = false;
  int padding = 0;  // that a family may add to each run of a tile with margins

  // Strips are of even widths, in whole chunks: 224 columns are 112 + 112, not 128 + 96.
  Tiling(const Job& job, int block_channels, int resident_blocks, int most_columns,
         int own_bytes = 0)
      : channels(block_channels),
        pixel_bytes(block_channels * size_of(job.source.dtype)),
        planes(is_interleaved(job) ? 1 : block_channels),
        groups(job.channels / block_channels),
        across(divide_up(job.width, most_columns)),
        own_offset(program_end(job, block_channels)) {
    const Card card;
    multiprocessors = card.multiprocessors, resident = resident_blocks;
    shared_limit = card.shared_share(resident);
    columns = across == 1 ? job.width : round_up(divide_up<int>(job.width, across), kChunkBytes);
    buffers[0] = own_offset + round_up(own_bytes, kChunkBytes);
  }

  int row_bytes(int margin = 0) const {
    return tile_row_bytes(columns + 2 * margin, pixel_bytes, planes) +
           (margin > 0) * planes * padding;
  }

  // Copying fetches into two buffers in turn, and needs a third if a tile may not be a canvas.
  void prepare_to_copy(const Job& job) {
    has_third_buffer =
        job.source.dtype == Dtype::UInt8 && !is_aligned_alike(job) && !separates(job);
  }

  // The tallest tile that fits, once with its margins and in the other buffers without.
  int fitting_rows(int y_margin = 0, int x_margin = 0) const {
    const int room = shared_limit - buffers[0] - 3 * (kTileSlack + kChunkBytes);
    const int each = row_bytes(x_margin) + (1 + has_third_buffer) * row_bytes();
    return greater((room - 2 * y_margin * row_bytes(x_margin)) / each, 1);
  }

  // Strips are as tall as they can be while the card is evenly full, `waves` times over, since each
  // costs about kSetupPixels of work to start. A small job is cut finer, to reach every
  // multiprocessor.
  void cut(const Job& job, int most_tile_rows, int waves = 1, int most_rows = kMaxSide,
           int multiple = 1) {
    constexpr int kFewestPixels = 128, kSetupPixels = 2048;
    const int64_t units = int64_t(job.count) * groups * across;
    const int fewest = divide_up(job.height, most_rows);
    const int most = greater(
        divide_up(job.height, greater(divide_up(+kFewestPixels, columns), multiple)), fewest);
    const int64_t pixels = greater(int64_t(job.height) * job.width, source_pixels);
    const bool is_small =
        int64_t(job.count) * groups * pixels < int64_t(multiprocessors) * resident * kSetupPixels;
    const int64_t share = greater<int64_t>(units * job.height / multiprocessors, 1);
    int best = clamp<int64_t>(divide_up<int64_t>(job.height, share), fewest, most);
    int64_t least = INT64_MAX;
    for (int wave = waves; wave < waves + 3 && !is_small; ++wave) {
      const int strips =
          clamp<int64_t>(int64_t(wave) * resident * multiprocessors / units, fewest, most);
      const int64_t blocks = divide_up<int64_t>(units * strips, multiprocessors);
      const int64_t cost =
          round_up<int64_t>(blocks, resident) *
          (divide_up(job.height, strips) * (pixels / job.height / across) + kSetupPixels);
      if (cost < least) best = strips, least = cost;
    }
    cut_into(job, best, most_tile_rows, multiple);
  }

  // `multiple` must divide `most_tile_rows`.
  void cut_into(const Job& job, int strips, int most_tile_rows, int multiple = 1) {
    rows = round_up(divide_up(job.height, strips), multiple);
    cells = across * divide_up(job.height, rows);
    tile_rows = round_up(divide_up(rows, divide_up(rows, most_tile_rows)), multiple);
    set_first_buffer(tile_rows * row_bytes());
  }

  // Nothing can start until the first tile has come, so that one is made about half as tall.
  void hurry_first_tile(int most_tile_rows) {
    constexpr int kFewestPixels = 4096;
    if (int64_t(rows) * columns < kFewestPixels) return;
    const int tiles = divide_up(2 * rows + most_tile_rows, 2 * most_tile_rows);
    tile_rows = lesser(divide_up(2 * rows, 2 * tiles - 1), most_tile_rows);
    missing_rows = round_up(rows, tile_rows) - rows;
    set_first_buffer(tile_rows * row_bytes());
  }

  void set_margins(int y_margin, int x_margin) {
    set_first_buffer((tile_rows + 2 * y_margin) * row_bytes(x_margin));
  }

  // The second always holds one tile, and so does the first at least.
  void set_first_buffer(int bytes) {
    const int tile = tile_rows * row_bytes();
    buffers[1] = buffers[0] + round_up(greater(bytes, tile) + kTileSlack, kChunkBytes);
    buffers[2] = buffers[1] + round_up(tile + kTileSlack, kChunkBytes);
    shared_bytes = buffers[2] + has_third_buffer * (tile + kTileSlack);
  }

  int64_t blocks(const Job& job) const { return int64_t(job.count) * groups * cells; }

  // Channels vary fastest, so that the planes of interleaved memory meet in the cache.
  TV_DEVICE int channel() const { return groups.remainder(blockIdx.x) * channels; }
  TV_DEVICE uint32_t cell() const { return cells.remainder(groups.quotient(blockIdx.x)); }
  TV_DEVICE uint32_t image() const { return cells.quotient(groups.quotient(blockIdx.x)); }

  TV_DEVICE Strip strip(const View& whole) const {
    const int left = across.remainder(cell()) * columns, top = across.quotient(cell()) * rows;
    return {image(),      channel(),
            top,          lesser(top + rows, whole.height),
            left,         lesser(columns, whole.width - left),
            whole.height, whole.width};
  }

  TV_DEVICE Strip strip(const Job& job) const { return strip(job.target[image()]); }

  // Every kernel that takes modes starts with this.
  TV_DEVICE bool idles(const Job& job) const { return job.modes.fields && job.leaves(image()); }

  TV_DEVICE Stretch tile(int top, int bottom, int index) const {
    const int end = top + (index + 1) * tile_rows - missing_rows,
              first = greater(end - tile_rows, top);
    return {first, lesser(end, bottom) - first};
  }

  // A different share of `count` for each block of a multiprocessor, whether those are neighbours
  // or a whole card apart.
  TV_DEVICE int staggered(int count) const {
    const uint32_t place = (blockIdx.x + blockIdx.x / multiprocessors) % resident;
    return divide_up<uint32_t>(count * (place + 1), resident);
  }

  TV_DEVICE int last_tile(int top, int bottom) const {
    return uint32_t(bottom - 1 - top + missing_rows) / tile_rows;
  }

  TV_DEVICE bool share_a_buffer(int address, int other) const {
    return (address < shared_address(buffers[1])) == (other < shared_address(buffers[1]));
  }
};

}  // namespace tvcuda::cuda
