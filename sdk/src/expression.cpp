#include "tenon/sdk/expression.hpp"

#include <algorithm>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {

Expression Expression::from_abi(const TenonExpression* expression) {
  require(expression != nullptr, "an expression is missing");
  const TenonExpression source = read_sized(expression);
  Expression copy;
  for (const TenonInstruction& each :
       read_sized(source.instructions, source.instruction_count, source.instruction_stride)) {
    copy.instructions.push_back(
        {each.opcode, each.type, std::to_array(each.operands), each.immediate});
  }
  copy.results.assign(source.results, source.results + source.result_count);
  copy.table.assign(source.table, source.table + source.table_count);
  return copy;
}

TenonType Term::type() const { return builder->instructions()[index].type; }

Term Term::constant(double value) const {
  if (type() == TENON_TYPE_F64) {
    return builder->integer(Scalar::of_f64(value).bits, TENON_TYPE_F64);
  }
  return type() == TENON_TYPE_F32 ? builder->real(static_cast<float>(value))
                                  : builder->integer(static_cast<int64_t>(value), type());
}

Term ExpressionBuilder::integer(int64_t value, TenonType type) {
  const int64_t held = type == TENON_TYPE_I32 ? static_cast<int32_t>(value) : value;
  return make(TENON_IR_CONSTANT, type, {}, held);
}

Term ExpressionBuilder::make(TenonOpcode opcode, TenonType type,
                             std::initializer_list<Term> operands, int64_t immediate) {
  Instruction instruction{.opcode = opcode, .type = type, .immediate = immediate};
  std::ranges::transform(operands, instruction.operands.begin(), &Term::index);
  return add(instruction);
}

Term ExpressionBuilder::add(const Instruction& instruction) {
  const auto found = std::ranges::find(instructions_, instruction);
  if (found != instructions_.end()) {
    return {this, static_cast<int32_t>(found - instructions_.begin())};
  }
  verify(instruction, instructions_);
  return append(instruction);
}

Term ExpressionBuilder::append(const Instruction& instruction) {
  instructions_.push_back(instruction);
  return {this, static_cast<int32_t>(instructions_.size() - 1)};
}

std::vector<Term> ExpressionBuilder::splice(const Expression& expression,
                                            std::span<const Term> inputs) {
  std::vector<Term> terms;
  for (Instruction instruction : expression.instructions) {
    for (int32_t& operand : instruction.operands) {
      operand = operand < 0 ? operand : terms[operand].index;
    }
    terms.push_back(instruction.opcode == TENON_IR_INPUT ? inputs[instruction.immediate]
                                                         : add(instruction));
  }
  std::vector<Term> results;
  for (const int32_t result : expression.results) {
    results.push_back(terms[result]);
  }
  return results;
}

Expression ExpressionBuilder::finish(const std::vector<Term>& results) const {
  std::vector<bool> needed(instructions_.size());
  for (const Term result : results) {
    needed[result.index] = true;
  }
  for (size_t i = instructions_.size(); i-- > 0;) {
    for (const int32_t operand : instructions_[i].operands) {
      if (needed[i] && operand >= 0) {
        needed[operand] = true;
      }
    }
  }
  Expression expression;
  std::vector<int32_t> moved(instructions_.size());
  for (size_t i = 0; i < instructions_.size(); ++i) {
    if (!needed[i]) {
      continue;
    }
    moved[i] = static_cast<int32_t>(expression.instructions.size());
    for (int32_t& operand : expression.instructions.emplace_back(instructions_[i]).operands) {
      operand = operand < 0 ? operand : moved[operand];
    }
  }
  for (const Term result : results) {
    expression.results.push_back(moved[result.index]);
  }
  return expression;
}

Term apply(TenonOpcode opcode, Term a, Term b) {
  const bool compares = opcode_info(opcode).signature == Signature::Comparison;
  return a.builder->make(opcode, compares ? TenonType{TENON_TYPE_BOOL} : a.type(), {a, b});
}

}  // namespace tenon::sdk
