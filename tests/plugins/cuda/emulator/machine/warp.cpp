#include "machine/warp.hpp"

#include <algorithm>
#include <set>

namespace tenon::emulator {
namespace {

/// A turn ends after this many backward jumps, so that a warp that spins lets the others run.
constexpr int kLoopsPerTurn = 256;
/// After this many idle rounds, lanes that spin also give way to the other lanes of their warp.
constexpr uint64_t kPatientRounds = 64;

std::byte* within(std::byte* start, uint64_t size, uint64_t offset, uint64_t bytes,
                  const char* space) {
  if (offset > size || bytes > size - offset) [[unlikely]] {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: ", bytes, " bytes at offset ",
         static_cast<int64_t>(offset), " of ", size, " bytes of ", space);
  }
  return start + offset;
}

}  // namespace

Warp::Warp(Cluster& in_cluster, Cta& in_cta, uint32_t position, Register* registers)
    : cluster(in_cluster),
      cta(in_cta),
      index(position),
      module_(*cluster.launch.code),
      registers_(registers),
      constants_(module_.constants.data()),
      local_(size_t{kWarpSize} * module_.syntax.local_bytes) {
  const Launch& launch = cluster.launch;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    uint32_t thread = index * kWarpSize + lane;
    for (int axis = 0; axis < 3; ++axis) {
      write(kThreadIndex + axis)[lane] = thread % launch.cta[axis];
      write(kCtaSize + axis)[lane] = launch.cta[axis];
      write(kGridSize + axis)[lane] = launch.grid[axis];
      thread /= launch.cta[axis];
    }
    const LaneMask own = lane_bit(lane);
    write(kLaneIndex)[lane] = lane;
    write(kLaneBit)[lane] = own;
    write(kLanesBelow)[lane] = own - 1;
    write(kLanesUpTo)[lane] = (own - 1) | own;
    write(kLanesAbove)[lane] = ~((own - 1) | own);
    write(kLanesFrom)[lane] = ~(own - 1);
  }
  write(kWarpIndex).fill(index);
  write(kClusterRank).fill(cta.rank);
  write(kClusterSize).fill(launch.cluster_size);
  write(kClusterCount).fill(launch.grid[0] / launch.cluster_size);
  write(kDynamicSharedBytes).fill(launch.dynamic_shared_bytes);
}

void Warp::start() {
  const Launch& launch = cluster.launch;
  for (int axis = 0; axis < 3; ++axis) {
    write(kCtaIndex + axis).fill(cta.index[axis]);
  }
  write(kClusterIndex).fill(cta.index[0] / launch.cluster_size);
  const uint32_t threads = launch.thread_count() - index * kWarpSize;
  live = threads < kWarpSize ? lane_bit(static_cast<int>(threads)) - 1 : kAllLanes;
  entered = held = syncing = at_cluster = 0;
  counters_.fill(launch.kernel->first_statement);
  std::ranges::fill(local_, kUnwritten);
}

void Warp::take_turn() {
  sleeping_ = 0;
  loops_left_ = kLoopsPerTurn;
  try {
    while ((live & ~sleeping_) != 0 && loops_left_ > 0) {
      run_lowest_lanes();
    }
  } catch (const Fault& fault) {
    fail(fault.result, fault.message, ", in ", describe(counter));
  }
}

// They run until they part, or until they catch up with other lanes.
void Warp::run_lowest_lanes() {
  const LaneMask awake = live & ~sleeping_;
  uint32_t next_lowest = UINT32_MAX;
  counter = UINT32_MAX;
  for_lanes(awake, [&](int lane) { counter = std::min(counter, counters_[lane]); });
  running_ = 0;
  for_lanes(awake, [&](int lane) {
    if (counters_[lane] == counter) {
      running_ |= lane_bit(lane);
    } else {
      next_lowest = std::min(next_lowest, counters_[lane]);
    }
  });
  for (LaneMask together = running_; running_ == together && counter < next_lowest; ++counter) {
    const Instruction& instruction = module_.instructions[counter];
    if (instruction.convergence != Instruction::kNone && !converge(instruction)) {
      retry(running_);
      return;
    }
    active = running_;
    if (instruction.guard != kSink) {
      active &= lanes_where(instruction.guard, instruction.guard_negated);
    }
    if (active != 0) {
      instruction.run(*this, instruction);
    }
  }
  for_lanes(running_, [&](int lane) { counters_[lane] = counter; });
}

// Takes in the lanes that already wait here. True if no lane is missing any more.
bool Warp::converge(const Instruction& instruction) {
  for_lanes(sleeping_,
            [&](int lane) { running_ |= counters_[lane] == counter ? lane_bit(lane) : 0; });
  sleeping_ &= ~running_;
  if (running_ == live) {
    return true;
  }
  LaneMask callers = running_;
  if (instruction.guard != kSink) {
    callers &= lanes_where(instruction.guard, instruction.guard_negated);
  }
  LaneMask needed = 0;
  for_lanes(callers, [&](int lane) {
    const bool whole = instruction.convergence == Instruction::kWholeWarp;
    needed |= whole ? kAllLanes : read(instruction.operands.back())[lane];
  });
  return (needed & live & ~running_) == 0;
}

LaneMask Warp::lanes_where(Slot predicate, bool negated) const {
  const Register& values = read(predicate);
  LaneMask lanes = 0;
  for (int lane = kWarpSize - 1; lane >= 0; --lane) {
    lanes = lanes << 1 | (values[lane] & 1);
  }
  return negated ? ~lanes : lanes;
}

void Warp::jump(LaneMask lanes, uint32_t target) {
  for_lanes(lanes, [&](int lane) { counters_[lane] = target; });
  running_ &= ~lanes;
  if (target <= counter && --loops_left_ == 0 && cluster.idle_rounds > kPatientRounds) {
    sleeping_ |= lanes;
    loops_left_ = kLoopsPerTurn;
  }
}

void Warp::retry(LaneMask lanes) {
  for_lanes(lanes, [&](int lane) { counters_[lane] = counter; });
  running_ &= ~lanes;
  sleeping_ |= lanes;
}

void Warp::end(LaneMask lanes) {
  running_ &= ~lanes;
  live &= ~lanes;
  cta.live_warps -= live == 0 ? 1 : 0;
  cluster.note_progress();
}

std::byte* Warp::in_window(Space space, uint64_t address, uint64_t bytes, int lane) {
  if (space == Space::kGeneric) {
    const uint64_t window = address >> kWindowShift;
    space = window <= static_cast<uint64_t>(Space::kParameter) ? static_cast<Space>(window) : space;
    address -= window_of(space);
  }
  if (space == Space::kShared) {
    const uint32_t rank = static_cast<uint32_t>(address) >> kRankShift;
    if (rank > cluster.ctas.size() || (rank > 0 && cluster.ctas[rank - 1].live_warps == 0)) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: shared address 0x", std::hex, address,
           " is in no running CTA of the cluster");
    }
    std::vector<std::byte>& shared = (rank == 0 ? cta : cluster.ctas[rank - 1]).shared;
    return within(shared.data() + kFirstSharedAddress, shared.size() - kFirstSharedAddress,
                  address % (1U << kRankShift) - kFirstSharedAddress, bytes, "shared memory");
  }
  if (space == Space::kLocal) {
    const size_t frame = module_.syntax.local_bytes;
    return within(local_.data() + lane * frame, frame, address, bytes, "local memory");
  }
  if (space == Space::kParameter) {
    std::vector<std::byte>& parameters = cluster.launch.parameters;
    return within(parameters.data(), parameters.size(), address, bytes, "parameters");
  }
  return cluster.memory.at(address, bytes);
}

std::string Warp::describe(uint32_t instruction) const {
  std::ostringstream text;
  text << "warp " << index << " of CTA (" << cta.index[0] << ", " << cta.index[1] << ", "
       << cta.index[2] << "), at " << module_.quote(module_.instructions[instruction].line);
  return text.str();
}

std::string Warp::describe_wait() const {
  std::set<uint32_t> places;
  for_lanes(live, [&](int lane) { places.insert(counters_[lane]); });
  std::string text;
  for (const uint32_t place : places) {
    text += (text.empty() ? "" : "\n  ") + describe(place);
  }
  return text;
}

}  // namespace tenon::emulator
