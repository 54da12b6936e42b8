#include "tenon/sdk/emit.hpp"

#include <algorithm>
#include <cmath>

#include "dialects.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

/// What flushing subnormals changes. The others work on bits, or may be wrong by more than a
/// subnormal anyway.
constexpr std::array<TenonOpcode, 17> kGradual{
    TENON_IR_FLOOR,  TENON_IR_CEIL,      TENON_IR_SQRT,    TENON_IR_RSQRT,    TENON_IR_POW,
    TENON_IR_NEGATE, TENON_IR_ABS,       TENON_IR_ADD,     TENON_IR_SUBTRACT, TENON_IR_MULTIPLY,
    TENON_IR_DIVIDE, TENON_IR_MINIMUM,   TENON_IR_MAXIMUM, TENON_IR_EQUAL,    TENON_IR_NOT_EQUAL,
    TENON_IR_LESS,   TENON_IR_LESS_EQUAL};

/// The magnitude of an instruction that is a constant from 2^-24 to 2^24, and else 0.
double moderate_constant(const Expression& expression, int32_t number) {
  if (number < 0 || expression.instructions[number].opcode != TENON_IR_CONSTANT) {
    return 0;
  }
  const double size = std::fabs(Scalar{expression.instructions[number].immediate}.real());
  return size >= 0x1p-24 && size <= 0x1p24 ? size : 0;
}

/// Whether it is a function that lies within 1, and perhaps a moderate constant more.
bool is_gate(const Expression& expression, int32_t number) {
  const Instruction& own = expression.instructions[number];
  const bool shifted =
      own.opcode == TENON_IR_ADD && moderate_constant(expression, own.operands[1]) > 0;
  const TenonOpcode opcode = shifted ? expression.instructions[own.operands[0]].opcode : own.opcode;
  return opcode == TENON_IR_ERF || opcode == TENON_IR_SIGMOID;
}

/// How much an error in an operand may grow until it is rounded to f16, if one in the result grows
/// by `gain`.
double gain_of_operands(const Expression& expression, const Instruction& instruction, double gain) {
  const double size = moderate_constant(expression, instruction.operands[1]);
  if (instruction.opcode == TENON_IR_MULTIPLY && is_gate(expression, instruction.operands[1])) {
    return gain * 0x1p25;
  }
  switch (instruction.opcode) {
    case TENON_IR_NARROW:
      return instruction.immediate == TENON_TYPE_F16 ? 1 : INFINITY;
    case TENON_IR_ERF:
    case TENON_IR_EXP:
    case TENON_IR_SIGMOID:
      return 1;  // they take a subnormal as zero anyway
    case TENON_IR_ADD:
    case TENON_IR_SUBTRACT:
      return size > 0 ? 1 : gain;
    case TENON_IR_MINIMUM:
    case TENON_IR_MAXIMUM:
      return gain;
    case TENON_IR_MULTIPLY:
    case TENON_IR_DIVIDE:
      return size > 0 ? gain * std::max(size, 1 / size) : INFINITY;
    default:
      return INFINITY;
  }
}

/// For each instruction, whether a result could show that it took a subnormal as zero.
std::vector<bool> shows_flushing(const Expression& expression) {
  constexpr double kHarmlessGain = 0x1p60;
  std::vector<double> gains(expression.instructions.size(), 1);
  for (const int32_t result : expression.results) {
    gains[result] = INFINITY;
  }
  std::vector<bool> shows(gains.size());
  for (size_t i = gains.size(); i-- > 0;) {
    const double gain = gain_of_operands(expression, expression.instructions[i], gains[i]);
    shows[i] = gain > kHarmlessGain;
    for (const int32_t operand : expression.instructions[i].operands) {
      if (operand >= 0) {
        gains[operand] = std::max(gains[operand], gain);
      }
    }
  }
  return shows;
}

/// A compiler must not see that a difference, a quotient or a comparison has a value on both sides.
std::string emit_operand(const Expression& expression, const Instruction& instruction, int number,
                         Dialect dialect, const SourceNames& names) {
  const int32_t operand = instruction.operands[number];
  const std::string name = text(names.prefix, operand);
  const bool cancels = instruction.opcode == TENON_IR_SUBTRACT ||
                       instruction.opcode == TENON_IR_DIVIDE ||
                       opcode_info(instruction.opcode).signature == Signature::Comparison;
  return cancels && number == 1 && expression.instructions[operand].type == TENON_TYPE_F32
             ? emit_opaque(name, dialect)
             : name;
}

std::string quotient(const std::string& a, const std::string& b, Dialect dialect) {
  return dialect == Dialect::Cuda ? text("tn_divide_f32(", a, ", ", b, ")") : text(a, " / ", b);
}

std::string real_operation(TenonOpcode opcode, const std::string& a, const std::string& b,
                           Dialect dialect) {
  const OpcodeInfo& info = opcode_info(opcode);
  switch (opcode) {
    case TENON_IR_DIVIDE:
      return quotient(a, b, dialect);
    case TENON_IR_ROUND:
      return text("rintf(", a, ")");
    case TENON_IR_SIGMOID:
      return quotient("1.0f", text("(1.0f + expf(-", a, "))"), dialect);
    case TENON_IR_NEGATE:
      return text("-", a);
    case TENON_IR_ABS:
      return text("fabsf(", a, ")");
    case TENON_IR_POW:
      return text("powf(", a, ", ", b, ")");
    case TENON_IR_REMAINDER:
      return text("fmodf(", a, ", ", b, ")");
    case TENON_IR_MINIMUM:
    case TENON_IR_MAXIMUM:
      return text("tn_", info.name, "_f32(", a, ", ", b, ")");
    default:
      return info.operand_count == 1 ? text(info.name, "f(", a, ")") : text(a, info.infix, b);
  }
}

// Signed overflow is undefined in C, so whatever may wrap is done on unsigned values.
std::string integer_operation(const Instruction& instruction, const std::string& a,
                              const std::string& b, Dialect dialect) {
  const bool wide = instruction.type == TENON_TYPE_I64;
  const std::string left =
      emit_cast(wide ? spelling(dialect).u64 : spelling(dialect).u32, a, dialect);
  const std::string shift = text("(", b, wide ? " & 63)" : " & 31)");
  const auto wrapped = [&](const std::string& value) {
    return emit_cast(compute_type_name(instruction.type, dialect), value, dialect);
  };
  switch (instruction.opcode) {
    case TENON_IR_NEGATE:
      return wrapped(text("0 - ", left));
    case TENON_IR_ABS:
      return text(a, " < 0 ? ", wrapped(text("0 - ", left)), " : ", a);
    case TENON_IR_DIVIDE:
    case TENON_IR_REMAINDER:
      return text("tn_", opcode_info(instruction.opcode).name, "_", type_name(instruction.type),
                  "(", a, ", ", b, ")");
    case TENON_IR_MINIMUM:
      return text(a, " < ", b, " ? ", a, " : ", b);
    case TENON_IR_MAXIMUM:
      return text(a, " > ", b, " ? ", a, " : ", b);
    case TENON_IR_NOT:
      return text("~", a);
    case TENON_IR_SHIFT_LEFT:
      return wrapped(text(left, " << ", shift));
    case TENON_IR_SHIFT_RIGHT:
      return text(a, " >> ", shift);
    default:
      return wrapped(text(left, opcode_info(instruction.opcode).infix, b));
  }
}

std::string logical_operation(TenonOpcode opcode, const std::string& a, const std::string& b) {
  switch (opcode) {
    case TENON_IR_NOT:
      return text("!", a);
    case TENON_IR_AND:
      return text(a, " && ", b);
    case TENON_IR_OR:
      return text(a, " || ", b);
    case TENON_IR_EQUAL:
      return text(a, " == ", b);
    case TENON_IR_LESS:
      return text("!", a, " && ", b);
    case TENON_IR_LESS_EQUAL:
      return text("!", a, " || ", b);
    default:
      return text(a, " != ", b);
  }
}

std::string cast_operation(TenonType from, TenonType to, const std::string& a, Dialect dialect) {
  if (from == to) {
    return a;
  }
  if (to == TENON_TYPE_BOOL) {
    return text(a, " != 0");
  }
  if (from == TENON_TYPE_F32) {
    return text("tn_to_", type_name(to), "(", a, ")");
  }
  return emit_cast(compute_type_name(to, dialect), a, dialect);
}

std::string plain_operation(const Expression& expression, const Instruction& instruction,
                            Dialect dialect, const SourceNames& names) {
  const auto operand = [&](int number) {
    return emit_operand(expression, instruction, number, dialect, names);
  };
  const std::string a = operand(0);
  const std::string b = operand(1);
  const auto stored = static_cast<TenonType>(instruction.immediate);
  const int32_t first = instruction.operands[0];
  const TenonType from = first >= 0 ? expression.instructions[first].type : instruction.type;
  const OpcodeInfo& info = opcode_info(instruction.opcode);
  if (names.gradual && from == TENON_TYPE_F32) {
    if (instruction.opcode == TENON_IR_CAST && instruction.type == TENON_TYPE_BOOL) {
      return text("tn_gradual_not_equal(", a, ", 0.0f)");
    }
    if (std::ranges::count(kGradual, instruction.opcode) > 0) {
      return text("tn_gradual_", info.name, "(", a, info.operand_count == 2 ? ", " + b : "", ")");
    }
  }
  switch (instruction.opcode) {
    case TENON_IR_CONSTANT:
      return emit_constant(instruction.type, instruction.immediate, dialect);
    case TENON_IR_INPUT:
      return names.inputs.at(instruction.immediate);
    case TENON_IR_COORDINATE:
      return names.coordinates.at(instruction.immediate);
    case TENON_IR_SYMBOL:
      return names.symbols.at(instruction.immediate);
    case TENON_IR_BLOCK_LOAD: {
      const std::string bits = names.block_bits(a, static_cast<int>(type_bytes(stored)));
      return stored == TENON_TYPE_F32
                 ? text("tn_from_bits(", bits, ")")
                 : emit_widen(stored, emit_cast(storage_type_name(stored, dialect), bits, dialect),
                              dialect);
    }
    case TENON_IR_TABLE_LOAD:
      return names.table_word(a);
    case TENON_IR_CAST:
      return cast_operation(from, instruction.type, a, dialect);
    case TENON_IR_BITCAST:
      return instruction.type == TENON_TYPE_F32
                 ? text("tn_from_bits(", emit_cast(spelling(dialect).u32, a, dialect), ")")
                 : emit_cast("int", text("tn_to_bits(", a, ")"), dialect);
    case TENON_IR_NARROW:
      return emit_widen(stored, emit_narrow(stored, a, dialect), dialect);
    case TENON_IR_SELECT:
      return text(a, " ? ", b, " : ", operand(2));
    default:
      break;
  }
  if (from == TENON_TYPE_BOOL) {
    return logical_operation(instruction.opcode, a, b);
  }
  if (info.signature == Signature::Comparison) {
    return text(a, info.infix, b);
  }
  return instruction.type == TENON_TYPE_F32 ? real_operation(instruction.opcode, a, b, dialect)
                                            : integer_operation(instruction, a, b, dialect);
}

}  // namespace

std::string emit_opaque(const std::string& value, Dialect dialect) {
  return dialect == Dialect::Glsl ? text("tn_opaque(", value, ")") : value;
}

/// Any F32 that a compiler could know starts as a constant or as an integer.
std::string emit_operation(const Expression& expression, const Instruction& instruction,
                           Dialect dialect, const SourceNames& names) {
  const std::string value = plain_operation(expression, instruction, dialect, names);
  const TenonOpcode opcode = instruction.opcode;
  const bool foldable = opcode == TENON_IR_CONSTANT || opcode == TENON_IR_CAST ||
                        opcode == TENON_IR_BITCAST || opcode == TENON_IR_NEGATE;
  return foldable && instruction.type == TENON_TYPE_F32 ? emit_opaque(value, dialect) : value;
}

const char* language_of(Dialect dialect) { return spelling(dialect).language; }

std::string_view prelude(Dialect dialect) { return spelling(dialect).prelude; }

std::string emit_cast(std::string_view type, const std::string& value, Dialect dialect) {
  return dialect == Dialect::Glsl ? text(type, "(", value, ")") : text("(", type, ")(", value, ")");
}

std::string emit_constant(TenonType type, int64_t bits, Dialect dialect) {
  if (type == TENON_TYPE_BOOL) {
    return bits != 0 ? "true" : "false";
  }
  const std::string word = type == TENON_TYPE_I64
                               ? text(static_cast<uint64_t>(bits), spelling(dialect).u64_suffix)
                               : text(static_cast<uint32_t>(bits), "u");
  return type == TENON_TYPE_F32 ? text("tn_from_bits(", word, ")")
                                : emit_cast(compute_type_name(type, dialect), word, dialect);
}

Emitted emit(const Expression& expression, Dialect dialect, const SourceNames& names) {
  Emitted emitted;
  const std::vector<bool> shows = shows_flushing(expression);
  SourceNames own = names;
  for (size_t i = 0; i < expression.instructions.size(); ++i) {
    const Instruction& instruction = expression.instructions[i];
    own.gradual = names.gradual && shows[i];
    emitted.statements +=
        text("const ", compute_type_name(instruction.type, dialect), " ", names.prefix, i, " = ",
             emit_operation(expression, instruction, dialect, own), ";\n");
  }
  for (const int32_t result : expression.results) {
    emitted.results.push_back(text(names.prefix, result));
  }
  return emitted;
}

std::string_view compute_type_name(TenonType type, Dialect dialect) {
  return type == TENON_TYPE_BOOL ? "bool" : storage_type_name(compute_type(type), dialect);
}

std::string_view storage_type_name(TenonType type, Dialect dialect) {
  const Spelling& names = spelling(dialect);
  switch (type) {
    case TENON_TYPE_F32:
      return "float";
    case TENON_TYPE_F16:
    case TENON_TYPE_BF16:
      return names.u16;
    case TENON_TYPE_I8:
      return names.i8;
    case TENON_TYPE_I16:
      return names.i16;
    case TENON_TYPE_I32:
      return "int";
    case TENON_TYPE_I64:
      return names.i64;
    default:
      return names.u8;
  }
}

std::string emit_widen(TenonType type, const std::string& stored, Dialect dialect) {
  if (type == TENON_TYPE_BOOL) {
    return text("((", stored, ") != 0)");
  }
  if (compute_type(type) == TENON_TYPE_F32 && type != TENON_TYPE_F32) {
    return text("tn_widen_", type_name(type), "(", stored, ")");
  }
  return emit_cast(compute_type_name(type, dialect), stored, dialect);
}

std::string emit_narrow(TenonType type, const std::string& value, Dialect dialect) {
  const bool small_float = compute_type(type) == TENON_TYPE_F32 && type != TENON_TYPE_F32;
  return emit_cast(storage_type_name(type, dialect),
                   small_float ? text("tn_narrow_", type_name(type), "(", value, ")") : value,
                   dialect);
}

}  // namespace tenon::sdk
