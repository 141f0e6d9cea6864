// The schemas of torch.ops.tvcuda. Exported programs store them, so they never change.
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>

#include "binding/cpu_backend.h"
#include "binding/files.h"
#include "binding/pillow.h"
#include "binding/rearrange.h"
#ifdef TV_WITH_CUDA
#include "binding/cuda_backend.h"
#endif

namespace tvcuda::binding {
namespace {

// One for each functional. ops.py implements them on the families.
constexpr const char* kNamedSchemas[] = {
    "resize(Tensor images, SymInt[]? size, str interpolation='bilinear', bool antialias=True, "
    "SymInt? max_size=None) -> Tensor",
    "resized_crop(Tensor images, SymInt top, SymInt left, SymInt height, SymInt width, "
    "SymInt[] size, str interpolation='bilinear', bool antialias=True) -> Tensor",
    "crop(Tensor images, SymInt top, SymInt left, SymInt height, SymInt width) -> Tensor",
    "center_crop(Tensor images, SymInt[] output_size) -> Tensor",
    "pad(Tensor images, SymInt[] padding, float[]? fill=None, str padding_mode='constant') -> "
    "Tensor",
    "horizontal_flip(Tensor images) -> Tensor",
    "vertical_flip(Tensor images) -> Tensor",
    "to_dtype(Tensor images, ScalarType dtype, bool scale=False) -> Tensor",
    "normalize(Tensor images, float[] mean, float[] std) -> Tensor",
    "five_crop(Tensor images, SymInt[] size) -> Tensor[]",
    "ten_crop(Tensor images, SymInt[] size, bool vertical_flip=False) -> Tensor[]",
    "adjust_brightness(Tensor images, float brightness_factor) -> Tensor",
    "adjust_contrast(Tensor images, float contrast_factor) -> Tensor",
    "adjust_gamma(Tensor images, float gamma, float gain=1.0) -> Tensor",
    "adjust_hue(Tensor images, float hue_factor) -> Tensor",
    "adjust_saturation(Tensor images, float saturation_factor) -> Tensor",
    "adjust_sharpness(Tensor images, float sharpness_factor) -> Tensor",
    "autocontrast(Tensor images) -> Tensor",
    "equalize(Tensor images) -> Tensor",
    "grayscale_to_rgb(Tensor images) -> Tensor",
    "rgb_to_grayscale(Tensor images, int num_output_channels=1) -> Tensor",
    "invert(Tensor images) -> Tensor",
    "permute_channels(Tensor images, int[] permutation) -> Tensor",
    "posterize(Tensor images, int bits) -> Tensor",
    "solarize(Tensor images, float threshold) -> Tensor",
    "affine(Tensor images, float angle, float[] translate, float scale, float[] shear, "
    "str interpolation='nearest', float[]? fill=None, float[]? center=None) -> Tensor",
    "rotate(Tensor images, float angle, str interpolation='nearest', bool expand=False, "
    "float[]? center=None, float[]? fill=None) -> Tensor",
    "perspective(Tensor images, float[] coefficients, str interpolation='bilinear', float[]? "
    "fill=None) -> Tensor",
    "elastic(Tensor images, Tensor displacement, str interpolation='bilinear', float[]? fill=None) "
    "-> Tensor",
    "erase(Tensor images, SymInt i, SymInt j, SymInt h, SymInt w, Tensor v) -> Tensor",
    "gaussian_blur(Tensor images, int[] kernel_size, float[]? sigma=None) -> Tensor",
    "jpeg(Tensor images, int quality) -> Tensor",
    "copy_make_border(Tensor images, SymInt top, SymInt bottom, SymInt left, SymInt right, str "
    "border='constant', Scalar[]? value=None) -> Tensor",
    "remap(Tensor images, Tensor map, str interpolation='bilinear', str border='constant', "
    "float[]? value=None, str coordinates='absolute', bool align_corners=False) -> Tensor",
    "image_sum(Tensor images, Tensor? roi=None, str roi_format='xywh') -> Tensor",
    "image_min(Tensor images, Tensor? roi=None, str roi_format='xywh') -> Tensor",
    "image_max(Tensor images, Tensor? roi=None, str roi_format='xywh') -> Tensor",
    "image_mean(Tensor images, Tensor? roi=None, str roi_format='xywh') -> Tensor",
    "image_stddev(Tensor images, Tensor? roi=None, str roi_format='xywh', Tensor? mean=None) -> "
    "Tensor",
    "image_statistics(Tensor images, Tensor? roi=None, str roi_format='xywh') -> (Tensor sum, "
    "Tensor min, Tensor max, Tensor mean, Tensor stddev)",
    "standardize(Tensor values, int[] dims, Tensor? mean=None, Tensor? std=None, float scale=1.0, "
    "float shift=0.0, Tensor? roi=None) -> Tensor",
    "threshold(Tensor images, Tensor min, Tensor max, Tensor? roi=None, str roi_format='xywh') -> "
    "Tensor",
};

// Without this, torch would return a result whose gradient is silently missing.
void refuse_gradients(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                      torch::jit::Stack* stack) {
  const auto refuse = [&](const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    TORCH_CHECK(
        !(tensor.requires_grad() && c10::GradMode::is_enabled()) && !tensor._fw_grad(0).defined(),
        op.schema().name(), " has no gradient, but an input needs one. Detach the input, ",
        "or call torch_tvcuda.functional, which hands such inputs to torchvision.");
  };
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (argument.isTensor()) refuse(argument.toTensor());
    if (!argument.isTensorList()) continue;
    for (const c10::IValue& item : argument.toListRef()) refuse(item.toTensor());
  }
  at::AutoDispatchBelowADInplaceOrView below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

}  // namespace

TORCH_LIBRARY(tvcuda, library) {
  library.set_python_module("torch_tvcuda.meta");
  define_families(library);
  for (const char* schema : kNamedSchemas) library.def(schema);
  library.def(
      "gaussian_noise(Tensor images, float mean=0.0, float sigma=0.1, bool clip=True, int? "
      "seed=None) -> Tensor",
      {at::Tag::nondeterministic_seeded});
}

TORCH_LIBRARY_IMPL(tvcuda, Autograd, library) {
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    if (op.getNamespace() != "tvcuda") continue;
    library.impl(op.name.c_str(), torch::CppFunction::makeFromBoxedFunction<refuse_gradients>());
  }
}

TORCH_LIBRARY_IMPL(tvcuda, CPU, library) { implement_families<CpuBackend>(library); }

// For a result that several calls fill. No trace records it, so it stands apart from the schemas.
TORCH_LIBRARY(tvcuda_memory, library) {
  library.def("empty", [](at::IntArrayRef shape, at::IntArrayRef strides, at::ScalarType dtype) {
    const at::Tensor result = at::detail::empty_strided_generic(
        shape, strides, Recycler::shared(), c10::DispatchKeySet(c10::DispatchKey::CPU), dtype);
    const auto* memory = static_cast<const uint8_t*>(result.const_data_ptr());
    CpuBackend::prefer_huge_pages(memory, memory + result.storage().nbytes());
    return result;
  });
}

#ifdef TV_WITH_CUDA
TORCH_LIBRARY_IMPL(tvcuda, CUDA, library) { implement_families<CudaBackend>(library); }

// For engine/cards.py. It is no operator, so that no trace records it.
extern "C" C10_EXPORT const char* tvcuda_kernel_error(int device) {
  try {
    return kernel_error(device);
  } catch (const std::exception&) {
    return nullptr;  // the card has another fault, which its first launch will raise
  }
}
#endif

}  // namespace tvcuda::binding
