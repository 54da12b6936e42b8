#include "reference/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "reference/arithmetic.hpp"
#include "reference/step.hpp"

namespace tenon::reference {
namespace {

int64_t resolve(TenonDim dim, std::span<const int64_t> symbols) {
  return dim.factor * (dim.symbol < 0 ? 1 : symbols[dim.symbol]);
}

Number source(const Step& step, const TenonInstruction& instruction, int64_t element) {
  const int64_t number = instruction.immediate;
  switch (instruction.opcode) {
    case TENON_IR_CONSTANT:
      return instruction.type == TENON_TYPE_F32
                 ? Number{decode_real(TENON_TYPE_F32, static_cast<uint32_t>(number))}
                 : Number::whole(number);
    case TENON_IR_INPUT:
      return step.in(static_cast<uint32_t>(number)).elements[element];
    case TENON_IR_SYMBOL:
      return Number::whole(step.symbols[number]);
    default: {
      const std::vector<int64_t>& shape = step.out().shape;
      for (int64_t axis = std::ssize(shape) - 1; axis > number; --axis) {
        element /= shape[axis];
      }
      return Number::whole(element % shape[number]);
    }
  }
}

void map(const Step& step) {
  const TenonExpression& expression = *step.node.expression;
  std::vector<Number> results(expression.instruction_count);
  for (int64_t element = 0; element < std::ssize(step.out().elements); ++element) {
    for (uint32_t i = 0; i < expression.instruction_count; ++i) {
      const TenonInstruction& instruction = expression.instructions[i];
      const auto operand = [&](int number) {
        return instruction.operands[number] < 0 ? Number{} : results[instruction.operands[number]];
      };
      results[i] = instruction.operands[0] < 0
                       ? source(step, instruction, element)
                       : compute(instruction, expression.instructions[instruction.operands[0]].type,
                                 operand(0), operand(1), operand(2));
    }
    for (uint32_t i = 0; i < expression.result_count; ++i) {
      step.out(i).elements[element] = results[expression.results[i]];
    }
  }
}

void move_rows(const Step& step) {
  const bool gathers = step.node.op == TENON_OP_GATHER;
  const Array& table = gathers ? step.in(0) : step.out();
  const std::vector<Number>& indices = step.in(1).elements;
  const Array& rows = gathers ? step.out() : step.in(0);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t width = std::ssize(rows.elements) / std::ssize(indices);
    const int64_t index = indices[i].integer;
    const bool inside = index >= 0 && index < table.shape[0];
    for (int64_t j = 0; j < width; ++j) {
      if (gathers) {
        step.out().elements[i * width + j] = inside ? table.elements[index * width + j] : Number{};
      } else if (inside) {
        step.out().elements[index * width + j] = rows.elements[i * width + j];
      }
    }
  }
}

void normalize(const Step& step, std::span<Number> row) {
  const Number count = Number::rounded(static_cast<double>(row.size()), 0);
  if (step.node.op == TENON_OP_LAYER_NORM) {
    const Number mean = sum_of(row, step.correlated) / count;
    std::ranges::transform(row, row.begin(), [&](const Number& x) { return x - mean; });
  }
  std::vector<Number> squares(row.size());
  std::ranges::transform(row, squares.begin(), [](const Number& x) { return x * x; });
  const Number epsilon = Number::rounded(step.attribute(TENON_ATTRIBUTE_EPSILON).real, 0);
  const Number factor = real(TENON_IR_RSQRT, sum_of(squares, step.correlated) / count + epsilon);
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = row[i] * factor;
    row[i] = step.has(1) ? row[i] * step.in(1).elements[i] : row[i];
    row[i] = step.has(2) ? row[i] + step.in(2).elements[i] : row[i];
  }
}

void softmax(const Step& step, std::span<Number> row) {
  const Number top{reduced(row, TENON_TYPE_F32, TENON_REDUCE_MAXIMUM, false).value};
  if (top.value == -INFINITY) {
    std::ranges::fill(row, Number{});
    return;
  }
  std::ranges::transform(row, row.begin(), [&](const Number& x) {
    return x.value == -INFINITY ? Number{} : real(TENON_IR_EXP, x - top);
  });
  const Number total = sum_of(row, step.correlated);
  std::ranges::transform(row, row.begin(), [&](const Number& x) { return x / total; });
}

void each_row(const Step& step, void (*transform)(const Step&, std::span<Number>)) {
  std::vector<Number>& y = step.out().elements;
  y = step.in(0).elements;
  const int64_t length = step.out().shape.back();
  for (int64_t start = 0; start < std::ssize(y); start += length) {
    transform(step, std::span(y).subspan(start, length));
  }
}

void rope(const Step& step) {
  std::vector<Number>& y = step.out().elements;
  y = step.in(0).elements;
  const std::vector<int64_t>& shape = step.out().shape;
  const bool by_heads = shape.size() == 3;
  const int64_t head = by_heads ? shape[2] : step.attribute(TENON_ATTRIBUTE_HEAD_SIZE).integer;
  const bool interleaved = step.attribute(TENON_ATTRIBUTE_INTERLEAVED).integer != 0;
  const int64_t pairs = step.in(2).shape[0];
  for (int64_t start = 0; start < std::ssize(y); start += head) {
    const int64_t row = start / (by_heads ? shape[1] * head : shape[1]);
    const auto position = static_cast<float>(step.in(1).elements[row].integer);
    for (int64_t i = 0; i < pairs; ++i) {
      const Number angle{static_cast<float>(position * step.in(2).elements[i].value)};
      const Number cosine = real(TENON_IR_COS, angle);
      const Number sine = real(TENON_IR_SIN, angle);
      Number& u = y[start + (interleaved ? 2 * i : i)];
      Number& v = y[start + (interleaved ? 2 * i + 1 : i + pairs)];
      const Number turned = u * cosine - v * sine;
      v = u * sine + v * cosine;
      u = turned;
    }
  }
}

void run(const Step& step, std::span<const Memory> memory) {
  switch (step.node.op) {
    case TENON_OP_MAP:
      return map(step);
    case TENON_OP_REDUCE:
      return reduce(step);
    case TENON_OP_MATMUL:
      return matmul(step);
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
      return move_rows(step);
    case TENON_OP_DEQUANTIZE:
      step.out().elements = step.in(0).elements;
      return;
    case TENON_OP_QUANTIZE:
      return quantize(*step.request.values[step.node.outputs[0]].scheme, step.in(0).elements,
                      step.in(0).shape.back(), memory[step.node.outputs[0]]);
    case TENON_OP_RMS_NORM:
    case TENON_OP_LAYER_NORM:
      return each_row(step, normalize);
    case TENON_OP_SOFTMAX:
      return each_row(step, softmax);
    case TENON_OP_ROPE:
      return rope(step);
    case TENON_OP_ATTENTION:
      return attention(step);
    case TENON_OP_TOP_K:
      return top_k(step);
    case TENON_OP_INDEXED_MATMUL:
      return indexed_matmul(step);
    case TENON_OP_CAUSAL_CONVOLUTION:
      return causal_convolution(step);
    case TENON_OP_LINEAR_ATTENTION:
      return linear_attention(step);
    case TENON_OP_CONVOLUTION:
      return convolution(step);
    case TENON_OP_POOL:
      return pool(step);
    case TENON_OP_SORT:
      return sort(step);
    case TENON_OP_SCAN:
      return scan(step);
    default:
      throw std::logic_error("the reference lacks an op that a case uses");
  }
}

}  // namespace

std::vector<int64_t> offsets_of(const TenonValue& value, std::span<const int64_t> symbols) {
  std::vector<int64_t> offsets{0};
  for (uint32_t axis = 0; axis < value.rank; ++axis) {
    const int64_t size = resolve(value.shape[axis], symbols);
    const int64_t stride = resolve(value.strides[axis], symbols);
    std::vector<int64_t> finer;
    finer.reserve(offsets.size() * size);
    for (const int64_t start : offsets) {
      for (int64_t i = 0; i < size; ++i) {
        finer.push_back(start + i * stride);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::vector<Array> evaluate(const TenonRequest& request, std::span<const Memory> memory,
                            std::span<const int64_t> symbols, bool correlated,
                            const Meaning& program) {
  std::vector<Array> values(request.value_count);
  for (size_t i = 0; i < values.size(); ++i) {
    const TenonValue& value = request.values[i];
    for (const TenonDim dim : std::span(value.shape, value.rank)) {
      values[i].shape.push_back(resolve(dim, symbols));
    }
    for (const int64_t offset : offsets_of(value, symbols)) {
      values[i].elements.push_back(
          i >= memory.size() ? Number{}
          : value.scheme != nullptr
              ? Number{decode(*value.scheme, memory[i], offset)}
              : load(value.type, memory[i].data + offset * bits_of(value.type) / 8));
    }
  }
  std::vector<Array> results = values;
  for (const TenonNode& node : std::span(request.nodes, request.node_count)) {
    if (node.op == TENON_OP_PROGRAM) {
      program(values);
    } else {
      run({request, node, values, symbols, correlated}, memory);
    }
    for (const int32_t output : std::span(node.outputs, node.output_count)) {
      results[output] = values[output];
      // A later node may read the result as stored, or as it was before.
      const TenonType type = request.values[output].type;
      for (Number& each : values[output].elements) {
        if (bits_of(type) < 32) {
          const Number stored = narrow(type, each);
          each.error = std::max(each.error, std::fabs(stored.value - each.value) + stored.error);
        }
      }
    }
  }
  return results;
}

}  // namespace tenon::reference
