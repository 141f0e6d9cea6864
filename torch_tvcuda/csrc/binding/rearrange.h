// Copies a strided tensor to contiguous memory, for drivers/lazy. Cutting an image into patches
// leaves short runs, for each of which torch's own copy takes longer than its bytes do.
#pragma once

#include "cpu_backend.h"

namespace tvcuda::binding {

class Rearrangement {
 public:
  // Strides are in bytes.
  Rearrangement(const int64_t* sizes, const int64_t* strides, int dims, int64_t element_bytes)
      : sizes_(sizes), strides_(strides), outer_dims_(dims), run_(element_bytes) {
    while (outer_dims_ > 0 && (sizes[outer_dims_ - 1] == 1 || strides[outer_dims_ - 1] == run_))
      run_ *= sizes[--outer_dims_];
    if (const int last = outer_dims_ - 1; run_ == 4 && last > 0 && sizes[last] == 3 &&
                                          strides[last - 1] == 4 && sizes[last - 1] % 4 == 0) {
      joins_planes_ = true, plane_ = strides[last], run_ = 12 * sizes[last - 1];
      outer_dims_ -= 2;
    }
    while (outer_dims_ > 0 && int64_t(offsets_.size()) * sizes[outer_dims_ - 1] <= kMostRuns) {
      const int64_t inner = offsets_.size(), dim = --outer_dims_;
      offsets_.resize(inner * sizes[dim]);
      for (size_t i = inner; i < offsets_.size(); ++i)
        offsets_[i] = offsets_[i - inner] + strides[dim];
    }
  }

  // Otherwise torch's copy is as good.
  bool has_short_runs() const {
    return (joins_planes_ || run_ <= kLongestRun) && offsets_.size() >= kFewestRuns;
  }

  void copy(const uint8_t* from, uint8_t* to) const {
    const int64_t groups = c10::multiply_integers(sizes_, sizes_ + outer_dims_);
    const int64_t bytes = run_ * offsets_.size();
    const int64_t grain = CpuBackend::is_forked() ? groups : divide_up(kBytesPerThread, bytes);
    const auto copy_group = joins_planes_ ? &Rearrangement::join_planes
                            : run_ >= 16  ? &Rearrangement::copy_runs<16>
                            : run_ >= 4   ? &Rearrangement::copy_runs<4>
                                          : &Rearrangement::copy_runs<1>;
    at::parallel_for(0, groups, grain, [&](int64_t group, int64_t end) {
      for (; group < end; ++group) {
        const uint8_t* first = from;
        for (int64_t dim = outer_dims_, rest = group; dim-- > 0; rest /= sizes_[dim])
          first += rest % sizes_[dim] * strides_[dim];
        (this->*copy_group)(first, to + group * bytes);
      }
    });
  }

 private:
  static constexpr int64_t kFewestRuns = 16, kMostRuns = 2048, kLongestRun = 256;
  static constexpr int64_t kBytesPerThread = 128 * 1024;

  // A run's last piece overlaps the one before.
  template <int kPiece>
  void copy_runs(const uint8_t* from, uint8_t* to) const {
    const int64_t last = run_ - kPiece;
    if (last == 0) {
      for (const int64_t offset : offsets_) memcpy(to, from + offset, kPiece), to += kPiece;
      return;
    }
    for (const int64_t offset : offsets_) {
      for (int64_t at = 0; at < last; at += kPiece) memcpy(to + at, from + offset + at, kPiece);
      memcpy(to + last, from + offset + last, kPiece);
      to += last + kPiece;
    }
  }

  // For patches that have their three channels last, four pixels at a time.
  void join_planes(const uint8_t* from, uint8_t* to) const {
    using Four = uint32_t __attribute__((vector_size(16)));
    const int64_t plane = plane_, bytes = run_ / 3;
    for (const int64_t offset : offsets_) {
      for (const uint8_t* in = from + offset, *end = in + bytes; in != end; in += sizeof(Four)) {
        Four r, g, b;
        memcpy(&r, in, sizeof r), memcpy(&g, in + plane, sizeof g),
            memcpy(&b, in + 2 * plane, sizeof b);
        const Four rg = __builtin_shuffle(r, g, Four{0, 2, 4, 6});
        const Four br = __builtin_shuffle(b, r, Four{0, 2, 5, 7});
        const Four gb = __builtin_shuffle(g, b, Four{1, 3, 5, 7});
        for (const Four each : {__builtin_shuffle(rg, br, Four{0, 2, 4, 6}),
                                __builtin_shuffle(gb, rg, Four{0, 2, 5, 7}),
                                __builtin_shuffle(br, gb, Four{1, 3, 5, 7})})
          memcpy(to, &each, sizeof each), to += sizeof each;
      }
    }
  }

  const int64_t *sizes_, *strides_;
  int outer_dims_;
  int64_t run_;                // of bytes that are adjacent in the source too
  bool joins_planes_ = false;  // if so, a run is a row of pixels from three planes
  int64_t plane_ = 0;
  std::vector<int64_t> offsets_{0};  // of the runs in the other inner dimensions
};

// Returns whether it has copied.
extern "C" C10_EXPORT bool tvcuda_rearrange(const uint8_t* from, uint8_t* to, const int64_t* sizes,
                                            const int64_t* strides, int dims, int element_bytes) {
  const Rearrangement rearrangement(sizes, strides, dims, element_bytes);
  if (rearrangement.has_short_runs()) rearrangement.copy(from, to);
  return rearrangement.has_short_runs();
}

}  // namespace tvcuda::binding
