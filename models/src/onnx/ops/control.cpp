// If, Loop and Scan. A branch or a body is written out where the host knows the decisions while it
// imports the stage. Otherwise the host runs it, turn by turn.
#include "onnx/ops/arrays.hpp"
#include "onnx/runner.hpp"

namespace tenon::models::onnx {
namespace {

/// Longer loops would take longer to import than to run.
constexpr int64_t kMostWrittenTurns = 256;

// What the two ways differ in.

Terms run_body(const Call& c, std::string_view name, const Terms& inputs) {
  return c.inline_graph(c.subgraph(name), inputs);
}
Helds run_body(const HostCall& c, std::string_view name, const Helds& inputs) {
  return c.runner.inner(c.subgraph(name)).run(inputs);
}

Term stacked(Terms parts, int64_t axis) {
  std::ranges::transform(parts, parts.begin(),
                         [](const Term& part) { return unsqueezed(part, 0); });
  const Term all = concat(parts, 0);
  return moved(all, 0, axis_within(axis, all.rank()));
}
Held stacked(const Helds& parts, int64_t axis) {
  std::vector<Stored> arrays;
  std::ranges::transform(parts, std::back_inserter(arrays),
                         [&](const Held& part) { return with_axis(part.on_host(), axis); });
  std::vector<bool> varying(arrays[0].shape.size());
  varying[axis_within(axis, static_cast<int>(varying.size()))] = true;
  return Held::of(concatenated(arrays, axis), std::move(varying));
}

/// What a loop of no turns gathers.
Term no_turns(const Call& /*c*/, const Port& /*port*/) { throw NeedsHost{}; }
Held no_turns(const HostCall& /*c*/, const Port& port) {
  require(port.element.bits >= 8, "to gather values of no stated type, it must take a turn");
  Shape shape{0};
  std::ranges::transform(port.shape, std::back_inserter(shape),
                         [](int64_t size) { return std::max<int64_t>(size, 0); });
  return Held::of(Stored::of(port.type(), shape, {}));
}

int64_t turns_in(const Term& x, int64_t axis) {
  if (x.size(axis).symbol >= 0 || x.size(axis).factor > kMostWrittenTurns) {
    throw NeedsHost{};
  }
  return x.size(axis).factor;
}
int64_t turns_in(const Held& x, int64_t axis) {
  return x.shape()[axis_within(axis, static_cast<int>(x.shape().size()))];
}

Term at_turn(const Term& x, int64_t axis, int64_t turn) {
  return squeezed(slice(x, axis_within(axis, x.rank()), turn, 1), axis_within(axis, x.rank()));
}
Held at_turn(const Held& x, int64_t given_axis, int64_t turn) {
  const int axis = axis_within(given_axis, static_cast<int>(x.shape().size()));
  return Held::of(without_axis(sliced(x.on_host(), axis, turn, 1), axis));
}

Term scalar_for(const Call& c, TenonType type, int64_t value) {
  return c.builder.scalar(type, value);
}
Held scalar_for(const HostCall& /*c*/, TenonType type, int64_t value) {
  const auto bytes = std::as_bytes(std::span(&value, 1)).first(ElementType::of(type).bits / 8);
  return Held::of(Stored::of(type, {}, {bytes.begin(), bytes.end()}));
}

int64_t most_turns(const Call& c) {
  const Number most = c.optional(0) ? c.number(0) : Number{INT64_MAX};
  if (!most.constant()) {
    throw NeedsHost{};
  }
  return most.whole();
}
int64_t most_turns(const HostCall& c) {
  return c.given(0) ? Number{c.number(0)}.whole() : INT64_MAX;
}

bool goes_on(const Term& condition, int64_t turn) {
  if (!condition.number() || turn == kMostWrittenTurns) {
    throw NeedsHost{};
  }
  return condition.number() != 0;
}
bool goes_on(const Held& condition, int64_t /*turn*/) {
  require(count_of(condition.shape()) == 1, "its condition must have one element");
  return condition.on_host().at(0) != 0;
}

/// The values that go from one turn to the next, and those that are gathered from all turns.
template <class AnyCall>
class Turns {
 public:
  using Values = decltype(AnyCall::inputs);

  Turns(const AnyCall& c, Values first) : c_(c), carried_(std::move(first)) {
    const size_t outputs = c.subgraph("body").outputs.size();
    require(outputs >= carried_.size(), "its body must give each value that it carries");
    gathered_.resize(outputs - carried_.size());
  }

  const Values& carried() const { return carried_; }

  void take(const Values& inputs) {
    const Values outputs = run_body(c_, "body", inputs);
    std::copy_n(outputs.begin(), carried_.size(), carried_.begin());
    for (size_t i = 0; i < gathered_.size(); ++i) {
      gathered_[i].push_back(outputs[carried_.size() + i]);
    }
  }

  Values results() {
    const Shape axes = c_.list("scan_output_axes", Shape(gathered_.size()));
    const Shape backwards = c_.list("scan_output_directions", Shape(gathered_.size()));
    require(axes.size() == gathered_.size() && backwards.size() == axes.size(),
            "each output that it gathers must have an axis and a direction");
    Values all = carried_;
    for (size_t i = 0; i < gathered_.size(); ++i) {
      if (backwards[i] != 0) {
        std::ranges::reverse(gathered_[i]);
      }
      all.push_back(gathered_[i].empty() ? no_turns(c_, c_.subgraph("body").outputs[all.size()])
                                         : stacked(gathered_[i], axes[i]));
    }
    return all;
  }

 private:
  const AnyCall& c_;
  Values carried_;
  std::vector<Values> gathered_;
};

Terms if_op(const Call& c) {
  return run_body(c, c.number(0).value != 0 ? "then_branch" : "else_branch", {});
}
Helds if_on_host(const HostCall& c) {
  return run_body(c, c.number(0) != 0 ? "then_branch" : "else_branch", {});
}

template <class AnyCall>
auto loop_op(const AnyCall& c) -> decltype(c.inputs) {
  const int64_t most = most_turns(c);
  const auto always = scalar_for(c, TENON_TYPE_BOOL, 1);
  const bool has_condition = c.inputs.size() > 1 && c.inputs[1];
  decltype(c.inputs) first{has_condition ? c[1] : always};
  for (size_t number = 2; number < c.inputs.size(); ++number) {
    first.push_back(c[number]);
  }
  Turns turns(c, first);
  for (int64_t turn = 0; turn < most && goes_on(has_condition ? turns.carried()[0] : always, turn);
       ++turn) {
    auto inputs = turns.carried();
    inputs.insert(inputs.begin(), scalar_for(c, TENON_TYPE_I64, turn));
    turns.take(inputs);
  }
  const auto results = turns.results();
  return {results.begin() + 1, results.end()};
}

template <class AnyCall>
auto scanning_op(const AnyCall& c) -> decltype(c.inputs) {
  const int64_t count = c.integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(c.inputs), "it must scan some of its inputs");
  const Shape axes = c.list("scan_input_axes", Shape(count));
  const Shape backwards = c.list("scan_input_directions", Shape(count));
  require(std::ssize(axes) == count && std::ssize(backwards) == count,
          "each input that it scans must have an axis and a direction");
  decltype(c.inputs) states;
  while (states.size() < c.inputs.size() - count) {
    states.push_back(c[states.size()]);
  }
  Turns turns(c, states);
  const int64_t length = turns_in(c[states.size()], axes[0]);
  for (int64_t turn = 0; turn < length; ++turn) {
    auto inputs = turns.carried();
    for (int64_t i = 0; i < count; ++i) {
      const auto& x = c[states.size() + i];
      require(turns_in(x, axes[i]) == length, "the inputs that it scans must have one length");
      inputs.push_back(at_turn(x, axes[i], backwards[i] != 0 ? length - 1 - turn : turn));
    }
    turns.take(inputs);
  }
  return turns.results();
}

}  // namespace

void add_control_ops(OpTable& ops) {
  ops["If"] = {"then_branch else_branch", if_op, SIZE_MAX, kFirstOpset, if_on_host};
  ops["Loop"] = {"body", loop_op<Call>, SIZE_MAX, kFirstOpset, loop_op<HostCall>};
  // Before opset 9, Scan is another op, with a batch and lengths.
  ops["Scan"] = {
      "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
      "scan_output_directions",
      scanning_op<Call>, SIZE_MAX, 9, scanning_op<HostCall>};
}

}  // namespace tenon::models::onnx
