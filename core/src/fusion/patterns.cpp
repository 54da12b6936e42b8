// The patterns that find the SDK's forms in a graph.
#include <algorithm>

#include "fusion/fusion.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostProducts = 4;
/// So many readers of a value are looked at, which keeps the pass linear however many there are.
constexpr size_t kMostReaders = 32;

std::span<const NodeId> readers_from(const Scope& scope, StorageId storage, NodeId first) {
  const std::span<const NodeId> all = scope.order.readers(storage);
  const std::span later(std::ranges::lower_bound(all, first), all.end());
  return later.first(std::min(later.size(), kMostReaders));
}

/// Adds the node if it is free and of this op. A MAP is first given the shape of `view`, and must
/// then touch exactly that view in `side`.
const Node* add(const Scope& scope, Members& members, NodeId id, TenonOp op, const View& view,
                std::vector<View> Node::* side) {
  if (id == kNone || scope.taken[id] || scope.graph.nodes[id].op != op ||
      scope.graph.nodes[id].block != members.begin()->second.block) {
    return nullptr;
  }
  std::optional<Node> node = scope.graph.nodes[id];
  if (op == TENON_OP_MAP) {
    node = reshaped_map(scope.graph, *node, view.shape);
  }
  if (!node || (op == TENON_OP_MAP ? std::ranges::count((*node).*side, view) == 0
                                   : ((*node).*side)[0] != view)) {
    return nullptr;
  }
  return &(members[id] = std::move(*node));
}

const Node* add_producer(const Scope& scope, Members& members, TenonOp op, const View& view) {
  return add(scope, members, scope.order.only_writer(view.storage), op, view, &Node::outputs);
}

const Node* add_consumer(const Scope& scope, Members& members, TenonOp op, const View& view) {
  for (const NodeId reader : readers_from(scope, view.storage, 0)) {
    if (const Node* node = add(scope, members, reader, op, view, &Node::inputs)) {
      return node;
    }
  }
  return nullptr;
}

/// A product, and the MAP after it with any other product of the same left side that it reads.
/// With `to_memory`, also the RoPE and the write into a cache that follow.
void add_projection(const Scope& scope, Members& members, NodeId product, bool to_memory) {
  const Node& matmul = members[product] = scope.graph.nodes[product];
  const Node* last = &matmul;
  if (const Node* after = add_consumer(scope, members, TENON_OP_MAP, matmul.outputs[0])) {
    for (const View& input : after->inputs) {
      add(scope, members, scope.order.only_writer(input.storage), TENON_OP_MATMUL, matmul.inputs[0],
          &Node::inputs);
    }
    last = after;
  }
  for (const TenonOp op : {TENON_OP_ROPE, TENON_OP_SCATTER}) {
    const Node* next = to_memory ? add_consumer(scope, members, op, last->outputs[0]) : nullptr;
    last = next != nullptr ? next : last;
  }
}

}  // namespace

std::vector<Members> matmul_pattern(const Scope& scope, NodeId anchor) {
  const Node& first = scope.graph.nodes[anchor];
  if (first.op != TENON_OP_MATMUL) {
    return {};
  }
  const View& left = first.inputs[0];
  std::vector<NodeId> products{anchor};
  for (const NodeId reader : readers_from(scope, left.storage, anchor + 1)) {
    const Node& node = scope.graph.nodes[reader];
    if (node.block == first.block && !scope.taken[reader] && node.op == TENON_OP_MATMUL &&
        node.inputs[0] == left && products.size() < kMostProducts) {
      products.push_back(reader);
    }
  }
  std::vector<Members> found;
  for (const size_t count : {products.size(), size_t{1}}) {
    for (const bool to_memory : {true, false}) {
      Members members;
      for (const NodeId product : std::span(products).first(count)) {
        add_projection(scope, members, product, to_memory);
      }
      found.push_back(members);
      const Node* norm = add_producer(scope, members, TENON_OP_RMS_NORM, left);
      norm = norm != nullptr ? norm : add_producer(scope, members, TENON_OP_LAYER_NORM, left);
      if (norm != nullptr) {
        found.push_back(members);
      }
      if (add_producer(scope, members, TENON_OP_MAP, norm != nullptr ? norm->inputs[0] : left) !=
          nullptr) {
        found.push_back(std::move(members));
      }
    }
  }
  return found;
}

std::vector<Members> epilogue_pattern(const Scope& scope, NodeId anchor) {
  const Node& node = scope.graph.nodes[anchor];
  if (node.op != TENON_OP_INDEXED_MATMUL && node.op != TENON_OP_CAUSAL_CONVOLUTION) {
    return {};
  }
  Members single{{anchor, node}};
  const Node* after = add_consumer(scope, single, TENON_OP_MAP, node.outputs[0]);
  if (after == nullptr) {
    return {};
  }
  Members pair = single;
  for (const View& input : after->inputs) {
    add(scope, pair, scope.order.only_writer(input.storage), TENON_OP_INDEXED_MATMUL,
        node.inputs[0], &Node::inputs);
  }
  return {pair, single};
}

std::vector<Members> row_pattern(const Scope& scope, NodeId anchor) {
  const Node& node = scope.graph.nodes[anchor];
  if (!is_row_op(node.op)) {
    return {};
  }
  std::vector<Members> found(3, {{anchor, node}});
  for (const size_t with_before : {0, 1}) {
    add_producer(scope, found[with_before], TENON_OP_MAP, node.inputs[0]);
  }
  for (const size_t with_after : {0, 2}) {
    add_consumer(scope, found[with_after], TENON_OP_MAP, node.outputs[0]);
  }
  return found;
}

}  // namespace tenon::core
