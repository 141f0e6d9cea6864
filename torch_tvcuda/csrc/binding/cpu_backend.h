// Chooses the instruction set, and spreads rows over torch's threads.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <pthread.h>
#include <sys/mman.h>

#include "../cpu/kernels.h"
#include "tensors.h"

namespace tvcuda::binding {

// Never wider than torch's own choice, so that ATEN_CPU_CAPABILITY governs both.
inline const cpu::Kernels& widest_kernels() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("bmi2")) return cpu::kPortable;
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512" && __builtin_cpu_supports("avx512vbmi") &&
      __builtin_cpu_supports("avx512vnni")) {
    return cpu::kAvx512;
  }
  if (capability == "AVX512" || capability == "AVX2") return cpu::kAvx2;
#endif
  return cpu::kPortable;
}

class CpuBackend {
 public:
  explicit CpuBackend(at::Device) {}

  at::Device device() const { return at::kCPU; }
  at::Tensor upload(const at::Tensor& host) const { return host; }

  template <class FamilyJob>
  void run(const FamilyJob& job) const {
    prefer_huge_pages(job.target[0].begin, job.target[0].end);
    const bool varies =
        job.ragged || job.modes.fields || int(job.programs.images_per_row) < job.count;
    spread(job, !varies && is_uniform(job),
           varies ? run_own<FamilyJob> : std::get<cpu::Kernel<FamilyJob>>(kernels()));
  }

  // Bands depend only on the size, so that the result does not depend on the threads.
  void run(const MeasureJob& batch) const {
    const int64_t row_bytes = int64_t(batch.width) * batch.channels * size_of(batch.source.dtype);
    const int band = clamp<int64_t>(2 * kBytesPerThread / row_bytes, 1, 8192),
              bands = divide_up(batch.height, band);
    const auto for_each = [&](int64_t count, int64_t bytes, auto work) {
      at::parallel_for(0, count, forked_ ? count : divide_up(kBytesPerThread, bytes),
                       [&](int64_t i, int64_t end) {
                         MeasureJob job = batch;
                         for (; i < end; ++i) work(job, i);
                       });
    };
    std::vector<Moments> partials(int64_t(batch.count) * bands * batch.channels);
    for_each(int64_t(batch.count) * bands, row_bytes * lesser(band, batch.height),
             [&](MeasureJob& job, int64_t i) {
               const int top = i % bands * band,
                         bottom = lesser(top + band, job.region(i / bands).height);
               job.partials = &partials[i * job.channels];
               if (top < bottom)
                 std::get<cpu::Kernel<MeasureJob>>(kernels())(job, i / bands, top, bottom);
             });
    for_each(batch.count, batch.channels * 256, [&](MeasureJob& job, int64_t image) {
      Moments* moments = &partials[image * bands * job.channels];
      for (int64_t i = job.channels; i < int64_t(bands) * job.channels; ++i)
        moments[i % job.channels].merge(moments[i]);
      job.report(image, moments, [](auto* to, auto value) { *to = value; });
    });
  }

  void run(const DrawJob& job) const {
    for (int i = 0; i < job.count; ++i) job.draw(i, [](int32_t* to, int value) { *to = value; });
  }

  // Faulting in a fresh result page by page takes several times as long as computing it.
  static void prefer_huge_pages(const uint8_t* from, const uint8_t* to) {
    constexpr uintptr_t kPage = 2 << 20;
    const uintptr_t first = round_up(uintptr_t(from), kPage), end = uintptr_t(to) / kPage * kPage;
    if (end >= first + 2 * kPage)
      madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
  }

  static const cpu::Kernels& kernels() {
    static const cpu::Kernels& chosen = widest_kernels();
    return chosen;
  }

  static bool is_forked() { return forked_; }

 private:
  // Below this many bytes, waking a thread and building its tables costs more than it saves.
  static constexpr int64_t kBytesPerThread = 512 * 1024;

  template <class FamilyJob>
  static constexpr bool kIsLight =
      std::is_same_v<FamilyJob, Job> || std::is_same_v<FamilyJob, ResampleJob> ||
      std::is_same_v<FamilyJob, PillowResampleJob> || std::is_same_v<FamilyJob, ReduceJob> ||
      std::is_same_v<FamilyJob, EraseJob>;

  // Narrows the job to one image's size, mode and steps, which the kernels take to be everyone's.
  template <class FamilyJob>
  static void run_own(const FamilyJob& batch, int image, int top, int bottom) {
    FamilyJob job = batch;
    job.height = job.target[image].height, job.width = job.target[image].width;
    bottom = lesser(bottom, job.height);
    if (top >= bottom || job.leaves(image)) return;

    bool skips = job.skips(image);
    Statistics statistics{};
    if constexpr (std::is_same_v<FamilyJob, ResampleJob>) {
      job.filter = job.filter_of(image), skips = false;
    } else if constexpr (std::is_same_v<FamilyJob, ReduceJob>) {
      statistics.kind = job.reduction = job.reduction_of(image);
      skips = job.reduction == Reduction::None;
    }

    const Program program = batch.program(image, statistics);
    c10::SmallVector<float, 64> steps;
    for (int i = 0; i < program.steps; ++i) {
      if (!program.idles(i, job.source.dtype))
        steps.append(program.from(i).row, program.from(i + 1).row);
    }
    job.programs = {{steps.data()}, uint32_t(job.count), int32_t(steps.size())};
    job.steps = steps.size() / greater(job.step_fields, 1);

    if (skips) return std::get<cpu::Kernel<Job>>(kernels())(job, image, top, bottom);
    std::get<cpu::Kernel<FamilyJob>>(kernels())(job, image, top, bottom);
  }

  // Whether a kernel can keep its tables from one image to the next, which for small ones is most
  // of the work.
  template <class FamilyJob>
  static bool is_uniform(const FamilyJob& job) {
    if (!std::is_same_v<FamilyJob, Job> && !std::is_same_v<FamilyJob, ResampleJob>) return false;
    return !job.source.descriptors.external && !job.target.descriptors.external &&
           int(job.fills.images_per_row) == job.count &&
           (!job.windows.fields || int(job.windows.images_per_row) == job.count);
  }

  // OpenMP hangs in the child of a process that has used it.
  static inline bool forked_ = false;
  static inline const int watches_forks_ = pthread_atfork(nullptr, nullptr, [] { forked_ = true; });

  template <class FamilyJob>
  static void spread(const FamilyJob& job, bool uniform, cpu::Kernel<FamilyJob> kernel) {
    const View source = job.source[0];
    const int64_t read = int64_t(source.height) * source.width * size_of(job.source.dtype);
    const int64_t row_bytes =
        job.channels * (read / job.height + job.width * size_of(job.target.dtype));
    const int64_t rows = int64_t(job.count) * job.height;
    // The other families take several times as long over a byte.
    const int64_t least = kBytesPerThread / (kIsLight<FamilyJob> ? 2 : 16);
    const int64_t threads = greater<int64_t>(rows / divide_up(least, row_bytes), 1);
    at::parallel_for(
        0, rows, forked_ ? rows : divide_up(rows, threads), [&](int64_t row, int64_t end) {
          while (row < end) {
            if (const int whole = (end - row) / job.height;
                uniform && whole > 1 && row % job.height == 0) {
              FamilyJob run = job;
              run.further_images = whole - 1;
              kernel(run, row / job.height, 0, job.height);
              row += int64_t(whole) * job.height;
              continue;
            }
            const int top = row % job.height, bottom = lesser<int64_t>(job.height, top + end - row);
            kernel(job, row / job.height, top, bottom);
            row += bottom - top;
          }
        });
  }
};

}  // namespace tvcuda::binding
