// The end of every family: takes a finished tile, runs the program on it and stores it.
//
// A uint8 tile becomes a canvas, which is laid out and aligned as the target is, element for
// element. Then a chunk of the target is one aligned load, a look-up for each element, and one
// store. Floats, and what no table can do, go pixel by pixel with a lane for each.
#pragma once

#include "tiling.cuh"

namespace tvcuda::cuda {

template <class T, int kChannels>
class alignas(16) Target {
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
    pitch_ = aligned(columns_ * pixel_, row_stride_);
  }

  // Where a family puts its results for some rows.
  TV_DEVICE Tile canvas(Stretch rows, int buffer) const {
    constexpr int kSize = sizeof(T);
    const int plane = pixel_ > 1 ? 1 : aligned(rows.count * pitch_, plane_stride_);
    return {buffer + aligned(0, low_address(rows.first)), plane * kSize, pitch_ * kSize,
            pixel_ * kSize};
  }

  // Runs the colour steps, and moves a tile that is no canvas to `spare` if it needs to be one.
  // Returns what remains to be stored, which with kMayStore may be nothing. Every thread must call
  // this.
  template <bool kMayStore>
  TV_DEVICE Tile colour(const Program& program, const Tile& tile, Stretch rows, bool may_move,
                        int spare) const {
    if constexpr (sizeof(T) > 1) {
      return tile;
    } else {
      const int steps = kChannels == 3 ? program.colour_count : 0;
      const bool moves = may_move && stores_chunks(program) && !is_canvas(tile, rows.first) &&
                         !separates(program, tile);
      if (steps == 0 && !moves) return tile;
      // After heavy steps, a barrier and a second loop cost more than storing single bytes.
      const bool stores = kMayStore && program.is_heavy && !program.converts && tile.pixel > 0 &&
                          planes_ == 3 && adjacent_;
      const Tile to = moves ? canvas(rows, spare) : tile;
      const Extent extent = joined(
          rows.count, tile.is_gapless(columns_) && (stores ? gapless_ : to.is_gapless(columns_)));
      if constexpr (kChannels == 3) {
        run_steps(steps - stores, tile, extent);
        if (stores) {
          const View planes{first_ + rows.first * row_stride_, plane_stride_, row_stride_, 1};
          return run_step(steps - 1, tile, extent, [&](Tile) { return planes; }), Tile{};
        }
      }
      if (moves) move(tile, to, extent);
      block_barrier();
      return to;
    }
  }

  // The same for a tile that is known to be a canvas.
  TV_DEVICE void colour_canvas(const Program& program, const Tile& tile, int rows) const {
    if constexpr (sizeof(T) == 1 && kChannels == 3) {
      if (program.colour_count == 0) return;
      run_steps(program.colour_count, tile, joined(rows, tile.is_gapless(columns_)));
      block_barrier();
    }
  }

  // Whether a family may store its results itself, in the image's own rows and the strip's columns.
  TV_DEVICE bool is_direct(const Program& program) const {
    return program.count == 0 && !program.converts && planes_ == kChannels && adjacent_;
  }
  TV_DEVICE View view() const { return {first_, plane_stride_, row_stride_, sizeof(T)}; }

  // Every thread must call this.
  TV_DEVICE void store(const Program& program, const Tile& tile, Stretch rows,
                       LaneTable by_lane = {}) const {
    const bool joins = gapless_ && tile.is_gapless(columns_);
    const Runs runs{tile, first_ + rows.first * row_stride_, joins ? 1 : rows.count,
                    joins ? rows.count * columns_ : columns_};
    if constexpr (sizeof(T) == 1) {
      if (separates(program, tile)) {
        return program.converts ? store_chunks<uint8_t, true, 3>(program, runs, by_lane)
                                : store_chunks<uint8_t, false, 3>(program, runs);
      }
      if (stores_chunks(program)) {
        if (shift_ == 2) return store_chunks<uint32_t, true>(program, runs);
        if (shift_ == 1) return store_chunks<uint16_t, true>(program, runs);
        return program.converts ? store_chunks<uint8_t, true>(program, runs, by_lane)
                                : store_chunks<uint8_t, false>(program, runs);
      }
    }
    store_pixels(program, runs);
  }

 private:
  struct Extent {
    int rows, columns;
  };

  struct Runs {
    Tile tile;
    uint8_t* to;
    int rows, columns;
  };

  TV_DEVICE Extent joined(int rows, bool is_gapless) const {
    return {is_gapless ? 1 : rows, is_gapless ? rows * columns_ : columns_};
  }

  TV_DEVICE bool stores_chunks(const Program& program) const {
    return program.tabulates && adjacent_;
  }

  // Hue and equalize make planes of interleaved bytes, which need no canvas.
  TV_DEVICE bool separates(const Program& program, const Tile& tile) const {
    return kChannels == 3 && tile.pixel == 3 && planes_ == 3 && shift_ == 0 &&
           stores_chunks(program);
  }

  TV_DEVICE uint32_t low_address(int row) const {
    return uintptr_t(first_) + row * uint32_t(row_stride_);
  }

  // From the target's bytes to the canvas's elements.
  TV_DEVICE int aligned(int least, uint32_t bytes) const {
    return sizeof(T) == 1 ? aligned_like(least, bytes >> shift_ & 15) : least;
  }

  TV_DEVICE bool is_canvas(const Tile& tile, int top) const {
    const uint32_t planes =
        planes_ > 1 ? (uint32_t(tile.plane) << shift_) ^ uint32_t(plane_stride_) : 0;
    const uint32_t skew = ((tile.origin << shift_) ^ low_address(top)) |
                          ((uint32_t(tile.row) << shift_) ^ uint32_t(row_stride_)) | planes;
    return tile.pixel == pixel_ && skew % kChunkBytes == 0;
  }

  template <int kCount>
  static TV_DEVICE void look_up(int table, uint32_t (&levels)[kCount]) {
    if (table == 0) return;
    TV_UNROLL
    for (uint32_t& level : levels) level = *at_address<uint8_t>(table + level);
  }

  // `to` is a tile or the target's planes. `change(pixel)` returns whether it is sure of its
  // result. If not, `surely` starts again.
  template <class To, class Change, class Surely>
  static TV_DEVICE void transform(Tile from, To to, Extent extent, SideTables sides, Change change,
                                  Surely surely) {
    for_each_piece(extent.rows, extent.columns, [&]<int kPixels>(Piece<kPixels> piece) {
      uint32_t levels[kPixels * kChannels];
      bool sure[kPixels], all_sure = true;
      piece.template load<T>(from, levels);
      look_up(sides.before, levels);
      TV_UNROLL
      for (int i = 0; i < kPixels; ++i) all_sure &= sure[i] = change(levels + i * kChannels);
      look_up(sides.after, levels);
      TV_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        if (sure[i] || std::is_same_v<To, View>)
          piece.template store<kChannels>(to, i, levels + i * kChannels);
      }
      if (all_sure) return;
      TV_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        if (sure[i]) continue;
        const Piece<1> pixel{piece.y, piece.x + i * kWarp};
        uint32_t own[kChannels];
        pixel.load<T>(from, own);
        look_up(sides.before, own), surely(own), look_up(sides.after, own);
        pixel.store<kChannels>(to, 0, own);
      }
    });
  }

  struct Keep {
    TV_DEVICE bool operator()(uint32_t*) const { return true; }
  };

  template <class Place>
  static TV_DEVICE void run_step(int step, Tile tile, Extent extent, Place place) {
    Program::with_colour_step(step, [&](auto run, auto surely) {
      with_layout<T, 3>(tile, [&](Tile own) {
        transform(own, place(own), extent, Program::sides_of(step), run, surely);
      });
    });
  }

  // Each is a loop of its own, in place. A thread has the same pixels in all of them and in what
  // follows, so unless the tile is mirrored no barrier comes between.
  static TV_DEVICE void run_steps(int steps, Tile tile, Extent extent) {
    const Tile ascending = tile.pixel < 0 ? tile.mirrored(extent.columns) : tile;
#pragma unroll 1
    for (int step = 0; step < steps; ++step)
      run_step(step, ascending, extent, [](Tile own) { return own; });
    if (steps > 0 && tile.pixel < 0) block_barrier();
  }

  static TV_DEVICE void move(Tile from, Tile any, Extent extent) {
    with_layout<T, kChannels>(any, [&](Tile to) {
      const auto copy = [&](Tile own) { transform(own, to, extent, {}, Keep{}, Keep{}); };
      if (from.pixel > 0) return with_layout<T, kChannels>(from, copy);
      if (from.pixel == -1 || kChannels == 1) return copy(with_pitch<T, -1>(from));
      copy(with_pitch<T, -kChannels>(from));
    });
  }

  // The quotient, which is known to be below kBound.
  template <int kBound>
  static TV_DEVICE int small_quotient(int value, int length) {
    int count = 0;
    TV_UNROLL
    for (int i = 1; i < kBound; ++i) count += value >= i * length;
    return count;
  }

  // A team of lanes stores each run: whole chunks, and single elements before and after.
  // Elements that lie kApart in the tile go in words instead, so that lanes do not meet in a bank.
  template <class Out, bool kLooksUp, int kApart = 1>
  TV_DEVICE void store_chunks(const Program& program, const Runs& runs,
                              LaneTable by_lane = {}) const {
    constexpr int kSize = sizeof(Out), kPerChunk = kApart > 1 ? 4 : kChunkBytes / kSize;
    const int length = runs.columns * pixel_, count = runs.rows * planes_;
    int team = block_threads(), first = 0, step = 1;
    if (count > 3) {
      const int bits = length <= 32 * kPerChunk ? 3 : 5;
      team = 1 << bits, first = own_thread() >> bits, step = block_threads() >> bits;
    } else if (count > 1) {  // a few long runs share the warps out
      team = kWarp * __umulhi(block_warps(), 0x55555556), step = 3;
      first = small_quotient<4>(own_thread(), team);
    }
    const int member = own_thread() - first * team;
    // With a team that the channels divide, each lane's chunks all start with the same channel.
    const bool cycles =
        kLooksUp && kApart == 1 && kChannels > 1 && pixel_ > 1 && !program.is_uniform;
    if (cycles) team -= uint32_t(team) % kChannels;
    if (first >= step || member >= team) return;
    const int tables = by_lane.address ? by_lane.own() : shared_address(Program::table(0));
    const int table_bytes = program.is_uniform ? 0
                            : by_lane.address  ? 1
                                               : Program::table(1) - Program::table(0);
    const uint32_t pitch = by_lane.address ? LaneTable::kPitch : kSize;
#pragma unroll 1
    for (int run = first; run < count; run += step) {
      const uint32_t plane = small_quotient<kChannels>(run, runs.rows),
                     row = run - plane * runs.rows;
      const int from = runs.tile.at(plane, row, 0);
      uint8_t* const to = runs.to + plane * plane_stride_ + row * row_stride_;
      const int head = lesser(-(kApart > 1 ? int(uintptr_t(to)) : from) & (kPerChunk - 1), length);
      const int body = (length - head) & -kPerChunk;
      const auto table = [&](uint32_t element) {
        return tables + table_bytes * (cycles ? element % kChannels : plane);
      };
      const uint32_t start = head + member * kPerChunk;
      int own_tables[kChannels];
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) own_tables[c] = table(start + c);
      const auto entry = [&](uint32_t element, int own_table) -> uint32_t {
        const uint8_t level = *at_address<uint8_t>(from + element * kApart);
        return kLooksUp ? *at_address<Out>(own_table + level * pitch) : level;
      };
#pragma unroll(kApart > 1 ? 2 : 1)
      for (uint32_t i = start; i < head + body; i += team * kPerChunk) {
        if constexpr (kApart > 1) {
          store_global(to + i, word_of([&](int k) { return entry(i + k, own_tables[0]); }));
        } else {
          store_global(to + uint64_t(i) * kSize, kLooksUp
                                                     ? looked_up<Out>(from + i, own_tables, pitch)
                                                     : *at_address<Chunk>(from + i));
        }
      }
#pragma unroll 1
      for (int i = member; i < length - body; i += team) {
        const uint32_t element = i < head ? i : i + body;
        store_global<Out>(to + element * kSize, entry(element, table(element)));
      }
    }
  }

  template <class Bytes>
  static TV_DEVICE uint32_t word_of(Bytes byte) {
    return __byte_perm(__byte_perm(byte(0), byte(1), 0x40), __byte_perm(byte(2), byte(3), 0x40),
                       0x5410);
  }

  template <class Out>
  static TV_DEVICE Chunk looked_up(int from, const int (&tables)[kChannels], uint32_t pitch) {
    constexpr int kSize = sizeof(Out), kPerWord = 4 / kSize;
    using Levels =
        std::conditional_t<kSize == 1, uint4, std::conditional_t<kSize == 2, uint2, uint32_t>>;
    const Levels loaded = *at_address<Levels>(from);
    uint32_t levels[kPerWord], words[4];
    memcpy(levels, &loaded, sizeof levels);
    // One dot product picks a byte, scales it and adds the table's offset.
    const auto entry = [&](int i) -> uint32_t {
      return *at_address<Out>(
          __dp4a(levels[i / 4], pitch << i % 4 * 8, uint32_t(tables[i % kChannels])));
    };
    TV_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int i = word * kPerWord;
      if constexpr (kSize == 4) words[word] = entry(i);
      if constexpr (kSize == 2) words[word] = __byte_perm(entry(i), entry(i + 1), 0x5410);
      if constexpr (kSize == 1) words[word] = word_of([&](int k) { return entry(i + k); });
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
  }

  // For uint8 this is the rare way, and must not cost the others their registers. A resize of
  // floats has none to spare for a fourth pixel.
  static constexpr int kLanePixels = sizeof(T) == 1 ? 1 : 3;

  TV_DEVICE void store_pixels(const Program& program, const Runs& runs) const {
    share_out(runs.rows, kLanePixels * kWarp, [&](int y, int left, int step) {
#pragma unroll 1
      for (int x = left; x < runs.columns; x += step) {
        const int count = runs.columns - x;
        uint32_t bits[kLanePixels * kChannels];
        TV_UNROLL
        for (int i = 0; i < kLanePixels * kChannels; ++i) {
          const int pixel = lesser(i / kChannels * kWarp + own_lane(), count - 1);
          bits[i] = runs.tile.template bits<T>(i % kChannels, y, x + pixel);
        }
        if (program.converts) program.interpret(bits);
        uint8_t* const to = runs.to + y * row_stride_ + x * column_stride_;
        if (shift_ == 0) store_lanes<uint8_t>(bits, to, count);
        if (shift_ == 1) store_lanes<uint16_t>(bits, to, count);
        if (shift_ == 2) store_lanes<uint32_t>(bits, to, count);
      }
    });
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
          const uint32_t own = phase == 0   ? got[2 * j % 3]
                               : phase == 1 ? got[(2 * j + 1) % 3]
                                            : got[(2 * j + 2) % 3];
          if (element < 3 * count) store_global<Out>(to + element * sizeof(Out), own);
        }
      }
      return;
    }
    const int64_t plane_stride = plane_stride_;
    const auto each_element = [&](int channels, int64_t column_stride) {
      TV_UNROLL
      for (int i = 0; i < kLanePixels * kChannels; ++i) {
        const int first = i / kChannels * kWarp, c = i % kChannels;
        uint8_t* const own = to + c * plane_stride + lane * column_stride;
        if (first + lane < count && c < channels)
          store_global<Out>(own + first * column_stride, bits[i]);
      }
    };
    if (sizeof(T) > 1 && adjacent_ && planes_ == kChannels)
      return each_element(kChannels, sizeof(Out));
    each_element(planes_ * pixel_, column_stride_);
  }

  uint8_t* first_;  // of the strip's columns, in the image's first row
  int64_t row_stride_, plane_stride_, column_stride_;
  int shift_;  // from elements to bytes
  int columns_, planes_, pixel_, pitch_;
  bool adjacent_, gapless_;
};

}  // namespace tvcuda::cuda
