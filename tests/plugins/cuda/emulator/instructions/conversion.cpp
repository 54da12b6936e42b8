// `cvt`. Its first type is the result's, and its second is the source's.
#include <algorithm>
#include <cmath>

#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

enum ConversionVariant : uint32_t { kToIntegral = 1, kStaysFinite = 2 };

__int128_t integer_value(uint64_t bits, Type type) {
  const uint64_t extended = type.extend(bits);
  return type.is_signed() ? __int128_t{static_cast<int64_t>(extended)} : __int128_t{extended};
}

uint64_t saturate_to(__int128_t value, Type type) {
  const __int128_t highest = type.is_signed() ? type.mask() >> 1 : type.mask();
  return static_cast<uint64_t>(
      std::clamp<__int128_t>(value, type.is_signed() ? -highest - 1 : 0, highest));
}

void integer_to_integer(Warp& warp, const Instruction& instruction) {
  const Type target = instruction.types[0];
  const Type source = instruction.types[1];
  if (instruction.saturates) {
    compute_lanes<1>(warp, instruction, [=](uint64_t bits) {
      return saturate_to(integer_value(bits, source), target);
    });
  } else {
    compute_lanes<1>(warp, instruction,
                     [=](uint64_t bits) { return target.extend(source.extend(bits)); });
  }
}

void integer_to_float(Warp& warp, const Instruction& instruction) {
  const Type target = instruction.types[0];
  const Type source = instruction.types[1];
  const HostRounding rounding(instruction.rounding);
  const auto convert = [&](auto integer) {
    if (target.kind == Type::kF32) {
      return to_bits(clamp_result(static_cast<float>(integer), instruction));
    }
    return narrow(clamp_result(static_cast<double>(integer), instruction), target,
                  instruction.rounding);
  };
  compute_lanes<1>(warp, instruction, [&](uint64_t bits) {
    const uint64_t value = source.extend(bits);
    return source.is_signed() ? convert(static_cast<int64_t>(value)) : convert(value);
  });
}

/// Rounds to an integral value in the host's mode, if the instruction asks for that.
double source_value(uint64_t bits, const Instruction& instruction) {
  const Type source = instruction.types[1];
  double value = widen(bits, source);
  if (instruction.flushes && source.kind == Type::kF32) {
    value = flush(value, source);
  }
  return (instruction.variant & kToIntegral) != 0 ? std::nearbyint(value) : value;
}

void float_to_integer(Warp& warp, const Instruction& instruction) {
  const Type target = instruction.types[0];
  const bool is_wide = target.bits == 64 || instruction.types[1].bits == 64;
  const uint64_t for_nan = is_wide ? target.extend(uint64_t{1} << (target.bits - 1)) : 0;
  const HostRounding rounding(instruction.rounding);
  compute_lanes<1>(warp, instruction, [&](uint64_t bits) {
    const double value = std::clamp(source_value(bits, instruction), -0x1p65, 0x1p65);
    return std::isnan(value) ? for_nan : saturate_to(static_cast<__int128_t>(value), target);
  });
}

uint64_t convert_element(uint64_t bits, const Instruction& instruction) {
  const Type target = instruction.types[0];
  double value = clamp_result(source_value(bits, instruction), instruction);
  if (instruction.flushes && target.kind == Type::kF32) {
    value = flush(value, target);
  }
  return narrow(value, target, instruction.rounding, (instruction.variant & kStaysFinite) != 0);
}

void float_to_float(Warp& warp, const Instruction& instruction) {
  const Type target = instruction.types[0];
  const Type source = instruction.types[1];
  const HostRounding rounding(instruction.rounding);
  const auto pair = [&](uint64_t high, uint64_t low) {
    return convert_element(high, instruction) << target.bits | convert_element(low, instruction);
  };
  if (target.count == 1) {
    compute_lanes<1>(warp, instruction,
                     [&](uint64_t bits) { return convert_element(bits, instruction); });
  } else if (source.count == 1) {
    compute_lanes<2>(warp, instruction, pair);
  } else {
    compute_lanes<1>(warp, instruction,
                     [&](uint64_t bits) { return pair(bits >> source.bits, bits); });
  }
}

}  // namespace

Handler decode_conversion(Opcode& opcode) {
  if (!opcode.is("cvt")) {
    return nullptr;
  }
  Instruction& instruction = opcode.instruction;
  opcode.take_float_modifiers();
  if (const int rounding = opcode.take_one_of({"rni", "rzi", "rmi", "rpi"}); rounding >= 0) {
    instruction.rounding = static_cast<Rounding>(rounding);
    instruction.variant = kToIntegral;
  }
  instruction.variant |= opcode.take("satfinite") * kStaysFinite;
  if (opcode.type(1).is_float()) {
    return opcode.type().is_float() ? float_to_float : float_to_integer;
  }
  return opcode.type().is_float() ? integer_to_float : integer_to_integer;
}

}  // namespace tenon::emulator
