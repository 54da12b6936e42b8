// The barriers of a warp, a CTA and a cluster. A lane that waits runs its instruction again in each
// turn. No barrier waits for threads that have ended, unless it is given a number of threads.
#include "instructions/barrier.hpp"

#include <utility>

#include "instructions/decode.hpp"

namespace tenon::emulator {
namespace {

constexpr uint32_t kWholeCta = 0;

/// Ends the barrier's phase if enough warps have arrived. A warp counts as 32 threads.
void release_if_complete(Cta& cta, Barrier& barrier, uint32_t threads) {
  const auto has_arrived = [&](const Warp& warp) {
    const LaneMask arrived = barrier.arrived[warp.index];
    return (warp.live & ~arrived) == 0 && (arrived != 0 || threads == kWholeCta);
  };
  uint32_t warps = 0;
  uint32_t lanes = 0;
  for (const Warp& warp : cta.warps) {
    warps += has_arrived(warp) ? 1 : 0;
  }
  if (threads == kWholeCta ? warps < cta.warps.size() : warps * kWarpSize < threads) {
    return;
  }
  for (const LaneMask arrived : barrier.arrived) {
    lanes += std::popcount(arrived);
  }
  for (Warp& warp : cta.warps) {
    if (has_arrived(warp)) {
      warp.held &= ~std::exchange(barrier.arrived[warp.index], 0);
      warp.barrier_votes = barrier.votes;
      warp.barrier_threads = lanes;
    }
  }
  barrier.votes = 0;
}

/// The active lanes that have not been at this instruction in an earlier turn.
LaneMask enter(Warp& warp) {
  const LaneMask arriving = warp.active & ~warp.entered;
  warp.entered |= arriving;
  if (arriving != 0) {
    warp.cluster.note_progress();
  }
  return arriving;
}

/// Returns the active lanes that go on.
LaneMask leave_unless(Warp& warp, LaneMask waiting) {
  const LaneMask leaving = warp.active & ~waiting;
  warp.entered &= ~leaving;
  warp.retry(warp.active & waiting);
  return leaving;
}

LaneMask arrive_and_wait(Warp& warp, Barrier& barrier, uint32_t threads, LaneMask in_favor = 0) {
  const LaneMask arriving = enter(warp);
  warp.held |= arriving;
  barrier.arrived[warp.index] |= arriving;
  barrier.votes += std::popcount(arriving & in_favor);
  if ((warp.active & warp.held) != 0) {
    release_if_complete(warp.cta, barrier, threads);
  }
  return leave_unless(warp, warp.held);
}

Barrier& named_barrier(Warp& warp, const Operand& operand) {
  const auto number = static_cast<uint32_t>(warp.uniform(operand));
  if (number >= Barrier::kNamed) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a CTA has no barrier ", number);
  }
  return warp.cta.barriers[number];
}

void sync_cta(Warp& warp, const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  arrive_and_wait(warp, named_barrier(warp, operands.at(0)),
                  operands.size() > 1 ? warp.uniform(operands[1]) : kWholeCta);
}

void arrive_at_cta(Warp& warp, const Instruction& instruction) {
  Barrier& barrier = named_barrier(warp, instruction.operands.at(0));
  barrier.arrived[warp.index] |= warp.active;
  warp.cluster.note_progress();
  release_if_complete(warp.cta, barrier, warp.uniform(instruction.operands.at(1)));
}

/// The variant chooses among `.popc`, `.and` and `.or`.
void reduce_over_cta(Warp& warp, const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const LaneMask leaving =
      arrive_and_wait(warp, named_barrier(warp, operands.at(1)),
                      operands.size() > 3 ? warp.uniform(operands[2]) : kWholeCta,
                      warp.lanes_where(operands.back().slot, operands.back().negated));
  const uint32_t votes = warp.barrier_votes;
  const std::array<uint32_t, 3> results{votes, votes == warp.barrier_threads, votes != 0};
  for_lanes(leaving,
            [&](int lane) { warp.write(operands[0])[lane] = results.at(instruction.variant); });
}

void sync_warp(Warp& warp, const Instruction& instruction) {
  warp.syncing |= enter(warp);
  for_lanes(warp.active & warp.syncing, [&](int lane) {
    const auto mask = static_cast<LaneMask>(warp.read(instruction.operands.at(0))[lane]);
    if ((mask & warp.live & ~warp.syncing) == 0) {
      warp.syncing &= ~mask;
    }
  });
  leave_unless(warp, warp.syncing);
}

void arrive_at_cluster(Warp& warp, const Instruction& /*instruction*/) {
  warp.at_cluster |= warp.active;
  warp.cluster.note_progress();
}

void wait_for_cluster(Warp& warp, const Instruction& /*instruction*/) {
  if ((warp.active & warp.at_cluster) == 0) {
    return;
  }
  for (const Cta& cta : warp.cluster.ctas) {
    for (const Warp& other : cta.warps) {
      if ((other.live & ~other.at_cluster) != 0) {
        warp.retry(warp.active);
        return;
      }
    }
  }
  for (Cta& cta : warp.cluster.ctas) {
    for (Warp& other : cta.warps) {
      other.at_cluster = 0;
    }
  }
}

}  // namespace

void sync_warpgroup(Warp& warp, const Instruction& /*instruction*/) {
  constexpr uint32_t kWarps = 4;
  arrive_and_wait(warp, warp.cta.barriers.at(Barrier::kNamed + warp.index / kWarps),
                  kWarps * kWarpSize);
}

Handler decode_barrier(Opcode& opcode) {
  if (!opcode.is({"bar", "barrier"})) {
    return nullptr;
  }
  opcode.take("aligned");
  if (opcode.take("cluster")) {
    opcode.take_memory_hints();
    return opcode.take_one_of({"arrive", "wait"}) == 0 ? arrive_at_cluster : wait_for_cluster;
  }
  opcode.take("cta");
  if (opcode.take("sync")) {
    return opcode.take("warp") ? sync_warp : sync_cta;
  }
  if (opcode.take("red")) {
    opcode.instruction.variant = opcode.take_one_of({"popc", "and", "or"});
    return reduce_over_cta;
  }
  return opcode.take("arrive") ? arrive_at_cta : nullptr;
}

}  // namespace tenon::emulator
