// RNN, GRU and LSTM. Their steps are written out one by one.
#include <sstream>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kMostSteps = 1 << 14;

/// One direction of a node. Its states are [batch, hidden].
struct Cell {
  const Call& c;
  int64_t hidden;
  std::span<const std::string> activations;
  Term recurrence;  // [hidden, gates × hidden]
  Term bias;        // of the recurrence
  Term peepholes;

  Term gate(const Term& all, int64_t first, int64_t count = 1) const {
    return slice(all, -1, first * hidden, count * hidden);
  }
  /// The recurrence's share of some gates.
  Term from_state(const Term& state, int64_t first, int64_t count) const {
    const Term product = matmul(state, gate(recurrence, first, count));
    return bias ? product + gate(bias, first, count) : product;
  }
  Term activated(size_t number, const Term& x) const { return c.as(activations[number], {x})[0]; }
  Term opened(size_t number, const Term& x) const {
    const float limit = c.real("clip", 0);
    return activated(number, c.has("clip") ? minimum(maximum(x, -limit), limit) : x);
  }
};

Terms rnn_step(const Cell& cell, const Term& input, const Terms& states) {
  return {cell.opened(0, input + cell.from_state(states[0], 0, 1))};
}

Terms gru_step(const Cell& cell, const Term& input, const Terms& states) {
  const Term& old = states[0];
  const Term gates = cell.opened(0, cell.gate(input, 0, 2) + cell.from_state(old, 0, 2));
  const Term update = cell.gate(gates, 0);
  const Term reset = cell.gate(gates, 1);
  const Term kept = cell.c.flag("linear_before_reset") ? reset * cell.from_state(old, 2, 1)
                                                       : cell.from_state(reset * old, 2, 1);
  return {(1 - update) * cell.opened(1, cell.gate(input, 2) + kept) + update * old};
}

Terms lstm_step(const Cell& cell, const Term& input, const Terms& states) {
  enum { kInput, kOutput, kForget, kCandidate };
  const Term gates = input + cell.from_state(states[0], 0, 4);
  const auto opened = [&](int number, const Term& memory) {
    const Term sum = cell.gate(gates, number);
    return cell.opened(0, cell.peepholes ? sum + cell.gate(cell.peepholes, number) * memory : sum);
  };
  const Term taken = opened(kInput, states[1]);
  const Term kept = cell.c.flag("input_forget") ? 1 - taken : opened(kForget, states[1]);
  const Term memory = kept * states[1] + taken * cell.opened(1, cell.gate(gates, kCandidate));
  return {opened(kOutput, memory) * cell.activated(2, memory), memory};
}

struct Kind {
  Terms (*step)(const Cell&, const Term& input, const Terms& states);
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
};

/// Those of each direction in turn.
std::vector<std::string> activations_of(const Call& c, const Kind& kind, int directions) {
  std::istringstream given(c.has("activations") ? c.attribute("activations").words : "");
  std::vector<std::string> names(kind.activations.size() * directions);
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = c.has("activations") ? "" : kind.activations[i % kind.activations.size()];
    given >> names[i];
    require(lists("Sigmoid Tanh Relu Softsign Softplus", names[i]), "the activation \"", names[i],
            "\" is not supported");
  }
  return names;
}

/// The output of every step, as [steps, batch, hidden], and then the last states.
Terms run(const Call& c, const Kind& kind, std::span<const std::string> activations, int direction,
          bool backwards) {
  const int batch_axis = c.flag("layout") ? 0 : 1;
  const auto own = [&](size_t number, int axis = 0) {
    return c.optional(number) ? squeezed(slice(c[number], axis, direction, 1), axis) : Term{};
  };
  const int64_t hidden = fixed(c[2].size(2));
  const int64_t width = kind.gates * hidden;
  const Term biases = own(3);
  const Cell cell{c,
                  hidden,
                  activations,
                  moved(own(2), 1, 0),
                  biases ? slice(biases, 0, width, width) : Term{},
                  own(7)};
  Term inputs = matmul(c[0], moved(own(1), 1, 0));
  inputs = moved(biases ? inputs + slice(biases, 0, 0, width) : inputs, batch_axis, 1);
  const int64_t steps = fixed(inputs.size(0));
  require(steps >= 1 && steps <= kMostSteps, "it must have from 1 to ", kMostSteps, " steps");

  const Term zeros = broadcast(c.builder.scalar(TENON_TYPE_F32, 0), {inputs.size(1), hidden});
  Terms states;
  for (size_t number = 5; number < 5 + kind.states; ++number) {
    states.push_back(c.optional(number) ? own(number, 1 - batch_axis) : zeros);
  }
  Terms outputs(steps);
  for (int64_t turn = 0; turn < steps; ++turn) {
    const int64_t at = backwards ? steps - 1 - turn : turn;
    const Terms next = kind.step(cell, squeezed(slice(inputs, 0, at, 1), 0), states);
    const Term inside = c.optional(4) ? at < unsqueezed(c[4], 1) : Term{};
    outputs[at] = unsqueezed(inside ? select(inside, next[0], 0) : next[0], 0);
    for (size_t i = 0; i < states.size(); ++i) {
      states[i] = inside ? select(inside, next[i], states[i]) : next[i];
    }
  }
  states.insert(states.begin(), concat(outputs, 0));
  return states;
}

Results recurrent_op(const Call& c, const Kind& kind) {
  const std::string_view way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  require(c[0].rank() == 3 && c[1].rank() == 3 && c[2].rank() == 3 && c[1].size(0) == directions &&
              c[2].size(0) == directions && c[1].size(1) == c[2].size(1) &&
              c[2].size(1) == kind.gates * fixed(c[2].size(2)),
          "its weights must suit its input, its gates and its directions");
  const std::vector<std::string> activations = activations_of(c, kind, directions);
  const size_t count = kind.activations.size();
  std::vector<Terms> parts(1 + kind.states);
  for (int each = 0; each < directions; ++each) {
    const Terms made = run(c, kind, std::span(activations).subspan(each * count, count), each,
                           way == "reverse" || each == 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].push_back(unsqueezed(made[i], -3));
    }
  }
  Results results;
  for (const Terms& each : parts) {
    results.push_back(c.flag("layout") ? moved(concat(each, -3), -2, 0) : concat(each, -3));
  }
  return results;
}

Op recurrent(std::string_view attributes, Kind kind) {
  const size_t outputs = 1 + kind.states;
  return {attributes,
          in_f32([kind = std::move(kind)](const Call& c) { return recurrent_op(c, kind); }),
          outputs};
}

}  // namespace

void add_recurrent_ops(OpTable& ops) {
  ops["RNN"] =
      recurrent("activations clip direction hidden_size layout", {rnn_step, 1, 1, {"Tanh"}});
  ops["GRU"] = recurrent("activations clip direction hidden_size layout linear_before_reset",
                         {gru_step, 3, 1, {"Sigmoid", "Tanh"}});
  ops["LSTM"] = recurrent("activations clip direction hidden_size layout input_forget",
                          {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}});
}

}  // namespace tenon::models::onnx
