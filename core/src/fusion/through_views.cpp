// Element-wise chains with a broadcast, a transpose or a slice in the middle. The reader computes
// the elements that it wants for itself, where that costs less than to store them.
#include <algorithm>

#include "fusion/cost.hpp"
#include "fusion/fusion.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostInstructions = 256;

/// How a view walks the coordinates of a dense tensor.
struct Walk {
  std::vector<int64_t> first;  // for each axis of the tensor
  std::vector<std::pair<int, int64_t>>
      steps;  // for each axis of the view: along which, and how far

  static std::optional<Walk> of(const View& dense, const View& view) {
    Walk walk{std::vector<int64_t>(dense.rank()), {}};
    int64_t rest = view.offset;
    for (int axis = 0; axis < dense.rank(); ++axis) {
      const Dim stride = dense.strides[axis];
      walk.first[axis] = stride.constant() && dense.shape[axis] != 1 ? rest / stride.factor : 0;
      rest -= walk.first[axis] * stride.factor;
    }
    std::vector<bool> taken(dense.rank());
    for (int axis = 0; axis < view.rank(); ++axis) {
      std::pair<int, int64_t> step{kNone, 0};
      for (int along = 0; view.shape[axis] != 1 && view.strides[axis] != 0 && step.first == kNone;
           ++along) {
        if (along == dense.rank()) {
          return std::nullopt;
        }
        const Dim unit = dense.strides[along];
        const Dim stride = view.strides[axis];
        if (!taken[along] && unit.symbol == stride.symbol && stride.factor % unit.factor == 0 &&
            stays_inside(dense.shape[along], walk.first[along], view.shape[axis],
                         stride.factor / unit.factor)) {
          taken[along] = true;
          step = {along, stride.factor / unit.factor};
        }
      }
      walk.steps.push_back(step);
    }
    return walk;
  }

  static bool stays_inside(Dim size, int64_t start, Dim count, int64_t step) {
    if (!size.constant() || !count.constant()) {
      return size == count && start == 0 && step == 1;
    }
    const int64_t last = start + (count.factor - 1) * step;
    return last >= 0 && last < size.factor;
  }

  /// The same walk over another view of the tensor's shape.
  std::optional<View> over(const View& other, const Dims& shape) const {
    View view{other.storage, shape, {}, other.offset};
    for (int axis = 0; axis < other.rank(); ++axis) {
      if (first[axis] != 0 && !other.strides[axis].constant()) {
        return std::nullopt;
      }
      view.offset += first[axis] * other.strides[axis].factor;
    }
    for (const auto& [along, step] : steps) {
      view.strides.push_back(
          along == kNone ? Dim(0)
                         : Dim(other.strides[along].factor * step, other.strides[along].symbol));
    }
    return view;
  }
};

/// The reader, with the producer's expression in place of each input that it gives.
std::optional<Node> inlined(const Graph& graph, const Node& producer, const Node& reader) {
  const View& made = producer.outputs[0];
  Node joined = reader;
  joined.inputs.clear();
  sdk::ExpressionBuilder builder;
  const auto read = [&](const View& view) {
    const auto number = std::ranges::find(joined.inputs, view) - joined.inputs.begin();
    if (number == std::ssize(joined.inputs)) {
      joined.inputs.push_back(view);
    }
    return builder.input(number, graph[view].type);
  };
  std::vector<sdk::Term> inputs;
  for (const View& view : reader.inputs) {
    if (view.storage != made.storage) {
      inputs.push_back(read(view));
      continue;
    }
    const std::optional<Walk> walk = Walk::of(made, view);
    std::vector<sdk::Term> sources;
    for (const View& source : producer.inputs) {
      const std::optional<View> seen = walk ? walk->over(source, view.shape) : std::nullopt;
      if (!seen || graph[source].kind == Storage::Kind::State) {
        return std::nullopt;
      }
      sources.push_back(read(*seen));
    }
    inputs.push_back(narrow(builder.splice(producer.expression, sources)[0], graph[made].type));
  }
  joined.expression = builder.finish(builder.splice(reader.expression, inputs));
  joined.label = producer.label + " " + reader.label;
  return joined;
}

class Inliner {
 public:
  Inliner(Graph& graph, const Objection& objection)
      : graph_(graph), objection_(objection), order_(graph), gone_(graph.nodes.size()) {}

  uint64_t run() {
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      Node& reader = graph_.nodes[id];
      for (size_t i = 0; !gone_[id] && reader.op == TENON_OP_MAP && i < reader.inputs.size();) {
        i = absorb(reader, reader.inputs[i]) ? 0 : i + 1;
      }
    }
    return remove_nodes(graph_, gone_);
  }

 private:
  /// A MAP of an anchor's result joins that anchor, for nothing.
  bool follows_anchor(const Node& map) const {
    return std::ranges::any_of(map.inputs, [&](const View& view) {
      const NodeId id = order_.only_writer(view.storage);
      return id != kNone && graph_.is_whole(view) &&
             (graph_.nodes[id].op == TENON_OP_MATMUL || sdk::has_window(graph_.nodes[id].op) ||
              is_row_op(graph_.nodes[id].op));
    });
  }

  bool absorb(Node& reader, const View& view) {
    const NodeId id = order_.only_writer(view.storage);
    if (id == kNone || graph_[view].kind != Storage::Kind::Temporary ||
        order_.readers(view.storage).size() > 1 || graph_.is_whole(view)) {
      return false;
    }
    const Node& producer = graph_.nodes[id];
    if (producer.op != TENON_OP_MAP || producer.outputs.size() > 1 ||
        producer.block != reader.block || producer.device != reader.device ||
        producer.expression.uses(TENON_IR_COORDINATE) || !graph_.is_whole(producer.outputs[0]) ||
        graph_.bytes(view.storage) == 0 || follows_anchor(producer)) {
      return false;
    }
    std::optional<Node> joined = inlined(graph_, producer, reader);
    if (!joined || joined->inputs.size() + joined->outputs.size() > kMostOperands ||
        joined->expression.instructions.size() > kMostInstructions) {
      return false;
    }
    if (cost_of(graph_, *joined) >= cost_of(graph_, producer) + cost_of(graph_, reader)) {
      reader.apart =
          "to compute a broadcast input again for each element would cost more than to store it";
      return false;
    }
    const auto request = request_of(graph_, {&*joined, 1}, [](StorageId) { return false; });
    if (!request || objection_(reader.device, request->request)) {
      return false;
    }
    reader = std::move(*joined);
    gone_[id] = true;
    return true;
  }

  Graph& graph_;
  const Objection& objection_;
  Order order_;
  std::vector<bool> gone_;
};

}  // namespace

uint64_t merge_through_views(Graph& graph, const Objection& objection) {
  return Inliner(graph, objection).run();
}

}  // namespace tenon::core
