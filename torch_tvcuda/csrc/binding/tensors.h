// Turns tensors into the tables of a job. It checks only what keeps memory safe: Python raises the
// errors that users see, and kernels force every value in a row into range.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include "../core/job.h"
#include "recycler.h"

namespace tvcuda::binding {

inline Dtype dtype_of(at::ScalarType type, const char* name) {
  if (type == at::kByte) return Dtype::UInt8;
  if (type == at::kHalf) return Dtype::Float16;
  if (type == at::kBFloat16) return Dtype::BFloat16;
  TORCH_CHECK_TYPE(type == at::kFloat, name, " must be uint8, float16, bfloat16 or float32, got ",
                   type);
  return Dtype::Float32;
}

inline void check_sides(at::IntArrayRef size, const char* name) {
  TORCH_CHECK_VALUE(
      size.size() == 2 && lesser(size[0], size[1]) >= 0 && greater(size[0], size[1]) <= kMaxSide,
      name, " must have a height and a width of 0 to ", kMaxSide, ", got ", size);
}

inline at::IntArrayRef leading_sizes(const at::Tensor& images) {
  return images.sizes().slice(0, images.dim() - 3);
}

inline void check_images(const at::Tensor& images) {
  TORCH_CHECK_VALUE(images.dim() >= 3, "images must have shape (..., C, H, W), got ",
                    images.sizes());
  dtype_of(images.scalar_type(), "images");
  check_sides(images.sizes().slice(images.dim() - 2), "images");
  TORCH_CHECK_VALUE(images.size(-3) <= kMaxChannels, "images may have at most ", kMaxChannels,
                    " channels, got ", images.size(-3));
  TORCH_CHECK_VALUE(
      images.numel() == 0 || c10::multiply_integers(leading_sizes(images)) <= INT32_MAX,
      "images may hold at most ", INT32_MAX, " images, got ", images.sizes());
}

// Of a list whose tensors differ only in their sides and leading dimensions.
inline int64_t count_images(at::TensorList list, at::Device device, const char* name) {
  int64_t count = 0;
  for (size_t i = 0; i < list.size(); ++i) {
    const at::Tensor &item = list[i], &first = list[0];
    check_images(item);
    TORCH_CHECK_VALUE(item.device() == device && item.scalar_type() == first.scalar_type() &&
                          item.size(-3) == first.size(-3),
                      name, "[", i, "] must be ", first.scalar_type(), " on ", device, " with ",
                      first.size(-3), " channels, got ", item.scalar_type(), " on ", item.device(),
                      " of shape ", item.sizes());
    const int64_t frames = c10::multiply_integers(leading_sizes(item));
    TORCH_CHECK_VALUE(frames == 0 || item.numel() > 0, name, "[", i,
                      "] has no pixels: its shape is ", item.sizes());
    count += frames;
  }
  TORCH_CHECK_VALUE(count <= INT32_MAX, name, " may hold at most ", INT32_MAX, " images");
  return count;
}

// Calls `visit(a's tensor, b's tensor)` for each pair that has an image at the same position.
template <class Visitor>
void for_each_pair(at::TensorList a, at::TensorList b, Visitor visit) {
  int64_t a_end = 0, b_end = 0;
  for (size_t i = 0, j = 0; a_end <= b_end ? i < a.size() : j < b.size();) {
    const int64_t start = lesser(a_end, b_end);
    a_end <= b_end ? a_end += c10::multiply_integers(leading_sizes(a[i++]))
                   : b_end += c10::multiply_integers(leading_sizes(b[j++]));
    if (lesser(a_end, b_end) > start) visit(a[i - 1], b[j - 1]);
  }
}

inline void check_channels(int64_t channels, const at::Tensor& source) {
  TORCH_CHECK_VALUE(channels == source.size(-3) || (channels == 1 && source.size(-3) == 3),
                    "channels must be the ", source.size(-3), " of images, or 1 of 3, got ",
                    channels);
}

// The arguments with which every family operator ends.
struct Output {
  const std::optional<at::Tensor>& programs;
  int64_t channels;
  at::ScalarType dtype;
  bool channels_last;
};

// meta.py has the same rule for strides, and opcheck holds the two together.
inline at::Tensor empty_images(const at::Tensor& like, at::IntArrayRef size, const Output& output) {
  check_channels(output.channels, like);
  check_sides(size, "size");
  dtype_of(output.dtype, "dtype");
  const int64_t dim = like.dim();
  at::DimVector shape(like.sizes());
  shape[dim - 3] = output.channels;
  shape[dim - 2] = size[0];
  shape[dim - 1] = size[1];
  at::Tensor out = empty_result(shape, like.options().dtype(output.dtype));
  if (output.channels_last) {
    at::DimVector strides(out.strides());
    strides[dim - 3] = 1;
    strides[dim - 1] = greater<int64_t>(shape[dim - 3], 1);
    strides[dim - 2] *= strides[dim - 1];
    out.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides);
  }
  return out;
}

// The bytes from a tensor's first element to the end of its last. It must not be empty.
inline int64_t checked_span(const at::Tensor& tensor, const void* data, const char* name) {
  const int64_t size = tensor.element_size();
  int64_t span = 1;
  for (int d = 0; d < tensor.dim(); ++d) span += (tensor.size(d) - 1) * tensor.stride(d);
  TORCH_CHECK_VALUE(
      data && (tensor.storage_offset() + span) * size <= int64_t(tensor.storage().nbytes()), name,
      " is larger than its storage");
  TORCH_CHECK_VALUE(uintptr_t(data) % size == 0, name, " is not aligned to its element size");
  return span * size;
}

// Keeps alive whatever a job points to. A backend has `device()` and `upload(host tensor)`.
template <class Backend>
class Tables {
 public:
  explicit Tables(const Backend& backend) : backend_(backend) {}

  // `images` must not be empty. With `order`, each channel named there counts as an image.
  void describe(const at::Tensor& images, Images& table, const void* data,
                at::IntArrayRef order = {}) {
    const at::IntArrayRef sizes = images.sizes(), strides = images.strides();
    // One descriptor covers as many trailing batch dimensions as have a common stride.
    int outer = images.dim() - 3;
    int64_t frames = 1, frame_stride = 0;
    for (; outer > 0 && order.empty(); --outer) {
      if (frames == 1) frame_stride = strides[outer - 1];
      if (sizes[outer - 1] > 1 && strides[outer - 1] != frames * frame_stride) break;
      frames *= sizes[outer - 1];
    }
    const Descriptor first{first_view(images, data), frame_stride * images.element_size()};
    table.frames = frames;
    table.dtype = dtype_of(images.scalar_type(), "images");
    table.descriptors.embedded[0] = first;
    if (outer == 0 && order.empty()) return;

    const int64_t count = c10::multiply_integers(sizes.slice(0, outer));
    const int64_t planes = greater<int64_t>(order.size(), 1);
    upload(table, count * planes, [&](Descriptor* descriptors) {
      for (int64_t i = 0; i < count * planes; ++i) {
        descriptors[i] = first;
        descriptors[i].first.data +=
            offset_of(images, outer, i / planes) +
            (order.empty() ? 0 : order[i % planes] * first.first.channel_stride);
      }
    });
  }

  // The `count` images of a list that `count_images` has checked, in order.
  void describe(at::TensorList list, int64_t count, Images& table, bool writes) {
    const auto data = [&](const at::Tensor& images) {
      return writes ? images.mutable_data_ptr() : images.const_data_ptr();
    };
    if (list.size() == 1) return describe(list[0], table, data(list[0]));
    table.frames = 1;
    table.dtype = dtype_of(list[0].scalar_type(), "images");
    upload(table, count, [&](Descriptor* next) {
      for (const at::Tensor& images : list) {
        const int64_t frames = c10::multiply_integers(leading_sizes(images));
        if (frames == 0) continue;
        const View first = first_view(images, data(images));
        for (int64_t i = 0; i < frames; ++i, ++next) {
          *next = {first, 0};
          next->first.data += offset_of(images, images.dim() - 3, i);
        }
      }
    });
  }

  template <class T, int kCapacity>
  void describe(const at::Tensor& tensor, const char* name, int row_dim, int64_t images,
                Rows<T, kCapacity>& rows) {
    constexpr at::ScalarType kType = c10::CppTypeToScalarType<T>::value;
    TORCH_CHECK_TYPE(tensor.scalar_type() == kType, name, " must be ", kType, ", got ",
                     tensor.scalar_type());
    const int64_t count = tensor.dim() > row_dim ? tensor.size(0) : 1;
    TORCH_CHECK_VALUE(
        (tensor.dim() == row_dim || tensor.dim() == row_dim + 1) && tensor.numel() > 0 &&
            images % count == 0 && tensor.numel() / count <= kMaxSide,
        name, " must be one ", row_dim, "-D row, or a stack of them that divides the ", images,
        " images evenly, got shape ", tensor.sizes());
    rows.images_per_row = images / count;
    rows.fields = tensor.numel() / count;
    if (tensor.is_cpu() && tensor.numel() <= kCapacity) {
      memcpy(rows.values.embedded, dense(tensor, name).const_data_ptr(), tensor.nbytes());
    } else {
      rows.values.external = reach<T>(tensor, name);
    }
  }

  // The values, in order and on the device. `tensor` must not be empty.
  template <class T>
  const T* reach(const at::Tensor& tensor, const char* name) {
    TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.device() == backend_.device(), name,
                      " must be on the CPU or on ", backend_.device(), ", got ", tensor.device());
    const at::Tensor values = dense(tensor, name);
    return static_cast<const T*>(keep(values.is_cpu() ? backend_.upload(values) : values));
  }

 private:
  static View first_view(const at::Tensor& images, const void* data) {
    const int64_t size = images.element_size(), dim = images.dim();
    const at::IntArrayRef sizes = images.sizes(), strides = images.strides();
    auto* begin = static_cast<uint8_t*>(const_cast<void*>(data));
    return {begin,
            strides[dim - 3] * size,
            strides[dim - 2] * size,
            strides[dim - 1] * size,
            int32_t(sizes[dim - 2]),
            int32_t(sizes[dim - 1]),
            begin,
            begin + checked_span(images, data, "images")};
  }

  // In bytes, of the `index`th position in the first `dims` dimensions.
  static int64_t offset_of(const at::Tensor& images, int dims, int64_t index) {
    int64_t offset = 0;
    for (int d = dims - 1; d >= 0; index /= images.size(d--))
      offset += index % images.size(d) * images.stride(d);
    return offset * images.element_size();
  }

  template <class Filler>
  void upload(Images& table, int64_t count, Filler fill) {
    const at::Tensor host = at::empty({count, sizeof(Descriptor)}, at::kByte);
    fill(static_cast<Descriptor*>(host.mutable_data_ptr()));
    table.descriptors.external = static_cast<const Descriptor*>(keep(backend_.upload(host)));
  }

  static at::Tensor dense(const at::Tensor& tensor, const char* name) {
    checked_span(tensor, tensor.const_data_ptr(), name);
    return tensor.contiguous();
  }

  const void* keep(at::Tensor tensor) {
    return kept_.emplace_back(std::move(tensor)).const_data_ptr();
  }

  const Backend& backend_;
  std::vector<at::Tensor> kept_;
};

}  // namespace tvcuda::binding
