// torch.ops.tvcuda_idle: the family operators with all of their binding, and no kernel behind it.
#include "binding/families.h"

namespace tvcuda::binding {

struct IdleBackend {
  explicit IdleBackend(at::Device) {}

  at::Device device() const { return at::kCPU; }
  at::Tensor upload(const at::Tensor& host) const { return host.clone(); }
  void run(const auto& job) const { asm volatile("" : : "r"(&job) : "memory"); }
};

TORCH_LIBRARY(tvcuda_idle, library) { define_families(library); }
TORCH_LIBRARY_IMPL(tvcuda_idle, CPU, library) { Families<IdleBackend>::implement(library); }

}  // namespace tvcuda::binding
