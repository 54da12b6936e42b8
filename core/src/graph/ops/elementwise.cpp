// Element-wise ops: each is one MAP.
#include <cmath>
#include <numbers>

#include "graph/ops.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

bool is_number(const Graph& graph, const View& view) {
  return graph[view].kind == Storage::Kind::Number;
}

/// Equal types stay. Otherwise floats give f32, and integers their compute type. A number takes the
/// type of the others.
TenonType common_type(const Graph& graph, std::span<const View> inputs) {
  TenonType common = TENON_TYPE_NONE;
  for (const View& input : inputs) {
    const TenonType type = graph[input].type;
    if (is_number(graph, input) || type == common) {
      continue;
    }
    if (common == TENON_TYPE_NONE) {
      common = type;
      continue;
    }
    const TenonType a = sdk::compute_type(common);
    const TenonType b = sdk::compute_type(type);
    require(
        a == b || (sdk::is_index(a) && sdk::is_index(b)) || (sdk::is_real(a) && sdk::is_real(b)),
        sdk::type_name(common), " and ", sdk::type_name(type), " do not mix: cast one of them");
    common = std::max(a, b);
  }
  return common == TENON_TYPE_NONE ? TenonType{TENON_TYPE_F32} : common;
}

Term number_term(Graph& graph, sdk::ExpressionBuilder& builder, const View& view, TenonType type) {
  const double number = graph[view].number;
  require(number_fits(number, type), "the number ", number, " is no ", sdk::type_name(type),
          ": cast the other input");
  if (type == TENON_TYPE_F64) {
    require(graph[view].slot == kNone, "a stream has no numbers of the type f64");
    return builder.integer(sdk::Scalar::of_f64(number).bits, type);
  }
  if (graph[view].slot == kNone) {
    return type == TENON_TYPE_F32 ? builder.real(static_cast<float>(number))
                                  : builder.integer(static_cast<int64_t>(number), type);
  }
  const auto given = [&](Scalar::Bits bits) {
    graph.scalars.push_back({graph.symbols.add_scalar(), graph[view].slot, bits, type, number});
    return builder.symbol(graph.scalars.back().symbol);
  };
  if (type == TENON_TYPE_F32) {
    return bitcast(cast(given(Scalar::Bits::Real), TENON_TYPE_I32), type);
  }
  const Term low = given(Scalar::Bits::Low);
  return type == TENON_TYPE_I64 ? low | given(Scalar::Bits::High) << 32 : cast(low, type);
}

/// Applies `function` to the inputs in their common type. The first `conditions` are left as they
/// are.
View elementwise(const Call& call, bool compares, size_t conditions,
                 const std::function<Term(const Terms&)>& function) {
  Graph& graph = call.graph;
  const TenonType type = common_type(graph, std::span(call.inputs).subspan(conditions));
  Dims shape;
  std::vector<View> tensors;
  for (const View& input : call.inputs) {
    const std::optional<Dims> wider = broadcast_shape(shape, input.shape);
    if (!wider) {
      fail(TENON_INVALID_ARGUMENT, "the shapes do not broadcast");
    }
    shape = *wider;
    if (!is_number(graph, input)) {
      tensors.push_back(input);
    }
  }
  const View result = graph.temporary(compares ? TenonType{TENON_TYPE_BOOL} : type, shape);
  return map_into(
      graph, {result}, tensors, [&](sdk::ExpressionBuilder& builder, const Terms& loaded) {
        Terms operands;
        auto next = loaded.begin();
        for (const View& input : call.inputs) {
          const bool condition = operands.size() < conditions;
          const TenonType wanted = condition ? TenonType{TENON_TYPE_BOOL} : sdk::compute_type(type);
          operands.push_back(is_number(graph, input) ? number_term(graph, builder, input, wanted)
                                                     : cast(*next++, wanted));
        }
        try {
          return Terms{function(operands)};
        } catch (const sdk::Error&) {
          fail(TENON_INVALID_ARGUMENT, "it is not defined for ", sdk::type_name(type));
        }
      });
}

Op elementwise_op(std::string_view name, size_t inputs, bool compares,
                  std::function<Term(const Terms&)> function) {
  return {name, inputs, inputs, {}, [=, function = std::move(function)](const Call& call) {
            return elementwise(call, compares, inputs == 3 ? 1 : 0, function);
          }};
}

Term silu(const Terms& x) { return x[0] * apply(TENON_IR_SIGMOID, x[0]); }

Term gelu(const Terms& x) {
  return x[0] * 0.5 * (1 + apply(TENON_IR_ERF, x[0] * (1 / std::numbers::sqrt2)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
Term gelu_tanh(const Terms& x) {
  const Term cubic = x[0] + x[0] * x[0] * x[0] * 0.044715;
  return x[0] * apply(TENON_IR_SIGMOID, cubic * (2 * std::sqrt(2 / std::numbers::pi)));
}

View explicit_cast(const Call& call) {
  Graph& graph = call.graph;
  const View& x = call.inputs[0];
  const TenonType type = call.type();
  if ((type == TENON_TYPE_F16 || type == TENON_TYPE_BF16) && graph[x].type != type &&
      !graph[x].scheme && !is_number(graph, x)) {
    // A fused op may read a value before it is stored, so the expression itself must round.
    const View compact = without_broadcast(x);
    const View rounded = map_into(
        graph, {graph.temporary(type, compact.shape)}, {compact},
        [&](auto&, const Terms& in) { return Terms{narrow(cast(in[0], TENON_TYPE_F32), type)}; });
    return broadcast(graph, rounded, x.shape);
  }
  // A view of a state would change with it, and a cast gives a value.
  return graph[x].kind == Storage::Kind::State ? copy_into(graph, graph.temporary(type, x.shape), x)
                                               : converted(graph, x, type);
}

}  // namespace

bool number_fits(double number, TenonType type) {
  const double limit = type == TENON_TYPE_I64 ? 0x1p63 : type == TENON_TYPE_I32 ? 0x1p31 : 2;
  return sdk::is_real(type) || (number == std::floor(number) && number < limit &&
                                number >= (type == TENON_TYPE_BOOL ? 0 : -limit));
}

View map_into(Graph& graph, std::vector<View> outputs, std::vector<View> inputs, const Body& body) {
  sdk::ExpressionBuilder builder;
  Terms terms;
  for (View& input : inputs) {
    input = broadcast(graph, plain(graph, input), outputs[0].shape);
    terms.push_back(builder.input(std::ssize(terms), graph[input].type));
  }
  sdk::Expression expression = builder.finish(body(builder, terms));
  return graph.add(
      {TENON_OP_MAP, std::move(inputs), std::move(outputs), {}, std::move(expression)});
}

View map_to_f32(Graph& graph, const Dims& shape, std::vector<View> inputs,
                const std::function<Term(sdk::ExpressionBuilder&, const Terms&)>& body) {
  return map_into(graph, {graph.temporary(TENON_TYPE_F32, shape)}, std::move(inputs),
                  [&](sdk::ExpressionBuilder& b, const Terms& in) { return Terms{body(b, in)}; });
}

View map_to_indices(Graph& graph, const Dims& shape,
                    const std::function<Term(sdk::ExpressionBuilder&)>& body) {
  return map_into(graph, {graph.temporary(TENON_TYPE_I64, shape)}, {},
                  [&](sdk::ExpressionBuilder& b, const Terms&) { return Terms{body(b)}; });
}

View copied(Graph& graph, const View& view) {
  return copy_into(graph, graph.temporary(graph[view].type, view.shape), view);
}

View copy_into(Graph& graph, const View& target, const View& source) {
  const TenonType type = sdk::compute_type(graph[target].type);
  if (is_number(graph, source)) {
    return map_into(graph, {target}, {}, [&](sdk::ExpressionBuilder& builder, const Terms&) {
      return Terms{number_term(graph, builder, source, type)};
    });
  }
  if (graph[source].scheme && source.shape == target.shape && sdk::is_float(graph[target].type) &&
      source.rank() > 0 && keeps_blocks(graph, source)) {
    return graph.add({TENON_OP_DEQUANTIZE, {source}, {target}});
  }
  return map_into(graph, {target}, {source},
                  [&](auto&, const Terms& in) { return Terms{cast(in[0], type)}; });
}

View converted(Graph& graph, const View& view, TenonType type) {
  if (graph[view].type == type && !graph[view].scheme && !is_number(graph, view)) {
    return view;
  }
  const View compact = without_broadcast(view);
  return broadcast(graph, copy_into(graph, graph.temporary(type, compact.shape), compact),
                   view.shape);
}

View plain(Graph& graph, const View& view) {
  if (view && graph[view].scheme && !keeps_blocks(graph, view)) {
    // The decoded copy keeps the rows' padding, so the view's strides hold for it too.
    View all = graph.whole(view.storage);
    all.shape.back().factor = sdk::round_up(all.shape.back().factor, graph[view].scheme->block);
    View result = view;
    result.storage =
        graph.add({TENON_OP_DEQUANTIZE, {all}, {graph.temporary(TENON_TYPE_F32, all.shape)}})
            .storage;
    return result;
  }
  return view ? converted(graph, view, graph[view].type) : view;
}

sdk::Term size_term(sdk::ExpressionBuilder& builder, Dim size) {
  const Term factor = builder.integer(size.factor, TENON_TYPE_I64);
  return size.constant() ? factor : factor * builder.symbol(size.symbol);
}

void add_elementwise_ops(std::vector<Op>& ops) {
  for (const auto& [first, last] : {std::pair(TENON_IR_FLOOR, TENON_IR_POW),
                                    {TENON_IR_NEGATE, TENON_IR_MAXIMUM},
                                    {TENON_IR_NOT, TENON_IR_SHIFT_RIGHT},
                                    {TENON_IR_EQUAL, TENON_IR_LESS_EQUAL}}) {
    for (TenonOpcode opcode = first; opcode <= last; ++opcode) {
      const sdk::OpcodeInfo& info = sdk::opcode_info(opcode);
      ops.push_back(
          elementwise_op(info.name, info.operand_count,
                         info.signature == sdk::Signature::Comparison, [opcode](const Terms& x) {
                           return x.size() == 1 ? apply(opcode, x[0]) : apply(opcode, x[0], x[1]);
                         }));
    }
  }
  ops.push_back(elementwise_op("greater", 2, true, [](const Terms& x) { return x[0] > x[1]; }));
  ops.push_back(
      elementwise_op("greater_equal", 2, true, [](const Terms& x) { return x[0] >= x[1]; }));
  ops.push_back(
      elementwise_op("select", 3, false, [](const Terms& x) { return select(x[0], x[1], x[2]); }));
  ops.push_back(elementwise_op("silu", 1, false, silu));
  ops.push_back(elementwise_op("gelu", 1, false, gelu));
  ops.push_back(elementwise_op("gelu_tanh", 1, false, gelu_tanh));
  ops.push_back({"cast", 1, 1, {"type"}, explicit_cast});
  ops.push_back(
      {"copy", 1, 1, {}, [](const Call& call) { return copied(call.graph, call.inputs[0]); }});
  ops.push_back({"size", 0, 0, {"count"}, [](const Call& call) {
                   return map_to_indices(call.graph, {}, [&](sdk::ExpressionBuilder& builder) {
                     return size_term(builder, call.size("count"));
                   });
                 }});
  ops.push_back({"iota", 0, 0, {"count"}, [](const Call& call) {
                   return map_into(call.graph,
                                   {call.graph.temporary(TENON_TYPE_I32, {call.size("count")})}, {},
                                   [](sdk::ExpressionBuilder& builder, const Terms&) {
                                     return Terms{cast(builder.coordinate(0), TENON_TYPE_I32)};
                                   });
                 }});
}

}  // namespace tenon::core
