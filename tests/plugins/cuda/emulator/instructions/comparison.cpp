// Comparisons and selections.
#include <cmath>

#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

/// A comparison's variant has a bit for each outcome that makes it true, and for how a third
/// operand joins in.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Joining : uint32_t { kJoinAnd = 16, kJoinOr = 32, kJoinXor = 64 };

template <class Number>
bool holds(Number a, Number b, uint32_t variant) {
  const uint32_t outcome = (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
  return ((outcome != 0 ? outcome : kUnordered) & variant) != 0;
}

/// The usual `setp`: one result from two operands.
template <class Number>
void compare_plainly(Warp& warp, const Instruction& instruction) {
  compute_lanes<2>(warp, instruction, [variant = instruction.variant](uint64_t a, uint64_t b) {
    return holds(from_bits<Number>(a), from_bits<Number>(b), variant);
  });
}

bool element_holds(const Warp& warp, const Instruction& instruction, Type type, int lane,
                   int element) {
  const uint64_t a = warp.read(instruction.operands[1])[lane] >> element * type.bits;
  const uint64_t b = warp.read(instruction.operands[2])[lane] >> element * type.bits;
  if (type.is_float()) {
    const auto value = [&](uint64_t bits) {
      return instruction.flushes ? flush(widen(bits, type), type) : widen(bits, type);
    };
    return holds(value(a), value(b), instruction.variant);
  }
  return type.is_signed() ? holds<int64_t>(type.extend(a), type.extend(b), instruction.variant)
                          : holds(type.extend(a), type.extend(b), instruction.variant);
}

bool join(const Warp& warp, const Instruction& instruction, int lane, bool result) {
  if (instruction.operands.size() < 4) {
    return result;
  }
  const Operand& third = instruction.operands[3];
  const bool other = from_bits<bool>(warp.read(third)[lane]) != third.negated;
  if ((instruction.variant & kJoinAnd) != 0) {
    return result && other;
  }
  return (instruction.variant & kJoinOr) != 0 ? result || other : result != other;
}

/// A second result is the first one's opposite or, for a pair, that of the upper elements.
void set_predicates(Warp& warp, const Instruction& instruction) {
  const Type type = instruction.types[0];
  const std::vector<Slot>& targets = instruction.operands[0].items;
  for_lanes(warp.active, [&](int lane) {
    const bool first = element_holds(warp, instruction, type, lane, 0);
    const bool second = type.count == 2 ? element_holds(warp, instruction, type, lane, 1) : !first;
    const std::array results{join(warp, instruction, lane, first),
                             join(warp, instruction, lane, second)};
    for (size_t i = 0; i < targets.size(); ++i) {
      warp.write(targets[i])[lane] = results.at(i);
    }
  });
}

void set_value(Warp& warp, const Instruction& instruction) {
  const Type target = instruction.types[0];
  const Type source = instruction.types[1];
  const int bits = target.bytes() * 8 / source.count;
  const uint64_t truth =
      target.is_float() ? narrow(1, target, Rounding::kNearestEven) : (uint64_t{1} << bits) - 1;
  for_lanes(warp.active, [&](int lane) {
    uint64_t result = 0;
    for (int element = 0; element < source.count; ++element) {
      const bool compared = element_holds(warp, instruction, source, lane, element);
      result |= join(warp, instruction, lane, compared) ? truth << element * bits : 0;
    }
    warp.write(instruction.operands[0])[lane] = result;
  });
}

/// `testp`. Its variant is the position of its modifier in the decoder's list.
template <class Number>
void classify(Warp& warp, const Instruction& instruction) {
  compute_lanes<1>(warp, instruction, [&](uint64_t bits) {
    const auto value = from_bits<Number>(bits);
    const bool subnormal = std::fpclassify(value) == FP_SUBNORMAL;
    const std::array answers{std::isfinite(value),
                             std::isinf(value),
                             !std::isnan(value),
                             std::isnan(value),
                             std::isfinite(value) && !subnormal,
                             subnormal};
    return answers.at(instruction.variant);
  });
}

Handler decode_set(Opcode& opcode) {
  Instruction& instruction = opcode.instruction;
  // In these lists, a modifier's position plus 1 is its set of outcomes.
  instruction.variant = 1 + opcode.take_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                                                "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (instruction.variant == 0) {
    instruction.variant = 1 + opcode.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"});
  }
  if (const int joining = opcode.take_one_of({"and", "or", "xor"}); joining >= 0) {
    instruction.variant |= kJoinAnd << joining;
  }
  instruction.flushes = opcode.take("ftz");
  if (opcode.is("set")) {
    return set_value;
  }
  if (opcode.operand_count() != 3 || instruction.operands[0].is_list || instruction.flushes) {
    return set_predicates;
  }
  if (opcode.type().is_float()) {
    return opcode.type().kind == Type::kF32 ? compare_plainly<float> : set_predicates;
  }
  return by_integer_type(opcode.type(),
                         [](auto zero) -> Handler { return compare_plainly<decltype(zero)>; });
}

}  // namespace

Handler decode_comparison(Opcode& opcode) {
  if (opcode.is({"setp", "set"})) {
    return decode_set(opcode);
  }
  if (opcode.is("selp")) {
    return lanewise([](uint64_t a, uint64_t b, bool first) { return first ? a : b; });
  }
  if (opcode.is("slct")) {
    return opcode.type(1).is_float()
               ? lanewise([](uint64_t a, uint64_t b, float c) { return c >= 0 ? a : b; })
               : lanewise([](uint64_t a, uint64_t b, int32_t c) { return c >= 0 ? a : b; });
  }
  if (opcode.is("testp")) {
    opcode.instruction.variant =
        opcode.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    return opcode.type().kind == Type::kF32 ? classify<float> : classify<double>;
  }
  return nullptr;
}

}  // namespace tenon::emulator
