// One component's samples in a region, decoded in strips as their rows are asked for.
#pragma once

#include "scan.h"
#include "transform.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

// Of samples or blocks, with both ends.
struct Interval {
  int first, last;

  int count() const { return last - first + 1; }
  Interval divided(int by) const { return {first / by, last / by}; }
};

class Plane {
 public:
  Plane(const File& file, int c, const Scan& scan, const AcDecoder& acs, Coefficients& coefficients,
        Interval rows, Interval columns)
      : scan_(scan),
        acs_(acs),
        coefficients_(coefficients),
        own_(file.components[c]),
        units_across_(file.units_across),
        rows_(rows.divided(jpeg::kBlock)),
        columns_(columns.divided(jpeg::kBlock)),
        strip_rows_(clamp(kStripBlocks / columns_.count(), 1, rows_.count())),
        // An odd number of cache lines, as for the coefficients.
        pitch_(round_up(strip_rows_ * columns_.count(), kGroupBlocks) * jpeg::kBlock | 64),
        blocks_(columns_.count()),
        strips_(2 * jpeg::kBlock * pitch_ + 2 * kBytes),
        top_(rows_.first - strip_rows_) {
    const int before = c == 0 ? 0 : file.blocks_per_unit - 3 + c;
    for (int x = columns_.first; x <= columns_.last; ++x)
      blocks_[x - columns_.first] =
          x / own_.across * file.blocks_per_unit + x % own_.across + before;
    for (int k = 0; k < kCoefficients; ++k) steps_[k] = file.steps[own_.steps][k] * 0x10001u;
  }

  bool is_in_range() const { return is_in_range_; }

  // Rows must be asked for from the top down, though the last strip but one is still there.
  const uint8_t* at(int y, int x) {
    int row = y / jpeg::kBlock - top_;
    for (; row >= strip_rows_; row -= strip_rows_) decode_strip();
    const int strip = row < 0 ? 1 - newest_ : newest_;
    row += row < 0 ? strip_rows_ : 0;
    return &strips_[(strip * jpeg::kBlock + y % jpeg::kBlock) * pitch_ +
                    (row * columns_.count() - columns_.first) * jpeg::kBlock + x];
  }

 private:
  static constexpr int kStripBlocks = 8 * kBatchBlocks;

  // A strip's blocks lie side by side, so that a batch can span several rows of them.
  void decode_strip() {
    top_ += strip_rows_, newest_ = 1 - newest_;
    uint8_t* out = &strips_[newest_ * jpeg::kBlock * pitch_];
    AcDecoder::Task tasks[kBatchBlocks + AcDecoder::kCursors];
    int count = 0;
    const auto finish = [&] {
      acs_.decode(scan_.stream(), tasks, count, coefficients_);
      for (int i = 0; i < count; i += kGroupBlocks, out += kGroupBlocks * jpeg::kBlock)
        is_in_range_ &= transform(coefficients_, i, steps_, out, pitch_);
      count = 0;
    };
    for (int y = top_; y < lesser(top_ + strip_rows_, rows_.last + 1); ++y) {
      const int64_t first =
          scan_.first_block_of(y / own_.down * units_across_) + y % own_.down * own_.across;
      for (int x = 0; x < columns_.count(); ++x) {
        const int64_t block = first + blocks_[x];
        const unsigned column = kColumns[count];
        coefficients_.rows[0][column] = scan_.dc(block);
        tasks[count] = {scan_.start(block), uintptr_t(&coefficients_.rows[0][column])};
        if (++count == kBatchBlocks) finish();
      }
    }
    if (count > 0) finish();
  }

  const Scan& scan_;
  const AcDecoder& acs_;
  Coefficients& coefficients_;
  Component own_;
  int units_across_;
  Interval rows_, columns_;  // of blocks
  int strip_rows_;
  int64_t pitch_;
  Scratch<int32_t> blocks_;  // for each column: its block's number in a row of units
  Scratch<uint8_t> strips_;
  int top_, newest_ = 1;  // the newest strip's first row of blocks, and its place
  uint32_t steps_[kCoefficients];
  bool is_in_range_ = true;
};

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
