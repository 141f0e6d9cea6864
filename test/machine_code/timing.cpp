// Replays warps' traces on a model of one SM. An estimate: it has never been calibrated on a GPU.
// Change it only for a documented fact about the hardware, or to fit a real measurement.
//
// It follows the compiler's stall counts and scoreboards, each pipe's rate, barriers, occupancy,
// and this SM's share of DRAM. It has no instruction-cache misses, register-bank conflicts, cache
// evictions or launch overhead, so it is optimistic.
#include "timing.h"

#include <algorithm>
#include <unordered_map>

namespace machine {
namespace {

enum Pipe { Fp32, Heavy, Alu, Xu, Lsu, Uniform, Control, Tensor, kPipes };
enum Role { Plain, Load, Store, AsyncLoad, AsyncWait, Barrier };
constexpr int kInterval[kPipes] = {1, 2, 2, 8, 2, 2, 1, 2};  // cycles between a scheduler's issues
constexpr int kL1 = 33, kL2 = 260, kDram = 560, kJump = 6, kBarrier = 20, kLsuQueue = 32;
constexpr int kSchedulers = 4;

struct Replay {
  const Event *at = nullptr, *end = nullptr;
  int64_t ready = 0, copied = 0, scoreboard[8] = {};
  bool waits = false;
};

struct Sector {
  int64_t ready, block;
};

class Model {
 public:
  Model(const Sm& sm, const Trace& trace, int warps)
      : sm_(sm),
        trace_(trace),
        warps_(warps),
        all_(sm.resident_blocks * warps),
        block_of_(sm.resident_blocks) {}

  Timing run() {
    for (;; ++now_) {
      if (has_news_ && !tend_blocks())
        return {std::max<int64_t>(now_, dram_), int64_t(cache_.size())};
      for (int scheduler = 0; scheduler < kSchedulers; ++scheduler) schedule(scheduler);
    }
  }

 private:
  // Starts blocks and opens barriers. Returns whether any block is left.
  bool tend_blocks() {
    bool busy = has_news_ = false;
    for (int slot = 0; slot < sm_.resident_blocks; ++slot) {
      Replay* own = &all_[slot * warps_];
      int alive = 0, waiting = 0;
      for (int w = 0; w < warps_; ++w) alive += own[w].at != own[w].end, waiting += own[w].waits;
      if (!alive && next_ * warps_ < trace_.warps.size()) {
        for (int w = 0; w < warps_; ++w) {
          const std::vector<Event>& events = trace_.warps[next_ * warps_ + w];
          own[w] = {events.data(), events.data() + events.size(), now_};
        }
        block_of_[slot] = next_++, alive = warps_;
      }
      for (int w = 0; waiting && waiting == alive && w < warps_; ++w)
        own[w].waits = false, own[w].ready = std::max(now_ + kBarrier, operands_ready(own[w]));
      busy |= alive > 0;
    }
    return busy;
  }

  // Stays with a warp for as long as it can issue.
  void schedule(int scheduler) {
    const int count = (all_.size() + kSchedulers - 1 - scheduler) / kSchedulers;
    for (int i = 0, turn = last_[scheduler]; i < count;
         ++i, turn = turn + 1 == count ? 0 : turn + 1) {
      const int index = turn * kSchedulers + scheduler;
      if (!can_issue(all_[index], scheduler)) continue;
      last_[scheduler] = turn;
      return issue(all_[index], scheduler, block_of_[index / warps_]);
    }
  }

  bool can_issue(const Replay& warp, int scheduler) const {
    if (warp.ready > now_ || warp.at == warp.end || warp.waits) return false;
    const Op& op = sm_.ops[warp.at->op];
    return free_at_[scheduler][op.pipe] <= now_ && (op.pipe != Lsu || lsu_ <= now_ + kLsuQueue);
  }

  void issue(Replay& warp, int scheduler, int64_t block) {
    const Event& event = *warp.at;
    const Op& op = sm_.ops[event.op];
    int64_t started = now_;
    if (op.pipe == Lsu) started = lsu_ = std::max(lsu_, now_) + event.passes;
    int64_t done = started + (event.lanes ? op.latency : 0);
    for (int s = 0; s < event.sectors; ++s) {
      const auto [found, is_new] = cache_.try_emplace(trace_.sectors[event.first_sector + s]);
      Sector& sector = found->second;
      if (is_new) {
        dram_ = std::max<double>(dram_, started) + 32 / sm_.dram_bytes_a_cycle;
        sector = {int64_t(dram_) + kDram, block};
      }
      if (op.kind == Store) continue;
      if (sector.block != block) sector = {std::max(sector.ready, started + kL2), block};
      done = std::max({done, sector.ready, started + kL1});
    }
    if (op.kind == AsyncLoad) warp.copied = std::max(warp.copied, done), done = started;
    int64_t &written = warp.scoreboard[op.control >> 5 & 7],
            &read = warp.scoreboard[op.control >> 8 & 7];
    written = std::max(written, done), read = std::max(read, started + 8);
    free_at_[scheduler][op.pipe] = now_ + kInterval[op.pipe];
    const bool jumps = ++warp.at != warp.end && warp.at->op != event.op + 1;
    warp.ready = now_ + std::max(op.control & 15, 1) + jumps * kJump;
    warp.waits = op.kind == Barrier && event.lanes;
    has_news_ |= warp.waits || warp.at == warp.end;
    warp.ready = std::max(warp.ready, operands_ready(warp));
  }

  // When the next instruction's scoreboards clear.
  int64_t operands_ready(const Replay& warp) const {
    if (warp.at == warp.end) return 0;
    const Op& op = sm_.ops[warp.at->op];
    int64_t ready = op.kind == AsyncWait ? warp.copied : 0;
    for (int b = 0; b < 6; ++b) {
      if (op.control >> (11 + b) & 1) ready = std::max(ready, warp.scoreboard[b]);
    }
    return ready;
  }

  const Sm& sm_;
  const Trace& trace_;
  const int warps_;
  std::vector<Replay> all_;
  std::vector<int64_t> block_of_;
  std::unordered_map<int64_t, Sector> cache_;
  int64_t now_ = 0, lsu_ = 0, free_at_[kSchedulers][kPipes] = {};
  double dram_ = 0;
  size_t next_ = 0;
  int last_[kSchedulers] = {};
  bool has_news_ = true;  // a warp has ended or come to a barrier
};

}  // namespace

Timing simulate(const Sm& sm, const Trace& trace, int warps_a_block) {
  return Model(sm, trace, warps_a_block).run();
}

}  // namespace machine
