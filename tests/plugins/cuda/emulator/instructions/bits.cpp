// Logic, shifts, bit fields and byte permutations.
#include <algorithm>

#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

uint64_t low_bits(uint32_t count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

uint64_t shift_left(uint64_t value, uint32_t count) { return count < 64 ? value << count : 0; }

template <class Integer>
uint64_t shift_right(Integer value, uint32_t count) {
  if constexpr (std::is_signed_v<Integer>) {
    return int64_t{value} >> std::min(count, 63U);
  } else {
    return count < 64 ? uint64_t{value} >> count : 0;
  }
}

template <class Integer>
uint64_t extract_field(Integer value, uint8_t position, uint8_t length) {
  const uint64_t field = shift_right(value, position) & low_bits(length);
  const bool negative = std::is_signed_v<Integer> && length > 0 &&
                        (shift_right(value, position + length - 1) & 1) != 0;
  return negative ? field | ~low_bits(length) : field;
}

/// The position of the highest bit that differs from the sign, or -1.
template <class Integer>
int highest_bit(Integer value) {
  const auto bits = static_cast<uint64_t>(value);
  const bool negative = std::is_signed_v<Integer> && bits >> 63 != 0;
  return static_cast<int>(std::bit_width(negative ? ~bits : bits)) - 1;
}

template <class Integer>
Handler decode_typed_bits(Opcode& opcode) {
  using Unsigned = std::make_unsigned_t<Integer>;
  constexpr int kBits = 8 * sizeof(Integer);
  if (opcode.is("shr")) {
    return lanewise([](Integer a, uint32_t count) { return shift_right(a, count); });
  }
  if (opcode.is("bfe")) {
    return lanewise(
        [](Integer a, uint8_t at, uint8_t length) { return extract_field(a, at, length); });
  }
  if (opcode.is("popc")) {
    return lanewise([](Unsigned a) { return std::popcount(a); });
  }
  if (opcode.is("clz")) {
    return lanewise([](Unsigned a) { return std::countl_zero(a); });
  }
  if (opcode.is("cnot")) {
    return lanewise([](Unsigned a) { return a == 0; });
  }
  if (opcode.is("bfind") && opcode.take("shiftamt")) {
    return lanewise([](Integer a) { return highest_bit(a) < 0 ? -1 : kBits - 1 - highest_bit(a); });
  }
  if (opcode.is("bfind")) {
    return lanewise([](Integer a) { return highest_bit(a); });
  }
  if (opcode.is("brev")) {
    return lanewise([](uint64_t a) {
      uint64_t reversed = 0;
      for (int bit = 0; bit < kBits; ++bit) {
        reversed = reversed << 1 | (a >> bit & 1);
      }
      return reversed;
    });
  }
  return nullptr;
}

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  const auto choose = [](uint32_t selector, uint32_t one, uint32_t zero) {
    return (selector & one) | (~selector & zero);
  };
  const auto by_c = [&](int row) {
    return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1));
  };
  return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const auto byte = static_cast<int8_t>(bytes >> (selectors & 7) * 8);
    const bool spreads_sign = (selectors & 8) != 0;
    result |= uint32_t{static_cast<uint8_t>(spreads_sign ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

/// For the instructions that have `.clamp`, which is variant 1, and `.wrap`.
uint32_t bit_count(const Instruction& instruction, uint32_t count) {
  return instruction.variant == 1 ? std::min(count, 32U) : count % 32;
}

template <bool kLeft>
void funnel_shift(Warp& warp, const Instruction& instruction) {
  compute_lanes<3>(warp, instruction, [&](uint32_t low, uint64_t high, uint32_t amount) {
    const uint32_t count = bit_count(instruction, amount);
    return (high << 32 | low) >> (kLeft ? 32 - count : count);
  });
}

void make_mask(Warp& warp, const Instruction& instruction) {
  compute_lanes<2>(warp, instruction, [&](uint32_t position, uint32_t length) {
    return low_bits(bit_count(instruction, length)) << bit_count(instruction, position);
  });
}

void extend_field(Warp& warp, const Instruction& instruction) {
  compute_lanes<2>(warp, instruction, [&](uint64_t value, uint32_t length) {
    const Type field{instruction.types[0].kind,
                     static_cast<uint8_t>(bit_count(instruction, length))};
    return field.bits == 0 ? 0 : field.extend(value);
  });
}

}  // namespace

Handler decode_bits(Opcode& opcode) {
  if (opcode.is("and")) {
    return lanewise([](uint64_t a, uint64_t b) { return a & b; });
  }
  if (opcode.is("or")) {
    return lanewise([](uint64_t a, uint64_t b) { return a | b; });
  }
  if (opcode.is("xor")) {
    return lanewise([](uint64_t a, uint64_t b) { return a ^ b; });
  }
  if (opcode.is("not")) {
    return lanewise([](uint64_t a) { return ~a; });
  }
  if (opcode.is("shl")) {
    return lanewise([](uint64_t a, uint32_t count) { return shift_left(a, count); });
  }
  if (opcode.is("lop3")) {
    return lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
      return look_up_bits(a, b, c, table);
    });
  }
  if (opcode.is("prmt")) {
    return lanewise([](uint32_t a, uint32_t b, uint32_t c) { return permute_bytes(a, b, c); });
  }
  if (opcode.is("bfi")) {
    return lanewise([](uint64_t field, uint64_t base, uint8_t position, uint8_t length) {
      const uint64_t mask = shift_left(low_bits(length), position);
      return (base & ~mask) | (shift_left(field, position) & mask);
    });
  }
  if (opcode.is({"shf", "bmsk", "szext"})) {
    opcode.instruction.variant = opcode.take_one_of({"wrap", "clamp"});
    if (opcode.is("shf")) {
      return opcode.take_one_of({"l", "r"}) == 0 ? funnel_shift<true> : funnel_shift<false>;
    }
    return opcode.is("bmsk") ? make_mask : extend_field;
  }
  return by_integer_type(opcode.type(),
                         [&](auto zero) { return decode_typed_bits<decltype(zero)>(opcode); });
}

}  // namespace tenon::emulator
