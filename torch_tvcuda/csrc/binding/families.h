// The family operators, written once for every backend.
#pragma once

#include <ATen/MemoryOverlap.h>
#include <torch/library.h>

#include "tensors.h"

namespace tvcuda::binding {

using OptionalTensor = std::optional<at::Tensor>;

inline void define_families(torch::Library& library) {
  library.def(
      "gather(Tensor images, Tensor windows, Tensor? fills, Tensor? programs, SymInt[2] size, "
      "ScalarType dtype, bool channels_last) -> Tensor");
  library.def(
      "resample(Tensor images, Tensor windows, Tensor? fills, Tensor? programs, SymInt[2] size, "
      "ScalarType dtype, bool channels_last, int filter, bool fixed_point) -> Tensor");
  library.def(
      "pixel(Tensor images, Tensor? programs, ScalarType dtype, bool channels_last) -> Tensor");
  library.def("pixel_(Tensor(a!) images, Tensor programs) -> ()");
}

template <class Backend>
struct Families {
  static void implement(torch::Library& library) {
    library.impl("gather", &gather);
    library.impl("resample", &resample);
    library.impl("pixel", &pixel);
    library.impl("pixel_", &pixel_);
  }

  static at::Tensor gather(const at::Tensor& images, const at::Tensor& windows,
                           const OptionalTensor& fills, const OptionalTensor& programs,
                           at::IntArrayRef size, at::ScalarType dtype, bool channels_last) {
    check_images(images);
    check_fields(windows, kWindowFields);
    const at::Tensor out = empty_images(images, size, dtype, channels_last);
    return run(Job{}, images, out, windows, fills, programs);
  }

  static at::Tensor resample(const at::Tensor& images, const at::Tensor& windows,
                             const OptionalTensor& fills, const OptionalTensor& programs,
                             at::IntArrayRef size, at::ScalarType dtype, bool channels_last,
                             int64_t filter, bool fixed_point) {
    check_images(images);
    check_fields(windows, kResizeFields);
    constexpr int kLast = int(Filter::AntialiasedLanczos);
    TORCH_CHECK_VALUE(filter >= 0 && filter <= kLast, "filter must be 0 to ", kLast, ", got ",
                      filter);
    const at::Tensor out = empty_images(images, size, dtype, channels_last);
    return run(ResampleJob{{}, Filter(filter), fixed_point}, images, out, windows, fills, programs);
  }

  static at::Tensor pixel(const at::Tensor& images, const OptionalTensor& programs,
                          at::ScalarType dtype, bool channels_last) {
    check_images(images);
    const at::Tensor out =
        empty_images(images, {images.size(-2), images.size(-1)}, dtype, channels_last);
    return run(Job{}, images, out, {}, {}, programs);
  }

  static void pixel_(const at::Tensor& images, const at::Tensor& programs) {
    check_images(images);
    at::assert_no_internal_overlap(images);
    images.unsafeGetTensorImpl()->bump_version();
    run(Job{}, images, images, {}, {}, programs);
  }

 private:
  static void check_fields(const at::Tensor& windows, int fields) {
    TORCH_CHECK_VALUE(windows.dim() > 0 && windows.size(-1) == fields, "windows must have ", fields,
                      " fields a row, got shape ", windows.sizes());
  }

  template <class FamilyJob>
  static at::Tensor run(FamilyJob job, const at::Tensor& images, const at::Tensor& out,
                        const OptionalTensor& windows, const OptionalTensor& fills,
                        const OptionalTensor& programs) {
    if (out.numel() == 0) return out;
    TORCH_CHECK_VALUE(images.numel() > 0, "images has no pixels to read: its shape is ",
                      images.sizes());
    const Backend backend(images.device());
    Tables<Backend> tables(backend);
    job.count = c10::multiply_integers(leading_sizes(out));
    job.channels = out.size(-3);
    job.height = out.size(-2);
    job.width = out.size(-1);
    // The target first: taking its pointer may end a copy-on-write that the source shares.
    tables.describe(out, job.target, out.mutable_data_ptr());
    tables.describe(images, job.source, images.const_data_ptr());

    job.windows.images_per_row = job.fills.images_per_row = job.programs.images_per_row = job.count;
    job.fills.fields = 1;  // zero, unless given
    if (windows) tables.describe(*windows, "windows", 1, job.count, job.windows);
    if (fills) tables.describe(*fills, "fills", 1, job.count, job.fills);
    if (programs) {
      tables.describe(*programs, "programs", 2, job.count, job.programs);
      TORCH_CHECK_VALUE(programs->size(-2) <= kMaxSteps && programs->size(-1) > kStepHeader,
                        "programs must have at most ", kMaxSteps, " steps of more than ",
                        kStepHeader, " fields, got shape ", programs->sizes());
      job.steps = programs->size(-2);
      job.step_fields = programs->size(-1);
    }
    backend.run(job);
    return out;
  }
};

}  // namespace tvcuda::binding
