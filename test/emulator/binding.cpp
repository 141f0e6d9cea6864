// torch.ops.tvcuda_emulated: the family operators on CPU tensors, through the CUDA kernels.
#include "binding/families.h"
#include "cuda/kernels.h"

namespace tvcuda::cuda {
void reverse_words(const std::string& fault, const uint8_t* in, uint8_t* out);
}

namespace tvcuda::binding {
namespace {

class EmulatedBackend {
 public:
  explicit EmulatedBackend(at::Device) {}

  at::Device device() const { return at::kCPU; }
  at::Tensor upload(const at::Tensor& host) const { return host.clone(); }
  void run(const Job& job) const { emulate(job, cuda::gather); }
  void run(const ResampleJob& job) const { emulate(job, cuda::resample); }

 private:
  template <class FamilyJob>
  static void emulate(const FamilyJob& job, cudaError_t (*family)(const FamilyJob&, cudaStream_t)) {
    const View source = job.source[0], target = job.target[0];
    emulator::run(
        {{{source.begin, source.end}}, {{target.begin, target.end}}, source.begin == target.begin},
        [&] { TORCH_CHECK(family(job, nullptr) == cudaSuccess); });
  }
};

std::vector<int64_t> take_counts() {
  const emulator::Counts counts = emulator::take_counts();
  return {counts.launches, counts.sectors_read, counts.sectors_written, counts.bytes_in_chunks,
          counts.bytes_accessed};
}

at::Tensor reverse_words(const at::Tensor& words, const std::string& fault) {
  const at::Tensor result = at::empty(words.sizes(), words.options());
  const auto* in = static_cast<const uint8_t*>(words.const_data_ptr());
  auto* out = static_cast<uint8_t*>(result.mutable_data_ptr());
  emulator::run({{{in, in + words.nbytes()}}, {{out, out + words.nbytes()}}},
                [&] { cuda::reverse_words(fault, in, out); });
  return result;
}

}  // namespace

TORCH_LIBRARY(tvcuda_emulated, library) {
  define_families(library);
  library.def("take_counts", take_counts);
  library.def("reverse_words", reverse_words);
}

TORCH_LIBRARY_IMPL(tvcuda_emulated, CPU, library) { Families<EmulatedBackend>::implement(library); }

}  // namespace tvcuda::binding
