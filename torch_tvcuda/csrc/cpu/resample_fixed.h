// uint8 resize in torch's fixed point, bit for bit.
//
//   1. Filter four source rows horizontally and round to levels, into a ring that stays in cache.
//   2. Filter the ring vertically into a band, which goes on through the pixel program.
//
// Both passes multiply pairs of 16-bit values. The first picks its pairs with byte shuffles, so one
// loop serves any scale, channel count, layout and flip. It stores two rows interleaved, which are
// the second's pairs.
// Limited by: the shuffles. Past about 4x reduction a window no longer feeds every lane.
#pragma once

#include "weights.h"
#include "writer.h"

namespace tvcuda::cpu {
namespace {

class HorizontalFilter {
 public:
  static constexpr int kRows = 4;

  // Makes outputs from `left` on, out of runs that start at input `first_input`.
  HorizontalFilter(const FixedWeights& weights, int left, RunLayout layout, int first_input)
      : shift_(weights.shift), half_(weights.half()) {
    const int vectors = divide_up(layout.length, kLanes);
    terms_.reserve(int64_t(vectors) * (weights.pitch / 2 + 1));
    counts_.reserve(vectors);
    int column = left, channel = 0;
    for (int first = 0; first < layout.length; first += kLanes) {
      Lane lanes[kLanes] = {};
      for (int i = 0; i < lesser(kLanes, layout.length - first); ++i) {
        const Stretch taps = weights.stretches[column];
        lanes[i] = {weights.of(column), (taps.first - first_input) * layout.pixel + channel,
                    taps.count};
        if (++channel == layout.pixel) channel = 0, ++column;
      }
      const size_t first_term = terms_.size();
      for (int window = 0; window < kWindows; ++window) {
        add_terms(lanes + window * kPerWindow, layout.pixel, window, first_term);
      }
      counts_.push_back(terms_.size() - first_term);
    }
  }

  // How many bytes of a run are loaded.
  int64_t reach() const { return reach_; }

  void run(const uint8_t* const (&rows)[kRows], int32_t* first_pair, int32_t* second_pair) const {
    const uint8_t *row0 = rows[0], *row1 = rows[1], *row2 = rows[2], *row3 = rows[3];
    const Ints half = Ints{} + half_, shift = Ints{} + shift_;
    const Term* term = terms_.data();
    for (const int count : counts_) {
      Ints sum0 = half, sum1 = half, sum2 = half, sum3 = half;
      for (const Term* end = term + count; term != end; ++term) {
        const Shorts weights = load<Shorts>(term->weights);
        sum0 = add_pair_products(sum0, Shorts(term->pick.from(row0)), weights);
        sum1 = add_pair_products(sum1, Shorts(term->pick.from(row1)), weights);
        sum2 = add_pair_products(sum2, Shorts(term->pick.from(row2)), weights);
        sum3 = add_pair_products(sum3, Shorts(term->pick.from(row3)), weights);
      }
      store(first_pair, pair_levels(sum0 >> shift, sum1 >> shift));
      store(second_pair, pair_levels(sum2 >> shift, sum3 >> shift));
      first_pair += kLanes;
      second_pair += kLanes;
    }
  }

 private:
  static constexpr int kPerWindow = kLanes / kWindows;

  // The taps that one output still needs.
  struct Lane {
    const int16_t* weights;
    int offset, taps;
  };

  // Up to two taps for each lane.
  struct Term {
    Pick pick;
    int16_t weights[2 * kLanes] = {};
  };

  static TV_INLINE Shorts pair_levels(Ints even, Ints odd) {
    const Shorts pairs = Shorts((Bits(even) & 0xffff) | Bits(odd) << 16);
    return clamp(pairs, Shorts{}, Shorts{} + 255);
  }

  // Each window starts at the lowest tap still needed, and serves all that it reaches.
  void add_terms(Lane* lanes, int pixel, int window, size_t index) {
    for (;; ++index) {
      int start = INT32_MAX;
      for (int i = 0; i < kPerWindow; ++i) {
        start = lesser(start, lanes[i].taps > 0 ? lanes[i].offset : INT32_MAX);
      }
      if (start == INT32_MAX) return;
      if (index == terms_.size()) terms_.emplace_back();
      Term& term = terms_[index];
      term.pick.offsets[window] = start;
      reach_ = greater<int64_t>(reach_, start + kWindowBytes);
      for (int i = 0; i < kPerWindow; ++i) {
        Lane& lane = lanes[i];
        const int slot = 2 * (window * kPerWindow + i);
        for (int k = slot; k < slot + 2 && lane.taps && lane.offset - start < kWindowBytes; ++k) {
          term.pick.choice[2 * k] = lane.offset - start;
          term.weights[k] = *lane.weights++;
          lane.offset += pixel;
          --lane.taps;
        }
      }
    }
  }

  int shift_, half_;
  int64_t reach_ = 0;
  std::vector<Term> terms_;
  std::vector<int> counts_;  // of terms, for each vector of outputs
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
      std::reverse(weights.of(i), weights.of(i) + taps.count);
    }
    for (int row = greater(listed_end, taps.first); row < taps.end(); ++row) {
      rows.push_back(kept.flip ? inputs - 1 - row : row);
    }
    listed_end = greater(listed_end, taps.end());
    taps.first += int(rows.size()) - listed_end;
  }
  rows.resize(round_up<size_t>(rows.size(), HorizontalFilter::kRows), rows.back());
  return rows;
}

struct RowPair {
  const int32_t* levels;
  uint32_t weights;
};

void filter_vertically(const RowPair* pairs, int count, const FixedWeights& weights, int64_t offset,
                       int length, uint8_t* out) {
  const Ints half = Ints{} + weights.half(), shift = Ints{} + weights.shift;
  for (int x = 0; x < length; x += kBytes) {
    Ints sums[4] = {half, half, half, half};
    for (int k = 0; k < count; ++k) {
      const Shorts pair = Shorts(Bits{} + pairs[k].weights);
      const int32_t* levels = pairs[k].levels + offset + x;
      TV_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[i] = add_pair_products(sums[i], load<Shorts>(levels + i * kLanes), pair);
      }
    }
    TV_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] >>= shift;
    store(out + x, saturate_to_bytes(sums));
  }
}

void resample_fixed(const ResampleJob& job, int image, int top, int bottom) {
  constexpr int kStripElements = 4096;
  const View source = job.source[image];
  const Resize resize = read_resize(job.windows[image], source, job.height, job.width);
  const bool interleaved = source.is_interleaved(job.channels, 1);
  const Sampler<double> x_sampler(job.filter, resize.x.inputs, resize.x.outputs);
  const FixedWeights x_weights(x_sampler, resize.x.outputs, resize.x.kept);
  const Range kept_rows = resize.y.kept.slice(top, bottom - top);
  FixedWeights y_weights({job.filter, resize.y.inputs, resize.y.outputs}, resize.y.outputs,
                         kept_rows);
  const std::vector<int> rows = list_rows(y_weights, kept_rows, resize.y.inputs);

  const int strip = kStripElements / job.channels;
  for (int left = 0; left < job.width; left += strip) {
    const int columns = lesser(strip, job.width - left);
    const Stretch inputs = x_sampler.inputs_of(resize.x.kept.slice(left, columns));
    const RunLayout in(job.channels, inputs.count, interleaved);
    const RunLayout out(job.channels, columns, interleaved);
    const Reader<uint8_t> reader(source, resize.window, job.fill(image), inputs.first, in);
    const HorizontalFilter filter(x_weights, left, out, inputs.first);
    const Band<uint8_t> band(job, image, left, out);

    const int64_t copy_pitch = in.length + kWindowBytes;
    const Scratch<uint8_t> copies(HorizontalFilter::kRows * copy_pitch);
    // An output's pairs, and those filtered ahead of it.
    int ring_pairs = 4;
    while (ring_pairs < lesser(y_weights.pitch, resize.y.inputs) / 2 + 3) ring_pairs *= 2;
    const int64_t plane_pitch = round_up(out.length, kLanes), pair_pitch = out.planes * plane_pitch;
    const Scratch<int32_t> ring(ring_pairs * pair_pitch);
    const auto pair_of = [&](int row) { return &ring[(row / 2 & (ring_pairs - 1)) * pair_pitch]; };
    const Scratch<RowPair> pairs(ring_pairs);

    int filtered = 0;
    for (int y = 0; y < kept_rows.length; ++y) {
      const Stretch taps = y_weights.stretches[y];
      for (; filtered < taps.end(); filtered += HorizontalFilter::kRows) {
        for (int plane = 0; plane < in.planes; ++plane) {
          const uint8_t* runs[HorizontalFilter::kRows];
          for (int i = 0; i < HorizontalFilter::kRows; ++i) {
            runs[i] = reader.read(rows[filtered + i], plane, &copies[i * copy_pitch], filter.reach());
          }
          filter.run(runs, pair_of(filtered) + plane * plane_pitch,
                     pair_of(filtered + 2) + plane * plane_pitch);
        }
      }

      const int16_t* weights = y_weights.of(y);
      int count = 0;
      for (int k = -(taps.first & 1); k < taps.count; k += 2) {
        const uint16_t even = k >= 0 ? weights[k] : 0, odd = k + 1 < taps.count ? weights[k + 1] : 0;
        pairs[count++] = {pair_of(taps.first + k), even | uint32_t(odd) << 16};
      }
      const int band_row = y % band.kRows;
      for (int plane = 0; plane < out.planes; ++plane) {
        filter_vertically(pairs.data(), count, y_weights, plane * plane_pitch, out.length,
                          band.run(band_row, plane));
      }
      if (band_row + 1 == band.kRows || y + 1 == kept_rows.length) {
        band.flush(top + y - band_row, band_row + 1);
      }
    }
  }
}

}  // namespace
}  // namespace tvcuda::cpu
