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

// The last warp plans this many tiles at a time, a lane for each, two turns ahead of their use.
constexpr int kPlannedTiles = 8, kPlans = 2 * kPlannedTiles;

// Calls `visit(turn)` on the lanes that may have a tile to plan.
template <class Visitor>
TV_DEVICE void plan_ahead(int turn, Visitor visit) {
  if (uint32_t(turn + 2) % kPlannedTiles != 0) return;
  const int lane = own_thread() - (block_threads() - kWarp);
  if (uint32_t(lane) < kPlannedTiles) visit(turn + 2 + lane);
}

// The source of a strip, and the plans to fetch its tiles.
template <class T, int kChannels>
struct Reader {
  Source<T, kChannels> source;
  Range columns;
  int y_margin, x_margin;
  Fetch<T, kChannels> fetches[kPlans];

  TV_DEVICE void open(const Source<T, kChannels>& own, const Strip& strip, int y = 0, int x = 0) {
    source = own, y_margin = y, x_margin = x;
    columns = own.window.x.range.slice(strip.left - x, strip.columns + 2 * x);
  }

  // Of the whole image, with `border` around it.
  TV_DEVICE void open(const View& image, const Strip& strip, Border border = Border::Edge,
                      int y = 0, int x = 0) {
    Window window = whole(image);
    window.y.border = window.x.border = border;
    open({image, window, strip.channel}, strip, y, x);
  }

  template <class... Options>
  TV_DEVICE void plan(int turn, Range rows, Range along, Options... options) {
    fetches[turn & (kPlans - 1)] = {source, rows, along, options...};
  }

  // The same place as the target's, and the margins.
  TV_DEVICE void plan(int turn, Stretch rows) {
    plan(turn, source.window.y.range.slice(rows.first - y_margin, rows.count + 2 * y_margin),
         columns);
  }

  TV_DEVICE void request(int turn, int buffer) const {
    fetches[turn & (kPlans - 1)].request(source, buffer);
  }

  // The tile starts at the margins' corner.
  TV_DEVICE Tile complete(int turn, int buffer) const {
    return fetches[turn & (kPlans - 1)].complete(source, buffer);
  }
};

// What a family is given to make one tile.
struct Turn {
  int index;
  Stretch rows;
  int buffer, spare;  // the one that was fetched into, and the other
};

// What a scan of the same strip has left: its first tiles, and memory that it no longer needs.
struct Leftovers {
  int tiles = 0;
  LaneTable table;
};

template <class T, int kChannels>
struct Writer {
  Target<T, kChannels> target;
  Steps<T, kChannels> program;
  Strip strip;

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

  // `reader` has `plan` and `request`. `make(turn)` returns the finished tile: the fetched one, or
  // after a barrier a canvas in the spare buffer, or an empty one if it has stored the pixels.
  // With kEarly the next tile is asked for first, and a third buffer is the spare one. Every thread
  // must call this.
  template <bool kEarly = false, class Fetcher, class Maker>
  TV_DEVICE void walk(const Tiling& tiling, Fetcher& reader, Maker make,
                      Leftovers left = {}) const {
    if (strip.is_empty()) return;
    int buffer = shared_address(tiling.buffers[kEarly]);
    const int both = shared_address(tiling.buffers[0]) + shared_address(tiling.buffers[1]);
    // The first turns only plan and ask, which keeps each part to one copy of its code.
#pragma unroll 1
    for (int turn = -2;; ++turn) {
      const Stretch rows = tiling.tile(strip.top, strip.bottom, turn);
      const bool is_last = turn >= 0 && rows.end() >= strip.bottom, asks = turn > -2 && !is_last;
      if (turn > -2) await_copies();
      if (kEarly && asks && turn + 1 >= left.tiles) reader.request(turn + 1, both - buffer);
      Tile made{};
      if (turn >= 0) {
        const Tile tile = make(Turn{turn, rows, buffer, both - buffer});
        const bool is_canvas = !kEarly && !tiling.share_a_buffer(tile.origin, buffer);
        if (tile.pixel != 0) {
          made = target.template colour<kEarly>(
              program, tile, rows, kEarly ? tiling.has_third_buffer : !is_canvas,
              kEarly ? shared_address(tiling.buffers[2]) : both - buffer);
        }
      }
      // A family that asks late must first see that all have stored what they read.
      if (!kEarly && turn >= 0 && made.pixel == 0) block_barrier();
      if (kEarly || (made.pixel != 0 && tiling.share_a_buffer(made.origin, buffer)))
        buffer = both - buffer;
      if (!kEarly && asks) reader.request(turn + 1, buffer);
      plan_ahead(turn, [&](int later) {
        const Stretch own = tiling.tile(strip.top, strip.bottom, later);
        if (own.count > 0) reader.plan(later, own);
      });
      if (turn == -1) program.tabulate(left.table);
      if (made.pixel != 0) target.store(program, made, rows, left.table);
      if (is_last) return;
    }
  }
};

template <class T, int kChannels>
struct Block : Writer<T, kChannels> {
  Reader<T, kChannels> reader;

  // Where the source's tile is the result. The tiling must be one for copying.
  TV_DEVICE void copy(const Tiling& tiling, Leftovers left = {}) {
    const auto fetched = [&](const Turn& turn) { return reader.complete(turn.index, turn.buffer); };
    this->template walk<true>(tiling, reader, fetched, left);
  }
};

// A scan goes up its strip, so it leaves the first tiles where `copy` would fetch them to.
constexpr int kTilesLeftByScan = 2;

// Calls `visit(tile, rows)` on a strip that is only read. Every thread must call this.
template <class T, int kChannels, class Visitor>
TV_DEVICE void scan(const Tiling& tiling, const Strip& strip, Reader<T, kChannels>& reader,
                    Visitor visit) {
  if (strip.is_empty()) return;
  const int last = tiling.last_tile(strip.top, strip.bottom);
  const auto rows = [&](int turn) { return tiling.tile(strip.top, strip.bottom, last - turn); };
  const auto buffer = [&](int turn) {
    return shared_address((last - turn) & 1 ? tiling.buffers[0] : tiling.buffers[1]);
  };
#pragma unroll 1
  for (int turn = -2; turn <= last; ++turn) {
    if (turn > -2) await_copies();
    if (turn > -2 && turn < last) reader.request(turn + 1, buffer(turn + 1));
    plan_ahead(turn, [&](int later) {
      if (later <= last) reader.plan(later, rows(later));
    });
    if (turn >= 0) visit(reader.complete(turn, buffer(turn)), rows(turn));
  }
}

// A row of so many pixels fits each buffer twice or more.
constexpr int widest_strip(int channels, int element_bytes) {
  return 6144 / (channels * element_bytes);
}

}  // namespace tvcuda::cuda
