// What a block does with its strip: for each tile it waits for the source, lets the family make the
// tile, asks for the next source, and stores. So one tile arrives while another leaves.
#pragma once

#include "source.cuh"
#include "target.cuh"

namespace tvcuda::cuda {

// A block's state is made by its first warps side by side, and read from shared memory.
constexpr int kSourceWarp = 0, kTargetWarp = 1, kProgramWarp = 2, kFamilyWarp = 3;
constexpr int kFewestThreads = 4 * kWarp;

template <class State>
TV_DEVICE State& block_state() {
  static_assert(sizeof(State) <= kBlockStateBytes);
  return *shared_at<State>(0);
}

// The source of a strip whose tiles each need the same place in it, and perhaps margins.
template <class T, int kChannels>
struct Reader {
  Source<T, kChannels> source;
  Columns<T, kChannels> columns;
  int y_margin, x_margin;

  Reader() = default;
  TV_DEVICE Reader(const Source<T, kChannels>& own, const Strip& strip, int y = 0, int x = 0)
      : source(own),
        columns(own, own.window.x.range.slice(strip.left - x, strip.columns + 2 * x)),
        y_margin(y),
        x_margin(x) {}

  TV_DEVICE void request(Stretch rows, int buffer) const {
    columns.request(source, positions(rows), buffer);
  }

  // The tile starts at the margins' corner.
  TV_DEVICE Tile complete(Stretch rows, int buffer) const {
    return columns.complete(source, positions(rows), buffer);
  }

 private:
  TV_DEVICE Range positions(Stretch rows) const {
    return source.window.y.range.slice(rows.first - y_margin, rows.count + 2 * y_margin);
  }
};

// Of the whole image, with `border` around it.
template <class T, int kChannels>
TV_DEVICE Source<T, kChannels> whole_source(const View& image, const Strip& strip,
                                            Border border = Border::Edge) {
  Window window = whole(image);
  window.y.border = window.x.border = border;
  return {image, window, strip.channel};
}

template <class T, int kChannels>
struct Writer {
  Strip strip;
  Target<T, kChannels> target;
  Steps<T, kChannels> program;

  // Every thread must call this. It ends with a barrier, for the family's own state too.
  TV_DEVICE void open(const Job& job, const Tiling& tiling) {
    if (leads_warp(kTargetWarp)) aim(job, tiling.strip(job));
    if (own_warp() == kProgramWarp) decode(job, tiling);
    block_barrier();
  }

  TV_DEVICE void aim(const Job& job, const Strip& own) { strip = own, target = {job, own}; }

  TV_DEVICE void decode(const Job& job, const Tiling& tiling, Statistics statistics = {}) {
    statistics.first_channel = tiling.channel();
    program.decode(job, job.program(tiling.image(), statistics), statistics.first_channel);
  }

  // `request(rows, buffer)` starts to fetch. `make(rows, buffer, spare)` returns the finished tile:
  // the fetched one, or a canvas in `spare` after a barrier. Every thread must call this.
  template <class Request, class Maker>
  TV_DEVICE void walk(const Tiling& tiling, Request request, Maker make) const {
    if (strip.is_empty()) return;
    // The first turn only asks, which keeps each part to one copy of its code.
    Stretch rows{strip.top, 0};
    int buffer = tiling.buffers[0];
#pragma unroll 1
    do {
      Tile tile{};
      if (rows.count > 0) {
        await_copies();
        tile = make(rows, buffer, tiling.buffers[0] + tiling.buffers[1] - buffer);
        tile = target.colour(program, tile, rows, tiling.other_buffer(tile));
        buffer = tiling.other_buffer(tile);
      }
      const Stretch next{rows.end(), lesser(tiling.tile_rows, strip.bottom - rows.end())};
      if (next.count > 0) request(next, buffer);
      rows.count > 0 ? target.store(program, tile, rows) : program.tabulate();
      rows = next;
    } while (rows.count > 0);
  }

  // Where the source's tile is the result.
  TV_DEVICE void copy(const Tiling& tiling, const Reader<T, kChannels>& reader) const {
    walk(
        tiling, [&](Stretch rows, int buffer) { reader.request(rows, buffer); },
        [&](Stretch rows, int buffer, int) { return reader.complete(rows, buffer); });
  }
};

template <class T, int kChannels>
struct Block : Writer<T, kChannels> {
  Reader<T, kChannels> reader;
};

// Calls `visit(tile, rows)` down a strip that is only read. Every thread must call this.
template <class T, int kChannels, class Visitor>
TV_DEVICE void scan(const Tiling& tiling, const Strip& strip, const Reader<T, kChannels>& reader,
                    Visitor visit) {
  if (strip.is_empty()) return;
  Stretch rows{strip.top, 0};
  int buffer = tiling.buffers[1];
#pragma unroll 1
  do {
    if (rows.count > 0) await_copies();
    const Stretch next{rows.end(), lesser(tiling.tile_rows, strip.bottom - rows.end())};
    const int spare = tiling.buffers[0] + tiling.buffers[1] - buffer;
    if (next.count > 0) reader.request(next, spare);
    if (rows.count > 0) visit(reader.complete(rows, buffer), rows);
    rows = next, buffer = spare;
  } while (rows.count > 0);
}

// Calls `visit(bits, count)` on each quad of a tile.
template <class T, int kChannels, class Visitor>
TV_DEVICE void read_quads(const Tile& tile, int rows, int columns, Visitor visit) {
  const bool joins = tile.is_gapless(columns);
  for_each_quad(joins ? 1 : rows, joins ? rows * columns : columns, [&](int y, int x, int count) {
    uint32_t bits[kQuad * kChannels];
    load_quad<T, kChannels>(tile, y, x, bits);
    visit(bits, count);
  });
}

// A row of so many pixels fits each buffer twice or more.
constexpr int widest_strip(int channels, int element_bytes) {
  return 6144 / (channels * element_bytes);
}

}  // namespace tvcuda::cuda
