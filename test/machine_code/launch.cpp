// Runs blocks of a launch. native.py mirrors these structures and functions.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "warp.h"

namespace machine {

struct Bytes {
  const uint8_t* data;
  size_t size;
};

struct Parameter {
  uint32_t offset, size;
};

struct Image {
  Bytes instructions, parameters, banks[5], globals;
  int64_t registers;
};

struct Program {
  Image image;
  std::vector<Instruction> code;
  std::vector<Step> steps;
};

struct Tally {
  int64_t *issues, *passes;  // of each instruction, added to
  Timing timing;
};

struct Fault {
  int64_t instruction, block;
  char message[128];
};

namespace {

// Places in constant bank 0.
constexpr int kBlockSides = 0, kGridSides = 0xc, kWindows = 0x18, kStack = 0x28, kSharedSize = 0x2c;
constexpr int kParameterAddress = 0x198, kParameters = 0x210;

// An unknown instruction is a fault only if it runs.
Step decode(const Instruction& instruction) {
  try {
    Decoder in(instruction);
    const auto found = opcodes().find(in.name);
    require(found != opcodes().end(), "unknown opcode");
    const Step step = found->second(in);
    in.finish();
    return step;
  } catch (const std::runtime_error& error) {
    return [error](Warp&) { throw error; };
  }
}

std::vector<emulator::Region> merged(std::vector<emulator::Region> regions) {
  std::sort(regions.begin(), regions.end(), [](auto a, auto b) { return a.begin < b.begin; });
  std::vector<emulator::Region> apart;
  for (const emulator::Region region : regions) {
    if (!apart.empty() && region.begin < apart.back().end) {
      apart.back().end = std::max(apart.back().end, region.end);
    } else if (region.begin != region.end) {
      apart.push_back(region);
    }
  }
  return apart;
}

void fill_constants(Block& block, const Image& image, const emulator::Diverted& launch) {
  for (size_t i = 0; i < block.banks.size(); ++i)
    block.banks[i].assign(image.banks[i].data, image.banks[i].data + image.banks[i].size);
  std::vector<uint8_t>& bank = block.banks[0];
  bank.resize(std::max<size_t>(bank.size(), kParameters) + 16);
  const auto write = [&](int offset, auto value) { memcpy(&bank[offset], &value, sizeof value); };
  write(kBlockSides, std::array<uint32_t, 3>{uint32_t(launch.grid.threads), 1, 1});
  write(kGridSides, std::array<uint32_t, 3>{uint32_t(launch.grid.blocks), 1, 1});
  write(kWindows, std::array<uint32_t, 4>{0, kSharedWindow, 0, kLocalWindow});
  write(kStack, kStackBytes), write(kSharedSize, uint32_t(launch.grid.shared_bytes));
  write(kParameterAddress, &bank[kParameters]);
  const auto* places = reinterpret_cast<const Parameter*>(image.parameters.data);
  const char* stale = "the library's kernel takes other parameters than its source: rebuild it";
  require(launch.parameters.count * sizeof(Parameter) == image.parameters.size, stale);
  for (size_t i = 0; i < launch.parameters.count; ++i) {
    const emulator::Region value = launch.parameters.first[i];
    require(value.end - value.begin == places[i].size &&
                kParameters + places[i].offset + places[i].size <= bank.size(),
            stale);
    std::copy(value.begin, value.end, &bank[kParameters + places[i].offset]);
  }
}

void allow_memory(Block& block, const Image& image, const emulator::Diverted& launch) {
  block.writable = merged({launch.writable.first, launch.writable.first + launch.writable.count});
  std::vector<emulator::Region> readable = block.writable;
  readable.insert(readable.end(), launch.readable.first,
                  launch.readable.first + launch.readable.count);
  readable.push_back({&block.banks[0][kParameters], &block.banks[0].back() + 1});
  readable.push_back({image.globals.data, image.globals.data + image.globals.size});
  block.readable = merged(readable);
}

void start(Warp& w, Block& block, int registers, uint32_t index, uint32_t first_thread,
           uint32_t threads) {
  memset(w.registers, kPoison, std::min(registers, kFirstUniform) * sizeof(Words));
  memset(w.registers + kFirstUniform, kPoison, (kZero - kFirstUniform) * sizeof(Words));
  std::fill_n(w.predicates, 16, 0);
  w.predicates[kTrue] = w.predicates[kUniformTrue] = kAll;
  w.registers[ThreadX] = each([&](int i) { return first_thread + i; });
  w.registers[BlockX] = splat(index), w.registers[SharedWindow] = splat(kSharedWindow);
  w.registers[LaneId] = each([](uint32_t i) { return i; });
  w.registers[LowerLanes] = each([](int i) { return (1u << i) - 1; });
  w.block = &block;
  w.alive = lanes_where([&](int i) { return first_thread + i < threads; });
  w.paths = {{0, w.alive}};
  w.local.clear(), w.copies.clear(), w.groups = 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Program* load_program(const Image* image) {
  const auto* first = reinterpret_cast<const Instruction*>(image->instructions.data);
  auto* program = new Program{*image, {first, first + image->instructions.size / sizeof *first}};
  for (const Instruction& instruction : program->code)
    program->steps.push_back(decode(instruction));
  return program;
}

void free_program(Program* program) { delete program; }

// With `sm`, the blocks are also counted, and timed as one SM's share. Warps run in turn.
bool run_blocks(const Program* program, const emulator::Diverted* launch, int64_t first,
                int64_t count, const Sm* sm, Tally* tally, Fault* fault) {
  int current = -1;
  try {
    Block block;
    fill_constants(block, program->image, *launch);
    allow_memory(block, program->image, *launch);
    std::vector<Warp> warps((launch->grid.threads + kLanes - 1) / kLanes);
    static Trace trace;  // keeps its memory from window to window
    trace.sectors.clear(), trace.warps.resize(sm ? count * warps.size() : 0);
    for (auto& events : trace.warps) events.clear();
    block.trace = sm ? &trace : nullptr;
    for (int64_t i = 0; i < count; ++i) {
      fault->block = first + i;
      block.shared.assign(kReservedShared + launch->grid.shared_bytes, kPoison);
      for (size_t w = 0; w < warps.size(); ++w)
        start(warps[w], block, program->image.registers, first + i, w * kLanes,
              launch->grid.threads);
      for (bool goes_on = true; std::exchange(goes_on, false);) {
        for (size_t w = 0; w < warps.size(); ++w)
          goes_on |= warps[w].run(program->code, program->steps,
                                  sm ? &trace.warps[i * warps.size() + w] : nullptr, current);
      }
    }
    if (!sm) return true;
    for (const auto& events : trace.warps) {
      for (const Event& event : events)
        ++tally->issues[event.op], tally->passes[event.op] += event.passes;
    }
    tally->timing = simulate(*sm, trace, warps.size());
    return true;
  } catch (const std::exception& error) {
    fault->instruction = current;
    snprintf(fault->message, sizeof fault->message, "%s", error.what());
    return false;
  }
}
}
#pragma GCC visibility pop

}  // namespace machine
