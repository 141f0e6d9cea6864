// The two axes of a resize: which inputs each output reads, their weights, and the sums over them.
#pragma once

#include "tile.cuh"

namespace tvcuda::cuda {

struct Axis {
  static constexpr int kParts = 1;  // of a weight for uint8

  Sampler<float, true> sampler;
  Range kept;  // the outputs that the block makes
  int most_taps;

  TV_DEVICE Axis(Filter filter, const ResizeAxis& axis, int first, int count)
      : sampler(filter, axis.inputs, axis.outputs), kept(axis.kept.slice(first, count)) {
    // Rounding may move a window's ends by a few units in the last place of a coordinate.
    const float slack = sampler.antialiases() ? sampler.inputs * 0x1p-21f + 1e-4f : -0.5f;
    most_taps = sampler.interpolates() ? int(2 * sampler.radius + slack) + 1 : 1;
  }

  // How many taps an output has when enlarging, and how many outputs an input feeds when shrinking.
  TV_DEVICE int depth() const {
    const Filter filter = sampler.filter;
    if (filter == Filter::AntialiasedLanczos) return 6;
    return filter == Filter::Bicubic || filter == Filter::AntialiasedBicubic ? 4 : 2;
  }
  TV_DEVICE float scale() const { return sampler.scale; }
  TV_DEVICE bool widens() const { return sampler.antialiases() && sampler.scale > 1; }

  TV_DEVICE Stretch inputs_of(const Taps<float>& taps) const {
    const int first = sampler.inside(taps.first);
    return {first, lesser(sampler.inside(taps.first + taps.count - 1) + 1 - first, most_taps)};
  }

  // Not normalised. An input at the edge also takes the weights of the taps that overhang it.
  TV_DEVICE float weight(const Taps<float>& taps, int input) const {
    if (sampler.antialiases()) return sampler.weight(taps, input - taps.first);
    const int first = input == 0 ? 0 : input - taps.first;
    const int last = input == sampler.inputs - 1 ? taps.count - 1 : input - taps.first;
    float sum = 0;
#pragma unroll 1
    for (int k = first; k <= last; ++k) sum += sampler.weight(taps, k);
    return sum;
  }
};

constexpr int kGroupTaps = 8;
constexpr int kWideTaps = 20;  // so many are loaded in whole chunks

// What a thread keeps of its column.
struct ColumnState {
  int first;     // its first input in the order of its weights, of those that the block reads
  int count;     // of taps for floats, of groups for uint8
  float factor;  // that normalises the sum
};

// Its weights lie in shared memory.
struct Column : ColumnState {
  int weights, pitch;  // the address of the first group, and the bytes between groups
};

template <class T, class AnyAxis>
TV_DEVICE Column column_of(const AnyAxis& axis, int index, int address, ColumnState state) {
  constexpr int kGroupBytes = sizeof(T) == 1 ? kChunkBytes : sizeof(float);
  if (sizeof(T) == 1) state.count = divide_up<uint32_t>(axis.most_taps, kGroupTaps);
  return {state, address + index * kGroupBytes, axis.kept.length * kGroupBytes};
}

template <class T, class AnyAxis>
TV_DEVICE int weight_bytes(const AnyAxis& axis) {
  return sizeof(T) == 1 ? round_up(axis.most_taps, +kGroupTaps) * 2 * axis.kParts
                        : axis.most_taps * 4;
}

// Weights for uint8 are 16-bit integers, so their sums are exact in any order. They are negated,
// since -1 fits where 1 does not.
template <class T>
TV_DEVICE ColumnState weigh_column(const Axis& axis, int index, Stretch read, bool mirrored,
                                   int address) {
  const Taps<float> taps = axis.sampler.taps(axis.kept[index]);
  const Stretch inputs = axis.inputs_of(taps);
  if constexpr (sizeof(T) == 1) {
    const float gain = axis.sampler.antialiases() ? -0x1p15f : -0x1p14f;
    Column column = column_of<T>(
        axis, index, address, {mirrored ? read.end() - inputs.end() : inputs.first - read.first});
    for (int group = 0; group < column.count; ++group)
      *at_address<Chunk>(column.weights + group * column.pitch) = make_uint4(0, 0, 0, 0);
    int total = 0;
    const auto weigh = [&](auto weight_of) {
#pragma unroll 1
      for (uint32_t k = 0; k < inputs.count; k += 2) {
        int pair[2];
        TV_UNROLL
        for (int i = 0; i < 2; ++i) {
          const int input = mirrored ? inputs.end() - 1 - (k + i) : inputs.first + (k + i);
          total += pair[i] = __float2int_rn(weight_of(input) * gain) & -(k + i < inputs.count);
        }
        *at_address<uint32_t>(column.weights + k / kGroupTaps * column.pitch + k % kGroupTaps * 2) =
            __byte_perm(pair[0], pair[1], 0x5410);
      }
    };
    // The usual filter has a loop of its own, since a block waits for this one.
    if (const Axis own = axis; own.sampler.filter == Filter::AntialiasedBilinear) {
      weigh([&](int input) { return own.weight(taps, input); });
    } else {
      weigh([&](int input) { return axis.weight(taps, input); });
    }
    column.factor = 1.f / total;
    return column;
  } else {
    Column column = column_of<T>(axis, index, address, {inputs.first - read.first, inputs.count});
    float total = 0;
#pragma unroll 1
    for (int k = 0; k < inputs.count; ++k)
      total += *at_address<float>(column.weights + k * column.pitch) =
          axis.weight(taps, inputs.first + k);
    column.factor = axis.sampler.needs_normalising() ? 1 / total : 1;
    return column;
  }
}

// As load_words, but a Load at a time, and it reads up to two of those more. Lanes that are many
// words apart meet in a bank at some scales, and wider loads make them wait less often.
template <class Load, int kBytes, int kCount>
TV_DEVICE void load_words_by(int address, uint32_t (&words)[kCount]) {
  constexpr int kSize = sizeof(Load), kLoads = (kBytes + 2 * kSize - 2) / kSize;
  constexpr int kWords = kLoads * kSize / 4;
  uint32_t loaded[kWords];
  TV_UNROLL
  for (int i = 0; i < kLoads; ++i) {
    const Load each = at_address<Load>(address & -kSize)[i];
    memcpy(loaded + i * kSize / 4, &each, kSize);
  }
  const auto skip = [&]<int kStep>(Number<kStep>) {
    TV_UNROLL
    for (int i = 0; i < kWords - kStep; ++i)
      loaded[i] = address & 4 * kStep ? loaded[i + kStep] : loaded[i];
  };
  if constexpr (kSize == 16) skip(Number<2>{});
  skip(Number<1>{});
  TV_UNROLL
  for (int i = 0; i < kCount; ++i)
    words[i] = word_at(loaded[i], loaded[lesser(i + 1, kWords - 1)], address);
}

// Filters rows of uint8 for one column, two taps an instruction. It keeps kTaps weights in
// registers; or with 0, reads any number as it goes.
template <int kChannels, bool kInterleaved, int kTaps>
class ByteFilter {
  static constexpr int kPixel = kInterleaved ? kChannels : 1, kPairs = (kTaps + 1) / 2;
  static constexpr int kBytes = (kTaps ? kTaps : kGroupTaps) * kPixel;

 public:
  static constexpr bool kIsShort = kPairs > 0 && kPairs <= 4;

  TV_DEVICE ByteFilter(const Column& column, const Tile& tile)
      : column_(column), tile_(tile.from(0, column.first)) {
    TV_UNROLL
    for (int group = 0; 4 * group < kPairs; ++group) {
      const Chunk all = group < column.count
                            ? *at_address<Chunk>(column.weights + group * column.pitch)
                            : make_uint4(0, 0, 0, 0);
      const uint32_t four[4] = {all.x, all.y, all.z, all.w};
      TV_UNROLL
      for (int i = 0; i < 4 && 4 * group + i < kPairs; ++i) weights_[4 * group + i] = four[i];
    }
  }

  TV_DEVICE void operator()(int row, float (&values)[kChannels]) const {
    int sums[kChannels] = {};
    add_row(row, sums);
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) values[c] = sums[c];
  }

  TV_DEVICE void add_row(int row, int (&sums)[kChannels]) const {
    int first = tile_.origin + row * tile_.row;
    if constexpr (kPairs > 0) {
      add(first, weights_, sums);
    } else {
      const int end = column_.weights + column_.count * column_.pitch;
#pragma unroll 1
      for (int group = column_.weights; group < end; group += column_.pitch) {
        const Chunk all = *at_address<Chunk>(group);
        const uint32_t weights[4] = {all.x, all.y, all.z, all.w};
        add(first, weights, sums);
        first += kPixel * kGroupTaps;
      }
    }
  }

 private:
  template <int kCount>
  TV_DEVICE void add(int first, const uint32_t (&weights)[kCount], int (&sums)[kChannels]) const {
    if constexpr (kInterleaved) {
      uint32_t words[(2 * kCount * kChannels + 3) / 4];
      if constexpr (kTaps < 10) {
        load_words<kBytes>(first, words);
      } else {
        load_words_by<std::conditional_t<kTaps == kWideTaps, Chunk, uint2>, kBytes>(first, words);
      }
      TV_UNROLL
      for (int pair = 0; pair < kCount; ++pair) {
        TV_UNROLL
        for (int c = 0; c < kChannels; c += 2) {
          // Both taps of this channel, then both of the next.
          const int byte = 2 * pair * kChannels + c, word = byte / 4, place = byte % 4;
          const bool has_next = c + 1 < kChannels;
          const int two = place | (place + kChannels) << 4;
          const bool crosses = place + kChannels + has_next > 3;
          const uint32_t bytes = __byte_perm(words[word], words[word + crosses],
                                             two | (has_next ? two + 0x11 : 0) << 8);
          sums[c] = dot_low(weights[pair], bytes, sums[c]);
          if (has_next) sums[c + has_next] = dot_high(weights[pair], bytes, sums[c + has_next]);
        }
      }
    } else {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        uint32_t words[(kCount + 1) / 2];
        if constexpr (kTaps == kWideTaps) {
          load_words_by<Chunk, kBytes>(first + c * tile_.plane, words);
        } else {
          load_words<kBytes>(first + c * tile_.plane, words);
        }
        TV_UNROLL
        for (int pair = 0; pair < kCount; ++pair) {
          sums[c] = pair % 2 ? dot_high(weights[pair], words[pair / 2], sums[c])
                             : dot_low(weights[pair], words[pair / 2], sums[c]);
        }
      }
    }
  }

  Column column_;
  Tile tile_;
  uint32_t weights_[kPairs ? kPairs : 1];
};

// The same for floats, with up to kTaps weights in registers. No tap past the last is read, since
// even a weight of zero would spread a NaN.
template <class T, int kChannels, int kTaps>
class FloatFilter {
 public:
  static constexpr bool kIsShort = kTaps > 0;

  TV_DEVICE FloatFilter(const Column& column, const Tile& tile)
      : column_(column), tile_(tile.from(0, column.first)) {
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) weights_[k] = weight(lesser(k, column.count - 1));
  }

  TV_DEVICE void operator()(int row, float (&values)[kChannels]) const {
    const Tile taps = tile_.from(row, 0);
    const auto add = [&](int k, float weight) {
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c)
        values[c] = fmaf(decode<T, float>(taps.bits<T>(c, 0, k)), weight, values[c]);
    };
    TV_UNROLL
    for (int c = 0; c < kChannels; ++c) values[c] = -0.f;
    TV_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      if (k == 0 || k < column_.count) add(k, weights_[k]);
    }
#pragma unroll 1
    for (int k = 0; kTaps == 0 && k < column_.count; ++k) add(k, weight(k));
  }

 private:
  TV_DEVICE float weight(int k) const {
    return *at_address<float>(column_.weights + k * column_.pitch);
  }

  Column column_;
  Tile tile_;
  float weights_[kTaps ? kTaps : 1];
};

// The source rows of one output row.
struct alignas(16) OutputRow {
  int first, end;
  union {
    float factor;  // that normalises its weights
    double total;  // by which Pillow divides them
  };
};

// Rounding can give a window one more row than `depth` allows, of no weight. That row is dropped.
template <class AnyAxis>
TV_DEVICE OutputRow rows_of(const AnyAxis& axis, int output, Stretch inputs) {
  const int earlier = output - axis.depth();
  const int least = !axis.widens() ? inputs.end() - axis.depth()
                    : earlier >= 0 ? axis.inputs_of(axis.sampler.taps(earlier)).end()
                                   : 0;
  return {greater(inputs.first, least), inputs.end(), 1};
}

TV_DEVICE OutputRow describe_row(const Axis& axis, int output) {
  const Taps<float> taps = axis.sampler.taps(output);
  OutputRow row = rows_of(axis, output, axis.inputs_of(taps));
  if (!axis.sampler.needs_normalising()) return row;
  float total = 0;
#pragma unroll 1
  for (int input = row.first; input < row.end; ++input) total += axis.weight(taps, input);
  row.factor = 1 / total;
  return row;
}

TV_DEVICE float row_weight(const Axis& axis, const Taps<float>& taps, const OutputRow& row,
                           int input) {
  return axis.weight(taps, input) * row.factor;
}

}  // namespace tvcuda::cuda
