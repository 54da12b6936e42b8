// Atomics. One lane runs at a time, so each is a load and a store.
#include "instructions/reduction.hpp"

#include <cstring>

#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

uint64_t add_floats(Type type, uint64_t a, uint64_t b) {
  uint64_t sums = 0;
  for (int shift = 0; shift < type.count * type.bits; shift += type.bits) {
    sums |= narrow(widen(a >> shift, type) + widen(b >> shift, type), type, Rounding::kNearestEven)
            << shift;
  }
  return sums;
}

/// Replaces each lane's value in memory with `update(old, lane)`. `atom` also returns the old one.
template <class Update>
void update_memory(Warp& warp, const Instruction& instruction, bool returns, Update update) {
  const int bytes = instruction.types[0].bytes();
  for_lanes(warp.active, [&](int lane) {
    const uint64_t address = warp.address(instruction.operands[returns ? 1 : 0], lane);
    std::byte* place = warp.at(instruction.space, address, bytes, bytes, lane);
    uint64_t old = 0;
    std::memcpy(&old, place, bytes);
    const uint64_t updated = update(old, lane);
    if (std::memcmp(place, &updated, bytes) != 0) {
      std::memcpy(place, &updated, bytes);
      warp.cluster.note_progress();
    }
    if (returns) {
      warp.write(instruction.operands[0])[lane] = old;
    }
  });
}

template <bool kReturns>
void reduce_in_memory(Warp& warp, const Instruction& instruction) {
  const Register& operand = warp.read(instruction.operands.at(kReturns ? 2 : 1));
  update_memory(warp, instruction, kReturns, [&](uint64_t old, int lane) {
    return reduce(static_cast<Reduction>(instruction.variant), instruction.types[0], old,
                  operand[lane]);
  });
}

void compare_and_swap(Warp& warp, const Instruction& instruction) {
  const Register& expected = warp.read(instruction.operands.at(2));
  const Register& desired = warp.read(instruction.operands.at(3));
  update_memory(warp, instruction, true, [&](uint64_t old, int lane) {
    return old == (expected[lane] & instruction.types[0].mask()) ? desired[lane] : old;
  });
}

}  // namespace

uint64_t reduce(Reduction reduction, Type type, uint64_t old, uint64_t operand) {
  if (type.is_float()) {
    return add_floats(type, old, operand);
  }
  const uint64_t a = type.extend(old);
  const uint64_t b = type.extend(operand);
  const bool less = type.is_signed() ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
  switch (reduction) {
    case Reduction::kAdd:
      return a + b;
    case Reduction::kMin:
      return less ? a : b;
    case Reduction::kMax:
      return less ? b : a;
    case Reduction::kAnd:
      return a & b;
    case Reduction::kOr:
      return a | b;
    case Reduction::kXor:
      return a ^ b;
    case Reduction::kIncrement:
      return less ? a + 1 : 0;
    case Reduction::kDecrement:
      return a == 0 || a > b ? b : a - 1;
    default:
      return b;
  }
}

Handler decode_atomic(Opcode& opcode) {
  if (!opcode.is({"atom", "red"})) {
    return nullptr;
  }
  opcode.instruction.space = opcode.take_space();
  opcode.take_memory_hints();
  opcode.take("noftz");
  if (opcode.take("cas")) {
    return compare_and_swap;
  }
  const int reduction = take_reduction(opcode);
  if (reduction < 0 ||
      (opcode.type().is_float() && static_cast<Reduction>(reduction) != Reduction::kAdd)) {
    return nullptr;
  }
  opcode.instruction.variant = reduction;
  return opcode.is("atom") ? reduce_in_memory<true> : reduce_in_memory<false>;
}

}  // namespace tenon::emulator
