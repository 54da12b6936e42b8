#include "reference/arithmetic.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::reference {
namespace {

__extension__ using Wide = __int128;

double exactly(TenonOpcode opcode, double a, double b) {
  switch (opcode) {
    case TENON_IR_FLOOR:
      return std::floor(a);
    case TENON_IR_CEIL:
      return std::ceil(a);
    case TENON_IR_ROUND:
      return std::isinf(a) ? a : a - std::remainder(a, 1.0);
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
      return a < 0 ? std::exp(a) / (std::exp(a) + 1) : 1 / (std::exp(-a) + 1);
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
      return std::isunordered(a, b) ? a + b : std::min(a, b);
    default:
      return std::isunordered(a, b) ? a + b : std::max(a, b);
  }
}

/// What the instruction itself may add, or a negative number if it does not even round.
double own_error(TenonOpcode opcode, double result) {
  const double size = std::max(std::fabs(result), 1e-30);
  switch (opcode) {
    case TENON_IR_SQRT:
    case TENON_IR_RSQRT:
      return 4e-6 * size;
    case TENON_IR_EXP:
    case TENON_IR_SIGMOID:
    case TENON_IR_POW:
      return (4e-6 + 2e-7 * std::fabs(std::log(size))) * size;
    case TENON_IR_LOG:
    case TENON_IR_SIN:
    case TENON_IR_COS:
    case TENON_IR_TANH:
    case TENON_IR_ERF:
      return std::max(4e-6 * size, 1e-6);
    case TENON_IR_DIVIDE:
      return 4 * kF32Rounding * std::fabs(result);
    case TENON_IR_ADD:
    case TENON_IR_SUBTRACT:
    case TENON_IR_MULTIPLY:
      return 0;
    default:
      return -1;
  }
}

Wide integer(TenonOpcode opcode, Wide a, Wide b, int width) {
  const auto shift = static_cast<int>((b % width + width) % width);
  switch (opcode) {
    case TENON_IR_NEGATE:
      return -a;
    case TENON_IR_ABS:
      return std::max(a, -a);
    case TENON_IR_ADD:
      return a + b;
    case TENON_IR_SUBTRACT:
      return a - b;
    case TENON_IR_MULTIPLY:
      return a * b;
    case TENON_IR_DIVIDE:
      return b == 0 ? 0 : a / b;
    case TENON_IR_REMAINDER:
      return b == 0 ? 0 : a % b;
    case TENON_IR_MINIMUM:
      return std::min(a, b);
    case TENON_IR_MAXIMUM:
      return std::max(a, b);
    case TENON_IR_NOT:
      return -1 - a;
    case TENON_IR_AND:
      return a & b;
    case TENON_IR_OR:
      return a | b;
    case TENON_IR_XOR:
      return a ^ b;
    case TENON_IR_SHIFT_LEFT:
      return a * (Wide{1} << shift);
    default:
      return a >> shift;
  }
}

Number convert(TenonType from, TenonType to, const Number& a) {
  if (to == TENON_TYPE_BOOL) {
    return Number::whole(a.value != 0 ? 1 : 0);
  }
  if (to == TENON_TYPE_F32) {
    return from == TENON_TYPE_F32 ? a : Number{static_cast<float>(a.integer)};
  }
  if (from != TENON_TYPE_F32) {
    return narrow(to, a);
  }
  const Wide limit = Wide{1} << (bits_of(to) - 1);
  const Wide whole = std::isnan(a.value) ? 0 : static_cast<Wide>(std::clamp(a.value, -1e30, 1e30));
  return Number::whole(static_cast<int64_t>(std::clamp(whole, -limit, limit - 1)));
}

}  // namespace

Number real(TenonOpcode opcode, const Number& a, const Number& b) {
  const double result = exactly(opcode, a.value, b.value);
  double carried = 0;
  if (std::isfinite(result) && a.error + b.error > 0) {
    for (const double x : {a.value - a.error, a.value + a.error}) {
      for (const double y : {b.value - b.error, b.value + b.error}) {
        carried = std::fmax(carried, std::fabs(exactly(opcode, x, y) - result));
      }
    }
  }
  const double own = own_error(opcode, result);
  return own < 0 ? Number{result, carried} : Number::rounded(result, carried + own);
}

Number compute(const TenonInstruction& instruction, TenonType from, const Number& a,
               const Number& b, const Number& c) {
  const bool reals = from == TENON_TYPE_F32;
  const bool less = reals ? a.value < b.value : a.integer < b.integer;
  const bool same = reals ? a.value == b.value : a.integer == b.integer;
  switch (instruction.opcode) {
    case TENON_IR_CAST:
      return convert(from, instruction.type, a);
    case TENON_IR_BITCAST: {
      uint8_t bytes[8] = {};
      store(from, bytes, a);
      return load(instruction.type, bytes);
    }
    case TENON_IR_NARROW:
      return narrow(static_cast<TenonType>(instruction.immediate), a);
    case TENON_IR_EQUAL:
      return Number::whole(same ? 1 : 0);
    case TENON_IR_NOT_EQUAL:
      return Number::whole(same ? 0 : 1);
    case TENON_IR_LESS:
      return Number::whole(less ? 1 : 0);
    case TENON_IR_LESS_EQUAL:
      return Number::whole(less || same ? 1 : 0);
    case TENON_IR_SELECT:
      return a.integer != 0 ? b : c;
    default:
      break;
  }
  if (reals) {
    return real(instruction.opcode, a, b);
  }
  const Wide result = integer(instruction.opcode, a.integer, b.integer, bits_of(from));
  return from == TENON_TYPE_BOOL ? Number::whole(static_cast<int64_t>(result & 1))
                                 : narrow(from, Number::whole(static_cast<int64_t>(result)));
}

}  // namespace tenon::reference
