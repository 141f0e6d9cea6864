// A scan's bits, and for each block its DC coefficient and the bit at which its other ones start.
#pragma once

#include "finder.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

class Scan {
 public:
  // For the units from `first` to `end`. A DC is a difference, so each interval begins at its
  // start.
  Scan(const File& file, int first, int end)
      : file_(file),
        first_interval_(first / file.units_per_interval),
        end_interval_(divide_up(end, file.units_per_interval)),
        first_unit_(first_interval_ * file.units_per_interval),
        end_unit_(end),
        stream_(file.intervals[end_interval_ - 1].data + file.intervals[end_interval_ - 1].size -
                file.intervals[first_interval_].data + kSpareBytes),
        starts_(first_block_of(end) + BlockFinder::kSpareBlocks),
        dcs_(first_block_of(end)) {}

  // False says that the bits are irregular.
  bool index() {
    const std::unique_ptr<BlockFinder> finder(new BlockFinder(file_));
    for (int c = 0; c < file_.channels; ++c) list_dcs(c);
    uint8_t* begin = stream_.data();
    for (int i = first_interval_, unit = first_unit_; i < end_interval_; ++i) {
      uint8_t* const end = unstuff(file_.intervals[i], begin);
      memset(end, 0, kSpareBytes);
      const int total = lesser(file_.units_per_interval, file_.units - unit);
      const int needed = lesser(total, end_unit_ - unit);
      const int64_t blocks = file_.blocks_per_unit;
      if (!finder->find(stream(), 8 * (begin - stream()), 8 * (end - stream()), needed * blocks,
                        total * blocks, &starts_[first_block_of(unit)])) {
        return false;
      }
      sum_dcs(first_block_of(unit), needed);
      begin = end, unit += total;
    }
    return true;
  }

  int64_t first_block_of(int unit) const {
    return int64_t(unit - first_unit_) * file_.blocks_per_unit;
  }
  const uint8_t* stream() const { return stream_.data(); }
  uint32_t start(int64_t block) const { return starts_[block]; }
  int16_t dc(int64_t block) const { return dcs_[block]; }

 private:
  static constexpr int kSpareBytes = BlockFinder::kSpareBytes, kDcBits = 9;

  struct DcEntry {
    uint8_t bits;  // or 0 if the code is too long
    int16_t mask;  // of the value's bits
  };

  static DcEntry entry_of(Symbol symbol) {
    return {uint8_t(symbol.bits()), int16_t((1 << symbol.value_bits) - 1)};
  }

  const Code& dc_code(int c) const { return file_.dc_codes[file_.components[c].dc]; }

  void list_dcs(int c) {
    DcEntry* out = dc_entries_[c];
    dc_code(c).each(kDcBits, [&](Symbol symbol, int, int length) TV_INLINE_LAMBDA {
      out = std::fill_n(out, 1 << (kDcBits - length), entry_of(symbol));
    });
    std::fill(out, std::end(dc_entries_[c]), DcEntry{});
  }

  // It also moves each start past the DC. The finder has seen that every code is valid.
  void sum_dcs(int64_t first_block, int units) {
    const uint8_t* const bits = stream();
    uint32_t* start = &starts_[first_block];
    int16_t* dc = &dcs_[first_block];
    const auto add = [&](int c, uint32_t& sum) TV_INLINE_LAMBDA {
      const uint64_t window = peek(bits, *start);
      DcEntry entry = dc_entries_[c][window >> (64 - kDcBits)];
      if (__builtin_expect(entry.bits == 0, false)) entry = entry_of(dc_code(c).find(window));
      sum += signed_value(window >> (64 - entry.bits), entry.mask);
      *dc++ = sum, *start++ += entry.bits;
    };
    const int lumas = file_.blocks_per_unit - file_.channels + 1;
    const bool has_chroma = file_.channels > 1;
    for (uint32_t luma = 0, blue = 0, red = 0; units > 0; --units) {
      for (int i = 0; i < lumas; ++i) add(0, luma);
      if (has_chroma) add(1, blue), add(2, red);
    }
  }

  const File& file_;
  int first_interval_, end_interval_, first_unit_, end_unit_;
  Scratch<uint8_t> stream_;
  Scratch<uint32_t> starts_;
  Scratch<int16_t> dcs_;
  DcEntry dc_entries_[3][1 << kDcBits];
};

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
