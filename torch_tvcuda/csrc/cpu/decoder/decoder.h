// Decodes one region of a baseline JPEG file, to the pixels that libjpeg-turbo gives.
//
//   1. Find where each block starts, as far as the region's last (scan.h).
//   2. Decode and transform the region's blocks alone, a strip at a time (plane.h).
//   3. Upsample the chroma and convert each row.
//
// The bytes are untrusted. Whatever is irregular makes it give up, and the caller asks Pillow.
#pragma once

#include "plane.h"

namespace tvcuda::cpu {
namespace {
namespace decoder {

// Rows of one chroma component, with a sample for each pixel.
class Chroma {
 public:
  // The samples that some pixels read along an axis on which `ratio` of them share one.
  static Interval samples_for(Interval pixels, int side, int ratio) {
    if (ratio == 1) return pixels;
    return Interval{greater(pixels.first - 1, 0), lesser(pixels.last + 1, side - 1)}.divided(2);
  }

  Chroma(const File& file, Plane& plane, Interval columns)
      : file_(file),
        plane_(plane),
        left_(columns.first),
        own_(columns.divided(2)),
        read_(samples_for(columns, file.width, 2)),
        sums_(read_.count() + 2),
        row_(2 * own_.count()) {}

  const uint8_t* row(int y) {
    if (file_.components[0].across == 1) return plane_.at(y, left_);
    const bool has_every_row = file_.components[0].down == 1;
    const bool interpolates = jpeg::interpolates_chroma(file_.width);
    const int own = has_every_row ? y : y / 2;
    const int other =
        has_every_row || !interpolates ? own : jpeg::further_sample(y, divide_up(file_.height, 2));
    const uint8_t *const near = plane_.at(own, read_.first), *const far =
                                                                 plane_.at(other, read_.first);
    int16_t* const sums = &sums_[1];
    const int count = read_.count();
    for (int x = 0; x < count; x += kBytes / 2)
      store(sums + x, 3 * load_shorts(near + x) + load_shorts(far + x));
    sums[-1] = 3 * near[0] + far[0], sums[count] = 3 * near[count - 1] + far[count - 1];

    const int16_t* const first = sums + own_.first - read_.first;
    uint8_t* const out = row_.data();
    for (int x = 0, end = own_.count(); x < end; x += kBytes / 2) {
      using Words = uint16_t __attribute__((vector_size(kBytes)));
      const Words here = load<Words>(first + x);
      const Words even =
          jpeg::upsampled(here, load<Words>(first + x - interpolates), Words{}, has_every_row);
      const Words odd =
          jpeg::upsampled(here, load<Words>(first + x + interpolates), Words{} + 1, has_every_row);
      store(out + 2 * x, even | odd << 8);
    }
    return out + left_ % 2;
  }

 private:
  const File& file_;
  Plane& plane_;
  int left_;
  Interval own_, read_;
  Scratch<int16_t> sums_;
  Scratch<uint8_t> row_;
};

// As jpeg::to_rgb. Whole multiples are taken out of each factor, so that the rest fits 16 bits.
template <int32_t kPerBlue, int32_t kPerRed>
TV_INLINE Shorts with_chroma(Shorts luma, Shorts blue, Shorts red) {
  constexpr int16_t kBlues = (kPerBlue + (1 << 15)) >> 16, kReds = (kPerRed + (1 << 15)) >> 16;
  const Shorts rests = pairs_of(kPerBlue, kPerRed);
  const Ints low = add_pair_products(Ints{} + (1 << 15), zipped<0>(blue, red), rests);
  const Ints high = add_pair_products(Ints{} + (1 << 15), zipped<1>(blue, red), rests);
  return luma + kBlues * blue + kReds * red + narrowed(low >> 16, high >> 16);
}

TV_INLINE Rgb<Bytes> to_rgb(Bytes lumas, Bytes blues, Bytes reds) {
  constexpr Rgb<int32_t> kBlue = jpeg::per_blue(), kRed = jpeg::per_red();
  Rgb<Shorts> halves[2];
  TV_UNROLL
  for (int half = 0; half < 2; ++half) {
    const auto widen = [&](Bytes bytes) TV_INLINE_LAMBDA {
      return Shorts(half ? zipped<1>(bytes, Bytes{}) : zipped<0>(bytes, Bytes{}));
    };
    const Shorts luma = widen(lumas), blue = widen(blues) - 128, red = widen(reds) - 128;
    halves[half] = {with_chroma<kBlue.r, kRed.r>(luma, blue, red),
                    with_chroma<kBlue.g, kRed.g>(luma, blue, red),
                    with_chroma<kBlue.b, kRed.b>(luma, blue, red)};
  }
  return {narrowed(halves[0].r, halves[1].r), narrowed(halves[0].g, halves[1].g),
          narrowed(halves[0].b, halves[1].b)};
}

// Without chroma, every channel is the luma.
template <int kChannels>
void write_row(const uint8_t* luma, const uint8_t* blue, const uint8_t* red,
               const JpegRegion& region, int y) {
  const int width = region.width, count = lesser(width, kBytes);
  const int64_t plane = int64_t(region.height) * width;
  uint8_t* const out = region.pixels + int64_t(y) * width * (kChannels == 4 ? 4 : 1);
  const auto put = [&](uint8_t* to, const Bytes* values, int vectors) TV_INLINE_LAMBDA {
    count == kBytes ? memcpy(to, values, vectors * kBytes) : memcpy(to, values, vectors * count);
  };
  for (int next = 0; next < width; next += kBytes) {
    const int x = lesser(next, width - count);
    const Bytes lumas = load<Bytes>(luma + x);
    const Rgb<Bytes> pixels = kChannels > 1 && blue
                                  ? to_rgb(lumas, load<Bytes>(blue + x), load<Bytes>(red + x))
                                  : Rgb<Bytes>{lumas, lumas, lumas};
    if constexpr (kChannels == 4) {
      // Each 16 bytes of a zip come from a quarter of the same 16 bytes.
      const Ints order = lane_numbers() % 4 * (kLanes / 4) + lane_numbers() / 4;
      const auto sorted = [&](Bytes bytes) TV_INLINE_LAMBDA {
        return Bytes(__builtin_shuffle(Ints(bytes), order));
      };
      const Bytes r = sorted(pixels.r), g = sorted(pixels.g), b = sorted(pixels.b),
                  opaque = ~Bytes{};
      const Shorts rg[2] = {Shorts(zipped<0>(r, g)), Shorts(zipped<1>(r, g))};
      const Shorts bx[2] = {Shorts(zipped<0>(b, opaque)), Shorts(zipped<1>(b, opaque))};
      const Bytes words[4] = {Bytes(zipped<0>(rg[0], bx[0])), Bytes(zipped<1>(rg[0], bx[0])),
                              Bytes(zipped<0>(rg[1], bx[1])), Bytes(zipped<1>(rg[1], bx[1]))};
      put(out + 4 * x, words, 4);
    } else {
      const Bytes planes[3] = {pixels.r, pixels.g, pixels.b};
      TV_UNROLL
      for (int c = 0; c < kChannels; ++c) put(out + c * plane + x, planes + c, 1);
    }
  }
}

JpegShape inspect(const uint8_t* bytes, int64_t size) {
  File file;
  if (!file.read({bytes, size})) return {};
  return {file.channels, file.height, file.width, file.metadata_end};
}

bool decode(const JpegRegion& region) {
  const int channels = region.channels, top = region.top, left = region.left;
  File file;
  if (!file.read({region.file, region.size}) || channels < file.channels) return false;
  const Interval rows{top, top + region.height - 1}, columns{left, left + region.width - 1};
  if (lesser(top, left) < 0 || lesser(region.height, region.width) < 1) return false;
  if (rows.last >= file.height || columns.last >= file.width) return false;

  // Chroma reaches at least as far as luma does, and has one block in a unit.
  const Component* const components = file.components;
  const Interval chroma_rows = Chroma::samples_for(rows, file.height, components[0].down);
  const Interval chroma_columns = Chroma::samples_for(columns, file.width, components[0].across);
  const auto unit_at = [&](int y, int x) {
    return y / jpeg::kBlock * file.units_across + x / jpeg::kBlock;
  };
  Scan scan(file, unit_at(chroma_rows.first, chroma_columns.first),
            unit_at(chroma_rows.last, chroma_columns.last) + 1);
  if (!scan.index()) return false;

  const std::unique_ptr<Coefficients> coefficients(new Coefficients);
  memset(coefficients->rows, 0, kCoefficients * Coefficients::kRowBytes);
  std::unique_ptr<AcDecoder> acs[4];
  std::optional<Plane> planes[3];
  std::optional<Chroma> chromas[2];
  for (int c = 0; c < file.channels; ++c) {
    const int ac = components[c].ac;
    if (!acs[ac]) acs[ac].reset(new AcDecoder(file.ac_codes[ac]));
    planes[c].emplace(file, c, scan, *acs[ac], *coefficients, c ? chroma_rows : rows,
                      c ? chroma_columns : columns);
    if (c > 0) chromas[c - 1].emplace(file, *planes[c], columns);
  }
  const auto write = channels == 1 ? write_row<1> : channels == 3 ? write_row<3> : write_row<4>;
  for (int y = rows.first; y <= rows.last; ++y) {
    const auto chroma = [&](int c) { return chromas[c] ? chromas[c]->row(y) : nullptr; };
    write(planes[0]->at(y, left), chroma(0), chroma(1), region, y - top);
  }
  return std::all_of(planes, planes + file.channels,
                     [](auto& plane) { return plane->is_in_range(); });
}

}  // namespace decoder
}  // namespace
}  // namespace tvcuda::cpu
