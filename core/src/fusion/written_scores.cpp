#include "fusion/written_scores.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "fusion/fusion.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostSteps = 8;
/// In f32, adding this to a score gives the same as putting it in the score's place.
constexpr double kHighestFill = -1e30;

/// Attention keeps more bits than a cast in its middle does.
Formula cast_of(const Formula& x) { return either({x, of(TENON_IR_NARROW, {x})}); }

}  // namespace

const Node* private_source(Graph& graph, const Order& order, const View& view, size_t readers) {
  const NodeId id = order.only_writer(view.storage);
  const std::span<const NodeId> all = order.readers(view.storage);
  return id != kNone && graph[view].kind == Storage::Kind::Temporary && all.size() <= 2 * readers &&
                 std::set(all.begin(), all.end()).size() <= readers && graph.is_whole(view) &&
                 graph.is_whole(graph.nodes[id].outputs[0])
             ? &graph.nodes[id]
             : nullptr;
}

const Node* softmax_behind(Graph& graph, const Order& order, View weights) {
  // Exporters clear the NaN of a row that is all masked. Attention gives zeros there by itself.
  const Formula x = tensor(0);
  const Formula guard = of(TENON_IR_SELECT, {of(TENON_IR_NOT_EQUAL, {x, x}), exactly(0), x});
  for (size_t readers = 1; const Node* node = private_source(graph, order, weights, readers);) {
    if (node->op == TENON_OP_SOFTMAX) {
      return node;
    }
    const std::optional<Match> found = match(graph, order, *node, either({cast_of(x), guard}));
    if (!found || !found->scalars.empty()) {
      break;
    }
    weights = found->tensors[0];
    readers = node->inputs.size();
  }
  return nullptr;
}

bool Scores::follow(Graph& graph, const Order& order, const View& view) {
  const Node* node = private_source(graph, order, view);
  if (node == nullptr || node->op == TENON_OP_MATMUL) {
    return (product = node) != nullptr;
  }
  const Formula x = tensor(0);
  const Formula number{Formula::Kind::Number, 0};
  const Formula anything{Formula::Kind::Anything};
  const Formula fill{Formula::Kind::Number, 1};
  struct Kind {
    Formula formula;
    int power;  // to which the number multiplies the scores
    bool masks;
  };
  const std::array<Kind, 6> kinds{{{cast_of(x), 0, false},
                                   {x * number, 1, false},
                                   {x / number, -1, false},
                                   {x + tensor(1), 0, true},
                                   {of(TENON_IR_SELECT, {anything, x, fill}), 0, true},
                                   {of(TENON_IR_SELECT, {anything, fill, x}), 0, true}}};
  const auto is_state = [&](const View& input) {
    return graph[input].kind == Storage::Kind::State;
  };
  if (steps_.size() == kMostSteps || std::ranges::any_of(node->inputs, is_state)) {
    return false;
  }
  for (const Kind& kind : kinds) {
    const std::optional<Match> found = match(graph, order, *node, kind.formula);
    if (!found || !(found->numbers[1].value_or(kHighestFill) <= kHighestFill)) {
      continue;
    }
    const double factor = std::pow(found->numbers[0].value_or(1), kind.power);
    for (const View& input : found->tensors) {
      if (!input || std::ranges::count(node->inputs, input) != 1 || !(factor > 0)) {
        continue;
      }
      steps_.insert(steps_.begin(), {node, input, *found, kind.masks});
      if (follow(graph, order, input)) {
        scale *= factor;
        return true;
      }
      steps_.erase(steps_.begin());
    }
  }
  return false;
}

std::optional<Scores> Scores::behind(Graph& graph, const Order& order, const Node& softmax) {
  Scores scores;
  if (!scores.follow(graph, order, softmax.inputs[0])) {
    return std::nullopt;
  }
  // The shape with the most axes keeps heads and sequences apart.
  scores.shape = (scores.steps_.empty() ? scores.product : scores.steps_[0].map)->outputs[0].shape;
  for (const Step& step : scores.steps_) {
    const Dims& shape = step.map->outputs[0].shape;
    scores.shape = shape.size() > scores.shape.size() ? shape : scores.shape;
  }
  return scores;
}

std::optional<View> Scores::mask(Graph& graph, std::vector<Node>& added) const {
  // It is what the steps make of a product of 0.
  sdk::ExpressionBuilder builder;
  sdk::Term value = builder.real(0);
  Node map{.op = TENON_OP_MAP, .label = "mask"};
  int computing = 0;
  for (const Step& step : std::span(std::ranges::find(steps_, true, &Step::masks), steps_.end())) {
    std::vector<sdk::Term> inputs;
    for (const View& input : step.map->inputs) {
      if (input == step.scores) {
        inputs.push_back(value);
        continue;
      }
      const std::optional<View> spread = reshaped(graph.symbols, input, shape);
      if (!spread) {
        return std::nullopt;
      }
      inputs.push_back(builder.input(std::ssize(map.inputs), graph[input].type));
      map.inputs.push_back(*spread);
    }
    value = builder.splice(step.map->expression, inputs)[0];
    computing += step.found.numbers[1] ? 2 : step.masks || step.found.numbers[0] ? 1 : 0;
  }
  if (computing <= 1) {
    return map.inputs.empty() ? View{} : map.inputs[0];
  }
  Dims compact = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto repeats = [&](const View& input) { return input.strides[axis] == 0; };
    compact[axis] = std::ranges::all_of(map.inputs, repeats) ? Dim(1) : shape[axis];
  }
  for (View& input : map.inputs) {
    input.shape = compact;
  }
  map.expression = builder.finish({value});
  map.outputs = {graph.temporary(TENON_TYPE_F32, compact)};
  return broadcast_to(added.emplace_back(std::move(map)).outputs[0], shape);
}

void Scores::pin(Graph& graph) const {
  for (const Step& step : steps_) {
    step.found.pin(graph);
  }
}

}  // namespace tenon::core
