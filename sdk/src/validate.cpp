// The rules of abi/request.h: one function an op.
#include <algorithm>
#include <cmath>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::sdk {
namespace {

using Shape = std::vector<Dim>;

/// One node under inspection.
struct Check {
  const Request& request;
  const Node& node;

  bool has(size_t number) const { return node.input(number) != kNone; }
  const Value& in(size_t number) const { return request.values[node.inputs[number]]; }
  const Value& out(size_t number = 0) const { return request.values[node.outputs[number]]; }
  void that(bool holds, std::string_view rule) const {
    require(holds, op_name(node.op), ": ", rule);
  }
  void floats(std::initializer_list<size_t> inputs) const {
    for (const size_t number : inputs) {
      that(!has(number) || is_float(in(number).type), "its inputs must be f32, f16 or bf16");
    }
    that(is_float(out().type), "its output must be f32, f16 or bf16");
  }
  void shape(size_t number, const Shape& expected, std::string_view rule) const {
    that(!has(number) || in(number).shape == expected, rule);
  }
};

Shape with_size(Shape shape, size_t axis, Dim size) {
  shape[axis] = size;
  return shape;
}

void check_map(const Check& c) {
  const Expression& expression = c.node.expression;
  verify(expression);
  c.that(expression.results.size() == c.node.outputs.size(), "each output needs one result");
  for (size_t i = 0; i < c.node.inputs.size(); ++i) {
    c.that(c.has(i) && c.in(i).shape == c.out().shape, "its inputs must have its output's shape");
  }
  for (size_t i = 0; i < c.node.outputs.size(); ++i) {
    c.that(c.out(i).shape == c.out().shape, "its outputs must have one shape");
    c.that(expression.result_type(i) == compute_type(c.out(i).type),
           "a result must have its output's compute type");
  }
  for (const Instruction& instruction : expression.instructions) {
    const auto number = static_cast<size_t>(instruction.immediate);
    if (instruction.opcode == TENON_IR_INPUT) {
      c.that(c.has(number) && compute_type(c.in(number).type) == instruction.type,
             "its expression reads an input that is missing, or of another type");
    }
    c.that(instruction.opcode != TENON_IR_COORDINATE || number < c.out().shape.size(),
           "its expression reads the coordinate of a missing axis");
    c.that(instruction.opcode != TENON_IR_SYMBOL || number < c.request.symbols.size(),
           "its expression reads a missing symbol");
    c.that(instruction.opcode != TENON_IR_BLOCK_LOAD, "only a decoder has a block to load from");
    c.that(instruction.opcode != TENON_IR_TABLE_LOAD, "only a decoder has a table to load from");
  }
}

int64_t reduction_of(const Check& c) {
  const int64_t kind = c.node.integer(TENON_ATTRIBUTE_REDUCTION);
  if (kind < TENON_REDUCE_SUM || kind > TENON_REDUCE_ARG_MINIMUM) {
    decline("the reduction ", kind, " is unknown");
  }
  return kind;
}

void check_reduced_types(const Check& c, int64_t kind) {
  const Value& x = c.in(0);
  c.that(is_float(x.type) || is_index(x.type) || x.type == TENON_TYPE_F64,
         "its input must be a float, i32 or i64");
  if (kind >= TENON_REDUCE_ARG_MAXIMUM) {
    c.that(is_index(c.out().type), "an index must be i32 or i64");
  } else if (is_float(x.type)) {
    c.floats({0});
  } else {
    c.that(c.out().type == x.type, "integers keep their type, as f64 does");
  }
}

void check_reduce(const Check& c) {
  const int64_t kind = reduction_of(c);
  const Value& x = c.in(0);
  c.that(x.rank() > 0 && c.out().shape == with_size(x.shape, x.rank() - 1, 1),
         "it takes [..., n] to [..., 1]");
  check_reduced_types(c, kind);
}

void check_scan(const Check& c) {
  const int64_t kind = reduction_of(c);
  c.that(kind < TENON_REDUCE_ARG_MAXIMUM, "it finds no indices");
  c.that(c.in(0).rank() > 0 && c.in(0).shape == c.out().shape, "it takes [..., n] to [..., n]");
  c.that(!c.has(1) || is_index(c.in(1).type), "its segments must be i32 or i64");
  c.shape(1, {c.in(0).size(-1)}, "its segments must be [n]");
  check_reduced_types(c, kind);
}

void check_sort(const Check& c) {
  const Value& x = c.in(0);
  c.that(x.rank() > 0 && x.shape == c.out().shape, "it takes [..., n] to [..., n]");
  c.that(is_float(x.type) || is_index(x.type) || x.type == TENON_TYPE_F64,
         "its input must be a float, i32 or i64");
  c.that(c.out().type == TENON_TYPE_I32 && c.request.largest(x.size(-1)) <= INT32_MAX,
         "its indices must be i32, and hold the length of a row");
}

void check_matmul(const Check& c) {
  const Value& a = c.in(0);
  const Value& b = c.in(1);
  c.that(a.rank() >= 2 && b.rank() == a.rank() &&
             b.shape == with_size(a.shape, a.rank() - 2, b.size(-2)) &&
             c.out().shape == with_size(a.shape, a.rank() - 1, b.size(-2)),
         "it takes [..., m, k] and [..., n, k] to [..., m, n]");
  const bool integers = a.type == TENON_TYPE_I8 && b.type == TENON_TYPE_I8;
  c.that(integers ? c.out().type == TENON_TYPE_I32
                  : compute_type(a.type) == TENON_TYPE_F32 &&
                        compute_type(b.type) == TENON_TYPE_F32 && is_float(c.out().type),
         "it takes floats to a float, or i8 and i8 to i32");
}

void check_rows_by_index(const Check& c, const Value& table, const Value& rows) {
  const Value& indices = c.in(1);
  c.that(indices.rank() == 1 && is_index(indices.type), "its indices must be i32[n] or i64[n]");
  c.that(table.rank() > 0 && rows.shape == with_size(table.shape, 0, indices.size(0)),
         "it needs one row of the table's shape for each index");
  if (c.node.integer(TENON_ATTRIBUTE_FP8) != 0) {
    c.that(table.type == TENON_TYPE_F8_E4M3 && is_float(rows.type),
           "with the attribute FP8, it takes floats to a table of f8_e4m3");
    return;
  }
  c.that(table.type == rows.type || (is_float(table.type) && is_float(rows.type)),
         "the rows must have the table's type, or both be floats");
}
void check_gather(const Check& c) { check_rows_by_index(c, c.in(0), c.out()); }
void check_scatter(const Check& c) {
  check_rows_by_index(c, c.out(), c.in(0));
  c.that(!c.out().internal(), "its table must be an operand");
}

void check_rows(const Check& c) {
  c.floats({0, 1, 2});
  c.that(c.in(0).rank() > 0 && c.in(0).shape == c.out().shape, "it takes [..., n] to [..., n]");
  c.shape(1, {c.in(0).size(-1)}, "its weight must be [n]");
  c.shape(2, {c.in(0).size(-1)}, "its bias must be [n]");
}

void check_dequantize(const Check& c) {
  check_rows(c);
  c.that(c.in(0).scheme.has_value(), "its input must be quantized");
}

void check_quantize(const Check& c) {
  check_rows(c);
  const Value& y = c.out();
  c.that(y.scheme && y.layout == 0, "its output must be quantized, and not packed");
  if (!y.scheme->writable()) {
    decline("the format ", y.scheme->name(), " can be read, but not written");
  }
  c.that(y.strides == Value::dense(y.type, y.shape, y.scheme).strides, "its output must be dense");
}

void check_rope(const Check& c) {
  const Value& x = c.in(0);
  const int64_t stated = c.node.integer(TENON_ATTRIBUTE_HEAD_SIZE);
  const bool by_heads = stated == 0 && x.rank() == 3 && x.size(2).constant();
  const int64_t head = by_heads ? x.size(2).factor : stated;
  c.floats({0});
  c.that((by_heads || x.rank() == 2) && x.shape == c.out().shape && head > 0 &&
             c.request.divisor(x.size(-1)) % head == 0,
         "it takes [t, heads * head size] to the same shape");
  c.that(is_index(c.in(1).type), "its positions must be i32 or i64");
  c.shape(1, {x.size(0)}, "it needs a position for each row");
  c.that(c.in(2).type == TENON_TYPE_F32 && c.in(2).rank() == 1 && c.in(2).size(0).constant() &&
             2 * c.in(2).size(0).factor <= head,
         "its frequencies must be f32, and at most one for each pair of a head");
}

/// Returns the number of an attention's sequences.
Dim check_starts(const Check& c) {
  c.that(c.has(7) == (c.node.integer(TENON_ATTRIBUTE_RAGGED) != 0),
         "its eighth input and the attribute RAGGED go together");
  if (!c.has(7)) {
    return c.in(0).size(0);
  }
  const Value& starts = c.in(7);
  c.that(
      starts.type == TENON_TYPE_I32 && starts.rank() == 1 && c.request.smallest(starts.size(0)) > 0,
      "its starts must be i32[b], of at least one sequence");
  c.that(c.in(0).size(0) == Dim(1) && c.has(3) && c.has(5),
         "with starts, it needs lengths, pages and queries of [1, t, h, d]");
  return starts.size(0);
}

void check_attention(const Check& c) {
  const Value& q = c.in(0);
  const Value& k = c.in(1);
  const Value& v = c.in(2);
  c.floats({0, 4, 6});
  if (c.node.integer(TENON_ATTRIBUTE_FP8) != 0) {
    c.that(k.type == TENON_TYPE_F8_E4M3 && v.type == k.type, "if k or v is f8_e4m3, both must be");
  } else {
    c.floats({1, 2});
  }
  c.that(q.rank() == 4 && k.rank() == 4 && v.rank() == 4, "q, k and v must have rank 4");
  c.that(
      q.size(2).constant() && q.size(3).constant() && k.size(2).constant() && v.size(3).constant(),
      "the number and the size of heads must be constants");
  c.that(k.size(3) == q.size(3) && v.shape == with_size(k.shape, 3, v.size(3)) &&
             c.out().shape == with_size(q.shape, 3, v.size(3)),
         "it takes [b, t, h, d], [b, s, g, d] and [b, s, g, e] to [b, t, h, e]");
  c.that(k.size(2).factor > 0 && q.size(2).factor % k.size(2).factor == 0,
         "the key heads must divide the query heads");
  c.that(!c.has(3) || c.in(3).type == TENON_TYPE_I32, "its lengths must be i32");
  const Dim sequences = check_starts(c);
  c.shape(3, {sequences}, "it needs a length for each sequence");
  Dim keys = k.size(1);
  if (c.has(5)) {
    const Value& pages = c.in(5);
    c.that(pages.type == TENON_TYPE_I32 && pages.rank() == 2 && pages.size(0) == sequences,
           "its page table must be i32[b, p]");
    c.that(keys.constant() && keys.factor > 0 && c.request.smallest(k.size(0)) > 0,
           "it needs at least one page, of a constant size");
    keys = {keys.factor * pages.size(1).factor, pages.size(1).symbol};
  } else {
    c.that(k.size(0) == q.size(0), "q and k must have one batch size");
  }
  c.shape(4, {q.size(0), q.size(2), q.size(1), keys}, "its mask must be [b, h, t, s]");
  c.that(c.node.integer(TENON_ATTRIBUTE_WINDOW) >= 0, "its window cannot be negative");
  const auto cap = static_cast<float>(c.node.real(TENON_ATTRIBUTE_SOFT_CAP));
  c.that(c.node.real(TENON_ATTRIBUTE_SOFT_CAP) == 0 || (std::isnormal(cap) && cap > 0),
         "its soft cap must be positive and finite, or 0 for none");
  c.that(c.has(6) == (c.node.integer(TENON_ATTRIBUTE_SINKS) != 0),
         "its seventh input and the attribute SINKS go together");
  c.shape(6, {q.size(2)}, "it needs one sink for each query head");
}

/// Whether the sizes from this axis on are all constants.
bool constant_from(const Value& value, size_t axis) {
  return std::ranges::all_of(std::span(value.shape).subspan(axis), &Dim::constant);
}

void check_top_k(const Check& c) {
  const Value& x = c.in(0);
  const Value& indices = c.out(1);
  c.floats({0});
  c.that(x.rank() > 0 && indices.rank() == x.rank() && c.out().shape == indices.shape &&
             indices.shape == with_size(x.shape, x.rank() - 1, indices.size(-1)),
         "it takes [..., n] to two of [..., k]");
  c.that(indices.type == TENON_TYPE_I32 && c.request.largest(x.size(-1)) <= INT32_MAX,
         "its indices must be i32, and hold the length of a row");
  const Dim count = indices.size(-1);
  c.that(count.constant() && count.factor >= 1 && count.factor <= c.request.smallest(x.size(-1)),
         "its count must be a constant from 1 to the length of a row");
}

void check_indexed_matmul(const Check& c) {
  const Value& a = c.in(0);
  const Value& b = c.in(1);
  c.floats({0});
  c.that(compute_type(b.type) == TENON_TYPE_F32, "its weights must be floats, or quantized");
  c.that(a.rank() == 3 && b.rank() == 3 && a.size(2) == b.size(2) &&
             c.out().shape == with_size(a.shape, 2, b.size(1)),
         "it takes [t, j, k] and [e, n, k] to [t, j, n]");
  c.that(constant_from(a, 1) && constant_from(b, 0), "only the number of tokens may be symbolic");
  c.that(c.in(2).type == TENON_TYPE_I32, "its indices must be i32");
  c.shape(2, {a.size(0), a.size(1)}, "it needs an index for each row");
}

/// The state of a recurrence, and its sources and targets, which follow each other as inputs.
void check_state(const Check& c, size_t sources, const Shape& slot, std::string_view rule) {
  const Value& state = c.out(1);
  c.that(state.type == TENON_TYPE_F32 && !state.internal(), "its state must be an f32 operand");
  c.that(state.rank() > 0 && Shape(state.shape.begin() + 1, state.shape.end()) == slot, rule);
  c.that(constant_from(state, 1), "only the numbers of sequences and tokens may be symbolic");
  for (const size_t number : {sources, sources + 1}) {
    c.that(c.in(number).type == TENON_TYPE_I32, "its sources and targets must be i32");
    c.shape(number, {c.in(0).size(0)}, "it needs a source and a target for each sequence");
  }
}

void check_causal_convolution(const Check& c) {
  const Value& x = c.in(0);
  const Value& weights = c.in(1);
  const int64_t dilation = c.node.integer(TENON_ATTRIBUTE_DILATION);
  c.floats({0, 1});
  c.that(x.rank() == 3 && x.shape == c.out().shape, "it takes [b, t, c] to the same shape");
  c.that(weights.rank() == 2 && weights.size(0) == x.size(2) && constant_from(weights, 0) &&
             weights.size(1).factor > 0,
         "its weights must be [channels, taps], with at least one tap");
  c.that(dilation > 0 && dilation <= INT32_MAX / weights.size(1).factor,
         "its dilation must be positive, and its taps less than 2^31 rows apart");
  check_state(c, 2, {(weights.size(1).factor - 1) * dilation, x.size(2)},
              "its state must be [slots, (taps - 1) * dilation, channels]");
}

void check_linear_attention(const Check& c) {
  const Value& q = c.in(0);
  const Value& v = c.in(2);
  c.floats({0, 1, 2, 3, 6});
  c.that(q.rank() == 4 && v.rank() == 4 && c.in(1).shape == q.shape && v.size(0) == q.size(0) &&
             v.size(1) == q.size(1) && c.out().shape == v.shape,
         "it takes two of [b, t, g, d], and [b, t, h, e], to [b, t, h, e]");
  c.that(q.size(2).constant() && q.size(2).factor > 0 && v.size(2).factor % q.size(2).factor == 0,
         "the key heads must divide the value heads");
  c.shape(3, {v.size(0), v.size(1), v.size(2)}, "its log decay must be [b, t, h]");
  c.shape(6, {v.size(0), v.size(1), v.size(2)}, "its beta must be [b, t, h]");
  check_state(c, 4, {v.size(2), v.size(3), q.size(3)}, "its state must be [slots, h, e, d]");
}

Window check_window(const Check& c) {
  const Value& x = c.in(0);
  const Value& y = c.out();
  c.that(x.rank() >= 3 && x.rank() <= 2 + kMostSpatialAxes && y.rank() == x.rank() &&
             y.size(0) == x.size(0),
         "it takes [batch, 1 to 3 spatial axes, channels] to the same batch and rank");
  c.that(x.size(-1).constant() && y.size(-1).constant(), "its channels cannot be symbolic");
  Window window = Window::of(c.request, c.node);
  c.that(std::ranges::all_of(window.sweeps, &Sweep::valid) && window.taps() <= Sweep::kLimit,
         "its taps, strides and dilations must be from 1 to 2^24, and its padding within 2^24");
  return window;
}

void check_convolution(const Check& c) {
  const Window window = check_window(c);
  const Value& weights = c.in(1);
  c.that(weights.rank() == 4 && constant_from(weights, 0) && weights.size(2) == window.taps() &&
             c.in(0).size(-1) == weights.size(0).factor * weights.size(3).factor &&
             c.out().size(-1) == weights.size(0).factor * weights.size(1).factor,
         "its weights must be [groups, filters of a group, taps, channels of a group]");
  if (c.in(0).type == TENON_TYPE_I8) {
    c.that(weights.type == TENON_TYPE_I8 && c.out().type == TENON_TYPE_I32,
           "it takes floats to a float, or i8 and i8 to i32");
  } else {
    c.floats({0, 1});
  }
  c.that(!c.has(2) || (c.in(2).type == TENON_TYPE_I8 && c.in(2).rank() == 0 &&
                       c.in(0).type == TENON_TYPE_I8),
         "only integers have a fill, which is one i8");
}

void check_pool(const Check& c) {
  const int64_t kind = reduction_of(c);
  check_window(c);
  c.floats({0});
  c.that(c.in(0).size(-1) == c.out().size(-1), "it keeps its channels");
  c.that(kind == TENON_REDUCE_SUM || kind == TENON_REDUCE_MAXIMUM, "it takes a sum or a maximum");
}

constexpr uint32_t bit(uint32_t number) { return 1U << number; }
constexpr uint32_t kWindowAttributes =
    bit(TENON_ATTRIBUTE_PADDING + kMostSpatialAxes) - bit(TENON_ATTRIBUTE_TAPS);

struct OpRules {
  std::string_view name;
  size_t required_inputs;
  size_t most_inputs;
  uint32_t quantized_inputs;  // a bit for each that may be
  uint32_t attributes;        // a bit for each key
  void (*check)(const Check&);
  size_t outputs = 1;  // 0 stands for any number but 0
};

constexpr std::array<OpRules, 21> kOps{{
    {"map", 0, SIZE_MAX, 0, 0, check_map, 0},
    {"reduce", 1, 1, 0, bit(TENON_ATTRIBUTE_REDUCTION), check_reduce},
    {"matmul", 2, 2, bit(0) | bit(1), 0, check_matmul},
    {"gather", 2, 2, bit(0), 0, check_gather},
    {"scatter", 2, 2, 0, bit(TENON_ATTRIBUTE_FP8), check_scatter},
    {"dequantize", 1, 1, bit(0), 0, check_dequantize},
    {"quantize", 1, 1, 0, 0, check_quantize},
    {"rms_norm", 1, 2, 0, bit(TENON_ATTRIBUTE_EPSILON), check_rows},
    {"layer_norm", 1, 3, 0, bit(TENON_ATTRIBUTE_EPSILON), check_rows},
    {"softmax", 1, 1, 0, 0, check_rows},
    {"rope", 3, 3, 0, bit(TENON_ATTRIBUTE_HEAD_SIZE) | bit(TENON_ATTRIBUTE_INTERLEAVED),
     check_rope},
    {"attention", 3, 8, 0,
     bit(TENON_ATTRIBUTE_SCALE) | bit(TENON_ATTRIBUTE_CAUSAL) | bit(TENON_ATTRIBUTE_WINDOW) |
         bit(TENON_ATTRIBUTE_SOFT_CAP) | bit(TENON_ATTRIBUTE_SINKS) | bit(TENON_ATTRIBUTE_RAGGED) |
         bit(TENON_ATTRIBUTE_FP8),
     check_attention},
    {"program", 0, SIZE_MAX, 0,
     bit(TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE + 1) - bit(TENON_ATTRIBUTE_COUNT),
     [](const Check& c) { verify_program(c.request, c.node); }, 0},
    {"top_k", 1, 1, 0, 0, check_top_k, 2},
    {"indexed_matmul", 3, 3, bit(1), 0, check_indexed_matmul},
    {"causal_convolution", 4, 4, 0, bit(TENON_ATTRIBUTE_DILATION), check_causal_convolution, 2},
    {"linear_attention", 6, 7, 0, bit(TENON_ATTRIBUTE_INTERLEAVED), check_linear_attention, 2},
    {"convolution", 2, 3, 0, kWindowAttributes, check_convolution},
    {"pool", 1, 1, 0, kWindowAttributes | bit(TENON_ATTRIBUTE_REDUCTION), check_pool},
    {"sort", 1, 1, 0, 0, check_sort},
    {"scan", 1, 2, 0, bit(TENON_ATTRIBUTE_REDUCTION), check_scan},
}};

const OpRules& rules_of(TenonOp op) {
  if (op == 0 || op > kOps.size()) {
    decline("the op ", op, " is unknown");
  }
  return kOps[op - 1];
}

void check_value(const Request& request, size_t number) {
  const Value& value = request.values[number];
  const auto that = [&](bool holds, std::string_view rule) {
    require(holds, "value ", number, ": ", rule);
  };
  if (value.role < TENON_ROLE_ACTIVATION || value.role > TENON_ROLE_INTERNAL) {
    decline("the role ", value.role, " is unknown");
  }
  that(!type_info(value.type).scheme_only, "its type is no element type");
  that(value.shape.size() == value.strides.size() && value.rank() <= TENON_MAX_RANK,
       "it needs a stride for each of at most 8 axes");
  const auto symbol_count = static_cast<int64_t>(request.symbols.size());
  for (int axis = 0; axis < value.rank(); ++axis) {
    for (const Dim dim : {value.shape[axis], value.strides[axis]}) {
      that(dim.symbol >= kNone && dim.symbol < symbol_count, "it names a missing symbol");
    }
    that(value.shape[axis].factor >= 0, "a size is negative");
    that(!value.scheme || value.strides[axis].factor >= 0, "a quantized stride is negative");
  }
  if (value.internal()) {
    that(compute_type(value.type) == value.type && !value.scheme,
         "an internal value must have a compute type");
    return;
  }
  that(number < request.operand_count(), "operands must come before internal values");
  that(!value.scheme || value.type == TENON_TYPE_F32, "a quantized value has the type f32");
  that(std::has_single_bit(value.alignment) &&
           value.alignment >= (value.scheme ? 2 : type_bytes(value.type)),
       "its alignment must be a power of two, and at least its element's size");
  if (value.alias != kNone) {
    that(static_cast<size_t>(value.alias) < request.operand_count(), "its alias is no operand");
    const Value& other = request.values[value.alias];
    that(other.type == value.type && other.shape == value.shape && other.strides == value.strides,
         "its alias must have its type, shape and strides");
  }
}

void check_node(const Request& request, const Node& node, std::vector<bool>& written) {
  const OpRules& rules = rules_of(node.op);
  const Check c{request, node};
  for (const auto& [key, attribute] : node.attributes) {
    if (key >= 32 || (rules.attributes & bit(key)) == 0) {
      decline("the attribute ", key, " of ", rules.name, " is unknown");
    }
  }
  c.that(node.inputs.size() <= rules.most_inputs, "it has too many inputs");
  for (size_t i = 0; i < std::max(rules.required_inputs, node.inputs.size()); ++i) {
    if (!c.has(i)) {
      c.that(i >= rules.required_inputs, "an input is missing");
      continue;
    }
    c.that(static_cast<size_t>(node.inputs[i]) < written.size(), "an input is no value");
    c.that(!c.in(i).internal() || written[node.inputs[i]], "it reads what no earlier node gives");
    c.that(!c.in(i).scheme || (i < 32 && (rules.quantized_inputs & bit(i)) != 0),
           "that input cannot be quantized");
  }
  c.that(rules.outputs == 0 ? !node.outputs.empty() : node.outputs.size() == rules.outputs,
         "it has the wrong number of outputs");
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    c.that(static_cast<size_t>(node.outputs[i]) < written.size(), "an output is no value");
    c.that(!written[node.outputs[i]], "its output is written twice");
    c.that(c.out(i).role != TENON_ROLE_CONSTANT, "it writes a constant");
    c.that(!c.out(i).scheme || node.op == TENON_OP_QUANTIZE, "its output cannot be quantized");
    written[node.outputs[i]] = true;
  }
  rules.check(c);
}

}  // namespace

std::string_view op_name(TenonOp op) { return rules_of(op).name; }

uint32_t first_abi_minor(const Node& node) {
  const bool new_attribute =
      node.attributes.lower_bound(TENON_ATTRIBUTE_SOFT_CAP) != node.attributes.end();
  const bool by_heads = node.op == TENON_OP_ROPE && node.integer(TENON_ATTRIBUTE_HEAD_SIZE) == 0;
  return node.op >= TENON_OP_TOP_K || new_attribute || by_heads ? 1 : 0;
}

void validate(const Request& request) {
  if (request.precision > TENON_PRECISION_HALF) {
    decline("the precision ", request.precision, " is unknown");
  }
  require(!request.nodes.empty(), "the request has no nodes");
  for (const Symbol& symbol : request.symbols) {
    require(symbol.minimum >= 0 && symbol.minimum <= symbol.maximum && symbol.divisor > 0,
            "a symbol cannot run from ", symbol.minimum, " to ", symbol.maximum, " by ",
            symbol.divisor);
  }
  for (size_t number = 0; number < request.values.size(); ++number) {
    check_value(request, number);
  }
  std::vector<bool> written(request.values.size());
  for (const Node& node : request.nodes) {
    check_node(request, node, written);
  }
}

}  // namespace tenon::sdk
