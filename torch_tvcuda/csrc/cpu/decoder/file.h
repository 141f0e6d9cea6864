// A JPEG file's segments and markers. It accepts only what is plainly regular.
#pragma once

#include "../../core/jpeg.h"
#include "code.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

struct Span {
  const uint8_t* data;
  int64_t size;

  int word(int at) const { return data[at] << 8 | data[at + 1]; }
  Span from(int64_t first) const { return {data + first, size - first}; }
};

struct Component {
  int id, across, down;  // blocks in a unit, which the standard calls an MCU
  int steps, dc, ac;     // the numbers of its tables
};

class File {
 public:
  int channels = 0, height, width, metadata_end = 0;
  Component components[3];
  Code dc_codes[4], ac_codes[4];
  uint16_t steps[4][kCoefficients];  // of quantisation, in zigzag order
  int units_across, units, blocks_per_unit, units_per_interval = 0;
  std::vector<Span> intervals;  // of the scan, between its restart markers

  bool read(Span file) {
    if (file.size < 2 || file.size > kLargest || file.word(0) != 0xffd8) return false;
    const uint8_t* const start = file.data;
    for (file = file.from(2); file.size >= 4;) {
      const int marker = file.word(0), length = file.word(2);
      if (length < 2 || length > file.size - 2) return false;
      const Span segment{file.data + 4, length - 2};
      file = file.from(2 + length);
      if (marker == 0xffda) return read_scan_header(segment) && find_intervals(file);
      if (!read_segment(marker, segment)) return false;
      if (marker >= 0xffe0) metadata_end = file.data - start;
    }
    return false;
  }

 private:
  static constexpr int64_t kLargest = 1 << 28;  // in bytes, so that a bit's position has 32 bits
  static constexpr int kLongestSide = 65500;    // that libjpeg takes

  bool read_segment(int marker, Span segment) {
    switch (marker) {
      case 0xffc0:
      case 0xffc1: return read_frame(segment);
      case 0xffc4: return read_codes(segment);
      case 0xffdb: return read_steps(segment);
      case 0xffdd:
        if (segment.size == 2) units_per_interval = segment.word(0);
        return segment.size == 2;
      case 0xffee:
        if (segment.size >= 5 && memcmp(segment.data, "Adobe", 5) == 0)
          may_be_rgb_ |= segment.size < 12 || segment.data[11] != 1;
        return true;
      default: return (marker >= 0xffe0 && marker <= 0xffef) || marker == 0xfffe;
    }
  }

  bool read_frame(Span segment) {
    if (channels > 0 || segment.size < 6 || segment.data[0] != 8) return false;
    height = segment.word(1), width = segment.word(3), channels = segment.data[5];
    if ((channels != 1 && channels != 3) || segment.size != 6 + 3 * channels) return false;
    if (lesser(height, width) == 0 || greater(height, width) > kLongestSide) return false;
    for (int c = 0; c < channels; ++c) {
      const uint8_t* fields = segment.data + 6 + 3 * c;
      const int sampling = fields[1], table = fields[2];
      if (table > 3 || (sampling != 0x11 && (c > 0 || (sampling != 0x21 && sampling != 0x22))))
        return false;
      const int own = channels == 1 ? 0x11 : sampling;  // a lone component has one block a unit
      components[c] = {fields[0], own / 16, own % 16, table};
    }
    const Component& luma = components[0];
    units_across = divide_up(width, jpeg::kBlock * luma.across);
    units = units_across * divide_up(height, jpeg::kBlock * luma.down);
    blocks_per_unit = luma.across * luma.down + channels - 1;
    return true;
  }

  bool read_codes(Span segment) {
    while (segment.size > 0) {
      const int kind = segment.data[0] / 16, number = segment.data[0] % 16;
      if (kind > 1 || number > 3) return false;
      Code& code = (kind == 0 ? dc_codes : ac_codes)[number];
      const int taken = code.read(segment.data + 1, segment.size - 1, kind == 0);
      if (taken == 0) return false;
      segment = segment.from(1 + taken);
    }
    return true;
  }

  bool read_steps(Span segment) {
    while (segment.size > 0) {
      const int bytes = 1 + segment.data[0] / 16, number = segment.data[0] % 16;
      if (bytes > 2 || number > 3 || segment.size <= bytes * kCoefficients) return false;
      for (int k = 0; k < kCoefficients; ++k)
        steps[number][k] = bytes == 1 ? segment.data[1 + k] : segment.word(1 + 2 * k);
      has_steps_[number] = true;
      segment = segment.from(1 + bytes * kCoefficients);
    }
    return true;
  }

  bool read_scan_header(Span segment) {
    if (channels == 0 || segment.size != 4 + 2 * channels || segment.data[0] != channels)
      return false;
    for (int c = 0; c < channels; ++c) {
      Component& own = components[c];
      const int tables = segment.data[2 + 2 * c];
      own.dc = tables / 16, own.ac = tables % 16;
      if (segment.data[1 + 2 * c] != own.id || (c > 0 && own.id <= components[c - 1].id))
        return false;  // which also refuses the names R, G and B
      if (own.dc > 3 || own.ac > 3 || !has_steps_[own.steps]) return false;
      if (!dc_codes[own.dc].is_defined() || !ac_codes[own.ac].is_defined()) return false;
    }
    const bool is_sequential = memcmp(segment.data + 1 + 2 * channels, "\0\x3f", 3) == 0;
    return is_sequential && (channels == 1 || !may_be_rgb_);
  }

  // The first 0xff that is not followed by 0, or the last byte.
  static int64_t find_marker(Span scan) {
    int64_t at = 0;
    for (; at + kBytes < scan.size; at += kBytes) {
      const Bytes here = load<Bytes>(scan.data + at), next = load<Bytes>(scan.data + at + 1);
      if (const int first = first_true(Bytes((here == 0xff) & (next != 0))); first < kBytes)
        return at + first;
    }
    while (at + 1 < scan.size && scan.word(at) <= 0xff00) ++at;
    return at;
  }

  bool find_intervals(Span scan) {
    // A block takes two bits or more. So a small file cannot ask for much memory.
    if (int64_t(units) * blocks_per_unit > 4 * scan.size) return false;
    if (units_per_interval == 0) units_per_interval = units;
    for (int i = 0, count = divide_up(units, units_per_interval); i < count; ++i) {
      const int64_t at = find_marker(scan);
      if (at + 2 > scan.size || scan.word(at) != (i + 1 < count ? 0xffd0 + i % 8 : 0xffd9))
        return false;
      intervals.push_back({scan.data, at});
      scan = scan.from(at + 2);
    }
    return true;
  }

  bool may_be_rgb_ = false, has_steps_[4] = {};
};

// Copies an interval without the 0 that follows each 0xff, and returns the copy's end. It may write
// a vector past that.
uint8_t* unstuff(Span interval, uint8_t* out) {
  while (interval.size > kBytes) {
    const Bytes bytes = load<Bytes>(interval.data);
    store(out, bytes);
    const int first = first_true(Bytes(bytes == 0xff));
    out += lesser(first + 1, kBytes);
    interval = interval.from(first < kBytes ? first + 2 : kBytes);
  }
  for (int64_t i = 0; i < interval.size; ++out) {
    *out = interval.data[i];
    i += 1 + (*out == 0xff);
  }
  return out;
}

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
