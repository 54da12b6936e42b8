// What each opcode takes and gives: the verifier, and the printer of expressions.
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/expression.hpp"

namespace tenon::sdk {
namespace {

using enum Signature;

constexpr std::array<OpcodeInfo, 71> kOpcodes = [] {
  std::array<OpcodeInfo, 71> table{};
  table[TENON_IR_CONSTANT] = {"constant", 0, Source};
  table[TENON_IR_INPUT] = {"input", 0, Source};
  table[TENON_IR_COORDINATE] = {"coordinate", 0, Source};
  table[TENON_IR_SYMBOL] = {"symbol", 0, Source};
  table[TENON_IR_BLOCK_LOAD] = {"block_load", 1, Source};
  table[TENON_IR_TABLE_LOAD] = {"table_load", 1, Source};
  table[TENON_IR_CAST] = {"cast", 1, Conversion};
  table[TENON_IR_BITCAST] = {"bitcast", 1, Conversion};
  table[TENON_IR_NARROW] = {"narrow", 1, Conversion};
  table[TENON_IR_FLOOR] = {"floor", 1, Real};
  table[TENON_IR_CEIL] = {"ceil", 1, Real};
  table[TENON_IR_ROUND] = {"round", 1, Real};
  table[TENON_IR_SQRT] = {"sqrt", 1, Real};
  table[TENON_IR_RSQRT] = {"rsqrt", 1, Real};
  table[TENON_IR_EXP] = {"exp", 1, Real};
  table[TENON_IR_LOG] = {"log", 1, Real};
  table[TENON_IR_SIN] = {"sin", 1, Real};
  table[TENON_IR_COS] = {"cos", 1, Real};
  table[TENON_IR_TANH] = {"tanh", 1, Real};
  table[TENON_IR_ERF] = {"erf", 1, Real};
  table[TENON_IR_SIGMOID] = {"sigmoid", 1, Real};
  table[TENON_IR_POW] = {"pow", 2, Real};
  table[TENON_IR_NEGATE] = {"negate", 1, Numeric};
  table[TENON_IR_ABS] = {"abs", 1, Numeric};
  table[TENON_IR_ADD] = {"add", 2, Numeric, " + "};
  table[TENON_IR_SUBTRACT] = {"subtract", 2, Numeric, " - "};
  table[TENON_IR_MULTIPLY] = {"multiply", 2, Numeric, " * "};
  table[TENON_IR_DIVIDE] = {"divide", 2, Numeric, " / "};
  table[TENON_IR_REMAINDER] = {"remainder", 2, Numeric};
  table[TENON_IR_MINIMUM] = {"minimum", 2, Numeric};
  table[TENON_IR_MAXIMUM] = {"maximum", 2, Numeric};
  table[TENON_IR_NOT] = {"not", 1, Logical};
  table[TENON_IR_AND] = {"and", 2, Logical, " & "};
  table[TENON_IR_OR] = {"or", 2, Logical, " | "};
  table[TENON_IR_XOR] = {"xor", 2, Logical, " ^ "};
  table[TENON_IR_SHIFT_LEFT] = {"shift_left", 2, Integer};
  table[TENON_IR_SHIFT_RIGHT] = {"shift_right", 2, Integer};
  table[TENON_IR_EQUAL] = {"equal", 2, Comparison, " == "};
  table[TENON_IR_NOT_EQUAL] = {"not_equal", 2, Comparison, " != "};
  table[TENON_IR_LESS] = {"less", 2, Comparison, " < "};
  table[TENON_IR_LESS_EQUAL] = {"less_equal", 2, Comparison, " <= "};
  table[TENON_IR_SELECT] = {"select", 3, Select};
  return table;
}();

using OperandTypes = std::array<TenonType, 4>;

bool source_fits(const Instruction& instruction, const OperandTypes& types) {
  switch (instruction.opcode) {
    case TENON_IR_CONSTANT:
      return true;
    case TENON_IR_INPUT:
      return instruction.immediate >= 0;
    case TENON_IR_BLOCK_LOAD: {
      const TypeInfo& stored = type_info(static_cast<TenonType>(instruction.immediate));
      return types[0] == TENON_TYPE_I32 && stored.bits >= 8 && stored.bits <= 32 &&
             stored.compute_type == instruction.type;
    }
    case TENON_IR_TABLE_LOAD:
      return types[0] == TENON_TYPE_I32 && instruction.type == TENON_TYPE_I32;
    default:
      return instruction.type == TENON_TYPE_I64 && instruction.immediate >= 0;
  }
}

bool conversion_fits(const Instruction& instruction, TenonType from) {
  const TenonType to = instruction.type;
  if (instruction.opcode == TENON_IR_BITCAST) {
    return (from == TENON_TYPE_F32 && to == TENON_TYPE_I32) ||
           (from == TENON_TYPE_I32 && to == TENON_TYPE_F32);
  }
  if (instruction.opcode == TENON_IR_NARROW) {
    const TypeInfo& stored = type_info(static_cast<TenonType>(instruction.immediate));
    return from == to && stored.compute_type == to && !stored.scheme_only;
  }
  return true;
}

bool types_fit(const Instruction& instruction, const OpcodeInfo& info, const OperandTypes& types) {
  const TenonType result = instruction.type;
  const bool uniform = types[0] == result && (info.operand_count == 1 || types[1] == result);
  switch (info.signature) {
    case Source:
      return source_fits(instruction, types);
    case Conversion:
      return conversion_fits(instruction, types[0]);
    case Real:
      return uniform && is_real(result);
    case Numeric:
      return uniform && result != TENON_TYPE_BOOL;
    case Logical:
      return uniform && !is_real(result);
    case Integer:
      return uniform && is_index(result);
    case Comparison:
      return types[0] == types[1] && result == TENON_TYPE_BOOL;
    case Select:
      return types[0] == TENON_TYPE_BOOL && types[1] == result && types[2] == result;
  }
  return false;
}

}  // namespace

const OpcodeInfo& opcode_info(TenonOpcode opcode) {
  if (opcode >= kOpcodes.size() || kOpcodes[opcode].name.empty()) {
    decline("the instruction ", opcode, " is unknown");
  }
  return kOpcodes[opcode];
}

void verify(const Instruction& instruction, std::span<const Instruction> earlier) {
  const OpcodeInfo& info = opcode_info(instruction.opcode);
  const auto reject = [&](const std::string& cause) {
    fail(TENON_INVALID_ARGUMENT, "%", earlier.size(), " = ", to_string(instruction), ": ", cause);
  };
  OperandTypes types{};
  for (int i = 0; i < 4; ++i) {
    const int32_t operand = instruction.operands[i];
    if (i >= info.operand_count) {
      if (operand != -1) {
        reject(text("it takes ", info.operand_count, " operands"));
      }
    } else if (operand < 0 || static_cast<size_t>(operand) >= earlier.size()) {
      reject(text("operand ", i, " is no earlier instruction"));
    } else {
      types[i] = earlier[operand].type;
    }
  }
  if (instruction.type == TENON_TYPE_NONE || compute_type(instruction.type) != instruction.type) {
    reject("a result is bool, i32, i64, f32 or f64");
  }
  if (!types_fit(instruction, info, types)) {
    std::string names;
    for (int i = 0; i < info.operand_count; ++i) {
      names += text(i == 0 ? "" : ", ", type_name(types[i]));
    }
    reject(text(info.name, " does not give ", type_name(instruction.type), " from (", names, ")"));
  }
}

void verify(const Expression& expression) {
  const std::span<const Instruction> all = expression.instructions;
  for (size_t i = 0; i < all.size(); ++i) {
    verify(all[i], all.first(i));
  }
  for (const int32_t result : expression.results) {
    require(result >= 0 && static_cast<size_t>(result) < all.size(), "the expression's result %",
            result, " is no instruction");
  }
  require(!expression.table.empty() || !expression.uses(TENON_IR_TABLE_LOAD),
          "the expression loads from a table, and has none");
}

std::string to_string(const Expression& expression) {
  std::string lines;
  for (size_t i = 0; i < expression.instructions.size(); ++i) {
    lines += text("%", i, " = ", to_string(expression.instructions[i]), "; ");
  }
  lines += "give";
  for (const int32_t result : expression.results) {
    lines += text(" %", result);
  }
  for (const int32_t word : expression.table) {
    lines += text(" #", word);
  }
  return lines;
}

}  // namespace tenon::sdk
