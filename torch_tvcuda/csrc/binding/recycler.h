// Memory for large results on the CPU.
//
// malloc hands a block of 32 MB or more back to the system, which must then clear it again for the
// next batch. That can take as long as the pipeline, so the last two that were freed are kept. The
// system may still take their pages whenever it needs them.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <atomic>

#include "../core/job.h"

namespace tvcuda::binding {

class Recycler : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < kFewestBytes) return c10::GetCPUAllocator()->allocate(bytes);
    std::unique_ptr<Block> block = take(bytes);
    if (!block) block.reset(new Block{c10::GetCPUAllocator()->allocate(bytes), bytes});
    void* const memory = block->memory.get();
    return {memory, block.release(), keep, at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // It is never destroyed, since a tensor may outlive the statics.
  static Recycler* shared() {
    static Recycler* const one = new Recycler;
    return one;
  }

 private:
  static constexpr size_t kFewestBytes = 32 << 20, kPage = 2 << 20;

  struct Block {
    c10::DataPtr memory;
    size_t bytes;
  };

  // It takes no lock, which a fork could leave held.
  static std::unique_ptr<Block> take(size_t bytes) {
    for (std::atomic<Block*>& spare : spares_) {
      Block* const block = spare.exchange(nullptr);
      if (block && block->bytes == bytes) return std::unique_ptr<Block>(block);
      delete spare.exchange(block);
    }
    // A miss ages them, so that sizes which are no longer asked for do not stay.
    delete spares_[1].exchange(spares_[0].exchange(nullptr));
    return nullptr;
  }

  static void keep(void* freed) {
    Block* block = static_cast<Block*>(freed);
    const uintptr_t memory = uintptr_t(block->memory.get());
    const uintptr_t first = round_up(memory, kPage), end = (memory + block->bytes) / kPage * kPage;
    madvise(reinterpret_cast<void*>(first), end - first, MADV_FREE);
    for (std::atomic<Block*>& spare : spares_) {
      if (block) block = spare.exchange(block);
    }
    delete block;
  }

  static inline std::atomic<Block*> spares_[2];
};

inline at::Tensor empty_result(at::IntArrayRef shape, const at::TensorOptions& options) {
  if (!options.device().is_cpu()) return at::empty(shape, options);
  return at::detail::empty_generic(shape, Recycler::shared(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU),
                                   options.dtype().toScalarType(), std::nullopt);
}

}  // namespace tvcuda::binding
