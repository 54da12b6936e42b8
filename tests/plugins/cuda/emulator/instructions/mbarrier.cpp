// Barriers in shared memory, which count arrivals and the bytes of asynchronous copies.
#include <cstring>

#include "instructions/barrier.hpp"
#include "instructions/decode.hpp"

namespace tenon::emulator {
namespace {

struct Mbarrier {
  uint64_t expected : 20;
  uint64_t pending : 20;
  int64_t pending_bytes : 22;
  uint64_t parity : 1;  // of the phase that is under way
  uint64_t unwritten : 1;
};
static_assert(sizeof(Mbarrier) == 8);

std::byte* mbarrier_place(Warp& warp, Space space, uint64_t address) {
  return warp.at(space, address, sizeof(Mbarrier), sizeof(Mbarrier), 0);
}

Mbarrier read_mbarrier(const std::byte* place) {
  Mbarrier barrier{};
  std::memcpy(&barrier, place, sizeof(barrier));
  if (barrier.unwritten != 0) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the mbarrier is not initialized");
  }
  return barrier;
}

/// Returns the parity of the phase in which the change was made.
uint64_t advance(Warp& warp, std::byte* place, uint32_t arrivals, int64_t more_bytes) {
  Mbarrier barrier = read_mbarrier(place);
  const uint64_t parity = barrier.parity;
  if (arrivals > barrier.pending) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the mbarrier gets more arrivals than it expects");
  }
  barrier.pending -= arrivals;
  barrier.pending_bytes += more_bytes;
  if (barrier.pending == 0 && barrier.pending_bytes == 0) {
    barrier.pending = barrier.expected;
    barrier.parity = parity ^ 1;
  }
  std::memcpy(place, &barrier, sizeof(barrier));
  warp.cluster.note_progress();
  return parity;
}

std::byte* mbarrier_of(Warp& warp, const Instruction& instruction, int operand, int lane) {
  return mbarrier_place(warp, instruction.space,
                        warp.address(instruction.operands.at(operand), lane));
}

void initialize_mbarrier(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    Mbarrier barrier{};
    barrier.expected = barrier.pending = warp.read(instruction.operands.at(1))[lane];
    std::memcpy(mbarrier_of(warp, instruction, 0, lane), &barrier, sizeof(barrier));
  });
}

void invalidate_mbarrier(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    std::fill_n(mbarrier_of(warp, instruction, 0, lane), sizeof(Mbarrier), kUnwritten);
  });
}

/// The state that it returns is the phase's parity, so both kinds of wait are the same.
template <bool kExpectsBytes>
void arrive_at_mbarrier(Warp& warp, const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  for_lanes(warp.active, [&](int lane) {
    const uint32_t count = operands.size() > 2 ? warp.read(operands[2])[lane] : 1;
    warp.write(operands[0])[lane] = advance(warp, mbarrier_of(warp, instruction, 1, lane),
                                            kExpectsBytes ? 1 : count, kExpectsBytes ? count : 0);
  });
}

template <int kSign>
void count_bytes(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    const uint32_t bytes = warp.read(instruction.operands.at(1))[lane];
    advance(warp, mbarrier_of(warp, instruction, 0, lane), 0, kSign * int64_t{bytes});
  });
}

/// `try_wait` may block for a time of the hardware's choice. Here it blocks until the phase ends.
template <bool kBlocks>
void wait_for_phase(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    const Mbarrier barrier = read_mbarrier(mbarrier_of(warp, instruction, 1, lane));
    const bool ended = barrier.parity != (warp.read(instruction.operands.at(2))[lane] & 1);
    if (kBlocks && !ended) {
      warp.retry(lane_bit(lane));
    } else {
      warp.write(instruction.operands[0])[lane] = ended;
    }
  });
}

}  // namespace

void complete_bytes(Warp& warp, uint64_t address, uint32_t bytes) {
  advance(warp, mbarrier_place(warp, Space::kShared, address), 0, -int64_t{bytes});
}

Handler decode_mbarrier(Opcode& opcode) {
  if (!opcode.is("mbarrier")) {
    return nullptr;
  }
  opcode.instruction.space = opcode.take_space();
  opcode.take_memory_hints();
  opcode.take("parity");
  if (opcode.take("arrive")) {
    return opcode.take("expect_tx") ? arrive_at_mbarrier<true> : arrive_at_mbarrier<false>;
  }
  constexpr std::array<Handler, 6> kHandlers{initialize_mbarrier,  invalidate_mbarrier,
                                             count_bytes<1>,       count_bytes<-1>,
                                             wait_for_phase<true>, wait_for_phase<false>};
  const int found =
      opcode.take_one_of({"init", "inval", "expect_tx", "complete_tx", "try_wait", "test_wait"});
  return found >= 0 ? kHandlers.at(found) : nullptr;
}

}  // namespace tenon::emulator
