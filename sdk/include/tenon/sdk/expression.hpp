// Expressions of the kernel IR, and a builder that reads like arithmetic.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "tenon/abi/ir.h"
#include "tenon/sdk/types.hpp"

namespace tenon::sdk {

struct Instruction {
  TenonOpcode opcode = 0;
  TenonType type = TENON_TYPE_NONE;
  std::array<int32_t, 4> operands{-1, -1, -1, -1};
  int64_t immediate = 0;

  bool operator==(const Instruction&) const = default;
};

/// How an opcode's operands relate to its result.
enum class Signature { Source, Conversion, Real, Numeric, Logical, Integer, Comparison, Select };

struct OpcodeInfo {
  std::string_view name;
  int operand_count;
  Signature signature;
  std::string_view infix{};  // C's operator for it, with its spaces
};

/// Declines an unknown opcode.
const OpcodeInfo& opcode_info(TenonOpcode opcode);

struct Expression {
  std::vector<Instruction> instructions;
  std::vector<int32_t> results;
  std::vector<int32_t> table{};

  /// One input of `type`'s compute type, passed through.
  static Expression identity(TenonType type) {
    return {{{.opcode = TENON_IR_INPUT, .type = compute_type(type)}}, {0}};
  }
  /// A copy that is not verified yet: that is part of validating its request.
  static Expression from_abi(const TenonExpression* expression);

  bool uses(TenonOpcode opcode) const {
    return std::ranges::find(instructions, opcode, &Instruction::opcode) != instructions.end();
  }
  TenonType result_type(size_t result) const { return instructions[results[result]].type; }
  bool operator==(const Expression&) const = default;
};

/// Throws an error that names the first instruction whose operands or types are wrong.
void verify(const Expression& expression);
/// The same for one instruction, whose operands are among `earlier`.
void verify(const Instruction& instruction, std::span<const Instruction> earlier);
std::string to_string(const Instruction& instruction);
std::string to_string(const Expression& expression);

class ExpressionBuilder;

/// The result of an instruction. Numbers beside it become constants of its type.
struct Term {
  ExpressionBuilder* builder = nullptr;
  int32_t index = -1;

  TenonType type() const;
  Term constant(double value) const;
};

class ExpressionBuilder {
 public:
  ExpressionBuilder() = default;
  ExpressionBuilder(const ExpressionBuilder&) = delete;
  ExpressionBuilder& operator=(const ExpressionBuilder&) = delete;
  virtual ~ExpressionBuilder() = default;

  /// `type` is the input's element type; the term has its compute type.
  Term input(int64_t number, TenonType type = TENON_TYPE_F32) {
    return make(TENON_IR_INPUT, compute_type(type), {}, number);
  }
  Term coordinate(int64_t axis) { return make(TENON_IR_COORDINATE, TENON_TYPE_I64, {}, axis); }
  Term symbol(int64_t number) { return make(TENON_IR_SYMBOL, TENON_TYPE_I64, {}, number); }
  Term real(float value) { return integer(Scalar::of(value).bits, TENON_TYPE_F32); }
  Term integer(int64_t value, TenonType type = TENON_TYPE_I32);
  Term block_load(TenonType type, Term byte_offset) {
    return make(TENON_IR_BLOCK_LOAD, compute_type(type), {byte_offset}, type);
  }
  Term table_load(Term index) { return make(TENON_IR_TABLE_LOAD, TENON_TYPE_I32, {index}); }

  /// As `add`, from the instruction's parts.
  Term make(TenonOpcode opcode, TenonType type, std::initializer_list<Term> operands = {},
            int64_t immediate = 0);
  /// Checks and appends an instruction, or finds an equal earlier one.
  virtual Term add(const Instruction& instruction);
  /// Appends another expression, with `inputs` in place of its own, and returns its results.
  std::vector<Term> splice(const Expression& expression, std::span<const Term> inputs);

  /// The expression of `results`, without the instructions that they do not need.
  Expression finish(const std::vector<Term>& results) const;
  const std::vector<Instruction>& instructions() const { return instructions_; }

 protected:
  Term append(const Instruction& instruction);

 private:
  std::vector<Instruction> instructions_;
};

inline Term apply(TenonOpcode opcode, Term a) { return a.builder->make(opcode, a.type(), {a}); }
Term apply(TenonOpcode opcode, Term a, Term b);
inline Term select(Term condition, Term if_true, Term if_false) {
  return condition.builder->make(TENON_IR_SELECT, if_true.type(), {condition, if_true, if_false});
}
inline Term cast(Term a, TenonType type) {
  return a.type() == type ? a : a.builder->make(TENON_IR_CAST, type, {a});
}
inline Term bitcast(Term a, TenonType type) { return a.builder->make(TENON_IR_BITCAST, type, {a}); }
inline Term narrow(Term a, TenonType type) {
  return a.type() == type ? a : a.builder->make(TENON_IR_NARROW, a.type(), {a}, type);
}

inline Term operator-(Term a) { return apply(TENON_IR_NEGATE, a); }
inline Term operator~(Term a) { return apply(TENON_IR_NOT, a); }

#define TENON_TERM_OPERATOR(name, opcode, first, second)                    \
  inline Term name(Term a, Term b) { return apply(opcode, first, second); } \
  inline Term name(Term a, double b) { return name(a, a.constant(b)); }     \
  inline Term name(double a, Term b) { return name(b.constant(a), b); }
TENON_TERM_OPERATOR(operator+, TENON_IR_ADD, a, b)
TENON_TERM_OPERATOR(operator-, TENON_IR_SUBTRACT, a, b)
TENON_TERM_OPERATOR(operator*, TENON_IR_MULTIPLY, a, b)
TENON_TERM_OPERATOR(operator/, TENON_IR_DIVIDE, a, b)
TENON_TERM_OPERATOR(operator%, TENON_IR_REMAINDER, a, b)
TENON_TERM_OPERATOR(operator&, TENON_IR_AND, a, b)
TENON_TERM_OPERATOR(operator|, TENON_IR_OR, a, b)
TENON_TERM_OPERATOR(operator^, TENON_IR_XOR, a, b)
TENON_TERM_OPERATOR(operator<<, TENON_IR_SHIFT_LEFT, a, b)
TENON_TERM_OPERATOR(operator>>, TENON_IR_SHIFT_RIGHT, a, b)
TENON_TERM_OPERATOR(operator<, TENON_IR_LESS, a, b)
TENON_TERM_OPERATOR(operator<=, TENON_IR_LESS_EQUAL, a, b)
TENON_TERM_OPERATOR(operator>, TENON_IR_LESS, b, a)
TENON_TERM_OPERATOR(operator>=, TENON_IR_LESS_EQUAL, b, a)
TENON_TERM_OPERATOR(equal, TENON_IR_EQUAL, a, b)
TENON_TERM_OPERATOR(not_equal, TENON_IR_NOT_EQUAL, a, b)
TENON_TERM_OPERATOR(minimum, TENON_IR_MINIMUM, a, b)
TENON_TERM_OPERATOR(maximum, TENON_IR_MAXIMUM, a, b)
#undef TENON_TERM_OPERATOR

}  // namespace tenon::sdk
