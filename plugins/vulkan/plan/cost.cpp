#include "plan/cost.hpp"

#include <algorithm>
#include <cmath>

#include "plan/weights.hpp"
#include "tenon/sdk/program.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::vulkan {
namespace {

/// Finding its place in the grid, whether or not a unit has an element.
constexpr double kWorkOfAUnit = 64;
/// An element that lies far from its neighbours is fetched with so many bytes.
constexpr double kSectorBytes = 32;
/// For an element of hand-written source, and the turns of a loop that cannot be counted.
constexpr double kAllowedNativeWork = 1 << 14;
constexpr double kAllowedTurns = 1 << 10;
/// A matmul decodes its weights anew for each so many rows, at worst.
constexpr double kFewRowsOfADecoding = 4;
constexpr double kManyRowsOfADecoding = 32;

double work_of(const Instruction& instruction) {
  switch (instruction.opcode) {
    case TENON_IR_CONSTANT:
      return 0;
    case TENON_IR_LOAD:
    case TENON_IR_STORE:
      return 4 * kWorkOfAByte;
    case TENON_IR_DIVIDE:
    case TENON_IR_REMAINDER:
    case TENON_IR_POW:
    case TENON_IR_LOAD_VECTOR:
    case TENON_IR_STORE_VECTOR:
    case TENON_IR_ATOMIC_ADD:
    case TENON_IR_ATOMIC_MAXIMUM:
    case TENON_IR_ATOMIC_EXCHANGE:
    case TENON_IR_MATRIX_MULTIPLY:
      return 256;
    case TENON_IR_RAY_QUERY:
    case TENON_IR_NATIVE:
      return kAllowedNativeWork;
    default:
      return instruction.opcode >= TENON_IR_SQRT && instruction.opcode <= TENON_IR_SIGMOID ? 64 : 4;
  }
}

double work_of(const Expression& expression) {
  double work = 0;
  for (const Instruction& instruction : expression.instructions) {
    work += work_of(instruction);
  }
  return work;
}

/// Walks a program as one unit does, far enough to count the turns of its loops.
struct LoopCounter {
  struct Block {
    double runs;
    bool has_allowance;  // nested loops share one, which would otherwise grow out of all bounds
  };

  SymbolValues symbols;
  double cubes;
  double units;
  double count;
  double place;  // 0 for the first unit, element and turn, and 1 for the last
  std::vector<double> values{};

  /// The work of the whole grid, if all units were like this one.
  double work_of_grid(const Expression& program) {
    double work = 0;
    std::vector<Block> blocks{{cubes * units, false}};
    for (const Instruction& instruction : program.instructions) {
      values.push_back(value_of(instruction));
      work += blocks.back().runs * work_of(instruction);
      if (instruction.opcode == TENON_IR_IF) {
        blocks.push_back(blocks.back());
      } else if (instruction.opcode == TENON_IR_EACH) {
        blocks.push_back(blocks.back());
        blocks.back().runs *= std::ceil(count / (cubes * units));
      } else if (instruction.opcode == TENON_IR_LOOP) {
        blocks.push_back(inside(instruction, blocks.back()));
      } else if (instruction.opcode == TENON_IR_END) {
        blocks.pop_back();
      }
    }
    return work;
  }

  double operand(const Instruction& instruction, int number) const {
    return instruction.operands[number] >= 0 ? values[instruction.operands[number]] : NAN;
  }

  Block inside(const Instruction& loop, Block outside) const {
    const double turns = std::ceil((operand(loop, 1) - operand(loop, 0)) / operand(loop, 2));
    if (std::isfinite(turns)) {
      return {outside.runs * std::max(turns, 1.0), outside.has_allowance};
    }
    return {outside.runs * (outside.has_allowance ? 1 : kAllowedTurns), true};
  }

  /// Of an integer. NaN stands for one that only the device knows.
  double value_of(const Instruction& instruction) const {
    const double a = operand(instruction, 0);
    const double b = operand(instruction, 1);
    switch (is_index(instruction.type) ? instruction.opcode : 0) {
      case TENON_IR_CONSTANT:
        return static_cast<double>(instruction.immediate);
      case TENON_IR_SYMBOL:
        return static_cast<double>(symbols[instruction.immediate]);
      case TENON_IR_UNIT:
        return place * (units - 1);
      case TENON_IR_CUBE:
        return place * (cubes - 1);
      case TENON_IR_EACH:
        return place * (count - 1);
      case TENON_IR_LOOP:
        return place == 0 ? a : b - 1;
      case TENON_IR_CUBE_SIZE:
        return units;
      case TENON_IR_CUBE_COUNT:
        return cubes;
      case TENON_IR_PLANE_WIDTH:
        return 32;
      case TENON_IR_CAST:
        return a;
      case TENON_IR_ADD:
        return a + b;
      case TENON_IR_SUBTRACT:
        return a - b;
      case TENON_IR_MULTIPLY:
        return a * b;
      case TENON_IR_DIVIDE:
        return std::trunc(a / b);
      case TENON_IR_REMAINDER:
        return std::fmod(a, b);
      case TENON_IR_SHIFT_LEFT:
        return a * std::exp2(b);
      case TENON_IR_SHIFT_RIGHT:
        return std::floor(a / std::exp2(b));
      case TENON_IR_MINIMUM:
        return std::fmin(a, b);
      case TENON_IR_MAXIMUM:
        return std::isunordered(a, b) ? NAN : std::max(a, b);
      default:
        return NAN;
    }
  }
};

double count_at(const Value& value, SymbolValues symbols) {
  return static_cast<double>(value.at(symbols).count());
}

double size_at(const Value& value, int axis, SymbolValues symbols) {
  return static_cast<double>(value.size(axis).at(symbols));
}

/// The keys of one sequence, at most.
double keys_of(const Request& request, const Node& attention, SymbolValues symbols) {
  const int32_t pages = attention.input(Attention::kPages);
  return size_at(request.values[attention.inputs[1]], 1, symbols) *
         (pages != kNone ? size_at(request.values[pages], 1, symbols) : 1);
}

/// A kernel touches only the chosen rows of a table, and the listed pages of a cache.
double elements_touched(const Request& request, int32_t operand, SymbolValues symbols) {
  const Value& value = request.values[operand];
  for (const Node& node : request.nodes) {
    if (node.op == TENON_OP_GATHER && operand == node.inputs[0]) {
      return count_at(request.values[node.outputs[0]], symbols);
    }
    if (node.op == TENON_OP_SCATTER && operand == node.outputs[0]) {
      return count_at(request.values[node.inputs[0]], symbols);
    }
    if (node.op == TENON_OP_INDEXED_MATMUL && operand == node.inputs[1]) {
      const double rows = count_at(request.values[node.inputs[2]], symbols);
      return std::min(rows, size_at(value, 0, symbols)) * size_at(value, 1, symbols) *
             size_at(value, 2, symbols);
    }
    if (is_recurrence(node.op) && operand == node.outputs[1]) {
      return count_at(value, symbols) / std::max(size_at(value, 0, symbols), 1.0) *
             size_at(request.values[node.inputs[0]], 0, symbols);
    }
    if (node.op == TENON_OP_ATTENTION && (operand == node.inputs[1] || operand == node.inputs[2])) {
      const int32_t batched =
          node.inputs[node.input(Attention::kPages) != kNone ? Attention::kPages : 0];
      return size_at(request.values[batched], 0, symbols) * keys_of(request, node, symbols) *
             size_at(value, 2, symbols) * size_at(value, 3, symbols);
    }
  }
  return count_at(value, symbols);
}

double work_of_moving(const Request& request, int32_t operand, SymbolValues symbols) {
  const Value& value = request.values[operand];
  const auto bytes = static_cast<double>(value.scheme ? 1 : type_bytes(value.type));
  const double stride =
      value.rank() > 0 ? std::fabs(static_cast<double>(value.stride(-1).at(symbols))) : 1;
  return kWorkOfAByte * elements_touched(request, operand, symbols) *
         std::clamp(stride * bytes, bytes, kSectorBytes);
}

/// For each value of weights that go through their decoder, or are gathered element by element.
double work_of_decoding(const Value& weights) {
  return weights.scheme ? 2 * static_cast<double>(weights.scheme->decoder.instructions.size())
                        : 4 * kWorkOfAByte;
}

double work_of_product(const Request& request, const Node& node, bool few, SymbolValues symbols) {
  const Value& weights = request.values[node.inputs[1]];
  const double terms =
      count_at(request.values[node.outputs[0]], symbols) * size_at(weights, -1, symbols);
  const bool decoded = std::ranges::any_of(request.nodes, [&](const Node& each) {
    return each.op == TENON_OP_MATMUL &&
           !gpu::WeightReader::of(request, request.values[each.inputs[1]], true);
  });
  const double rows = std::clamp(size_at(request.values[node.outputs[0]], -2, symbols), 1.0,
                                 few ? kFewRowsOfADecoding : kManyRowsOfADecoding);
  return terms * (2 + (decoded ? work_of_decoding(weights) / rows : 0));
}

double work_of_attention(const Request& request, const Node& node, SymbolValues symbols) {
  return 2 * keys_of(request, node, symbols) *
         (count_at(request.values[node.inputs[0]], symbols) +
          count_at(request.values[node.outputs[0]], symbols));
}

/// Each result of these ops takes a pass along the last axis of an input.
double work_of_hybrid_op(const Request& request, const Node& node, const gpu::Dispatch& dispatch,
                         SymbolValues symbols) {
  constexpr double kWorkOfAStep = 8;
  if (dispatch.name == "expert_sort") {
    return kWorkOfAStep * static_cast<double>(dispatch.cubes(symbols)) *
           count_at(request.values[node.inputs[2]], symbols);
  }
  if (dispatch.name == "expert_halves") {
    return 0;
  }
  const Value& walked = request.values[node.inputs[node.op == TENON_OP_TOP_K ? 0 : 1]];
  const bool multiplies = node.op == TENON_OP_INDEXED_MATMUL;
  const bool is_gemv = dispatch.name == "expert_gemv" || dispatch.name == "matmul_few";
  const double decoding =
      multiplies && !gpu::WeightReader::of(request, walked) ? work_of_decoding(walked) : 0;
  return count_at(request.values[node.outputs[0]], symbols) * size_at(walked, -1, symbols) *
         ((multiplies && !is_gemv ? 3 : kWorkOfAStep) + decoding);
}

double work_of_windows(const Request& request, const Node& node, SymbolValues symbols) {
  const double channels =
      node.op == TENON_OP_POOL ? 1 : size_at(request.values[node.inputs[1]], -1, symbols);
  return 2 * count_at(request.values[node.outputs[0]], symbols) * std::max(channels, 8.0) *
         static_cast<double>(Window::of(request, node).taps());
}

double work_of_program(const Node& node, const gpu::Dispatch& dispatch, SymbolValues symbols) {
  const auto from = [&](double place) {
    return LoopCounter{symbols, static_cast<double>(dispatch.cubes(symbols)),
                       static_cast<double>(dispatch.units),
                       static_cast<double>(count_of(node).at(symbols)), place}
        .work_of_grid(node.expression);
  };
  return std::max(from(0), from(1));
}

}  // namespace

double work_of(const Request& request, const gpu::Dispatch& dispatch, SymbolValues symbols) {
  double work = kWorkOfAUnit * static_cast<double>(dispatch.cubes(symbols) * dispatch.units);
  for (const gpu::Address& address : dispatch.addresses) {
    if (address.place.part == gpu::Part::Data && address.place.offset == 0) {
      work += work_of_moving(request, address.place.operand, symbols);
    }
  }
  for (const Node& node : request.nodes) {
    if (node.op == TENON_OP_MATMUL &&
        (dispatch.name.starts_with("matmul") || dispatch.name == "convolution_matrices")) {
      work += work_of_product(request, node, dispatch.name == "matmul_few", symbols);
    } else if (node.op == TENON_OP_ATTENTION) {
      work += work_of_attention(request, node, symbols);
    } else if (has_window(node.op)) {
      const bool sums = dispatch.name != "elements" && dispatch.name != "join_windows";
      work += sums ? work_of_windows(request, node, symbols) : 0;
    } else if (node.op == TENON_OP_SORT || node.op == TENON_OP_SCAN) {
      constexpr double kWorkOfASearch = 256;
      work += kWorkOfASearch * count_at(request.values[node.outputs[0]], symbols);
    } else if (node.op >= TENON_OP_TOP_K) {
      work += work_of_hybrid_op(request, node, dispatch, symbols);
    } else if (node.op == TENON_OP_PROGRAM) {
      work += work_of_program(node, dispatch, symbols);
    } else if (node.op == TENON_OP_MAP) {
      work += count_at(request.values[node.outputs[0]], symbols) * work_of(node.expression);
    } else if (node.op == TENON_OP_DEQUANTIZE || node.op == TENON_OP_GATHER) {
      work += count_at(request.values[node.outputs[0]], symbols) *
              work_of_decoding(request.values[node.inputs[0]]);
    }
  }
  return work;
}

}  // namespace tenon::vulkan
