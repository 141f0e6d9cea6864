// uint8 resize in torch's fixed point or in Pillow's, bit for bit.
//
//   1. Filter four source rows horizontally and round to levels, into a ring that stays in cache.
//   2. Filter the ring vertically into a band, which goes on through the pixel program.
//
// Both passes multiply pairs of 16-bit values. The first picks its pairs with byte shuffles, so one
// loop serves any scale, channel count, layout and flip. It stores two rows interleaved, which are
// the second's pairs.
// Pillow's weights come in two parts, kParts, each with sums of its own.
// In a large reduction one window cannot feed a whole vector of outputs, so several lanes share
// each. Limited by: the shuffles.
#pragma once

#include "weights.h"
#include "writer.h"

namespace tvcuda::cpu {
namespace {

TV_INLINE Ints joined_parts(Ints low, Ints high) { return Ints(Bits(low) + (Bits(high) << 16)); }

constexpr int kRows = 4;  // that are filtered horizontally at once

template <int kParts>
class HorizontalFilter {
 public:
  // Makes outputs from `left` on, out of runs that start at input `first_input`, and whose pixels
  // are `step` bytes apart.
  HorizontalFilter(const FixedWeights& weights, int left, RunLayout layout, int first_input,
                   int step)
      : shift_(weights.shift),
        half_(weights.half()),
        shape_(choose_shape(&weights.stretches[left], layout.length / layout.pixel, layout.pixel,
                            step)) {
    const int vectors = divide_up(layout.length, kLanes), lanes = shape_.lanes_per_output;
    terms_.reserve(int64_t(vectors) * (weights.pitch / 2 + lanes));
    counts_.reserve(vectors * lanes);
    offsets_.reserve(terms_.capacity());
    const int pixel = layout.pixel;
    // For each output element: where its next tap and weight are, and how many taps it has left.
    const Scratch<int32_t> inputs(layout.length), weighted(layout.length), taps(layout.length);
    for (int column = left, i = 0; i < layout.length; ++column) {
      const Stretch stretch = weights.stretches[column];
      for (int c = 0; c < pixel; c += kLanes) {
        store(&inputs[i + c], lane_numbers() + ((stretch.first - first_input) * step + c));
        store(&weighted[i + c], Ints{} + column * weights.pitch);
        store(&taps[i + c], Ints{} + stretch.count);
      }
      i += pixel;
    }
    store(&inputs[layout.length], Ints{});
    store(&weighted[layout.length], Ints{});
    store(&taps[layout.length], Ints{});
    // The lanes of an output take its pairs of taps in turn.
    const Ints lane = lane_numbers() % kPerWindow, skipped = 2 * (lane & (lanes - 1));
    const Ints output = lane_numbers() - lane + (lane >> std::countr_zero(unsigned(lanes)));
    for (int i = 0; i < layout.length; i += kLanes) {
      for (int first = 0; first < kPerWindow; first += kPerWindow / lanes) {
        const auto spread = [&](const Scratch<int32_t>& values) TV_INLINE_LAMBDA {
          return __builtin_shuffle(load<Ints>(&values[i]), output + first);
        };
        add_terms(spread(inputs) + skipped * step, spread(weighted) + skipped,
                  spread(taps) - skipped, weights, step);
      }
    }
  }

  // How many bytes of a run are loaded.
  int64_t reach() const { return reach_; }

  void run(const uint8_t* const (&rows)[kRows], int32_t* first_pair, int32_t* second_pair) const {
    run<1, 1, 1>(rows, first_pair, second_pair);
  }

 private:
  static constexpr int kPerWindow = kLanes / kWindows, kMostShared = std::min(kPerWindow, 8);
  // Where a window is a whole cache line, one shuffle also reaches across two.
  static constexpr int kMostJoined = kWindowBytes == 64 ? 2 : 1;

  // Up to two taps for each lane.
  struct alignas(kBytes) Term {
    uint8_t choice[kBytes];
    int16_t weights[kParts][2 * kLanes];
  };

  struct Offsets {
    int64_t of[kWindows];
  };

  struct Shape {
    int lanes_per_output, joined_windows, terms_per_load;
  };

  struct Cursor {
    const Term* term;
    const Offsets* offsets;
    const int* count;
  };

  // The first calls find the instance for `shape_`.
  template <int kJoined, int kTerms, int kShared>
  void run(const uint8_t* const (&rows)[kRows], int32_t* first_pair, int32_t* second_pair) const {
    if constexpr (kJoined < kMostJoined && kTerms == 1 && kShared == 1) {
      if (shape_.joined_windows > 1) return run<2, 3, 1>(rows, first_pair, second_pair);
    }
    if constexpr (kTerms < 1 + 2 * kJoined && kShared == 1) {
      if (shape_.terms_per_load > kTerms)
        return run<kJoined, kTerms + 1, 1>(rows, first_pair, second_pair);
    }
    if constexpr (kShared < kMostShared) {
      if (shape_.lanes_per_output > kShared)
        return run<kJoined, kTerms, 2 * kShared>(rows, first_pair, second_pair);
    }
    const uint8_t* const runs[kRows] = {rows[0], rows[1], rows[2], rows[3]};
    const Ints shift = Ints{} + shift_;
    // Of the lanes that share an output, the first rounds.
    const Ints half = lane_numbers() % kShared == 0 ? half_ : 0;
    // The next call's rows, which the processor does not foresee among so many short runs.
    const uintptr_t ahead = (uintptr_t(runs[1]) - uintptr_t(runs[0])) * kRows;
    const uintptr_t step = divide_up<uintptr_t>(reach_, counts_.size() / kShared);
    uintptr_t fetched = 0, wanted = 0;
    Cursor next{terms_.data(), offsets_.data(), counts_.data()};
    for (const int* const end = next.count + counts_.size(); next.count != end;) {
      for (wanted += step; fetched < wanted; fetched += 64) {
        TV_UNROLL
        for (const uint8_t* row : runs)
          __builtin_prefetch(reinterpret_cast<void*>(uintptr_t(row) + ahead + fetched));
      }
      Ints sums[kRows];
      sum<kJoined, kTerms, kShared>(runs, half, next, sums);
      store(first_pair, pair_levels(sums[0] >> shift, sums[1] >> shift));
      store(second_pair, pair_levels(sums[2] >> shift, sums[3] >> shift));
      first_pair += kLanes;
      second_pair += kLanes;
    }
  }

  // Takes kVectors vectors of sums, and adds neighbouring lanes until they make one.
  template <int kJoined, int kTerms, int kVectors>
  static TV_INLINE void sum(const uint8_t* const (&runs)[kRows], Ints start, Cursor& next,
                            Ints (&sums)[kRows]) {
    if constexpr (kVectors > 1) {
      Ints second[kRows];
      sum<kJoined, kTerms, kVectors / 2>(runs, start, next, sums);
      sum<kJoined, kTerms, kVectors / 2>(runs, start, next, second);
      const Ints lane = lane_numbers() % kPerWindow;
      const Ints even =
          lane_numbers() - lane + 2 * lane % kPerWindow + 2 * lane / kPerWindow * kLanes;
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row] = __builtin_shuffle(sums[row], second[row], even) +
                    __builtin_shuffle(sums[row], second[row], even + 1);
      }
    } else {
      Ints highs[kRows] = {};
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] = start;
      const Offsets* const end = next.offsets + *next.count++;
      for (; next.offsets != end; ++next.offsets, next.term += kTerms) {
        TV_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Bytes low = load_windows(runs[row], next.offsets->of);
          const Bytes high =
              load_windows(runs[row] + (kJoined - 1) * kWindowBytes, next.offsets->of);
          TV_UNROLL
          for (int i = 0; i < kTerms; ++i) {
            const Bytes choice = load<Bytes>(next.term[i].choice);
            const Shorts levels =
                Shorts(kJoined == 1 ? pick(low, choice) : pick(low, high, choice));
            const auto& weights = next.term[i].weights;
            sums[row] = add_pair_products(sums[row], levels, load<Shorts>(weights[0]));
            if constexpr (kParts > 1)
              highs[row] = add_pair_products(highs[row], levels, load<Shorts>(weights[1]));
          }
        }
      }
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row] = joined_parts(sums[row], highs[row]);
    }
  }

  // The one with the fewest operations, by estimate.
  static Shape choose_shape(const Stretch* taps, int columns, int pixel, int step) {
    int most = 0;
    for (int i = 0; i < columns; ++i) most = greater(most, taps[i].count);
    const double scale = std::abs(taps[columns - 1].first - taps[0].first) / double(columns);
    Shape best{1, 1, 1};
    double least = INFINITY;
    for (int joined = 1; joined <= kMostJoined; ++joined) {
      const int bytes = joined * kWindowBytes;
      for (int lanes = 1; lanes <= (step < kWindowBytes ? kMostShared : 1); lanes *= 2) {
        const int outputs = kPerWindow / lanes, stride = 2 * lanes * step;
        const int pixels = pixel % outputs == 0 ? 1 : divide_up(outputs - 1, pixel) + 1;
        // Bytes that one term spans. Past a window, it takes several loads.
        const int span = std::ceil(scale * (pixels - 1)) * step + stride;
        const int needed = divide_up(most, 2 * lanes) * lesser(divide_up(span, bytes), pixels);
        const int held = clamp((bytes - span) / stride + 1, lanes == 1 ? 2 : 1, 1 + 2 * joined);
        const int loads = divide_up(needed, held),
                  terms = greater(divide_up(needed, loads), 2 * joined - 1);
        const double cost = lanes * loads * (terms + (joined == 1 ? 0.3 : 0.8)) + 2 * (lanes - 1);
        if (cost < least) least = cost, best = {lanes, joined, terms};
      }
    }
    return best;
  }

  static TV_INLINE Shorts pair_levels(Ints even, Ints odd) {
    const Shorts pairs = Shorts((Bits(even) & 0xffff) | Bits(odd) << 16);
    return clamp(pairs, Shorts{}, Shorts{} + 255);
  }

  // Each window starts at the lowest tap still needed, and serves all that it reaches.
  TV_INLINE void add_terms(Ints input, Ints weighted, Ints taps, const FixedWeights& weights,
                           int step) {
    constexpr int kDone = INT32_MAX;
    const int shared = shape_.lanes_per_output, bytes = shape_.joined_windows * kWindowBytes;
    for (int count = 0;; ++count) {
      Ints start = taps > 0 ? input : kDone;
      TV_UNROLL
      for (int distance = 1; distance < kPerWindow; distance *= 2) {
        start = lesser(start, __builtin_shuffle(start, lane_numbers() ^ distance));
      }
      if (start[0] == kDone && start[kLanes - 1] == kDone) return counts_.push_back(count);
      static_assert(kWindows <= 2);
      start = start == kDone ? 0 : start;

      Offsets& offsets = offsets_.emplace_back();
      for (int w = 0; w < kWindows; ++w) {
        offsets.of[w] = start[w * kPerWindow];
        reach_ = greater(reach_, offsets.of[w] + bytes);
      }
      for (int t = 0; t < shape_.terms_per_load; ++t) {
        const Ints index = input - start;
        const Ints two = (taps > 1) & (index + step < bytes);
        // Half a pair would put a lane out of turn.
        const Ints one = two | ((shared > 1 ? taps == 1 : taps > 0) & (index < bytes));
        const Ints choice = (one ? index : kPickZero) | (two ? index + step : kPickZero) << 16;
        Term& term = terms_.emplace_back();
        store(term.choice, Bits(choice) | kPickZero * 0x01000100u);
        // A weight too many meets a level of zero.
        int32_t firsts[kLanes];
        store(firsts, weighted);
        for (int part = 0; part < kParts; ++part) {
          const int16_t* table = weights.of(0) + part * weights.high;
          for (int i = 0; i < kLanes; ++i)
            store(term.weights[part] + 2 * i, load<int32_t>(table + firsts[i]));
        }
        const Ints taken = (two & (2 * shared - 1)) - one;
        input += taken * step, weighted += taken, taps -= taken;
      }
    }
  }

  int shift_, half_;
  Shape shape_;
  int64_t reach_ = 0;
  std::vector<Term> terms_;
  std::vector<Offsets> offsets_;
  std::vector<int> counts_;  // of loads, for each vector of sums
};

// The source rows that a vertical filter reads, each once, in the order that it needs them.
// Rewrites `weights` to index that list.
std::vector<int> list_rows(FixedWeights& weights, Range kept, int inputs) {
  std::vector<int> rows;
  rows.reserve(lesser<int64_t>(inputs, int64_t(kept.length) * weights.pitch) + 4);
  int listed_end = 0;
  for (int i = 0; i < kept.length; ++i) {
    Stretch& taps = weights.stretches[i];
    if (kept.flip) {  // integer sums are the same in any order
      taps.first = inputs - taps.end();
      int16_t* const low = weights.of(i);
      std::reverse(low, low + taps.count);
      if (weights.high) std::reverse(low + weights.high, low + weights.high + taps.count);
    }
    for (int row = greater(listed_end, taps.first); row < taps.end(); ++row) {
      rows.push_back(kept.flip ? inputs - 1 - row : row);
    }
    listed_end = greater(listed_end, taps.end());
    taps.first += int(rows.size()) - listed_end;
  }
  rows.resize(round_up<size_t>(rows.size(), kRows), rows.back());
  return rows;
}

struct RowPair {
  const int32_t* levels;
  uint32_t weights[2];  // of each part
};

// kPairs is their count, which keeps them in registers, or 0 for any.
template <int kParts, int kPairs>
void filter_vertically(const RowPair* pairs, int count, const FixedWeights& weights,
                       RunLayout layout, int64_t in_pitch, uint8_t* out, int64_t out_pitch) {
  const Ints half = Ints{} + weights.half(), shift = Ints{} + weights.shift;
  RowPair own[kPairs + 1];
  std::copy_n(pairs, kPairs, own);
  for (int plane = 0; plane < layout.planes; ++plane) {
    for (int x = 0; x < layout.length; x += kBytes) {
      Ints sums[2][4] = {{half, half, half, half}};
      for (int k = 0; k < (kPairs ? kPairs : count); ++k) {
        const RowPair pair = kPairs ? own[k] : pairs[k];
        const int32_t* levels = pair.levels + plane * in_pitch + x;
        TV_UNROLL
        for (int i = 0; i < 4; ++i) {
          TV_UNROLL
          for (int part = 0; part < kParts; ++part) {
            sums[part][i] = add_pair_products(sums[part][i], load<Shorts>(levels + i * kLanes),
                                              Shorts(Bits{} + pair.weights[part]));
          }
        }
      }
      TV_UNROLL
      for (int i = 0; i < 4; ++i) sums[0][i] = joined_parts(sums[0][i], sums[1][i]) >> shift;
      store(out + plane * out_pitch + x, saturate_to_bytes(sums[0]));
    }
  }
}

template <int kParts>
constexpr decltype(&filter_vertically<1, 0>) kVerticalFilters[] = {
    filter_vertically<kParts, 0>, filter_vertically<kParts, 1>, filter_vertically<kParts, 2>,
    filter_vertically<kParts, 3>, filter_vertically<kParts, 4>};

// Whether RGB in words of four bytes, as Pillow keeps it, can be filtered where it lies. The reader
// then takes the spare byte for a channel, so it must lie in the tensor, and have no border.
bool reads_words(const Job& job, const View& source, const Window& window, Stretch columns) {
  // A short window holds so few such pixels that it is quicker to separate the planes first.
  if (kWindowBytes < 64 || job.channels != 3 || job.further_images > 0) return false;
  if (!source.is_interleaved(4, 1) || !window.y.is_inside() || !window.x.is_inside() ||
      window.x.range.flip)
    return false;
  const int bottom = window.y.origin + window.y.range.start + window.y.range.length - 1;
  return source.at(3, bottom, window.x.source_of(columns.end() - 1)) < source.end;
}

Sampler<double> sampler_of(const ResampleJob& job, const ResizeAxis& axis, bool) {
  return {job.filter, axis.inputs, axis.outputs};
}

pillow::Sampler sampler_of(const PillowResampleJob& job, const ResizeAxis& axis, bool is_y) {
  return {job.filter, axis, is_y ? job.y_span : job.x_span};
}

template <int kParts, class FamilyJob>
void resample_fixed(const FamilyJob& job, int image, int top, int bottom) {
  constexpr int kStripElements = 4096;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const auto x_sampler = sampler_of(job, resize.x, false);
  const bool in_words = reads_words(job, source, resize.window, x_sampler.inputs_of(resize.x.kept));
  const bool interleaved = in_words || source.is_interleaved(job.channels, 1);
  const FixedWeights x_weights(x_sampler, resize.x.outputs, resize.x.kept);
  // With so many taps a short window serves one pixel alone, so RGB gets a spare fourth lane.
  const bool pads = kWindowBytes == 16 && interleaved && job.channels == 3 && x_weights.pitch > 22;
  const Range kept_rows = resize.y.kept.slice(top, bottom - top);
  FixedWeights y_weights(sampler_of(job, resize.y, true), resize.y.outputs, kept_rows);
  const std::vector<int> rows = list_rows(y_weights, kept_rows, resize.y.inputs);

  const int strip = kStripElements / job.channels;
  for (int left = 0; left < job.width; left += strip) {
    const int columns = lesser(strip, job.width - left);
    const Stretch inputs = x_sampler.inputs_of(resize.x.kept.slice(left, columns));
    const RunLayout in(job.channels + in_words, inputs.count, interleaved);
    const RunLayout out(job.channels + pads, columns, interleaved);
    Reader<uint8_t> reader(source, resize.window, job.fill(image), inputs.first, in);
    const HorizontalFilter<kParts> filter(x_weights, left, out, inputs.first, in.pixel);
    Band<uint8_t> band(job, image, left, out);

    const int64_t copy_pitch = in.length + 2 * kWindowBytes;
    const Scratch<uint8_t> copies(kRows * copy_pitch);
    // As many groups of four rows as one output's taps can straddle.
    const int groups = (lesser(y_weights.pitch, resize.y.inputs) + 2) / kRows + 1;
    const int ring_pairs = 2 * std::bit_ceil(unsigned(groups));
    const int64_t plane_pitch = round_up(out.length, kLanes), pair_pitch = out.planes * plane_pitch;
    const Scratch<int32_t> ring(ring_pairs * pair_pitch);
    const auto pair_of = [&](int row) { return &ring[(row / 2 & (ring_pairs - 1)) * pair_pitch]; };
    const Scratch<RowPair> pairs(ring_pairs);

    for_each_alike_image(job, reader, band, [&] {
      const bool direct = reader.is_direct(filter.reach());
      int filtered = 0;
      for (int y = 0; y < kept_rows.length; ++y) {
        const Stretch taps = y_weights.stretches[y];
        for (; filtered < taps.end(); filtered += kRows) {
          for (int plane = 0; plane < in.planes; ++plane) {
            const uint8_t* runs[kRows];
            TV_UNROLL
            for (int i = 0; i < kRows; ++i) {
              const int row = rows[filtered + i];
              runs[i] = direct ? reader.at(row, plane)
                               : reader.read(row, plane, &copies[i * copy_pitch], filter.reach());
            }
            filter.run(runs, pair_of(filtered) + plane * plane_pitch,
                       pair_of(filtered + 2) + plane * plane_pitch);
          }
        }

        int count = 0;
        for (int k = -(taps.first & 1); k < taps.count; k += 2, ++count) {
          pairs[count] = {pair_of(taps.first + k)};
          for (int part = 0; part < kParts; ++part) {
            const int16_t* weights = y_weights.of(y) + part * y_weights.high;
            const uint16_t even = k >= 0 ? weights[k] : 0,
                           odd = k + 1 < taps.count ? weights[k + 1] : 0;
            pairs[count].weights[part] = even | uint32_t(odd) << 16;
          }
        }
        kVerticalFilters<kParts>[count <= 4 ? count : 0](pairs.data(), count, y_weights, out,
                                                         plane_pitch, band.run(y % band.kRows, 0),
                                                         band.plane_pitch());
        band.row_done(top + y, top, bottom);
      }
    });
  }
}

}  // namespace
}  // namespace tvcuda::cpu
