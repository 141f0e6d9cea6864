// Any rearrangement of a row's elements, compiled once into byte shuffles and run on every row.
// Flips, borders, strides and changes of layout are all just different offsets.
#pragma once

#include "vectors.h"

namespace tvcuda::cpu {
namespace {

// One load and one byte shuffle.
struct Pick {
  int64_t offsets[kWindows] = {};
  uint8_t choice[kBytes];

  Pick() { memset(choice, kPickZero, kBytes); }

  TV_INLINE Bytes from(const uint8_t* row) const {
    return pick(load_windows(row, offsets), load<Bytes>(choice));
  }
};

template <class Element>
class Shuffle {
 public:
  Shuffle() = default;

  // Output element i comes from byte `offsets[i]` of the row.
  explicit Shuffle(std::vector<int64_t> offsets) : offsets_(std::move(offsets)) {
    const int count = offsets_.size();
    takes_quarter_ = kSize == 1 && count > kElements;
    for (int i = 1; takes_quarter_ && i < count; ++i)
      takes_quarter_ = offsets_[i] == offsets_[i - 1] + 4;
    if (takes_quarter_) return;
    if (count > 0 && count < kElements) {
      offsets_.resize(kElements, offsets_.back());
      add_vector(0);
      offsets_.resize(count);
    }
    if (count < kElements) return;
    picks_.reserve(2 * divide_up(count, kElements));
    for (int first = 0; first < count; first += kElements) {
      // The last vector overlaps the one before it, so that nothing is written past the end.
      add_vector(lesser(first, count - kElements));
    }
  }

  // Several rows share the cost of walking the table. Nothing is read at or past `end`.
  template <int kRows>
  TV_INLINE void run(const uint8_t* first_row, int64_t stride, const uint8_t* end, Element* out,
                     int64_t out_pitch) const {
    if (takes_quarter_) {
      for (int row = 0; row < kRows; ++row)
        take_quarter(first_row + row * stride, stride, out + row * out_pitch);
      return;
    }
    const uint8_t* highest = first_row + greater<int64_t>(stride, 0) * (kRows - 1);
    if (vectors_.empty() || end - highest < reach_) {
      for (int row = 0; row < kRows; ++row) {
        run_by_element(first_row + row * stride, out + row * out_pitch);
      }
      return;
    }
    // The next call's rows are fetched meanwhile: the processor does not foresee so many runs.
    const Pick* next = picks_.data();
    const size_t count = offsets_.size() * kSize;
    for (const Vector vector : vectors_) {
      Bytes bytes[kRows] = {};
      for (const Pick* last = next + vector.picks; next != last; ++next) {
        TV_UNROLL
        for (int row = 0; row < kRows; ++row) {
          bytes[row] |= next->from(first_row + row * stride);
          if (kRows > 1) __builtin_prefetch(first_row + (kRows + row) * stride + next->offsets[0]);
        }
      }
      if (count < kBytes) {
        TV_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Bytes own = bytes[row];  // so that the array may stay in registers
          copy_bytes(out + row * out_pitch, &own, count);
        }
        return;
      }
      TV_UNROLL
      for (int row = 0; row < kRows; ++row) {
        store(out + row * out_pitch + vector.first, bytes[row]);
        if (kRows > 1) __builtin_prefetch(out + (kRows + row) * out_pitch + vector.first, 1);
      }
    }
  }

 private:
  static constexpr int kSize = sizeof(Element), kElements = kBytes / kSize;
  static constexpr int kPerWindow = kWindowBytes / kSize;
  static constexpr int64_t kDone = INT64_MAX;

  struct Vector {
    int first, picks;
  };

  void run_by_element(const uint8_t* row, Element* out) const {
    for (const int64_t offset : offsets_) *out++ = load<Element>(row + offset);
  }

  // Every fourth byte, which is one channel of Pillow's RGB, needs no table.
  void take_quarter(const uint8_t* row, int64_t stride, Element* out) const {
    const uint8_t* const in = row + offsets_[0];
    const int64_t last = offsets_.size() - kElements;
    const auto take = [&](int64_t first, int skipped) TV_INLINE_LAMBDA {
      TV_UNROLL
      for (int byte = 0; byte < 4 * kBytes; byte += 64)
        __builtin_prefetch(reinterpret_cast<void*>(uintptr_t(in) + 4 * (stride + first) + byte));
      Bits levels[4];
      TV_UNROLL
      for (int i = 0; i < 4; ++i)
        levels[i] = load<Bits>(in + 4 * first + i * kBytes - skipped) >> 8 * skipped & 255;
      store_four<1>(out + first, levels);
    };
    for (int64_t first = 0; first < last; first += kElements) take(first, 0);
    take(last, 3);  // its words end with their wanted bytes, so nothing past those is read
  }

  // Each window starts at the lowest offset still wanted, and serves all that it reaches.
  void add_vector(int first) {
    const size_t first_pick = picks_.size();
    for (int window = 0; window < kWindows; ++window) {
      int64_t wanted[kPerWindow];
      memcpy(wanted, &offsets_[first + window * kPerWindow], sizeof wanted);
      for (size_t index = first_pick;; ++index) {
        int64_t start = kDone;
        for (const int64_t offset : wanted) start = lesser(start, offset);
        if (start == kDone) break;
        if (index == picks_.size()) picks_.emplace_back();
        picks_[index].offsets[window] = start;
        reach_ = greater(reach_, start + kWindowBytes);
        Element choice[kPerWindow];
        for (int i = 0; i < kPerWindow; ++i) {
          const bool reached = wanted[i] - start <= kWindowBytes - kSize;
          const uint32_t bytes = uint32_t(wanted[i] - start) * 0x01010101 + 0x03020100;
          choice[i] = Element(reached ? bytes : kPickZero * 0x01010101u);
          wanted[i] = reached ? kDone : wanted[i];
        }
        memcpy(picks_[index].choice + window * kWindowBytes, choice, kWindowBytes);
      }
    }
    vectors_.push_back({first, int(picks_.size() - first_pick)});
  }

  std::vector<int64_t> offsets_;
  std::vector<Pick> picks_;
  std::vector<Vector> vectors_;
  int64_t reach_ = 0;
  bool takes_quarter_ = false;
};

}  // namespace
}  // namespace tvcuda::cpu
