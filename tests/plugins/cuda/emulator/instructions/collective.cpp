// What the lanes of a warp compute together: shuffles, votes, matches and reductions.
#include "instructions/lanewise.hpp"
#include "instructions/reduction.hpp"

namespace tenon::emulator {
namespace {

/// The lanes that take part with this one.
LaneMask members(const Warp& warp, const Instruction& instruction, int lane) {
  const auto mask = static_cast<LaneMask>(warp.read(instruction.operands.back())[lane]);
  if ((mask & lane_bit(lane)) == 0) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane ", lane, " is not in its own member mask");
  }
  return mask & warp.active;
}

/// Writes `d`, and the `p` of `d|p`.
void write_pair(Warp& warp, const Operand& target, int lane, uint64_t value, bool predicate) {
  warp.write(target)[lane] = value;
  if (target.is_list) {
    warp.write(target.items[1])[lane] = predicate;
  }
}

enum ShuffleMode : uint32_t { kShuffleUp, kShuffleDown, kShuffleButterfly, kShuffleIndex };

void shuffle(Warp& warp, const Instruction& instruction) {
  const Register values = warp.read(instruction.operands[1]);
  for_lanes(warp.active, [&](int lane) {
    const auto step = static_cast<int>(warp.read(instruction.operands[2])[lane] % kWarpSize);
    const uint64_t bounds = warp.read(instruction.operands[3])[lane];
    const auto segment = static_cast<int>((bounds >> 8) % kWarpSize);
    const int limit = (lane & segment) | (static_cast<int>(bounds % kWarpSize) & ~segment);
    const std::array sources{lane - step, lane + step, lane ^ step,
                             (lane & segment) | (step & ~segment)};
    const int wanted = sources.at(instruction.variant);
    const bool in_range = instruction.variant == kShuffleUp ? wanted >= limit : wanted <= limit;
    const int source = in_range ? wanted : lane;
    // What a lane outside the shuffle gives is undefined, and so looks unwritten.
    const bool takes_part = (members(warp, instruction, lane) & lane_bit(source)) != 0;
    write_pair(warp, instruction.operands[0], lane, takes_part ? values[source] : UINT64_MAX,
               in_range);
  });
}

void vote(Warp& warp, const Instruction& instruction) {
  const Operand& predicate = instruction.operands[1];
  const LaneMask in_favor = warp.lanes_where(predicate.slot, predicate.negated);
  for_lanes(warp.active, [&](int lane) {
    const LaneMask voters = members(warp, instruction, lane);
    const LaneMask ballot = in_favor & voters;
    const std::array<uint32_t, 4> results{ballot == voters, ballot != 0,
                                          ballot == 0 || ballot == voters, ballot};
    warp.write(instruction.operands[0])[lane] = results.at(instruction.variant);
  });
}

template <bool kAll>
void match(Warp& warp, const Instruction& instruction) {
  const Register values = warp.read(instruction.operands[1]);
  for_lanes(warp.active, [&](int lane) {
    const LaneMask others = members(warp, instruction, lane);
    LaneMask equal = 0;
    for_lanes(others, [&](int other) {
      const bool same = ((values[other] ^ values[lane]) & instruction.types[0].mask()) == 0;
      equal |= same ? lane_bit(other) : 0;
    });
    write_pair(warp, instruction.operands[0], lane, kAll && equal != others ? 0 : equal,
               equal == others);
  });
}

void reduce_lanes(Warp& warp, const Instruction& instruction) {
  const Register values = warp.read(instruction.operands[1]);
  const auto reduction = static_cast<Reduction>(instruction.variant);
  for_lanes(warp.active, [&](int lane) {
    uint64_t result = values[lane];
    for_lanes(members(warp, instruction, lane) & ~lane_bit(lane), [&](int other) {
      result = reduce(reduction, instruction.types[0], result, values[other]);
    });
    warp.write(instruction.operands[0])[lane] = result;
  });
}

void elect(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    const int leader = std::countr_zero(members(warp, instruction, lane));
    write_pair(warp, instruction.operands[0], lane, leader, lane == leader);
  });
}

void active_mask(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active,
            [&](int lane) { warp.write(instruction.operands[0])[lane] = warp.active; });
}

}  // namespace

Handler decode_collective(Opcode& opcode) {
  if (opcode.is("activemask")) {
    return active_mask;
  }
  if (!opcode.is({"shfl", "vote", "match", "redux", "elect"}) || !opcode.take("sync")) {
    return nullptr;
  }
  opcode.instruction.convergence = Instruction::kMaskInLastOperand;
  const auto with_variant = [&](int variant, Handler handler) {
    opcode.instruction.variant = variant;
    return variant >= 0 ? handler : nullptr;
  };
  if (opcode.is("shfl")) {
    return with_variant(opcode.take_one_of({"up", "down", "bfly", "idx"}), shuffle);
  }
  if (opcode.is("vote")) {
    return with_variant(opcode.take_one_of({"all", "any", "uni", "ballot"}), vote);
  }
  if (opcode.is("match")) {
    return opcode.take_one_of({"all", "any"}) == 0 ? match<true> : match<false>;
  }
  return opcode.is("redux") ? with_variant(take_reduction(opcode), reduce_lanes) : elect;
}

}  // namespace tenon::emulator
