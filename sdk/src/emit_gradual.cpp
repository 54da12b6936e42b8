// The kernel IR for hardware that takes subnormal f32 values as zero.
#include <algorithm>

#include "emit_instruction.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

/// The others work on bits, or may be wrong by more than a subnormal anyway.
constexpr std::array<TenonOpcode, 17> kAffected{
    TENON_IR_FLOOR,  TENON_IR_CEIL,      TENON_IR_SQRT,    TENON_IR_RSQRT,    TENON_IR_POW,
    TENON_IR_NEGATE, TENON_IR_ABS,       TENON_IR_ADD,     TENON_IR_SUBTRACT, TENON_IR_MULTIPLY,
    TENON_IR_DIVIDE, TENON_IR_MINIMUM,   TENON_IR_MAXIMUM, TENON_IR_EQUAL,    TENON_IR_NOT_EQUAL,
    TENON_IR_LESS,   TENON_IR_LESS_EQUAL};

}  // namespace

std::string emit_gradual_operation(const Expression& expression, const Instruction& instruction,
                                   Dialect dialect, const SourceNames& names) {
  const auto [a, b, c, d] = instruction.operands;
  if (a >= 0 && expression.instructions[a].type == TENON_TYPE_F32) {
    if (instruction.opcode == TENON_IR_CAST && instruction.type == TENON_TYPE_BOOL) {
      return text("tn_gradual_not_equal(", names.prefix, a, ", 0.0f)");
    }
    if (std::ranges::count(kAffected, instruction.opcode) > 0) {
      const std::string value =
          text("tn_gradual_", opcode_info(instruction.opcode).name, "(", names.prefix, a,
               b >= 0 ? ", " + emit_operand(expression, instruction, 1, dialect, names) : "", ")");
      return instruction.opcode == TENON_IR_NEGATE ? emit_opaque(value, dialect) : value;
    }
  }
  return emit_operation(expression, instruction, dialect, names);
}

Emitted emit_gradual(const Expression& expression, Dialect dialect, const SourceNames& names) {
  Emitted emitted;
  for (size_t i = 0; i < expression.instructions.size(); ++i) {
    const Instruction& instruction = expression.instructions[i];
    emitted.statements +=
        text("const ", compute_type_name(instruction.type, dialect), " ", names.prefix, i, " = ",
             emit_gradual_operation(expression, instruction, dialect, names), ";\n");
  }
  for (const int32_t result : expression.results) {
    emitted.results.push_back(text(names.prefix, result));
  }
  return emitted;
}

}  // namespace tenon::sdk
