// Norms and softmax, from the ways in which people write them out.
#include <algorithm>
#include <numeric>

#include "fusion/formula.hpp"
#include "fusion/passes.hpp"

namespace tenon::core {
namespace {

struct Recognized {
  TenonOp op;
  Formula formula;
};

/// The longer of two that start alike comes first.
std::vector<Recognized> row_formulas() {
  const Formula x = tensor(0);
  const Formula weight = tensor(1);
  const Formula bias = tensor(2);
  const Formula epsilon{Formula::Kind::Number};
  const auto over = [](const Formula& a, const Formula& b) {
    return either({a / b, a * (exactly(1) / b)});
  };
  const auto mean = [](const Formula& y) {
    const Formula sum = over_row(TENON_REDUCE_SUM, y);
    return either(
        {sum / Formula{Formula::Kind::Length, 0, 1}, sum * Formula{Formula::Kind::Length, 0, -1}});
  };
  const auto scaled = [&](const Formula& y) {
    const Formula spread = mean(either({y * y, of(TENON_IR_POW, {y, exactly(2)})})) + epsilon;
    return either({y * of(TENON_IR_RSQRT, {spread}), over(y, of(TENON_IR_SQRT, {spread}))});
  };
  const Formula standard = scaled(x - mean(x));
  const Formula powers = of(TENON_IR_EXP, {x - over_row(TENON_REDUCE_MAXIMUM, x)});
  return {{TENON_OP_LAYER_NORM, standard * weight + bias},
          {TENON_OP_LAYER_NORM, standard * weight},
          {TENON_OP_LAYER_NORM, standard},
          {TENON_OP_RMS_NORM, scaled(x) * weight},
          {TENON_OP_RMS_NORM, scaled(x)},
          {TENON_OP_SOFTMAX, over(powers, over_row(TENON_REDUCE_SUM, powers))}};
}

/// The last axis alone, if every row is the same.
std::optional<View> as_row(const View& view) {
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != 0) {
      return std::nullopt;
    }
  }
  return View{view.storage, {view.shape.back()}, {view.strides.back()}, view.offset};
}

std::optional<Node> as_row_op(Graph& graph, const Order& order, const Node& map,
                              const Recognized& known) {
  const std::optional<Match> found = match(graph, order, map, known.formula);
  if (!found || found->tensors[0].shape != map.outputs[0].shape) {
    return std::nullopt;
  }
  Node node{known.op, {found->tensors[0]}, map.outputs};
  for (const View& view : std::span(found->tensors).subspan(1)) {
    if (view) {
      const std::optional<View> row =
          view.rank() > 0 && view.size(-1) == node.inputs[0].size(-1) ? as_row(view) : std::nullopt;
      if (!row) {
        return std::nullopt;
      }
      node.inputs.push_back(*row);
    }
  }
  if (known.op != TENON_OP_SOFTMAX) {
    node.attributes[TENON_ATTRIBUTE_EPSILON].real = found->numbers[0].value_or(0);
  }
  // Two axes are what a matmul takes, so that form lets the two fuse.
  const Dims& shape = map.outputs[0].shape;
  const Dims flat{graph.symbols.product(std::span(shape).first(shape.size() - 1)), shape.back()};
  const std::optional<View> x = reshaped(graph.symbols, node.inputs[0], flat);
  if (const std::optional<View> y = reshaped(graph.symbols, node.outputs[0], flat); x && y) {
    node.inputs[0] = *x;
    node.outputs[0] = *y;
  }
  found->pin(graph);
  return node;
}

/// From the last node, so that a formula takes as much as it can. `recognize` gives the node's
/// replacement, after any new nodes that it needs.
uint64_t replace_all(Graph& graph,
                     const std::function<std::vector<Node>(const Order&, const Node&)>& recognize) {
  const Order order(graph);
  Liveness liveness(graph);
  std::vector<NodeId> places(graph.nodes.size());
  std::iota(places.begin(), places.end(), 0);
  std::vector<Node> added;
  uint64_t count = 0;
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    Node& node = graph.nodes[id];
    if (!liveness.needs(node)) {
      continue;
    }
    std::vector<Node> found = recognize(order, node);
    for (Node& each : found) {
      each.block = node.block;
      liveness.keep(each);
    }
    if (found.empty()) {
      liveness.keep(node);
      continue;
    }
    node = std::move(found.back());
    node.label = sdk::op_name(node.op);
    ++count;
    std::move(found.begin(), found.end() - 1, std::back_inserter(added));
    places.resize(places.size() + found.size() - 1, id);
  }
  if (!added.empty()) {
    // Each new node comes just before the one that needs it.
    std::ranges::move(added, std::back_inserter(graph.nodes));
    std::vector<NodeId> sorted(places.size());
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::sort(sorted, {}, [&](NodeId id) { return std::pair(places[id], -id); });
    rearrange(graph.nodes, std::move(sorted));
  }
  return count;
}

/// Written out, attention leaves its heads before its tokens, and a copy then exchanges them. The
/// op can write that copy itself.
uint64_t absorb_copies(Graph& graph) {
  const Order order(graph);
  std::vector<bool> absorbed(graph.nodes.size());
  for (Node& node : graph.nodes) {
    View& result = node.outputs[0];
    const std::span<const NodeId> readers = order.readers(result.storage);
    if (node.op != TENON_OP_ATTENTION || readers.size() != 1 ||
        graph[result].kind != Storage::Kind::Temporary || order.writer_count(result.storage) != 1) {
      continue;
    }
    const Node& copy = graph.nodes[readers[0]];
    if (copy.op == TENON_OP_MAP && copy.inputs == std::vector{result} && copy.block == node.block &&
        copy.expression == sdk::Expression::identity(TENON_TYPE_F32) &&
        graph[copy.outputs[0]].type == graph[result].type &&
        order.only_writer(copy.outputs[0].storage) != kNone) {
      result = copy.outputs[0];
      absorbed[readers[0]] = true;
    }
  }
  return remove_nodes(graph, absorbed);
}

}  // namespace

uint64_t recognize_ops(Graph& graph) {
  uint64_t count = 0;
  if (std::ranges::count(graph.nodes, TenonOp{TENON_OP_REDUCE}, &Node::op) > 0) {
    // Never destroyed: another thread may still be compiling when the process exits.
    static const auto* formulas = new std::vector(row_formulas());
    count += replace_all(graph, [&](const Order& order, const Node& node) {
      std::optional<Node> whole;
      for (auto known = formulas->begin(); !whole && known != formulas->end(); ++known) {
        whole = as_row_op(graph, order, node, *known);
      }
      return whole ? std::vector{std::move(*whole)} : std::vector<Node>();
    });
  }
  const uint64_t attentions = replace_all(graph, [&](const Order& order, const Node& node) {
    return node.op == TENON_OP_MATMUL ? as_attention(graph, order, node) : std::vector<Node>();
  });
  return count + attentions + (attentions > 0 ? absorb_copies(graph) : 0);
}

}  // namespace tenon::core
