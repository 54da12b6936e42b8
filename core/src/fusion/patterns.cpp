// The patterns that find the SDK's forms in a graph.
#include <algorithm>

#include "fusion/fusion.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostProducts = 4;
/// So many readers of a value are looked at, which keeps the pass linear however many there are.
constexpr size_t kMostReaders = 32;
/// Queries, keys and values, whose norms are among so many nodes.
constexpr size_t kMostHeadChains = 3;
constexpr NodeId kHeadChainsReach = 16;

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

/// How much of what follows a product joins its group.
enum class Reach : uint8_t {
  ToMemory,  // the MAP, RoPE and the write into a cache
  Map,
  /// Not a MAP that reads something later than the first product. That may rest on another product
  /// of the group, as the mixer's result does that a gate multiplies.
  EarlyMap,
};

bool waits_for_later(const Scope& scope, const Node& map, NodeId first) {
  return std::ranges::any_of(map.inputs, [&](const View& input) {
    const NodeId writer = scope.order.last_writer(input.storage);
    return writer > first &&
           (scope.graph.nodes[writer].op != TENON_OP_MATMUL ||
            scope.graph.nodes[writer].inputs[0] != scope.graph.nodes[first].inputs[0]);
  });
}

/// A product, and the MAP after it with any other product of the same left side that it reads.
void add_projection(const Scope& scope, Members& members, NodeId product, Reach reach) {
  const Node& matmul = members[product] = scope.graph.nodes[product];
  const Node* last = &matmul;
  if (const Node* after = add_consumer(scope, members, TENON_OP_MAP, matmul.outputs[0])) {
    if (reach == Reach::EarlyMap && waits_for_later(scope, *after, members.begin()->first)) {
      std::erase_if(members, [&](const auto& member) { return &member.second == after; });
      return;
    }
    for (const View& input : after->inputs) {
      add(scope, members, scope.order.only_writer(input.storage), TENON_OP_MATMUL, matmul.inputs[0],
          &Node::inputs);
    }
    last = after;
  }
  for (const TenonOp op : {TENON_OP_ROPE, TENON_OP_SCATTER}) {
    const Node* next =
        reach == Reach::ToMemory ? add_consumer(scope, members, op, last->outputs[0]) : nullptr;
    last = next != nullptr ? next : last;
  }
}

/// Whether a MAP makes this value as a narrower copy of a norm. It then belongs with that norm.
bool rounds_a_norm(const Scope& scope, const View& value) {
  const NodeId map = scope.order.only_writer(value.storage);
  if (map == kNone || scope.graph.nodes[map].op != TENON_OP_MAP ||
      scope.graph.nodes[map].inputs.size() != 1) {
    return false;
  }
  const View& input = scope.graph.nodes[map].inputs[0];
  const NodeId norm = scope.order.only_writer(input.storage);
  return norm != kNone && is_row_op(scope.graph.nodes[norm].op) &&
         sdk::is_float(scope.graph[value].type) &&
         sdk::type_bytes(scope.graph[value].type) < sdk::type_bytes(scope.graph[input].type);
}

/// The node with its first input as these [tokens, heads, size], and its output likewise.
std::optional<Node> by_heads(Graph& graph, Node node, const Dims& shape) {
  if (graph.symbols.product(node.inputs[0].shape) != graph.symbols.product(shape)) {
    return std::nullopt;
  }
  const Dim rows = node.op == TENON_OP_SCATTER ? node.outputs[0].shape[0] : shape[0];
  const std::optional<View> input = reshaped(graph.symbols, node.inputs[0], shape);
  const std::optional<View> output =
      reshaped(graph.symbols, node.outputs[0], {rows, shape[1], shape[2]});
  if (!input || !output) {
    return std::nullopt;
  }
  node.inputs[0] = *input;
  node.outputs[0] = *output;
  node.attributes.erase(TENON_ATTRIBUTE_HEAD_SIZE);
  return node;
}

/// Adds a ROPE or a SCATTER that reads the result of `last` as heads, and returns its number.
NodeId add_head_reader(const Scope& scope, Members& members, TenonOp op, NodeId last) {
  const Dim size = members.at(last).outputs[0].size(-1);
  for (const NodeId id : readers_from(scope, members.at(last).outputs[0].storage, 0)) {
    const Node& node = scope.graph.nodes[id];
    if (scope.taken[id] || node.op != op || node.block != members.at(last).block ||
        (op == TENON_OP_ROPE && node.attribute(TENON_ATTRIBUTE_HEAD_SIZE).integer != size.factor)) {
      continue;
    }
    const Dims& rows = node.inputs[0].shape;
    const Dim width = scope.graph.symbols.product(std::span(rows).subspan(1));
    const Dims shape{rows[0], width.factor / size.factor, size};
    std::optional<Node> writer = by_heads(scope.graph, members.at(last), shape);
    std::optional<Node> reader = by_heads(scope.graph, node, shape);
    if (writer && reader && writer->outputs[0] == reader->inputs[0]) {
      members[last] = std::move(*writer);
      members[id] = std::move(*reader);
      return id;
    }
  }
  return last;
}

/// Returns no members unless the node is a free norm of heads, which a ROPE or a SCATTER reads.
Members head_chain(const Scope& scope, NodeId id) {
  const Node& norm = scope.graph.nodes[id];
  if (scope.taken[id] || norm.op != TENON_OP_RMS_NORM || !norm.outputs[0].size(-1).constant() ||
      norm.outputs[0].size(-1).factor == 0) {
    return {};
  }
  Members members{{id, norm}};
  add_head_reader(scope, members, TENON_OP_SCATTER,
                  add_head_reader(scope, members, TENON_OP_ROPE, id));
  return members.size() > 1 ? members : Members();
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
    for (const Reach reach : {Reach::ToMemory, Reach::Map, Reach::EarlyMap}) {
      if (reach == Reach::EarlyMap && count == 1) {
        break;
      }
      Members members;
      for (const NodeId product : std::span(products).first(count)) {
        add_projection(scope, members, product, reach);
      }
      found.push_back(members);
      const Node* norm = add_producer(scope, members, TENON_OP_RMS_NORM, left);
      norm = norm != nullptr ? norm : add_producer(scope, members, TENON_OP_LAYER_NORM, left);
      if (norm != nullptr) {
        found.push_back(members);
      }
      if (!rounds_a_norm(scope, left) &&
          add_producer(scope, members, TENON_OP_MAP, norm != nullptr ? norm->inputs[0] : left) !=
              nullptr) {
        found.push_back(std::move(members));
      }
    }
  }
  return found;
}

std::vector<Members> epilogue_pattern(const Scope& scope, NodeId anchor) {
  const Node& node = scope.graph.nodes[anchor];
  if (!sdk::takes_epilogue(node.op)) {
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

std::vector<Members> heads_pattern(const Scope& scope, NodeId anchor) {
  std::vector<Members> found{head_chain(scope, anchor)};
  if (found[0].empty()) {
    return {};
  }
  const Node& first = scope.graph.nodes[anchor];
  const auto end = std::min<int64_t>(anchor + kHeadChainsReach, std::ssize(scope.graph.nodes));
  for (NodeId id = anchor + 1; id < end && found.size() < kMostHeadChains; ++id) {
    Members more = head_chain(scope, id);
    if (const Node& norm = scope.graph.nodes[id];
        !more.empty() && norm.block == first.block && norm.device == first.device) {
      more.insert(found.back().begin(), found.back().end());
      found.push_back(std::move(more));
    }
  }
  return found;
}

std::vector<Members> top_k_pattern(const Scope& scope, NodeId anchor) {
  const Node& node = scope.graph.nodes[anchor];
  if (node.op != TENON_OP_TOP_K) {
    return {};
  }
  Members members{{anchor, node}};
  add_consumer(scope, members, TENON_OP_SOFTMAX, node.outputs[0]);
  return {members};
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
