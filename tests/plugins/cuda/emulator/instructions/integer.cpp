// Integer arithmetic. What wraps around is computed in 64 unsigned bits, whatever its type.
#include <algorithm>

#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

template <class Integer>
uint64_t high_product(Integer a, Integer b) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * static_cast<__uint128_t>(b) >>
                               8 * sizeof(Integer));
}

template <class Integer>
uint64_t wide_product(Integer a, Integer b) {
  return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
}

/// The host traps on a division by zero, and of the lowest integer by -1. A GPU does not.
template <class Integer>
uint64_t quotient(Integer a, Integer b) {
  if (b == 0) {
    return ~uint64_t{0};
  }
  return std::is_signed_v<Integer> && b == static_cast<Integer>(-1) ? -static_cast<uint64_t>(a)
                                                                    : a / b;
}

int64_t saturate_s32(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

template <class Integer>
Handler decode_product(Opcode& opcode) {
  const bool adds = opcode.is("mad");
  if (opcode.take("hi")) {
    return adds ? lanewise([](Integer a, Integer b, uint64_t c) { return high_product(a, b) + c; })
                : lanewise([](Integer a, Integer b) { return high_product(a, b); });
  }
  opcode.take_one_of({"lo", "wide"});
  return adds ? lanewise([](Integer a, Integer b, uint64_t c) { return wide_product(a, b) + c; })
              : lanewise([](Integer a, Integer b) { return wide_product(a, b); });
}

template <class Integer>
Handler decode_typed_integer(Opcode& opcode) {
  if (opcode.is({"mul", "mad"})) {
    return decode_product<Integer>(opcode);
  }
  if (opcode.is("div")) {
    return lanewise([](Integer a, Integer b) { return quotient(a, b); });
  }
  if (opcode.is("rem")) {
    return lanewise([](Integer a, Integer b) { return a - quotient(a, b) * b; });
  }
  if (opcode.is("min")) {
    return lanewise([](Integer a, Integer b) { return std::min(a, b); });
  }
  if (opcode.is("max")) {
    return lanewise([](Integer a, Integer b) { return std::max(a, b); });
  }
  if (opcode.is("abs")) {
    return lanewise([](Integer a) { return a > 0 ? a : -static_cast<uint64_t>(a); });
  }
  if (opcode.is("sad")) {
    return lanewise(
        [](Integer a, Integer b, uint64_t c) { return c + std::max(a, b) - std::min(a, b); });
  }
  return nullptr;
}

enum CarryVariant : uint32_t { kReadsCarry = 1, kWritesCarry = 2, kSubtracts = 4, kHighHalf = 8 };

/// add, sub and mad with `.cc`, and addc, subc and madc.
void add_with_carry(Warp& warp, const Instruction& instruction) {
  const Type type = instruction.types[0];
  const std::vector<Operand>& operands = instruction.operands;
  const auto has = [&](CarryVariant flag) { return (instruction.variant & flag) != 0; };
  for_lanes(warp.active, [&](int lane) {
    __uint128_t first = warp.read(operands[1])[lane];
    if (operands.size() == 4) {
      const auto factor = [&](int index) -> __uint128_t {
        const uint64_t value = type.extend(warp.read(operands[index])[lane]);
        return type.is_signed() ? __int128_t{static_cast<int64_t>(value)} : __int128_t{value};
      };
      first = factor(1) * factor(2) >> (has(kHighHalf) ? type.bits : 0);
    }
    first &= type.mask();
    const __uint128_t second = __uint128_t{warp.read(operands.back())[lane] & type.mask()} +
                               (has(kReadsCarry) ? warp.read(kCarry)[lane] : 0);
    const __uint128_t result = has(kSubtracts) ? first - second : first + second;
    warp.write(operands[0])[lane] = static_cast<uint64_t>(result);
    if (has(kWritesCarry)) {
      warp.write(kCarry)[lane] = static_cast<uint64_t>(result >> type.bits) & 1;
    }
  });
}

/// dp4a and dp2a. The variant is the first byte of `b` that is used.
template <int kCount>
void dot_product(Warp& warp, const Instruction& instruction) {
  const Type left{instruction.types[0].kind, 32 / kCount};
  const Type right{instruction.types[1].kind, 8};
  compute_lanes<3>(warp, instruction, [&](uint64_t a, uint64_t b, uint64_t sum) {
    for (int i = 0; i < kCount; ++i) {
      sum += left.extend(a >> i * left.bits) * right.extend(b >> (instruction.variant + i) * 8);
    }
    return sum;
  });
}

/// mul24 and mad24. The variant is the number of low bits that are dropped.
template <size_t kSources>
void product_of_24_bits(Warp& warp, const Instruction& instruction) {
  const Type factor{instruction.types[0].kind, 24};
  compute_lanes<kSources>(warp, instruction, [&](uint64_t a, uint64_t b, auto... addend) {
    return ((factor.extend(a) * factor.extend(b) >> instruction.variant) + ... + addend);
  });
}

}  // namespace

Handler decode_integer(Opcode& opcode) {
  if (opcode.type().is_float()) {
    return nullptr;
  }
  uint32_t& variant = opcode.instruction.variant;
  const bool reads_carry = opcode.is({"addc", "subc", "madc"});
  const bool writes_carry = (reads_carry || opcode.is({"add", "sub", "mad"})) && opcode.take("cc");
  if (reads_carry || writes_carry) {
    variant = reads_carry * kReadsCarry | writes_carry * kWritesCarry |
              opcode.is({"sub", "subc"}) * kSubtracts | opcode.take("hi") * kHighHalf;
    opcode.take("lo");
    return add_with_carry;
  }
  if (opcode.is("add")) {
    return opcode.take("sat")
               ? lanewise([](int32_t a, int32_t b) { return saturate_s32(int64_t{a} + b); })
               : lanewise([](uint64_t a, uint64_t b) { return a + b; });
  }
  if (opcode.is("sub")) {
    return opcode.take("sat")
               ? lanewise([](int32_t a, int32_t b) { return saturate_s32(int64_t{a} - b); })
               : lanewise([](uint64_t a, uint64_t b) { return a - b; });
  }
  if (opcode.is("neg")) {
    return lanewise([](uint64_t a) { return -a; });
  }
  if (opcode.is({"dp4a", "dp2a"})) {
    variant = opcode.take_one_of({"lo", "hi"}) == 1 ? 2 : 0;
    return opcode.is("dp4a") ? dot_product<4> : dot_product<2>;
  }
  if (opcode.is({"mul24", "mad24"})) {
    variant = opcode.take_one_of({"lo", "hi"}) == 1 ? 16 : 0;
    return opcode.is("mul24") ? product_of_24_bits<2> : product_of_24_bits<3>;
  }
  return by_integer_type(opcode.type(),
                         [&](auto zero) { return decode_typed_integer<decltype(zero)>(opcode); });
}

}  // namespace tenon::emulator
