// torch.ops.tvcuda_emulated: the family operators on CPU tensors, through the CUDA kernels.
#include "binding/pillow.h"
#include "cuda/kernels.h"

namespace tvcuda::cuda {
void reverse_words(const std::string& fault, const uint8_t* in, uint8_t* out);
namespace probed {
void probe(const uint8_t* in, uint8_t* out);
}
}  // namespace tvcuda::cuda

namespace tvcuda::binding {
namespace {

class EmulatedBackend {
 public:
  explicit EmulatedBackend(at::Device) {}

  at::Device device() const { return at::kCPU; }
  at::Tensor upload(const at::Tensor& host) const {
    const at::Tensor copy = host.clone();
    const auto* begin = static_cast<const uint8_t*>(copy.const_data_ptr());
    uploads_.push_back({begin, begin + copy.nbytes()});
    return copy;
  }

  template <class FamilyJob>
  void run(const FamilyJob& job) const {
    const at::Tensor scratch = at::empty({cuda::scratch_bytes(job)}, at::kByte);
    auto* const spare = scratch.mutable_data_ptr<uint8_t>();
    emulator::Memory memory{regions(job.source, job.count),
                            regions(job.target, job.count),
                            {spare, spare + scratch.numel()}};
    int64_t gaps = 0;
    for (const emulator::Region output : memory.outputs) gaps += output.end - output.begin;
    for (int i = 0; i < job.count; ++i) {
      gaps -= int64_t(job.target_channels) * job.target[i].height * job.target[i].width *
              size_of(job.target.dtype);
    }
    memory.in_place = gaps != 0 || job.source[0].begin == job.target[0].begin ||
                      std::is_same_v<FamilyJob, EraseJob>;
    for (int i = 0; i < job.count; ++i) memory.in_place |= job.leaves(i);
    if constexpr (std::is_same_v<FamilyJob, NoiseJob>) {
      for (const emulator::Region noise : regions(job.noise, job.count))
        memory.readable.push_back(noise);
    }
    emulate(job, memory, spare);
  }

  void run(const MeasureJob& job) const {
    const at::Tensor scratch = at::empty({cuda::scratch_bytes(job)}, at::kByte);
    auto* const spare = scratch.mutable_data_ptr<uint8_t>();
    const auto result = [&](const void* data, int size) {
      const auto* begin = static_cast<const uint8_t*>(data);
      return emulator::Region{begin,
                              begin + (data ? int64_t(job.count) * (job.channels + 1) * size : 0)};
    };
    const int size = size_of(job.source.dtype);
    const emulator::Memory memory{
        regions(job.source, job.count),
        {result(job.sums, size == 1 ? 8 : 4), result(job.lows, size), result(job.highs, size),
         result(job.means, 4), result(job.deviations, 4)},
        {spare, spare + scratch.numel()}};
    emulate(job, memory, spare);
  }

  void run(const DrawJob& job) const {
    const auto* boxes = reinterpret_cast<const uint8_t*>(job.boxes);
    emulate(job, {{}, {{boxes, boxes + job.count * sizeof(Box)}}}, nullptr);
  }

 private:
  template <class FamilyJob>
  void emulate(const FamilyJob& job, emulator::Memory memory, uint8_t* scratch) const {
    memory.readable.insert(memory.readable.end(), uploads_.begin(), uploads_.end());
    emulator::run(memory, [&] { TORCH_CHECK(cuda::run(job, {nullptr, scratch}) == cudaSuccess); });
  }

  static std::vector<emulator::Region> regions(const Images& images, int count) {
    std::vector<emulator::Region> found;
    for (int i = 0; i < count; ++i) {
      if (i == 0 || images[i].begin != found.back().begin || images[i].end != found.back().end)
        found.push_back({images[i].begin, images[i].end});
    }
    return found;
  }

  mutable std::vector<emulator::Region> uploads_;
};

std::vector<int64_t> take_counts() {
  const emulator::Counts counts = emulator::take_counts();
  return {counts.launches, counts.sectors_read, counts.sectors_written, counts.bytes_in_chunks,
          counts.bytes_accessed};
}

at::Tensor embed(const at::Tensor& host) {
  const at::Tensor copy = at::empty(host.sizes(), host.options());
  auto* to = static_cast<uint8_t*>(copy.mutable_data_ptr());
  emulator::run({{}, {{to, to + copy.nbytes()}}},
                [&] { cuda::embed(host.const_data_ptr(), host.nbytes(), to, nullptr); });
  return copy;
}

at::Tensor reverse_words(const at::Tensor& words, const std::string& fault) {
  const at::Tensor result = at::empty(words.sizes(), words.options());
  const auto* in = static_cast<const uint8_t*>(words.const_data_ptr());
  auto* out = static_cast<uint8_t*>(result.mutable_data_ptr());
  emulator::run({{{in, in + words.nbytes()}}, {{out, out + words.nbytes()}}},
                [&] { cuda::reverse_words(fault, in, out); });
  return result;
}

void probe(const at::Tensor& words, const at::Tensor& result) {
  const auto* in = static_cast<const uint8_t*>(words.const_data_ptr());
  auto* out = static_cast<uint8_t*>(result.mutable_data_ptr());
  emulator::run({{{in, in + words.nbytes()}}, {{out, out + result.nbytes()}}},
                [&] { cuda::probed::probe(in, out); });
}

}  // namespace

TORCH_LIBRARY(tvcuda_emulated, library) {
  define_families(library);
  library.def("take_counts", take_counts);
  library.def("swap_card", [](int64_t multiprocessors, int64_t shared_bytes) {
    const auto before = std::exchange(emulator::card(), {int(multiprocessors), int(shared_bytes)});
    return std::vector<int64_t>{before.multiprocessors, before.shared_bytes};
  });
  library.def("divert", [](int64_t executor) {
    return reinterpret_cast<int64_t>(
        emulator::divert(reinterpret_cast<emulator::Executor>(executor)));
  });
  library.def("probe", probe);
  library.def("embed", embed);
  library.def("reverse_words", reverse_words);
}

TORCH_LIBRARY_IMPL(tvcuda_emulated, CPU, library) { implement_families<EmulatedBackend>(library); }

}  // namespace tvcuda::binding
