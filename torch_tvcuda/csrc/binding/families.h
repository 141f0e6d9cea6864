// The family operators, written once for every backend.
#pragma once

#include <ATen/MemoryOverlap.h>
#include <torch/library.h>

#include "tensors.h"

namespace tvcuda::binding {

using OptionalTensor = std::optional<at::Tensor>;

inline void define_families(torch::Library& library) {
  for (const std::string family : {
           "pixel(Tensor images",
           "gather(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size",
           "resample(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size, int filter, "
           "bool fixed_point",
           "reduce(Tensor images, int reduction",
           "blur(Tensor images, Tensor sigmas, int[2] radii",
           "sharpen(Tensor images, Tensor amounts",
           "warp(Tensor images, Tensor matrices, Tensor? displacement, Tensor? fills, SymInt[2] "
           "size, int projection, int filter",
           "add_noise(Tensor images, Tensor noise, Tensor parameters",
           "compress(Tensor images, Tensor qualities",
       }) {
    library.def(
        (family +
         ", Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor")
            .c_str());
  }
  library.def("select_channels(Tensor images, int[] order) -> Tensor");
  library.def("pixel_(Tensor(a!) images, Tensor programs) -> ()");
  library.def("paste_(Tensor(a!) images, Tensor values) -> ()");
}

// One call of a family: its job, and the tables that the job points to.
template <class Backend, class FamilyJob>
class Call {
 public:
  FamilyJob job{};

  Call(const at::Tensor& images, const at::Tensor& out, const OptionalTensor& programs,
       at::IntArrayRef order = {})
      : out_(out), is_empty_(out.numel() == 0), backend_(images.device()), tables_(backend_) {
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

  Call(const at::Tensor& images, at::OptionalIntArrayRef size, const Output& output)
      : Call(images, allocate(images, size, output), output.programs) {}

  // `fields` is how many a row must have, or 0 for any.
  template <class Table>
  void take(const OptionalTensor& rows, const char* name, int fields, Table& table) {
    if (!rows || is_empty_) return;
    tables_.describe(*rows, name, 1, job.count, table);
    TORCH_CHECK_VALUE(fields == 0 || table.fields == fields, name, " must have ", fields,
                      " fields a row, got shape ", rows->sizes());
  }

  void take(const at::Tensor& images, Images& table) {
    if (!is_empty_) tables_.describe(images, table, images.const_data_ptr());
  }

  const float* reach(const at::Tensor& values, const char* name) {
    return is_empty_ ? nullptr : tables_.template reach<float>(values, name);
  }

  at::Tensor run() {
    if (!is_empty_) backend_.run(job);
    return out_;
  }

 private:
  static at::Tensor allocate(const at::Tensor& images, at::OptionalIntArrayRef size,
                             const Output& output) {
    check_images(images);
    return empty_images(images, size.value_or(images.sizes().slice(images.dim() - 2)), output);
  }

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

#define TV_OUTPUT_PARAMETERS \
  const OptionalTensor &programs, int64_t channels, at::ScalarType dtype, bool channels_last
#define TV_OUTPUT \
  Output { programs, channels, dtype, channels_last }

template <class Backend>
struct Families {
  static void implement(torch::Library& library) {
    library.impl("pixel", &pixel);
    library.impl("gather", &gather);
    library.impl("resample", &resample);
    library.impl("reduce", &reduce);
    library.impl("blur", &blur);
    library.impl("sharpen", &sharpen);
    library.impl("warp", &warp);
    library.impl("add_noise", &add_noise);
    library.impl("compress", &compress);
    library.impl("select_channels", &select_channels);
    library.impl("pixel_", &pixel_);
    library.impl("paste_", &paste_);
  }

  static at::Tensor pixel(const at::Tensor& images, TV_OUTPUT_PARAMETERS) {
    return Call<Backend, Job>(images, std::nullopt, TV_OUTPUT).run();
  }

  static at::Tensor gather(const at::Tensor& images, const at::Tensor& windows,
                           const OptionalTensor& fills, at::IntArrayRef size,
                           TV_OUTPUT_PARAMETERS) {
    Call<Backend, Job> call(images, size, TV_OUTPUT);
    call.take(windows, "windows", kWindowFields, call.job.windows);
    call.take(fills, "fills", 0, call.job.fills);
    return call.run();
  }

  static at::Tensor resample(const at::Tensor& images, const at::Tensor& windows,
                             const OptionalTensor& fills, at::IntArrayRef size, int64_t filter,
                             bool fixed_point, TV_OUTPUT_PARAMETERS) {
    Call<Backend, ResampleJob> call(images, size, TV_OUTPUT);
    call.take(windows, "windows", kResizeFields, call.job.windows);
    call.take(fills, "fills", 0, call.job.fills);
    call.job.filter = checked(filter, Filter::Nearest, Filter::AntialiasedLanczos, "filter");
    call.job.fixed_point = fixed_point;
    return call.run();
  }

  static at::Tensor reduce(const at::Tensor& images, int64_t reduction, TV_OUTPUT_PARAMETERS) {
    Call<Backend, ReduceJob> call(images, std::nullopt, TV_OUTPUT);
    call.job.reduction = checked(reduction, Reduction::GreyMean, Reduction::Histogram, "reduction");
    call.job.reduction == Reduction::Histogram ? check_bytes(images) : check_grey_or_rgb(images);
    return call.run();
  }

  static at::Tensor blur(const at::Tensor& images, const at::Tensor& sigmas, at::IntArrayRef radii,
                         TV_OUTPUT_PARAMETERS) {
    Call<Backend, BlurJob> call(images, std::nullopt, TV_OUTPUT);
    call.take(sigmas, "sigmas", 2, call.job.parameters);
    TORCH_CHECK_VALUE(radii.size() == 2, "radii must have 2 values, got ", radii);
    call.job.y_radius = checked(radii[0], 0, kMaxBlurRadius, "radii");
    call.job.x_radius = checked(radii[1], 0, kMaxBlurRadius, "radii");
    return call.run();
  }

  static at::Tensor sharpen(const at::Tensor& images, const at::Tensor& amounts,
                            TV_OUTPUT_PARAMETERS) {
    Call<Backend, SharpenJob> call(images, std::nullopt, TV_OUTPUT);
    call.take(amounts, "amounts", 1, call.job.parameters);
    return call.run();
  }

  static at::Tensor warp(const at::Tensor& images, const at::Tensor& matrices,
                         const OptionalTensor& displacement, const OptionalTensor& fills,
                         at::IntArrayRef size, int64_t projection, int64_t filter,
                         TV_OUTPUT_PARAMETERS) {
    Call<Backend, WarpJob> call(images, size, TV_OUTPUT);
    call.take(matrices, "matrices", kWarpFields, call.job.parameters);
    call.take(fills, "fills", 0, call.job.fills);
    call.job.has_fill = fills.has_value();
    call.job.projection =
        checked(projection, Projection::Affine, Projection::Displacement, "projection");
    call.job.filter = checked(filter, Filter::Nearest, Filter::Bicubic, "filter");
    if (call.job.projection == Projection::Displacement) {
      TORCH_CHECK_VALUE(displacement && displacement->scalar_type() == at::kFloat &&
                            displacement->sizes() == at::IntArrayRef({1, size[0], size[1], 2}),
                        "displacement must be float32 of shape (1, ", size[0], ", ", size[1],
                        ", 2)");
      call.job.displacement = call.reach(*displacement, "displacement");
    }
    return call.run();
  }

  static at::Tensor add_noise(const at::Tensor& images, const at::Tensor& noise,
                              const at::Tensor& parameters, TV_OUTPUT_PARAMETERS) {
    Call<Backend, NoiseJob> call(images, std::nullopt, TV_OUTPUT);
    check_alike(images, noise, "noise");
    const at::ScalarType type = images.is_floating_point() ? images.scalar_type() : at::kFloat;
    TORCH_CHECK_TYPE(noise.scalar_type() == type, "noise must be ", type, ", got ",
                     noise.scalar_type());
    call.take(noise, call.job.noise);
    call.take(parameters, "parameters", kNoiseFields, call.job.parameters);
    return call.run();
  }

  static at::Tensor compress(const at::Tensor& images, const at::Tensor& qualities,
                             TV_OUTPUT_PARAMETERS) {
    Call<Backend, JpegJob> call(images, std::nullopt, TV_OUTPUT);
    check_bytes(images);
    check_grey_or_rgb(images);
    call.take(qualities, "qualities", 1, call.job.parameters);
    return call.run();
  }

  // A copy in which each plane is an image of its own, so the descriptors do the selecting.
  static at::Tensor select_channels(const at::Tensor& images, at::IntArrayRef order) {
    check_images(images);
    const int channels = images.size(-3);
    TORCH_CHECK_VALUE(int64_t(order.size()) == channels, "order must have ", channels,
                      " values, got ", order.size());
    for (const int64_t channel : order) checked(channel, 0, channels - 1, "order");
    const at::Tensor out = at::empty(images.sizes(), images.options()), planes = out.unsqueeze(-3);
    check_images(planes);
    Call<Backend, Job>(images, planes, std::nullopt, order).run();
    return out;
  }

  static void pixel_(const at::Tensor& images, const at::Tensor& programs) {
    prepare_to_overwrite(images);
    Call<Backend, Job>(images, images, programs).run();
  }

  static void paste_(const at::Tensor& images, const at::Tensor& values) {
    prepare_to_overwrite(images);
    check_alike(images, values, "values");
    at::assert_no_partial_overlap(images, values);
    Call<Backend, Job>(values, images, std::nullopt).run();
  }

 private:
  static void prepare_to_overwrite(const at::Tensor& images) {
    check_images(images);
    at::assert_no_internal_overlap(images);
    images.unsafeGetTensorImpl()->bump_version();
  }

  static void check_alike(const at::Tensor& images, const at::Tensor& other, const char* name) {
    TORCH_CHECK_VALUE(other.sizes() == images.sizes() && other.device() == images.device(), name,
                      " must have shape ", images.sizes(), " on ", images.device(), ", got ",
                      other.sizes(), " on ", other.device());
  }

  static void check_bytes(const at::Tensor& images) {
    TORCH_CHECK_TYPE(images.scalar_type() == at::kByte, "images must be uint8, got ",
                     images.scalar_type());
  }

  static void check_grey_or_rgb(const at::Tensor& images) {
    TORCH_CHECK_VALUE(images.size(-3) == 1 || images.size(-3) == 3,
                      "images must have 1 or 3 channels, got ", images.size(-3));
  }
};

}  // namespace tvcuda::binding
