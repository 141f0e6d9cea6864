// The end of every family: takes a finished tile, runs the program on it and stores it.
//
// A uint8 tile becomes a canvas, which is laid out and aligned as the target is, element for
// element. Then a chunk of the target is one aligned load, a look-up for each element, and one
// store. Floats, and what no table can do, go pixel by pixel with a lane for each.
#pragma once

#include "tiling.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
class Target {
 public:
  using Program = Steps<T, kChannels>;

  Target() = default;
  TV_DEVICE Target(const Job& job, const Strip& strip) {
    const View view = job.target[strip.image];
    const int channels = lesser(kChannels + 0, job.target_channels);
    const int size = size_of(job.target.dtype);
    const bool interleaved = kChannels > 1 && view.is_interleaved(channels, size);
    first_ = view.at(strip.channel, 0, strip.left);
    row_stride_ = view.row_stride, plane_stride_ = view.channel_stride;
    column_stride_ = view.column_stride;
    shift_ = size / 2, columns_ = strip.columns;
    planes_ = interleaved ? 1 : channels, pixel_ = interleaved ? kChannels : 1;
    adjacent_ = column_stride_ == pixel_ * size;
    gapless_ = adjacent_ && row_stride_ == columns_ * column_stride_;
    pitch_ = gapless_ ? columns_ * pixel_ : aligned(columns_ * pixel_ + kGap, row_stride_);
  }

  // Where a family puts its results for some rows.
  TV_DEVICE Tile canvas(Stretch rows, int buffer) const {
    constexpr int kSize = sizeof(T);
    const int plane = pixel_ > 1 ? 1 : aligned(rows.count * pitch_ + kGap, plane_stride_);
    return {buffer + aligned(0, low_address(rows.first)), plane * kSize, pitch_ * kSize,
            pixel_ * kSize};
  }

  // Runs the colour steps, and moves a tile that is no canvas to `spare` if it needs to be one.
  // Every thread must call this.
  TV_DEVICE Tile colour(const Program& program, const Tile& tile, Stretch rows, int spare) const {
    if constexpr (sizeof(T) > 1) return tile;
    const bool stays = is_canvas(tile, rows.first);
    const int steps = kChannels == 3 ? program.colour_count : 0;
    if (steps == 0 && (stays || !stores_chunks(program))) return tile;
    const Tile to = stays ? tile : canvas(rows, spare);
    const bool joins = tile.is_gapless(columns_) && to.is_gapless(columns_);
    for_each_quad(joins ? 1 : rows.count, joins ? rows.count * columns_ : columns_,
                  [&](int y, int x, int count) {
                    uint32_t levels[kQuad * kChannels];
                    load_quad<T, kChannels, true>(tile, y, x, levels);
                    if constexpr (kChannels == 3 && sizeof(T) == 1) Program::colour(levels, steps);
                    store_quad<T, kChannels>(to, y, x, count, levels);
                  });
    block_barrier();
    return to;
  }

  // Takes what `colour` returned. Every thread must call this.
  TV_DEVICE void store(const Program& program, const Tile& tile, Stretch rows) const {
    const bool joins = gapless_ && tile.is_gapless(columns_);
    const Runs runs{tile, first_ + rows.first * row_stride_, joins ? 1 : rows.count,
                    joins ? rows.count * columns_ : columns_};
    if constexpr (sizeof(T) == 1) {
      if (stores_chunks(program)) {
        if (shift_ == 2) return store_chunks<uint32_t, true>(runs);
        if (shift_ == 1) return store_chunks<uint16_t, true>(runs);
        return program.converts ? store_chunks<uint8_t, true>(runs)
                                : store_chunks<uint8_t, false>(runs);
      }
    }
    store_pixels(program, runs);
  }

 private:
  // A quad that overhangs its row reads nothing that another writes.
  static constexpr int kGap = sizeof(T) == 1 ? kRunGap : 0;

  struct Runs {
    Tile tile;
    uint8_t* to;
    int rows, columns;
  };

  TV_DEVICE bool stores_chunks(const Program& program) const {
    return program.tabulates && adjacent_;
  }

  TV_DEVICE uint32_t low_address(int row) const {
    return uintptr_t(first_) + row * uint32_t(row_stride_);
  }

  // From the target's bytes to the canvas's elements.
  TV_DEVICE int aligned(int least, uint32_t bytes) const {
    return sizeof(T) == 1 ? aligned_like(least, bytes >> shift_ & 15) : least;
  }

  TV_DEVICE bool is_canvas(const Tile& tile, int top) const {
    const uint32_t planes = planes_ > 1 ? (tile.plane << shift_) ^ uint32_t(plane_stride_) : 0;
    const uint32_t skew = ((tile.origin << shift_) ^ low_address(top)) |
                          ((uint32_t(tile.row) << shift_) ^ uint32_t(row_stride_)) | planes;
    return tile.pixel == pixel_ && skew % kChunkBytes == 0;
  }

  // A team of lanes stores each run: whole chunks, and single elements before and after.
  template <class Out, bool kLooksUp>
  TV_DEVICE void store_chunks(const Runs& runs) const {
    constexpr int kSize = sizeof(Out), kPerChunk = kChunkBytes / kSize;
    const bool interleaved = kChannels > 1 && pixel_ > 1;
    const int length = runs.columns * pixel_, planes = planes_;
    const int64_t row_stride = row_stride_, plane_stride = plane_stride_;
    const bool is_shared = runs.rows < 4;
    const int team_bits = length > 64 * kPerChunk ? 5 : 3;
    const int team = is_shared ? block_threads() : 1 << team_bits;
    const int member = is_shared ? own_thread() : own_thread() & (team - 1);
    const int teams = is_shared ? 1 : block_threads() >> team_bits;
    const Divider rows(runs.rows);
#pragma unroll 1
    for (int run = is_shared ? 0 : own_thread() >> team_bits; run < runs.rows * planes;
         run += teams) {
      const int plane = runs.rows == 1 ? run : rows.quotient(run), row = run - plane * runs.rows;
      const int from = runs.tile.at(plane, row, 0);
      uint8_t* const to = runs.to + uint32_t(plane) * plane_stride + uint32_t(row) * row_stride;
      const int head = lesser(-from & (kPerChunk - 1), length);
      const int body = (length - head) & -kPerChunk;
      const auto table = [&](uint32_t element) {
        return Program::table(interleaved ? element % kChannels : plane);
      };
#pragma unroll 1
      for (int i = head + member * kPerChunk; i < head + body; i += team * kPerChunk) {
        if constexpr (kLooksUp) {
          int tables[kChannels] = {table(i)};
          TV_UNROLL
          for (int c = 1; c < kChannels; ++c) {
            const int next = tables[c - 1] + (interleaved ? Program::table(1) - Program::table(0) : 0);
            tables[c] = next == Program::table(kChannels) ? Program::table(0) : next;
          }
          store_global(to + i * kSize, looked_up<Out>(from + i, tables));
        } else {
          store_global(to + i, *shared_at<Chunk>(from + i));
        }
      }
#pragma unroll 1
      for (int i = member; i < length - body; i += team) {
        const int element = i < head ? i : i + body;
        const uint8_t level = *shared_at<uint8_t>(from + element);
        store_global<Out>(to + element * kSize,
                          kLooksUp ? shared_at<Out>(table(element))[level] : level);
      }
    }
  }

  template <class Out>
  static TV_DEVICE Chunk looked_up(int from, const int (&tables)[kChannels]) {
    constexpr int kSize = sizeof(Out), kPerWord = 4 / kSize;
    using Levels = std::conditional_t<kSize == 1, uint4, std::conditional_t<kSize == 2, uint2, uint32_t>>;
    const Levels loaded = *shared_at<Levels>(from);
    uint32_t levels[kPerWord], words[4];
    memcpy(levels, &loaded, sizeof levels);
    // One dot product picks a byte, scales it and adds the table's offset.
    const auto entry = [&](int i) -> uint32_t {
      return *shared_at<Out>(
          __dp4a(levels[i / 4], uint32_t(kSize) << i % 4 * 8, uint32_t(tables[i % kChannels])));
    };
    TV_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int i = word * kPerWord;
      if constexpr (kSize == 4) words[word] = entry(i);
      if constexpr (kSize == 2) words[word] = __byte_perm(entry(i), entry(i + 1), 0x5410);
      if constexpr (kSize == 1) {
        words[word] = __byte_perm(__byte_perm(entry(i), entry(i + 1), 0x40),
                                  __byte_perm(entry(i + 2), entry(i + 3), 0x40), 0x5410);
      }
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
  }

  // For uint8 this is the rare way, and must not cost the others their registers.
  static constexpr int kLanePixels = sizeof(T) == 1 ? 1 : 4;

  TV_DEVICE void store_pixels(const Program& program, const Runs& runs) const {
    const Divider pieces(divide_up<uint32_t>(runs.columns, kWarp * kLanePixels));
#pragma unroll 1
    for (int piece = own_warp(); piece < runs.rows * pieces.divisor; piece += block_warps()) {
      const int y = pieces.quotient(piece), x = (piece - y * pieces.divisor) * kWarp * kLanePixels;
      const int count = runs.columns - x;
      if (count <= 0) continue;
      uint32_t bits[kLanePixels * kChannels];
      TV_UNROLL
      for (int i = 0; i < kLanePixels * kChannels; ++i) {
        const int pixel = lesser(i / kChannels * kWarp + own_lane(), count - 1);
        bits[i] = runs.tile.template bits<T>(i % kChannels, y, x + pixel);
      }
      if (program.converts) program.template interpret<true>(bits);
      uint8_t* const to = runs.to + y * row_stride_ + x * column_stride_;
      if (shift_ == 0) store_lanes<uint8_t>(bits, to, count);
      if (shift_ == 1) store_lanes<uint16_t>(bits, to, count);
      if (shift_ == 2) store_lanes<uint32_t>(bits, to, count);
    }
  }

  template <class Out>
  TV_DEVICE void store_lanes(const uint32_t (&bits)[kLanePixels * kChannels], uint8_t* to,
                             int count) const {
    const int lane = own_lane();
    if (kChannels == 3 && pixel_ == 3) {
      // Lanes trade elements, so that each store is of adjacent ones. 11 * 3 is 1 modulo 32.
      TV_UNROLL
      for (int i = 0; i < kLanePixels * kChannels; i += kChannels) {
        uint32_t got[3];
        TV_UNROLL
        for (int c = 0; c < 3; ++c)
          got[c] = __shfl_sync(kAllLanes, bits[i + c % kChannels], (lane - c) * 11 & 31);
        TV_UNROLL
        for (int j = 0; j < 3; ++j) {
          const int element = (i + j) * kWarp + lane, phase = lane % 3;
          const uint32_t own = phase == 0 ? got[2 * j % 3] : phase == 1 ? got[(2 * j + 1) % 3] : got[(2 * j + 2) % 3];
          if (element < 3 * count) store_global<Out>(to + element * sizeof(Out), own);
        }
      }
      return;
    }
    const int channels = planes_ * pixel_;
    const int64_t plane_stride = plane_stride_, column_stride = column_stride_;
    TV_UNROLL
    for (int i = 0; i < kLanePixels * kChannels; ++i) {
      const int pixel = i / kChannels * kWarp + lane, c = i % kChannels;
      if (pixel < count && c < channels)
        store_global<Out>(to + c * plane_stride + pixel * column_stride, bits[i]);
    }
  }

  uint8_t* first_;  // of the strip's columns, in the image's first row
  int64_t row_stride_, plane_stride_, column_stride_;
  int shift_;  // from elements to bytes
  int columns_, planes_, pixel_, pitch_;
  bool adjacent_, gapless_;
};

}  // namespace tvcuda::cuda
