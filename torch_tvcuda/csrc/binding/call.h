// One call of a family operator: its job, and the tables that the job points to.
#pragma once

#include <ATen/MemoryOverlap.h>

#include "tensors.h"

namespace tvcuda::binding {

using OptionalTensor = std::optional<at::Tensor>;

inline void prepare_to_overwrite(const at::Tensor& images) {
  check_images(images);
  at::assert_no_internal_overlap(images);
  images.unsafeGetTensorImpl()->bump_version();
}

inline void check_same_sides(at::TensorList images, at::TensorList other, const char* name) {
  for_each_pair(images, other, [&](const at::Tensor& a, const at::Tensor& b) {
    TORCH_CHECK_VALUE(a.size(-2) == b.size(-2) && a.size(-1) == b.size(-1), name,
                      " must have the sides of images, got ", b.sizes(), " for ", a.sizes());
  });
}

template <class Backend, class FamilyJob>
class Call {
 public:
  FamilyJob job{};

  Call(const at::Tensor& images, const at::Tensor& out, const OptionalTensor& programs,
       at::IntArrayRef order = {})
      : like_(images),
        out_(out),
        is_empty_(out.numel() == 0),
        backend_(images.device()),
        tables_(backend_) {
    if (is_empty_) return;
    TORCH_CHECK_VALUE(images.numel() > 0, "images has no pixels to read: its shape is ",
                      images.sizes());
    job.count = c10::multiply_integers(leading_sizes(out));
    job.channels = order.empty() ? images.size(-3) : 1;
    job.target_channels = out.size(-3);
    job.height = out.size(-2);
    job.width = out.size(-1);
    // The target first: taking its pointer may end a copy-on-write that the source shares.
    tables_.describe(out, job.target, out.mutable_data_ptr());
    tables_.describe(images, job.source, images.const_data_ptr(), order);
    take_programs(programs);
  }

  // For a job that only reads.
  explicit Call(const at::Tensor& images)
      : like_(images), is_empty_(true), backend_(images.device()), tables_(backend_) {
    job.count = count_images(images, images.device(), "images");
    is_empty_ = job.count == 0;
    if (is_empty_) return;
    job.channels = images.size(-3), job.height = images.size(-2), job.width = images.size(-1);
    tables_.describe(images, job.source, images.const_data_ptr());
  }

  // The images of one list go to those of the other, in order.
  Call(at::TensorList images, at::TensorList out, const OptionalTensor& programs)
      : like_(first_of(images)), is_empty_(true), backend_(like_.device()), tables_(backend_) {
    job.count = count_images(images, like_.device(), "images");
    TORCH_CHECK_VALUE(count_images(out, like_.device(), "out") == job.count, "out must hold ",
                      job.count, " images");
    is_empty_ = job.count == 0;
    if (is_empty_) return;
    job.channels = like_.size(-3);
    job.target_channels = out[0].size(-3);
    check_channels(job.target_channels, like_);
    for (const at::Tensor& target : out) {
      prepare_to_overwrite(target);
      job.height = greater<int>(job.height, target.size(-2));
      job.width = greater<int>(job.width, target.size(-1));
    }
    job.ragged = out.size() > 1;
    tables_.describe(out, job.count, job.target, true);
    tables_.describe(images, job.count, job.source, false);
    take_programs(programs);
  }

  Call(const at::Tensor& images, at::OptionalIntArrayRef size, const Output& output)
      : Call(images, allocate(images, size, output), output.programs) {}

  // A source, for its dtype and channels.
  const at::Tensor& like() const { return like_; }

  // `fields` is how many a row must have, or 0 for any.
  template <class Table>
  void take(const OptionalTensor& rows, const char* name, int fields, Table& table) {
    if (!rows || is_empty_) return;
    tables_.describe(*rows, name, 1, job.count, table);
    TORCH_CHECK_VALUE(fields == 0 || table.fields == fields, name, " must have ", fields,
                      " fields a row, got shape ", rows->sizes());
  }

  void take(at::TensorList images, const char* name, Images& table) {
    if (is_empty_) return;
    TORCH_CHECK_VALUE(count_images(images, like_.device(), name) == job.count &&
                          images[0].size(-3) == job.channels,
                      name, " must hold ", job.count, " images of ", job.channels, " channels");
    tables_.describe(images, job.count, table, false);
  }

  void take_flat(const at::Tensor& values, Images& table) {
    if (is_empty_) return;
    const auto* data = tables_.template reach<uint8_t>(values, "values");
    table = {
        {nullptr, {{{const_cast<uint8_t*>(data), 0, 0, 0, 1, 1, data, data + values.nbytes()}}}},
        uint32_t(job.count),
        table.dtype};
  }

  const float* reach(const at::Tensor& values, const char* name) {
    return is_empty_ ? nullptr : tables_.template reach<float>(values, name);
  }

  at::Tensor run() {
    if (!is_empty_) backend_.run(job);
    return out_;
  }

 private:
  static const at::Tensor& first_of(at::TensorList images) {
    TORCH_CHECK_VALUE(!images.empty(), "images must not be an empty list");
    return images[0];
  }

  void take_programs(const OptionalTensor& programs) {
    job.fills.images_per_row = job.programs.images_per_row = job.count;
    job.fills.fields = 1;  // zero, unless given
    if (!programs) return;
    tables_.describe(*programs, "programs", 2, job.count, job.programs);
    TORCH_CHECK_VALUE(programs->size(-2) <= kMaxSteps && programs->size(-1) > kStepHeader,
                      "programs must have at most ", kMaxSteps, " steps of more than ", kStepHeader,
                      " fields, got shape ", programs->sizes());
    job.steps = programs->size(-2);
    job.step_fields = programs->size(-1);
  }

  static at::Tensor allocate(const at::Tensor& images, at::OptionalIntArrayRef size,
                             const Output& output) {
    check_images(images);
    return empty_images(images, size.value_or(images.sizes().slice(images.dim() - 2)), output);
  }

  const at::Tensor& like_;
  at::Tensor out_;
  bool is_empty_;
  Backend backend_;
  Tables<Backend> tables_;
};

template <class Enum>
Enum checked(int64_t value, Enum first, Enum last, const char* name) {
  TORCH_CHECK_VALUE(value >= int(first) && value <= int(last), name, " must be ", int(first),
                    " to ", int(last), ", got ", value);
  return Enum(value);
}

}  // namespace tvcuda::binding
