#include "tenon/sdk/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::sdk {
namespace {

template <class Real>
Real compute_real(TenonOpcode opcode, Real a, Real b) {
  switch (opcode) {
    case TENON_IR_FLOOR:
      return std::floor(a);
    case TENON_IR_CEIL:
      return std::ceil(a);
    case TENON_IR_ROUND:
      return std::nearbyint(a);
    case TENON_IR_SQRT:
      return std::sqrt(a);
    case TENON_IR_RSQRT:
      return 1 / std::sqrt(a);
    case TENON_IR_EXP:
      return std::exp(a);
    case TENON_IR_LOG:
      return std::log(a);
    case TENON_IR_SIN:
      return std::sin(a);
    case TENON_IR_COS:
      return std::cos(a);
    case TENON_IR_TANH:
      return std::tanh(a);
    case TENON_IR_ERF:
      return std::erf(a);
    case TENON_IR_SIGMOID:
      return 1 / (1 + std::exp(-a));
    case TENON_IR_POW:
      return std::pow(a, b);
    case TENON_IR_NEGATE:
      return -a;
    case TENON_IR_ABS:
      return std::fabs(a);
    case TENON_IR_ADD:
      return a + b;
    case TENON_IR_SUBTRACT:
      return a - b;
    case TENON_IR_MULTIPLY:
      return a * b;
    case TENON_IR_DIVIDE:
      return a / b;
    case TENON_IR_REMAINDER:
      return std::fmod(a, b);
    case TENON_IR_MINIMUM:
      return a < b || std::isnan(a) ? a : b;
    default:
      return a > b || std::isnan(a) ? a : b;
  }
}

// Works on 64 bits; the caller keeps as many as the type has.
int64_t compute_integer(TenonOpcode opcode, int64_t a, int64_t b, int width) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const auto negated = static_cast<int64_t>(0 - left);
  switch (opcode) {
    case TENON_IR_NEGATE:
      return negated;
    case TENON_IR_ABS:
      return a < 0 ? negated : a;
    case TENON_IR_ADD:
      return static_cast<int64_t>(left + right);
    case TENON_IR_SUBTRACT:
      return static_cast<int64_t>(left - right);
    case TENON_IR_MULTIPLY:
      return static_cast<int64_t>(left * right);
    case TENON_IR_DIVIDE:
      return b == 0 ? 0 : (b == -1 ? negated : a / b);
    case TENON_IR_REMAINDER:
      return b == 0 || b == -1 ? 0 : a % b;
    case TENON_IR_MINIMUM:
      return std::min(a, b);
    case TENON_IR_MAXIMUM:
      return std::max(a, b);
    case TENON_IR_NOT:
      return ~a;
    case TENON_IR_AND:
      return a & b;
    case TENON_IR_OR:
      return a | b;
    case TENON_IR_XOR:
      return a ^ b;
    case TENON_IR_SHIFT_LEFT:
      return static_cast<int64_t>(left << (b & (width - 1)));
    default:
      return a >> (b & (width - 1));
  }
}

template <class Number>
Scalar compare(TenonOpcode opcode, Number a, Number b) {
  const bool holds = opcode == TENON_IR_EQUAL       ? a == b
                     : opcode == TENON_IR_NOT_EQUAL ? a != b
                     : opcode == TENON_IR_LESS      ? a < b
                                                    : a <= b;
  return {holds ? 1 : 0};
}

template <class Integer>
Scalar saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) {
    return {0};
  }
  if (value >= static_cast<double>(Limits::max())) {
    return {Limits::max()};
  }
  return {value <= static_cast<double>(Limits::min()) ? Limits::min()
                                                      : static_cast<Integer>(value)};
}

Scalar convert(Scalar a, TenonType from, TenonType to) {
  if (from == to) {
    return a;
  }
  const bool real = is_real(from);
  const double value = from == TENON_TYPE_F64 ? a.f64() : a.real();
  switch (to) {
    case TENON_TYPE_F32:
      return Scalar::of(real ? static_cast<float>(value) : static_cast<float>(a.bits));
    case TENON_TYPE_F64:
      return Scalar::of_f64(real ? value : static_cast<double>(a.bits));
    case TENON_TYPE_BOOL:
      return {(real ? value != 0 : a.bits != 0) ? 1 : 0};
    case TENON_TYPE_I32:
      return real ? saturate<int32_t>(value) : Scalar{static_cast<int32_t>(a.bits)};
    default:
      return real ? saturate<int64_t>(value) : a;
  }
}

}  // namespace

Scalar compute(const Instruction& instruction, TenonType operand_type, Scalar a, Scalar b,
               Scalar c) {
  const TenonOpcode opcode = instruction.opcode;
  switch (opcode) {
    case TENON_IR_CAST:
      return convert(a, operand_type, instruction.type);
    case TENON_IR_BITCAST:
      return {instruction.type == TENON_TYPE_I32 ? int64_t{static_cast<int32_t>(a.bits)}
                                                 : int64_t{static_cast<uint32_t>(a.bits)}};
    case TENON_IR_NARROW: {
      std::array<std::byte, sizeof(int64_t)> stored{};
      const auto type = static_cast<TenonType>(instruction.immediate);
      store_element(type, stored.data(), a);
      return load_element(type, stored.data());
    }
    case TENON_IR_EQUAL:
    case TENON_IR_NOT_EQUAL:
    case TENON_IR_LESS:
    case TENON_IR_LESS_EQUAL:
      return operand_type == TENON_TYPE_F32   ? compare(opcode, a.real(), b.real())
             : operand_type == TENON_TYPE_F64 ? compare(opcode, a.f64(), b.f64())
                                              : compare(opcode, a.bits, b.bits);
    case TENON_IR_SELECT:
      return a.bits != 0 ? b : c;
    default:
      break;
  }
  switch (instruction.type) {
    case TENON_TYPE_F32:
      return Scalar::of(compute_real(opcode, a.real(), b.real()));
    case TENON_TYPE_F64:
      return Scalar::of_f64(compute_real(opcode, a.f64(), b.f64()));
    case TENON_TYPE_I32:
      return {static_cast<int32_t>(compute_integer(opcode, a.bits, b.bits, 32))};
    case TENON_TYPE_I64:
      return {compute_integer(opcode, a.bits, b.bits, 64)};
    default:
      return {compute_integer(opcode, a.bits, b.bits, 1) & 1};
  }
}

void evaluate(const Expression& expression, const Sources& sources, std::span<Scalar> values) {
  const std::vector<Instruction>& instructions = expression.instructions;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& instruction = instructions[i];
    const auto operand = [&](int number) {
      return instruction.operands[number] < 0 ? Scalar{} : values[instruction.operands[number]];
    };
    switch (instruction.opcode) {
      case TENON_IR_CONSTANT:
        values[i] = {instruction.immediate};
        break;
      case TENON_IR_INPUT:
        values[i] = sources.inputs[instruction.immediate];
        break;
      case TENON_IR_COORDINATE:
        values[i] = {sources.coordinates[instruction.immediate]};
        break;
      case TENON_IR_SYMBOL:
        values[i] = {sources.symbols[instruction.immediate]};
        break;
      case TENON_IR_BLOCK_LOAD:
        values[i] = load_element(static_cast<TenonType>(instruction.immediate),
                                 sources.block + operand(0).bits);
        break;
      case TENON_IR_TABLE_LOAD:
        values[i] = {expression.table.at(operand(0).bits)};
        break;
      default:
        values[i] = compute(instruction, instructions[instruction.operands[0]].type, operand(0),
                            operand(1), operand(2));
    }
  }
}

}  // namespace tenon::sdk
