// The family operators that only Pillow's dialect needs. They take uint8, of 1 or 3 channels.
#pragma once

#include "families.h"

namespace tvcuda::binding {

template <class Backend>
struct PillowFamilies : private Families<Backend> {
  static void implement(torch::Library& library) {
    library.impl("pillow_resample", &resample);
    library.impl("pillow_resample_into", &resample_into);
    library.impl("pillow_warp", &warp);
    library.impl("pillow_warp_into", &warp_into);
    library.impl("box_blur", &box_blur);
  }

 private:
  using Base = Families<Backend>;
  using OptionalBox = std::optional<at::ArrayRef<double>>;
  using Resampling = Call<Backend, PillowResampleJob>;

  // What every image of a resize has in common.
  struct Passes {
    Filter filter;
    pillow::Span y, x;
    bool only_down;
  };

  static at::Tensor resample(const at::Tensor& images, const at::Tensor& windows,
                             const OptionalTensor& fills, at::IntArrayRef size, int64_t filter,
                             bool as_13, OptionalBox box, TV_OUTPUT_PARAMETERS) {
    const Passes passes = checked_passes(images, windows, filter, box);
    if (!as_13 || !any_rows_first(windows))
      return run_resample({images, size, TV_OUTPUT}, windows, fills, passes);
    const at::Tensor out = empty_images(images, size, TV_OUTPUT);
    resample_into(out, images, windows, fills, filter, as_13, box, programs);
    return out;
  }

  static void resample_into(TV_LISTS, const at::Tensor& windows, const OptionalTensor& fills,
                            int64_t filter, bool as_13, OptionalBox box,
                            const OptionalTensor& programs) {
    TORCH_CHECK_VALUE(!images.empty(), "images must not be an empty list");
    const Passes passes = checked_passes(images, windows, filter, box);
    if (!as_13 || !any_rows_first(windows))
      return void(run_resample({images, out, programs}, windows, fills, passes));
    TORCH_CHECK_VALUE(!fills || fills->dim() == 1, "fills must be one row");
    const int64_t count = count_images(images, images[0].device(), "images");
    const int64_t rows = windows.numel() / kResizeFields;
    TORCH_CHECK_VALUE(count_images(out, images[0].device(), "out") == count && count % rows == 0,
                      "out must hold ", count, " images, and windows must divide them evenly");
    if (count == 0) return;

    // A kernel filters across first. So the images that Pillow filters down first have that pass in
    // a call of their own, and then stand in for their sources.
    std::vector<at::Tensor> sources = each_image(images), early, halfway;
    const at::Tensor later = windows.reshape({rows, 1, -1})
                                 .expand({-1, count / rows, -1})
                                 .clone(at::MemoryFormat::Contiguous)
                                 .view({count, -1});
    const at::Tensor earlier = later.new_empty(later.sizes());
    int32_t *row = later.mutable_data_ptr<int32_t>(), *next = earlier.mutable_data_ptr<int32_t>();
    at::Tensor* source = sources.data();
    bool is_plain = true;
    for (const at::Tensor& target : out) {
      for (int64_t i = c10::multiply_integers(leading_sizes(target)); i > 0;
           --i, ++source, row += kResizeFields) {
        const int height = target.size(-2);
        const Resize resize = sides_of(row, height);
        if (!pillow::filters_rows_first(resize)) continue;
        const int width = resize.x.inputs;
        early.push_back(*source);
        const int64_t channels = source->size(0);
        const bool interleaved = source->stride(0) == 1 && source->stride(2) == channels;
        is_plain &=
            (interleaved || source->stride(2) == 1) && reads_plainly(row, *source, height, passes);
        *source = interleaved ? source->new_empty({height, width, channels}).permute({2, 0, 1})
                              : source->new_empty({channels, height, width});
        halfway.push_back(*source);
        next = std::copy_n(row, kResizeFields - 4, next);
        for (const int field : {width, width, 0, 0}) *next++ = field;
        std::ranges::copy(std::array{0, height, 0, 0, 0, width, 0, 0, 0, height, height, 0, 0},
                          row);
      }
    }
    if (!early.empty()) {
      run_resample({early, halfway, std::nullopt}, earlier.narrow(0, 0, early.size()), fills,
                   {passes.filter, passes.y, {}, is_plain});
    }
    run_resample({sources, out, programs}, later, fills,
                 {passes.filter, early.empty() ? passes.y : pillow::Span{}, passes.x});
  }

  static at::Tensor warp(const at::Tensor& images, const at::Tensor& matrices,
                         const OptionalTensor& fills, at::IntArrayRef size, int64_t projection,
                         int64_t filter, TV_OUTPUT_PARAMETERS) {
    return run_warp({images, size, TV_OUTPUT}, images, matrices, fills, projection, filter);
  }

  static void warp_into(TV_LISTS, const at::Tensor& matrices, const OptionalTensor& fills,
                        int64_t projection, int64_t filter, const OptionalTensor& active,
                        const OptionalTensor& programs) {
    Call<Backend, PillowWarpJob> call(images, out, programs);
    if (active) check_same_sides(images, out, "out");
    call.take(active, "active", 1, call.job.modes);
    run_warp(std::move(call), images, matrices, fills, projection, filter);
  }

  static at::Tensor box_blur(const at::Tensor& images, at::ArrayRef<double> sigmas,
                             TV_OUTPUT_PARAMETERS) {
    Call<Backend, BoxBlurJob> call(images, std::nullopt, TV_OUTPUT);
    check_levels(images);
    const auto fits = [](double sigma) { return sigma >= 0 && sigma <= pillow::kMaxBoxSigma; };
    TORCH_CHECK_VALUE(sigmas.size() == 2 && fits(sigmas[0]) && fits(sigmas[1]),
                      "sigmas must be 2 values from 0 to ", pillow::kMaxBoxSigma, ", got ", sigmas);
    call.job.down = pillow::BoxFilter::for_sigma(sigmas[0]);
    call.job.across = pillow::BoxFilter::for_sigma(sigmas[1]);
    return call.run();
  }

  static void check_levels(const at::Tensor& images) {
    check_images(images);
    TORCH_CHECK_TYPE(images.scalar_type() == at::kByte, "images must be uint8, got ",
                     images.scalar_type());
    Base::check_grey_or_rgb(images);
  }

  static Passes checked_passes(at::TensorList images, const at::Tensor& windows, int64_t filter,
                               OptionalBox box) {
    check_levels(images[0]);
    for (const at::Tensor& each : images) check_images(each);
    TORCH_CHECK_VALUE(Base::is_readable(windows), "windows must be int32 rows of ", kResizeFields,
                      " fields on the CPU, got ", windows.sizes());
    Base::check_padding(images, windows);
    const Filter kind = checked(filter, Filter::AntialiasedBilinear, Filter::Magic2021, "filter");
    TORCH_CHECK_VALUE(kind != Filter::BilinearAtOnce, "filter ", filter, " is not one of Pillow's");
    if (!box) return {kind};
    const auto span = [&](int axis) {
      const double start = (*box)[axis], end = (*box)[axis + 2];
      TORCH_CHECK_VALUE(start >= 0 && end > start && end <= kMaxSide, "box is empty: ", *box);
      return pillow::Span{float(start), float(end)};
    };
    TORCH_CHECK_VALUE(box->size() == 4 && windows.numel() == kResizeFields,
                      "box must have 4 values, and go with one row of windows");
    return {kind, span(1), span(0)};
  }

  static Resize sides_of(const int32_t* row, int height = 1) {
    return {{},
            read_resize_axis(row + kWindowFields, height),
            read_resize_axis(row + kWindowFields + 4, 1)};
  }

  static bool reads_plainly(const int32_t* row, const at::Tensor& image, int height,
                            Passes passes) {
    const View sides{.height = int(image.size(1)), .width = int(image.size(2))};
    const auto [window, y, x] = read_resize(row, sides, height, 1);
    return window.y.is_inside() && window.x.is_inside() && !window.x.range.flip &&
           pillow::Sampler(passes.filter, y, passes.y).max_taps() <=
               PillowResampleJob::kMostTapsDown;
  }

  static bool any_rows_first(const at::Tensor& windows) {
    const at::Tensor dense = windows.contiguous();
    for (int64_t i = 0; i < dense.numel(); i += kResizeFields) {
      if (pillow::filters_rows_first(sides_of(dense.const_data_ptr<int32_t>() + i))) return true;
    }
    return false;
  }

  static std::vector<at::Tensor> each_image(at::TensorList images) {
    std::vector<at::Tensor> found;
    for (const at::Tensor& each : images) {
      if (each.dim() == 3) found.push_back(each);
      if (each.dim() > 3) std::ranges::move(each_image(each.unbind()), std::back_inserter(found));
    }
    return found;
  }

  static at::Tensor run_resample(Resampling&& call, const at::Tensor& windows,
                                 const OptionalTensor& fills, Passes passes) {
    call.job.filter = passes.filter, call.job.y_span = passes.y, call.job.x_span = passes.x;
    call.job.only_down = passes.only_down;
    return Base::run_windowed(std::move(call), windows, kResizeFields, fills);
  }

  static at::Tensor run_warp(Call<Backend, PillowWarpJob>&& call, at::TensorList images,
                             const at::Tensor& matrices, const OptionalTensor& fills,
                             int64_t projection, int64_t filter) {
    check_levels(call.like());
    int64_t longest = greater(call.job.height, call.job.width);
    for (const at::Tensor& each : images)
      longest = std::max({longest, each.size(-2), each.size(-1)});
    TORCH_CHECK_VALUE(longest <= pillow::kMaxWarpSide, "sides must be at most ",
                      pillow::kMaxWarpSide, ", got ", longest);
    TORCH_CHECK_TYPE(matrices.scalar_type() == at::kDouble && matrices.dim() > 0,
                     "matrices must be rows of float64, got ", matrices.scalar_type());
    checked_span(matrices, matrices.const_data_ptr(), "matrices");
    call.take(matrices.clone(at::MemoryFormat::Contiguous).view(at::kFloat), "matrices",
              pillow::kMatrixFields, call.job.parameters);
    call.take(fills, "fills", 0, call.job.fills);
    call.job.projection =
        checked(projection, Projection::Affine, Projection::Perspective, "projection");
    const Filter kind = checked(filter, Filter::Nearest, Filter::Bicubic, "filter");
    call.job.filter = is_nearest(kind) ? Filter::Nearest : kind;
    return call.run();
  }
};

template <class Backend>
void implement_families(torch::Library& library) {
  Families<Backend>::implement(library);
  PillowFamilies<Backend>::implement(library);
}

}  // namespace tvcuda::binding
