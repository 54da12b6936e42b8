// Converts between doubles and the bits of PTX's float types.
#pragma once

#include <bit>

#include "machine/instruction.hpp"

namespace tenon::emulator {

/// The values of all codes of a float type of 8 or 16 bits.
const float* values_of(Type::Kind kind);

/// The value of the element in the low bits.
inline double widen(uint64_t bits, Type type) {
  switch (type.kind) {
    case Type::kF64:
      return std::bit_cast<double>(bits);
    case Type::kF32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Type::kTf32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits) & 0xffffe000);
    default:
      return values_of(type.kind)[bits & type.mask()];
  }
}

/// Rounds to one element. With `finite`, what is too large becomes the largest finite value.
uint64_t narrow(double value, Type type, Rounding rounding, bool finite = false);

/// Zero, with the value's sign, if it is subnormal in that type.
double flush(double value, Type type);

/// Applies the instruction's `.sat` and `.relu`.
template <class Number>
Number clamp_result(Number value, const Instruction& instruction) {
  if (instruction.saturates) {
    return value > 0 ? std::min<Number>(value, 1) : 0;
  }
  return instruction.rectifies && value <= 0 ? 0 : value;
}

/// Sets the host's rounding mode while it lives.
class HostRounding {
 public:
  explicit HostRounding(Rounding rounding);
  HostRounding(const HostRounding&) = delete;
  HostRounding& operator=(const HostRounding&) = delete;
  ~HostRounding();

 private:
  bool changed_;
};

}  // namespace tenon::emulator
