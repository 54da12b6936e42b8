// The operations of `atom`, `red` and `redux`.
#pragma once

#include "instructions/decode.hpp"

namespace tenon::emulator {

enum class Reduction : uint8_t {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement,
  kExchange
};

/// The number of the opcode's Reduction, or -1.
inline int take_reduction(Opcode& opcode) {
  return opcode.take_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch"});
}

uint64_t reduce(Reduction reduction, Type type, uint64_t old, uint64_t operand);

}  // namespace tenon::emulator
