// The family operators, written once for every backend.
#pragma once

#include <torch/library.h>

#include "call.h"
#include "schemas.h"

namespace tvcuda::binding {

#define TV_OUTPUT_PARAMETERS \
  const OptionalTensor &programs, int64_t channels, at::ScalarType dtype, bool channels_last
#define TV_LISTS at::TensorList out, at::TensorList images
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
    library.impl("gather_into", &gather_into);
    library.impl("resample_into", &resample_into);
    library.impl("reduce_into", &reduce_into);
    library.impl("blur_into", &blur_into);
    library.impl("sharpen_into", &sharpen_into);
    library.impl("warp_into", &warp_into);
    library.impl("add_noise_into", &add_noise_into);
    library.impl("compress_into", &compress_into);
    library.impl("warp_by_map", &warp_by_map);
    library.impl("measure", &measure);
    library.impl("upload", &upload);
    library.impl("erase_", &erase_);
    library.impl("draw_boxes", &draw_boxes);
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
    return run_windowed<Job>({images, size, TV_OUTPUT}, windows, kWindowFields, fills);
  }

  static void gather_into(TV_LISTS, const OptionalTensor& windows, const OptionalTensor& fills,
                          const OptionalTensor& programs) {
    Call<Backend, Job> call(images, out, programs);
    if (!windows) check_same_sides(images, out, "out");
    run_windowed(std::move(call), windows, kWindowFields, fills);
  }

  static at::Tensor resample(const at::Tensor& images, const at::Tensor& windows,
                             const OptionalTensor& fills, at::IntArrayRef size, int64_t filter,
                             bool fixed_point, TV_OUTPUT_PARAMETERS) {
    Call<Backend, ResampleJob> call(images, size, TV_OUTPUT);
    call.job.filter = checked(filter, Filter::Nearest, Filter::BilinearAtOnce, "filter");
    call.job.fixed_point = fixed_point;
    check_padding(images, windows);
    return run_windowed(std::move(call), windows, kResizeFields, fills);
  }

  static void resample_into(TV_LISTS, const at::Tensor& windows, const OptionalTensor& fills,
                            const at::Tensor& filters, bool fixed_point,
                            const OptionalTensor& programs) {
    Call<Backend, ResampleJob> call(images, out, programs);
    call.take(filters, "filters", 1, call.job.modes);
    call.job.fixed_point = fixed_point;
    check_padding(images, windows);
    run_windowed(std::move(call), windows, kResizeFields, fills);
  }

  static at::Tensor reduce(const at::Tensor& images, int64_t reduction, TV_OUTPUT_PARAMETERS) {
    Call<Backend, ReduceJob> call(images, std::nullopt, TV_OUTPUT);
    const Reduction kind =
        checked(reduction, Reduction::GreyMean, Reduction::PillowStretch, "reduction");
    TORCH_CHECK_TYPE(!is_pillows(kind) || images.scalar_type() == at::kByte, "reduction ",
                     reduction, " needs uint8, got ", images.scalar_type());
    call.job.brightens = kind == Reduction::BrightenedMean;
    call.job.reduction = call.job.brightens ? Reduction::GreyMean : kind;
    TORCH_CHECK_VALUE(call.job.steps > 0 || !call.job.brightens, "reduction ", reduction,
                      " needs a program");
    if (call.job.reduction != Reduction::Histogram) check_grey_or_rgb(images);
    return call.run();
  }

  static void reduce_into(TV_LISTS, const at::Tensor& reductions, const OptionalTensor& programs) {
    SameSize<ReduceJob>(images, out, programs, reductions, "reductions").run();
  }

  static at::Tensor blur(const at::Tensor& images, const at::Tensor& sigmas, at::IntArrayRef radii,
                         TV_OUTPUT_PARAMETERS) {
    return run_blur({images, std::nullopt, TV_OUTPUT}, sigmas, radii);
  }

  static void blur_into(TV_LISTS, const at::Tensor& sigmas, at::IntArrayRef radii,
                        const OptionalTensor& active, const OptionalTensor& programs) {
    run_blur(SameSize<BlurJob>(images, out, programs, active), sigmas, radii);
  }

  static at::Tensor sharpen(const at::Tensor& images, const at::Tensor& amounts,
                            TV_OUTPUT_PARAMETERS) {
    return run_sharpen({images, std::nullopt, TV_OUTPUT}, amounts);
  }

  static void sharpen_into(TV_LISTS, const at::Tensor& amounts, const OptionalTensor& active,
                           const OptionalTensor& programs) {
    run_sharpen(SameSize<SharpenJob>(images, out, programs, active), amounts);
  }

  static at::Tensor warp(const at::Tensor& images, const at::Tensor& matrices,
                         const OptionalTensor& displacement, const OptionalTensor& fills,
                         at::IntArrayRef size, int64_t projection, int64_t filter,
                         TV_OUTPUT_PARAMETERS) {
    Call<Backend, WarpJob> call(images, size, TV_OUTPUT);
    call.job.projection =
        checked(projection, Projection::Affine, Projection::Displacement, "projection");
    if (call.job.projection == Projection::Displacement) {
      TORCH_CHECK_VALUE(displacement && displacement->scalar_type() == at::kFloat &&
                            displacement->sizes() == at::IntArrayRef({1, size[0], size[1], 2}),
                        "displacement must be float32 of shape (1, ", size[0], ", ", size[1],
                        ", 2)");
      call.job.displacement = call.reach(*displacement, "displacement");
      call.job.images_per_map = call.job.count;
    }
    return run_warp(std::move(call), matrices, fills, filter);
  }

  static at::Tensor warp_by_map(const at::Tensor& images, const at::Tensor& maps,
                                const at::Tensor& axes, const OptionalTensor& fills, int64_t filter,
                                int64_t border, TV_OUTPUT_PARAMETERS) {
    TORCH_CHECK_VALUE(maps.scalar_type() == at::kFloat && maps.dim() == 4 && maps.size(3) == 2,
                      "maps must be float32 of shape (N, H, W, 2), got ", maps.scalar_type(), " ",
                      maps.sizes());
    Call<Backend, WarpJob> call(images, maps.sizes().slice(1, 2), TV_OUTPUT);
    TORCH_CHECK_VALUE(
        call.job.count == 0 || (maps.size(0) > 0 && call.job.count % maps.size(0) == 0),
        "maps must divide the ", call.job.count, " images evenly, got ", maps.sizes());
    call.job.projection = Projection::Map;
    call.job.border = checked(border, Border::Constant, Border::Wrap, "border");
    call.job.displacement = call.reach(maps, "maps");
    call.job.images_per_map = call.job.count / greater<int64_t>(maps.size(0), 1);
    return run_warp(std::move(call), axes, fills, filter);
  }

  // Those wanted of the sums, minima, maxima, means and deviations. This alone takes int8.
  static std::vector<at::Tensor> measure(const at::Tensor& images, const OptionalTensor& regions,
                                         bool inclusive, const OptionalTensor& means,
                                         int64_t wanted) {
    const bool is_signed = images.scalar_type() == at::kChar;
    const at::Tensor levels = is_signed ? images.view(at::kByte) : images;
    Call<Backend, MeasureJob> call(levels);
    MeasureJob& job = call.job;
    job.inclusive = inclusive, job.sign_bit = is_signed ? 128 : 0;
    call.take(regions, "regions", 4, job.windows);
    call.take(means, "means", job.channels + 1, job.parameters);

    at::DimVector shape(leading_sizes(images));
    shape.push_back(images.size(-3) + 1);
    std::vector<at::Tensor> results;
    const auto add = [&]<class Data>(Statistic statistic, at::ScalarType type, Data*& data) {
      if (!(wanted & statistic)) return;
      results.push_back(at::empty(shape, images.options().dtype(type)));
      data = static_cast<Data*>(results.back().mutable_data_ptr());
    };
    add(kSum, images.is_floating_point() ? at::kFloat : at::kLong, job.sums);
    add(kMinimum, images.scalar_type(), job.lows), add(kMaximum, images.scalar_type(), job.highs);
    add(kMean, at::kFloat, job.means), add(kDeviation, at::kFloat, job.deviations);
    call.run();
    return results;
  }

  static void warp_into(TV_LISTS, const at::Tensor& matrices, const OptionalTensor& fills,
                        int64_t projection, int64_t filter, const OptionalTensor& active,
                        const OptionalTensor& programs) {
    SameSize<WarpJob> call(images, out, programs, active);
    call.job.projection =
        checked(projection, Projection::Affine, Projection::Perspective, "projection");
    run_warp(std::move(call), matrices, fills, filter);
  }

  static at::Tensor add_noise(const at::Tensor& images, const at::Tensor& noise,
                              const at::Tensor& parameters, TV_OUTPUT_PARAMETERS) {
    Call<Backend, NoiseJob> call(images, std::nullopt, TV_OUTPUT);
    check_alike(images, noise, "noise");
    return run_noise(std::move(call), noise, parameters);
  }

  static void add_noise_into(TV_LISTS, at::TensorList noise, const at::Tensor& parameters,
                             const OptionalTensor& programs) {
    SameSize<NoiseJob> call(images, out, programs, std::nullopt);
    TORCH_CHECK_VALUE(
        count_images(noise, images[0].device(), "noise") == call.job.count && !noise.empty(),
        "noise must hold ", call.job.count, " images");
    check_same_sides(images, noise, "noise");
    run_noise(std::move(call), noise, parameters);
  }

  static at::Tensor compress(const at::Tensor& images, const at::Tensor& qualities,
                             TV_OUTPUT_PARAMETERS) {
    return run_compress({images, std::nullopt, TV_OUTPUT}, qualities);
  }

  static void compress_into(TV_LISTS, const at::Tensor& qualities, const OptionalTensor& active,
                            const OptionalTensor& programs) {
    run_compress(SameSize<JpegJob>(images, out, programs, active), qualities);
  }

  // A copy on the device of `like`, for which nothing waits, and which a CUDA graph may capture.
  static at::Tensor upload(const at::Tensor& like, const at::Tensor& host) {
    TORCH_CHECK_VALUE(host.is_cpu(), "host must be on the CPU, got ", host.device());
    return Backend(like.device()).upload(host.clone(at::MemoryFormat::Contiguous));
  }

  static void erase_(at::TensorList images, const at::Tensor& boxes, const at::Tensor& values) {
    Call<Backend, EraseJob> call(images, images, std::nullopt);
    TORCH_CHECK_TYPE(values.scalar_type() == images[0].scalar_type() && values.numel() > 0,
                     "values must be ", images[0].scalar_type(), " and not empty, got ",
                     values.scalar_type(), " of shape ", values.sizes());
    call.take(boxes, "boxes", kEraseFields, call.job.windows);
    call.take_flat(values, call.job.source);
    call.job.value_count = values.numel();
    call.run();
  }

  static at::Tensor draw_boxes(const at::Tensor& uniforms, const at::Tensor& sizes,
                               at::ArrayRef<double> scale, at::ArrayRef<double> ratio,
                               bool erases) {
    TORCH_CHECK_VALUE(uniforms.scalar_type() == at::kFloat && uniforms.dim() == 2 &&
                          uniforms.size(0) <= INT32_MAX && uniforms.size(1) == kBoxUniforms,
                      "uniforms must be float32 of shape (N, ", kBoxUniforms, "), got ",
                      uniforms.sizes());
    TORCH_CHECK_VALUE(scale.size() == 2 && ratio.size() == 2, "scale and ratio must have 2 values");
    const at::Tensor boxes = at::empty({4, uniforms.size(0)}, uniforms.options().dtype(at::kInt));
    if (boxes.numel() == 0) return boxes;
    const Backend backend(uniforms.device());
    Tables<Backend> tables(backend);
    const auto [narrowest, widest] = std::minmax(ratio[0], ratio[1]);
    DrawJob job{{scale[0], scale[1], narrowest, widest, log(narrowest), log(widest), erases},
                int32_t(uniforms.size(0)),
                tables.template reach<float>(uniforms, "uniforms")};
    tables.describe(sizes, "sizes", 1, job.count, job.sizes);
    TORCH_CHECK_VALUE(job.sizes.fields == 2, "sizes must have 2 fields a row, got ", sizes.sizes());
    job.boxes = boxes.mutable_data_ptr<int32_t>();
    backend.run(job);
    return boxes;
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

 protected:
  // A call on lists in which each image keeps its size.
  template <class FamilyJob>
  struct SameSize : Call<Backend, FamilyJob> {
    SameSize(at::TensorList images, at::TensorList out, const OptionalTensor& programs,
             const OptionalTensor& modes, const char* name = "active")
        : Call<Backend, FamilyJob>(images, out, programs) {
      check_same_sides(images, out, "out");
      this->take(modes, name, 1, this->job.modes);
    }
  };

  template <class FamilyJob>
  static at::Tensor run_windowed(Call<Backend, FamilyJob>&& call, const OptionalTensor& windows,
                                 int fields, const OptionalTensor& fills) {
    call.take(windows, "windows", fields, call.job.windows);
    call.job.raw_fills = fills && fills->scalar_type() == at::kInt;
    call.take(call.job.raw_fills ? fills->view(at::kFloat) : fills, "fills", 0, call.job.fills);
    return call.run();
  }

  static at::Tensor run_blur(Call<Backend, BlurJob>&& call, const at::Tensor& sigmas,
                             at::IntArrayRef radii) {
    call.take(sigmas, "sigmas", 2, call.job.parameters);
    TORCH_CHECK_VALUE(radii.size() == 2, "radii must have 2 values, got ", radii);
    call.job.y_radius = checked(radii[0], 0, kMaxBlurRadius, "radii");
    call.job.x_radius = checked(radii[1], 0, kMaxBlurRadius, "radii");
    return call.run();
  }

  static at::Tensor run_sharpen(Call<Backend, SharpenJob>&& call, const at::Tensor& amounts) {
    const int fields = amounts.dim() > 0 && amounts.size(-1) <= 3 ? amounts.size(-1) : 1;
    call.take(amounts, "amounts", fields, call.job.parameters);
    return call.run();
  }

  static at::Tensor run_warp(Call<Backend, WarpJob>&& call, const at::Tensor& matrices,
                             const OptionalTensor& fills, int64_t filter) {
    call.take(matrices, "matrices", kWarpFields, call.job.parameters);
    call.take(fills, "fills", 0, call.job.fills);
    call.job.has_fill = fills.has_value();
    call.job.fills_as_v1 = filter >= kAsV1;
    call.job.filter =
        checked(filter - call.job.fills_as_v1 * kAsV1, Filter::Nearest, Filter::Bicubic, "filter");
    return call.run();
  }

  static at::Tensor run_noise(Call<Backend, NoiseJob>&& call, at::TensorList noise,
                              const at::Tensor& parameters) {
    const at::ScalarType type =
        call.like().is_floating_point() ? call.like().scalar_type() : at::kFloat;
    TORCH_CHECK_TYPE(noise[0].scalar_type() == type, "noise must be ", type, ", got ",
                     noise[0].scalar_type());
    call.take(noise, "noise", call.job.noise);
    call.take(parameters, "parameters", kNoiseFields, call.job.parameters);
    return call.run();
  }

  static at::Tensor run_compress(Call<Backend, JpegJob>&& call, const at::Tensor& qualities) {
    TORCH_CHECK_TYPE(call.like().scalar_type() == at::kByte, "images must be uint8, got ",
                     call.like().scalar_type());
    check_grey_or_rgb(call.like());
    call.take(qualities, "qualities", 1, call.job.parameters);
    return call.run();
  }

  static bool is_readable(const at::Tensor& windows) {
    return windows.is_cpu() && windows.scalar_type() == at::kInt && windows.numel() > 0 &&
           (windows.dim() == 1 || windows.dim() == 2) && windows.size(-1) == kResizeFields;
  }

  // A resize's work grows with its window, which no tensor's size bounds.
  static void check_padding(at::TensorList images, const at::Tensor& windows) {
    if (!is_readable(windows)) return;
    int64_t largest = 0;
    for (const at::Tensor& each : images) largest = greater(largest, each.size(-2) * each.size(-1));
    const int32_t* row = windows.const_data_ptr<int32_t>();
    checked_span(windows, row, "windows");
    const auto side = [&](int field) {
      return clamp<int64_t>(row[field * windows.stride(-1)], 1, kMaxSide);
    };
    for (int64_t i = 0; i < windows.numel(); i += kResizeFields, row += windows.stride(0)) {
      TORCH_CHECK_VALUE(side(kWindowFields) * side(kWindowFields + 4) <= largest + kMaxPadding,
                        "windows may add at most ", kMaxPadding, " pixels to an image");
    }
  }

  static void check_alike(const at::Tensor& images, const at::Tensor& other, const char* name) {
    TORCH_CHECK_VALUE(other.sizes() == images.sizes() && other.device() == images.device(), name,
                      " must have shape ", images.sizes(), " on ", images.device(), ", got ",
                      other.sizes(), " on ", other.device());
  }

  static void check_grey_or_rgb(const at::Tensor& images) {
    TORCH_CHECK_VALUE(images.size(-3) == 1 || images.size(-3) == 3,
                      "images must have 1 or 3 channels, got ", images.size(-3));
  }
};

}  // namespace tvcuda::binding
