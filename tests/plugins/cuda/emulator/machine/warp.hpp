// The state of a running cluster, of its CTAs and of their warps.
#pragma once

#include <bit>

#include "machine/launch.hpp"

namespace tenon::emulator {

template <class Visit>
void for_lanes(LaneMask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) {
    visit(std::countr_zero(lanes));
  }
}

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }

/// A generic address holds its space in the bits above those of any host address.
constexpr int kWindowShift = 56;
constexpr uint64_t window_of(Space space) {
  return space > Space::kGlobal ? static_cast<uint64_t>(space) << kWindowShift : 0;
}

/// From this bit on, a shared address holds 0 for the CTA's own memory, or else a rank plus 1.
constexpr int kRankShift = 24;
constexpr uint32_t shared_address_in(uint32_t rank, uint32_t address) {
  return (rank + 1) << kRankShift | address % (1U << kRankShift);
}

struct Barrier {
  static constexpr int kNamed = 16;
  static constexpr int kMostWarpgroups = 8;

  std::array<LaneMask, 32> arrived{};  // for each warp
  uint32_t votes = 0;                  // the true predicates of `bar.red`
};

struct Cta {
  Extent index{};
  uint32_t rank = 0;
  uint32_t live_warps = 0;
  std::vector<std::byte> shared;
  std::vector<Warp> warps;
  /// The named ones, then one for each warpgroup's `wgmma`.
  std::array<Barrier, Barrier::kNamed + Barrier::kMostWarpgroups> barriers;
};

struct Cluster {
  /// To be called for whatever another thread may be waiting for.
  void note_progress() { idle_rounds = 0; }

  Launch& launch;
  GlobalMemory& memory;
  std::vector<Cta> ctas;
  uint64_t idle_rounds = 0;
};

/// Each lane has its own program counter. The lanes with the lowest one run together, which brings
/// divergent lanes back together where their paths join.
class Warp {
 public:
  Warp(Cluster& in_cluster, Cta& in_cta, uint32_t position, Register* registers);

  /// Puts it at the kernel's first instruction, in its CTA's present place in the grid.
  void start();
  /// Runs until all lanes wait or have ended, or until it has looped for a while.
  void take_turn();
  std::string describe_wait() const;

  const Register& read(Slot slot) const { return slot < 0 ? constants_[~slot] : registers_[slot]; }
  const Register& read(const Operand& operand) const { return read(operand.slot); }
  Register& write(Slot slot) { return registers_[slot < 0 ? kSink : slot]; }
  Register& write(const Operand& operand) { return write(operand.slot); }
  /// The operand's value in the first active lane, for what must be the same in all.
  uint64_t uniform(const Operand& operand) const { return read(operand)[std::countr_zero(active)]; }
  /// The lanes in which a predicate is true.
  LaneMask lanes_where(Slot predicate, bool negated) const;

  uint64_t address(const Operand& operand, int lane) const {
    return read(operand)[lane] + operand.offset;
  }
  /// The bytes at an address, as that lane sees them. Throws if they are misaligned or out of
  /// bounds.
  std::byte* at(Space space, uint64_t address, uint64_t bytes, uint64_t alignment, int lane) {
    if ((address & (alignment - 1)) != 0) [[unlikely]] {
      fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: address 0x", std::hex, address, std::dec,
           " is no multiple of ", alignment);
    }
    return space == Space::kGlobal ? cluster.memory.at(address, bytes)
                                   : in_window(space, address, bytes, lane);
  }

  // A lane goes on to the next instruction, unless the handler calls one of these for it.
  void jump(LaneMask lanes, uint32_t target);
  /// The lanes run this instruction again in the warp's next turn.
  void retry(LaneMask lanes);
  void end(LaneMask lanes);

  Cluster& cluster;
  Cta& cta;
  const uint32_t index;
  uint32_t counter = 0;  // of the running instruction
  LaneMask active = 0;
  LaneMask live = 0;

  LaneMask entered = 0;     // have arrived at a barrier, and not yet left its instruction
  LaneMask held = 0;        // wait for a barrier of the CTA
  LaneMask syncing = 0;     // wait in `bar.warp.sync`
  LaneMask at_cluster = 0;  // have arrived in the cluster barrier's present phase
  uint32_t barrier_votes = 0;
  uint32_t barrier_threads = 0;

 private:
  std::byte* in_window(Space space, uint64_t address, uint64_t bytes, int lane);
  void run_lowest_lanes();
  bool converge(const Instruction& instruction);
  std::string describe(uint32_t instruction) const;

  const Module& module_;
  Register* registers_;
  const Register* constants_;
  std::vector<std::byte> local_;
  std::array<uint32_t, kWarpSize> counters_{};  // of the lanes outside `running_`
  LaneMask running_ = 0;
  LaneMask sleeping_ = 0;  // until the next turn
  int loops_left_ = 0;
};

}  // namespace tenon::emulator
