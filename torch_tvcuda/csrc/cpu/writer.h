// The epilogue of every family: takes rows from a reader, through the pixel program, to the target.
#pragma once

#include "pixel.h"

namespace tvcuda::cpu {
namespace {

template <class T>
class Writer {
 public:
  using Element = Storage<T>;

  // Writes `columns` columns of one target image, from `left` on.
  Writer(const Job& job, int image, int left, int columns)
      : target_(job.target[image]),
        dtype_(job.target.dtype),
        converts_(job.converts()),
        layout_(job.channels, columns, target_.is_interleaved(job.channels, size_of(dtype_))),
        gapless_(layout_.matches(target_, size_of(dtype_))),
        dense_(gapless_ && target_.row_stride == int64_t(layout_.length) * size_of(dtype_)),
        band_rows_(dense_ ? round_up(divide_up(kBandElements, layout_.length), 8) : 1),
        program_(job.program(image), layout_),
        band_(band_rows_ * layout_.length),
        converted_(gapless_ ? 0 : layout_.length) {
    target_.data = target_.at(0, 0, left);
  }

  // The layout that the reader must deliver.
  RunLayout layout() const { return layout_; }

  // The reader's rows from `source_top` on become `rows` target rows from `top` on.
  void write(const Reader<T>& reader, int source_top, int top, int rows) const {
    const bool one_run = dense_ && reader.is_dense();
    const int band_rows = one_run ? rows : band_rows_;
    for (int done = 0; done < rows; done += band_rows) {
      const int count = lesser(band_rows, rows - done), y = source_top + done;
      for (int plane = 0; plane < layout_.planes; ++plane) {
        uint8_t* out = target_.at(plane, top + done, 0);
        if (one_run) {
          finish(reader.read(y, plane, band_.data(), 0), out, count, plane);
        } else if (!converts_ && gapless_) {
          reader.copy(y, count, plane, reinterpret_cast<Element*>(out));
        } else if (count == 1) {
          finish(reader.read(y, plane, band_.data(), 0), out, 1, plane);
        } else {
          reader.copy(y, count, plane, band_.data());
          finish(band_.data(), out, count, plane);
        }
      }
    }
  }

 private:
  // Short rows are joined into bands, so that the program runs on whole tiles.
  static constexpr int kBandElements = 4096;

  void finish(const Element* in, uint8_t* out, int rows, int plane) const {
    const int64_t count = int64_t(rows) * layout_.length;
    if (!gapless_) {
      program_.run<T>(in, dtype_, converted_.data(), count, plane);
      const auto* from = reinterpret_cast<const uint8_t*>(converted_.data());
      const int size = size_of(dtype_);
      for (int x = 0; x < count; ++x)
        memcpy(out + x * target_.column_stride, from + x * size, size);
    } else if (converts_) {
      program_.run<T>(in, dtype_, out, count, plane);
    } else {
      memmove(out, in, count * sizeof(T));
    }
  }

  View target_;
  Dtype dtype_;
  bool converts_;
  RunLayout layout_;
  bool gapless_, dense_;
  int band_rows_;
  PixelProgram program_;
  Scratch<Element> band_;
  Scratch<float> converted_;
};

// Rows that a kernel computes in cache, in its own layout, on their way to the target.
template <class T>
class Band {
 public:
  static constexpr int kRows = 16;

  Band(const Job& job, int image, int left, RunLayout layout)
      : length_(layout.length),
        pitch_(round_up(kRows * length_ + kOverhang, kBytes)),
        memory_(int64_t(layout.planes) * pitch_),
        writer_(job, image, left, layout.length / layout.pixel),
        reader_(view(layout), whole(view(layout)), {}, 0, writer_.layout()) {}

  // A store may overhang its run by a vector, into the start of the next row.
  Storage<T>* run(int row, int plane) const {
    return memory_.data() + int64_t(plane) * pitch_ + row * length_;
  }

  void flush(int top, int rows) const { writer_.write(reader_, 0, top, rows); }

 private:
  static constexpr int kOverhang = kBytes;

  View view(RunLayout layout) const {
    constexpr int64_t kSize = sizeof(T);
    auto* data = reinterpret_cast<uint8_t*>(memory_.data());
    return {data,
            layout.pixel > 1 ? kSize : pitch_ * kSize,
            length_ * kSize,
            layout.pixel * kSize,
            kRows,
            length_ / layout.pixel,
            data,
            data + layout.planes * kSize * pitch_};
  }

  int length_, pitch_;
  Scratch<Storage<T>> memory_;
  Writer<T> writer_;
  Reader<T> reader_;
};

}  // namespace
}  // namespace tvcuda::cpu
