// The epilogue of every family: takes rows from a reader, through the pixel program, to the target.
#pragma once

#include "level_table.h"

namespace tvcuda::cpu {
namespace {

template <class T>
class Writer {
 public:
  using Element = Storage<T>;

  // Writes `columns` columns of one target image, from `left` on.
  Writer(const Job& job, int image, int left, int columns, bool source_is_interleaved,
         Statistics statistics = {})
      : target_(job.target[image]),
        dtype_(job.target.dtype),
        // A program separates RGB as it loads it, in fewer shuffles than the reader needs.
        splits_(source_is_interleaved && job.channels == 3 &&
                target_.column_stride == size_of(dtype_) &&
                (dtype_ != job.source.dtype || job.steps == 0 || job.program(image).mixes())),
        layout_(job.channels, columns,
                splits_ || target_.is_interleaved(job.target_channels, size_of(dtype_))),
        planes_(lesser(layout_.planes, job.target_channels)),
        target_channels_(job.target_channels),
        gapless_(splits_ || layout_.matches(target_, size_of(dtype_))),
        dense_(gapless_ &&
               target_.row_stride == int64_t(splits_ ? columns : layout_.length) * size_of(dtype_)),
        band_rows_(dense_ ? round_up(divide_up(kBandElements, layout_.length), 8) : 1),
        pitch_(band_rows_ * layout_.length),
        table_(job.program(image, statistics), layout_, job.source.dtype),
        program_(job.program(image, statistics).from(table_.steps()), layout_, dtype_, splits_,
                 job.target_channels == 1),
        computes_(splits_ || program_.steps() > 0 || dtype_ != job.source.dtype),
        band_(program_.planes() * pitch_),
        spare_(gapless_ && planes_ == layout_.planes ? 0 : program_.planes() * pitch_) {
    target_.data = target_.at(0, 0, left);
  }

  // The layout that the reader must deliver.
  RunLayout layout() const { return layout_; }

  void move(int64_t bytes) { target_.data += bytes; }

  // Where a run belongs in the target, if `write` would only copy it there; or null.
  Element* destination(RunLayout layout, int y, int plane) const {
    const bool only_copies = !computes_ && table_.steps() == 0 && gapless_ &&
                             layout.pixel == layout_.pixel && layout.planes == planes_;
    return only_copies ? reinterpret_cast<Element*>(target_.at(plane, y, 0)) : nullptr;
  }

  // The reader's rows from `source_top` on become `rows` target rows from `top` on.
  void write(const Reader<T>& reader, int source_top, int top, int rows) const {
    const bool dense_source = reader.is_dense();
    // A change of layout rereads the source for each plane, so that goes by bands too.
    const bool only_copies = !computes_ && table_.steps() == 0 && reader.keeps_layout();
    const bool unbuffered = dense_ && planes_ == layout_.planes &&
                            (only_copies || (dense_source && !(computes_ && table_.steps() > 0)));
    const bool by_rows =
        !dense_source && reader.in_place() && layout_.length * sizeof(T) >= kLongRowBytes;
    const int band_rows = unbuffered ? rows : by_rows ? 1 : band_rows_;
    for (int done = 0; done < rows; done += band_rows) {
      const int count = lesser(band_rows, rows - done), y = source_top + done;
      const int64_t elements = int64_t(count) * layout_.length;
      for (int first = 0; first < planes_; first += program_.planes()) {
        const Element* in[3];
        void* out[3];
        for (int i = 0; i < program_.planes(); ++i) {
          const int plane = first + i;
          const bool direct = gapless_ && plane < planes_;
          out[i] =
              direct ? static_cast<void*>(target_.at(plane, top + done, 0)) : &spare_[i * pitch_];
          Element* buffer = computes_ ? &band_[i * pitch_] : static_cast<Element*>(out[i]);
          in[i] = dense_source || count == 1 ? reader.read(y, plane, buffer, 0) : buffer;
          if (!dense_source && count > 1) reader.copy(y, count, plane, buffer);
          if constexpr (sizeof(T) == 1) {
            if (table_.steps() > 0)
              table_.run(std::exchange(in[i], buffer), buffer, elements, plane);
          }
          if (!computes_ && in[i] != buffer) memmove(buffer, in[i], elements * sizeof(T));
        }
        for (int c = 1; splits_ && c < target_channels_; ++c) out[c] = target_.at(c, top + done, 0);
        if (computes_) program_.run<T>(in, out, elements, first);
        if (!gapless_) scatter(first, top + done);
      }
    }
  }

 private:
  // Short rows are joined into bands, so that the program runs on whole tiles.
  static constexpr int kBandElements = 4096;
  static constexpr size_t kLongRowBytes = 768;

  void scatter(int first, int y) const {
    const int size = size_of(dtype_);
    for (int i = 0; i < lesser(program_.planes(), planes_); ++i) {
      const auto* from = reinterpret_cast<const uint8_t*>(&spare_[i * pitch_]);
      for (int x = 0; x < layout_.length; ++x)
        memcpy(target_.at(first + i, y, x), from + x * size, size);
    }
  }

  View target_;
  Dtype dtype_;
  bool splits_;
  RunLayout layout_;
  int planes_, target_channels_;  // that the target has
  bool gapless_, dense_;
  int band_rows_, pitch_;
  LevelTable table_;
  PixelProgram program_;  // what the table leaves
  bool computes_;
  Scratch<Element> band_;
  Scratch<float> spare_;  // for results that do not go straight to the target
};

// Calls `work` for an image, and for each further one that the job makes with the same tables.
template <class Source, class Target, class Work>
void for_each_alike_image(const Job& job, Source& reader, Target& writer, Work work) {
  for (int left = job.further_images;; --left) {
    work();
    if (left == 0) return;
    reader.move(job.source.frame_stride());
    writer.move(job.target.frame_stride());
  }
}

// Rows that a kernel computes in cache, in its own layout, on their way to the target.
template <class T>
class Band {
 public:
  static constexpr int kRows = 16;

  Band(const Job& job, int image, int left, RunLayout layout)
      : length_(layout.length),
        pitch_(round_up(kRows * length_ + kOverhang, kBytes)),
        memory_(int64_t(layout.planes) * pitch_),
        writer_(job, image, left, layout.length / layout.pixel, layout.pixel > 1),
        reader_(view(layout), whole(view(layout)), {}, 0, writer_.layout()) {}

  // Stores may overhang a run by four vectors' lanes, into the start of the next row.
  Storage<T>* run(int row, int plane) const {
    return memory_.data() + int64_t(plane) * pitch_ + row * length_;
  }

  // For a kernel whose stores never overhang. If it is not null, the band is not needed.
  Storage<T>* destination(RunLayout layout, int y, int plane) const {
    return writer_.destination(layout, y, plane);
  }

  int plane_pitch() const { return pitch_; }

  void move(int64_t bytes) { writer_.move(bytes); }

  void flush(int top, int rows) const { writer_.write(reader_, 0, top, rows); }

  // For a kernel that makes rows [top, bottom) in order, row y in `run((y - top) % kRows, ...)`.
  void row_done(int y, int top, int bottom) const {
    const int rows = (y - top) % kRows + 1;
    if (rows == kRows || y + 1 == bottom) flush(y + 1 - rows, rows);
  }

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
