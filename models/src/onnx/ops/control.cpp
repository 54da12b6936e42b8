// If, Loop and Scan. The host takes their decisions, and their bodies are written out.
#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

const Subgraph& graph_of(const Call& c, std::string_view name) {
  require(c.attribute(name).graph != nullptr, "its ", name, " must be a graph");
  return *c.attribute(name).graph;
}

Terms if_op(const Call& c) {
  return c.inline_graph(graph_of(c, c.number(0).value != 0 ? "then_branch" : "else_branch"), {});
}

/// The values that go from one turn to the next, and those that are gathered from all turns.
class Turns {
 public:
  Turns(const Call& c, Terms first) : c_(c), carried_(std::move(first)) {}

  const Terms& carried() const { return carried_; }

  void take(const Terms& inputs) {
    const Terms outputs = c_.inline_graph(graph_of(c_, "body"), inputs);
    require(outputs.size() >= carried_.size(), "its body must give each value that it carries");
    std::copy_n(outputs.begin(), carried_.size(), carried_.begin());
    gathered_.resize(outputs.size() - carried_.size());
    for (size_t i = 0; i < gathered_.size(); ++i) {
      gathered_[i].push_back(unsqueezed(outputs[carried_.size() + i], 0));
    }
  }

  Terms results() {
    require(carried_.size() + gathered_.size() == graph_of(c_, "body").outputs.size(),
            "to gather values, it must take at least one turn");
    const Shape axes = c_.list("scan_output_axes", Shape(gathered_.size()));
    const Shape backwards = c_.list("scan_output_directions", Shape(gathered_.size()));
    require(axes.size() == gathered_.size() && backwards.size() == axes.size(),
            "each output that it gathers must have an axis and a direction");
    Terms all = carried_;
    for (size_t i = 0; i < gathered_.size(); ++i) {
      if (backwards[i] != 0) {
        std::ranges::reverse(gathered_[i]);
      }
      const Term stacked = concat(gathered_[i], 0);
      all.push_back(moved(stacked, 0, axis_within(axes[i], stacked.rank())));
    }
    return all;
  }

 private:
  const Call& c_;
  Terms carried_;
  std::vector<Terms> gathered_;
};

Terms loop_op(const Call& c) {
  const int64_t most = c.optional(0) ? fixed(c.number(0).size()) : INT64_MAX;
  const bool has_condition = static_cast<bool>(c.optional(1));
  Terms first{has_condition ? c.builder.known(TENON_TYPE_BOOL, c[1].shape, {c.number(1)})
                            : c.builder.scalar(TENON_TYPE_BOOL, 1)};
  for (size_t number = 2; number < c.inputs.size(); ++number) {
    first.push_back(c[number]);
  }
  Turns turns(c, first);
  const auto goes_on = [&] {
    const std::optional<long double> condition = turns.carried()[0].number();
    require(!has_condition || condition,
            "its condition must follow from shapes, constants and small inputs");
    return !has_condition || *condition != 0;
  };
  for (int64_t turn = 0; turn < most && goes_on(); ++turn) {
    Terms inputs = turns.carried();
    inputs.insert(inputs.begin(), c.builder.size(turn));
    turns.take(inputs);
  }
  const Terms results = turns.results();
  return {results.begin() + 1, results.end()};
}

Terms scanning_op(const Call& c) {
  const int64_t count = c.integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(c.inputs), "it must scan some of its inputs");
  const Shape axes = c.list("scan_input_axes", Shape(count));
  const Shape backwards = c.list("scan_input_directions", Shape(count));
  require(std::ssize(axes) == count && std::ssize(backwards) == count,
          "each input that it scans must have an axis and a direction");
  Terms states;
  while (states.size() < c.inputs.size() - count) {
    states.push_back(c[states.size()]);
  }
  Turns turns(c, states);
  const int64_t length = fixed(c[states.size()].size(axes[0]));
  for (int64_t turn = 0; turn < length; ++turn) {
    Terms inputs = turns.carried();
    for (int64_t i = 0; i < count; ++i) {
      const Term& x = c[states.size() + i];
      const int axis = axis_within(axes[i], x.rank());
      require(x.shape[axis] == length, "the inputs that it scans must have one length");
      inputs.push_back(
          squeezed(slice(x, axis, backwards[i] != 0 ? length - 1 - turn : turn, 1), axis));
    }
    turns.take(inputs);
  }
  return turns.results();
}

}  // namespace

void add_control_ops(OpTable& ops) {
  ops["If"] = {"then_branch else_branch", if_op, SIZE_MAX};
  ops["Loop"] = {"body", loop_op, SIZE_MAX};
  // Before opset 9, Scan is another op, with a batch and lengths.
  ops["Scan"] = {
      "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
      "scan_output_directions",
      scanning_op, SIZE_MAX, 9};
}

}  // namespace tenon::models::onnx
