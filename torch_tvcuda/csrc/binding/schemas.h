// The family operators' schemas, which exported programs store.
#pragma once

#include <torch/library.h>

namespace tvcuda::binding {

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
           "warp_by_map(Tensor images, Tensor maps, Tensor axes, Tensor? fills, int filter, int "
           "border",
           "add_noise(Tensor images, Tensor noise, Tensor parameters",
           "compress(Tensor images, Tensor qualities",
           "pillow_resample(Tensor images, Tensor windows, Tensor? fills, SymInt[2] size, int "
           "filter, bool as_13, float[]? box",
           "pillow_warp(Tensor images, Tensor matrices, Tensor? fills, SymInt[2] size, int "
           "projection, int filter",
           "box_blur(Tensor images, float[2] sigmas",
       }) {
    library.def(
        (family +
         ", Tensor? programs, SymInt channels, ScalarType dtype, bool channels_last) -> Tensor")
            .c_str());
  }
  // The same for lists of any sizes, with a mode for each image.
  for (const auto& [family, arguments] : std::initializer_list<std::pair<std::string, const char*>>{
           {"gather", "Tensor? windows, Tensor? fills"},
           {"resample", "Tensor windows, Tensor? fills, Tensor filters, bool fixed_point"},
           {"reduce", "Tensor reductions"},
           {"blur", "Tensor sigmas, int[2] radii, Tensor? active"},
           {"sharpen", "Tensor amounts, Tensor? active"},
           {"warp", "Tensor matrices, Tensor? fills, int projection, int filter, Tensor? active"},
           {"add_noise", "Tensor[] noise, Tensor parameters"},
           {"compress", "Tensor qualities, Tensor? active"},
           {"pillow_resample",
            "Tensor windows, Tensor? fills, int filter, bool as_13, float[]? box"},
           {"pillow_warp",
            "Tensor matrices, Tensor? fills, int projection, int filter, Tensor? active"},
       }) {
    library.def((family + "_into(Tensor(a!)[] out, Tensor[] images, " + arguments +
                 ", Tensor? programs) -> ()")
                    .c_str());
  }
  library.def(
      "measure(Tensor images, Tensor? regions, bool inclusive, Tensor? means, int wanted) -> "
      "Tensor[]");
  // The tag has Inductor keep it out of CUDA graphs, which would replay the values first seen.
  library.def("upload(Tensor like, Tensor host) -> Tensor", {at::Tag::cudagraph_unsafe});
  library.def("erase_(Tensor(a!)[] images, Tensor boxes, Tensor values) -> ()");
  library.def(
      "draw_boxes(Tensor uniforms, Tensor sizes, float[2] scale, float[2] ratio, bool erases) -> "
      "Tensor");
  library.def("select_channels(Tensor images, int[] order) -> Tensor");
  library.def("pixel_(Tensor(a!) images, Tensor programs) -> ()");
  library.def("paste_(Tensor(a!) images, Tensor values) -> ()");
}

}  // namespace tvcuda::binding
