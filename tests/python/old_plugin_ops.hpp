// What old_plugin.cpp computes: elements, the IR, and the five ops as loops.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "tenon/plugin.h"

/// An F32 is held in `real`, and every other compute type in `whole`.
struct Scalar {
  float real = 0;
  int64_t whole = 0;
};

/// 0 for a type that it lacks.
inline int64_t bytes_of(int64_t type) {
  constexpr std::array kBytes{0, 4, 2, 2, 0, 0, 1, 1, 1, 2, 4, 8, 0, 0, 0, 0};
  return kBytes.at(type);
}

template <class Stored>
Stored stored_at(const char* place) {
  Stored value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

inline Scalar load(TenonType type, const char* place) {
  switch (type) {
    case TENON_TYPE_F32:
      return {stored_at<float>(place)};
    case TENON_TYPE_F16:
      return {static_cast<float>(stored_at<_Float16>(place))};
    case TENON_TYPE_BF16:
      return {std::bit_cast<float>(uint32_t{stored_at<uint16_t>(place)} << 16)};
    case TENON_TYPE_BOOL:
      return {0, *place != 0};
    case TENON_TYPE_I8:
      return {0, stored_at<int8_t>(place)};
    case TENON_TYPE_U8:
      return {0, stored_at<uint8_t>(place)};
    case TENON_TYPE_I16:
      return {0, stored_at<int16_t>(place)};
    case TENON_TYPE_I32:
      return {0, stored_at<int32_t>(place)};
    default:
      return {0, stored_at<int64_t>(place)};
  }
}

inline void store(TenonType type, char* place, Scalar value) {
  const auto bits = std::bit_cast<uint32_t>(value.real);
  if (type == TENON_TYPE_F32) {
    value.whole = bits;
  } else if (type == TENON_TYPE_F16) {
    value.whole = std::bit_cast<uint16_t>(static_cast<_Float16>(value.real));
  } else if (type == TENON_TYPE_BF16) {
    value.whole = std::isnan(value.real) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  std::memcpy(place, &value.whole, bytes_of(type));
}

inline float real_result(TenonOpcode opcode, float a, float b) {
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

/// In 128 bits, where nothing overflows. The caller keeps the low ones.
inline __int128 whole_result(TenonOpcode opcode, __int128 a, __int128 b, int width) {
  switch (opcode) {
    case TENON_IR_NEGATE:
      return -a;
    case TENON_IR_ABS:
      return a < 0 ? -a : a;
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
      return ~a;
    case TENON_IR_AND:
      return a & b;
    case TENON_IR_OR:
      return a | b;
    case TENON_IR_XOR:
      return a ^ b;
    case TENON_IR_SHIFT_LEFT:
      return a << (b & (width - 1));
    default:
      return a >> (b & (width - 1));
  }
}

inline Scalar wrapped(TenonType type, int64_t whole) {
  return {0, type == TENON_TYPE_BOOL  ? whole & 1
             : type == TENON_TYPE_I32 ? static_cast<int32_t>(whole)
                                      : whole};
}

inline Scalar cast(Scalar a, TenonType from, TenonType to) {
  const long double exact = from == TENON_TYPE_F32 ? a.real : static_cast<long double>(a.whole);
  const long double most = to == TENON_TYPE_I32 ? INT32_MAX : INT64_MAX;
  if (to == TENON_TYPE_F32 || to == TENON_TYPE_BOOL) {
    return {static_cast<float>(exact), exact != 0};
  }
  if (from != TENON_TYPE_F32) {
    return wrapped(to, a.whole);
  }
  return {0, std::isnan(exact) ? 0 : static_cast<int64_t>(std::clamp(exact, -most - 1, most))};
}

/// Any instruction but a source. `from` is the type of its first operand.
inline Scalar compute(const TenonInstruction& step, TenonType from, Scalar a, Scalar b, Scalar c) {
  const auto order =
      from == TENON_TYPE_F32 ? a.real <=> b.real : std::partial_ordering(a.whole <=> b.whole);
  std::array<char, 8> place{};
  switch (step.opcode) {
    case TENON_IR_CAST:
      return cast(a, from, step.type);
    case TENON_IR_BITCAST:
      store(from, place.data(), a);
      return load(step.type, place.data());
    case TENON_IR_NARROW:
      store(step.immediate, place.data(), a);
      return load(step.immediate, place.data());
    case TENON_IR_EQUAL:
      return {0, order == 0};
    case TENON_IR_NOT_EQUAL:
      return {0, order != 0};
    case TENON_IR_LESS:
      return {0, order < 0};
    case TENON_IR_LESS_EQUAL:
      return {0, order <= 0};
    case TENON_IR_SELECT:
      return a.whole != 0 ? b : c;
    default:
      return step.type == TENON_TYPE_F32
                 ? Scalar{real_result(step.opcode, a.real, b.real)}
                 : wrapped(step.type,
                           whole_result(step.opcode, a.whole, b.whole, 8 * bytes_of(step.type)));
  }
}

struct Operand {
  TenonType type;
  std::vector<TenonDim> shape;
  std::vector<TenonDim> strides;
};

/// An operand at one launch. Its elements are numbered row by row.
struct Array {
  TenonType type;
  char* data;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in bytes

  Array(const Operand& operand, const int64_t* symbols, char* first)
      : type(operand.type), data(first) {
    const auto at = [&](TenonDim dim) {
      return dim.factor * (dim.symbol < 0 ? 1 : symbols[dim.symbol]);
    };
    for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
      shape.push_back(at(operand.shape[axis]));
      strides.push_back(at(operand.strides[axis]) * bytes_of(type));
    }
  }

  /// The elements of the axes from this one on.
  int64_t count(size_t first_axis = 0) const {
    int64_t product = 1;
    for (size_t axis = first_axis; axis < shape.size(); ++axis) {
      product *= shape[axis];
    }
    return product;
  }
  /// The bytes from element 0 to the end of the farthest.
  int64_t reach() const {
    int64_t bytes = bytes_of(type);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      bytes += std::max<int64_t>(strides[axis] * (shape[axis] - 1), 0);
    }
    return bytes;
  }
  char* place(int64_t element) const {
    char* found = data;
    for (size_t axis = shape.size(); element > 0; element /= shape[axis]) {
      --axis;
      found += element % shape[axis] * strides[axis];
    }
    return found;
  }
  Scalar get(int64_t element) const { return load(type, place(element)); }
  void set(int64_t element, Scalar value) const { store(type, place(element), value); }
};

inline Scalar reduce_row(const Array& x, int64_t row, int64_t kind) {
  const bool seeks_most = kind == TENON_REDUCE_MAXIMUM || kind == TENON_REDUCE_ARG_MAXIMUM;
  double total = kind == TENON_REDUCE_PRODUCT ? 1 : 0;
  Scalar best{seeks_most ? -INFINITY : INFINITY, 0};
  for (int64_t i = 0; i < x.shape.back(); ++i) {
    const float value = x.get(row * x.shape.back() + i).real;
    total = kind == TENON_REDUCE_PRODUCT ? total * value : total + value;
    if (!std::isnan(best.real) && !(seeks_most ? value <= best.real : value >= best.real)) {
      best = {value, i};
    }
  }
  return kind >= TENON_REDUCE_MAXIMUM ? best : Scalar{static_cast<float>(total)};
}

inline void multiply(const Array& a, const Array& b, const Array& c) {
  const int64_t depth = a.shape.back();
  const int64_t columns = c.shape.back();
  for (int64_t i = 0; i < c.count(); ++i) {
    const char* left = a.place(i / columns * depth);
    const char* right = b.place((i / c.count(c.shape.size() - 2) * columns + i % columns) * depth);
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += stored_at<float>(left + k * a.strides.back()) *
             stored_at<float>(right + k * b.strides.back());
    }
    c.set(i, {static_cast<float>(sum)});
  }
}

inline void move_rows(const Array& table, const Array& indices, const Array& rows, bool gathers) {
  const int64_t width = rows.count(1);
  for (int64_t i = 0; i < rows.count(); ++i) {
    const int64_t row = indices.get(i / width).whole;
    const bool inside = row >= 0 && row < table.shape[0];
    if (gathers) {
      rows.set(i, inside ? table.get(row * width + i % width) : Scalar{});
    } else if (inside) {
      table.set(row * width + i % width, rows.get(i));
    }
  }
}

/// A request of one node.
struct Op {
  std::vector<TenonSymbol> symbols;
  std::vector<Operand> operands{};
  TenonOp kind = 0;
  int64_t reduction = 0;
  std::vector<int32_t> inputs{};
  std::vector<int32_t> outputs{};
  std::vector<TenonInstruction> code{};
  std::vector<int32_t> results{};

  void run(const std::vector<Array>& arrays, const int64_t* values) const {
    const Array& y = arrays[outputs[0]];
    if (kind == TENON_OP_MAP) {
      map(arrays, values);
    } else if (kind == TENON_OP_REDUCE) {
      for (int64_t row = 0; row < y.count(); ++row) {
        y.set(row, reduce_row(arrays[inputs[0]], row, reduction));
      }
    } else if (kind == TENON_OP_MATMUL) {
      multiply(arrays[inputs[0]], arrays[inputs[1]], y);
    } else if (kind == TENON_OP_GATHER) {
      move_rows(arrays[inputs[0]], arrays[inputs[1]], y, true);
    } else {
      move_rows(y, arrays[inputs[1]], arrays[inputs[0]], false);
    }
  }

  void map(const std::vector<Array>& arrays, const int64_t* values) const {
    const Array& y = arrays[outputs[0]];
    std::vector<Scalar> held(code.size());
    for (int64_t element = 0; element < y.count(); ++element) {
      for (size_t i = 0; i < code.size(); ++i) {
        const TenonInstruction& step = code[i];
        const int64_t number = step.immediate;
        const auto operand = [&](int which) { return held[std::max(step.operands[which], 0)]; };
        switch (step.opcode) {
          case TENON_IR_CONSTANT:
            held[i] = {std::bit_cast<float>(static_cast<uint32_t>(number)), number};
            break;
          case TENON_IR_INPUT:
            held[i] = arrays[inputs[number]].get(element);
            break;
          case TENON_IR_COORDINATE:
            held[i] = {0, element / y.count(number + 1) % y.shape[number]};
            break;
          case TENON_IR_SYMBOL:
            held[i] = {0, values[number]};
            break;
          default:
            held[i] =
                compute(step, code[step.operands[0]].type, operand(0), operand(1), operand(2));
        }
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        arrays[outputs[i]].set(element, held[results[i]]);
      }
    }
  }
};
