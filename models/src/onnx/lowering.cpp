#include "onnx/lowering.hpp"

#include <algorithm>

namespace tenon::models::onnx {

const OpTable& all_ops() {
  // Never destroyed: another thread may still be importing when the process exits.
  static const auto* ops = [] {
    auto* table = new OpTable;
    for (const auto add :
         {add_constant_ops,  add_elementwise_ops, add_function_ops,     add_layout_ops,
          add_indexing_ops,  add_reduction_ops,   add_product_ops,      add_norm_ops,
          add_attention_ops, add_window_ops,      add_quantization_ops, add_quantized_ops,
          add_resize_ops,    add_grid_sample_ops, add_recurrent_ops,    add_fused_ops,
          add_control_ops,   add_loss_ops,        add_signal_ops,       add_random_ops,
          add_selection_ops, add_sequence_ops,    add_image_ops,        add_mixer_ops,
          add_early_ops}) {
      add(*table);
    }
    return table;
  }();
  return *ops;
}

Results Call::as(std::string_view op, Terms operands, Attributes attributes) const {
  attributes.insert(node.attributes.begin(), node.attributes.end());
  const Node other{std::string(op), node.name, {}, {"result"}, std::move(attributes)};
  const Call call{{other}, builder, graph, opset, std::move(operands), inline_graph};
  try {
    return all_ops().at(other.op).lower(call);
  } catch (const NotKnown& unknown) {
    // This node has that input under another number.
    const auto own = std::ranges::find(inputs, call.inputs[unknown.input].made, &Term::made);
    if (own == inputs.end()) {
      throw NeedsFixedSizes{};
    }
    throw NotKnown{static_cast<size_t>(own - inputs.begin())};
  }
}

std::string describe(const Node& node) {
  return text(node.op, " ",
              !node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0]);
}

size_t Lowering::lower_from(size_t first) {
  const std::vector<Node>& nodes = names_.graph.nodes;
  size_t end = first;
  try {
    for (; end < nodes.size(); ++end) {
      if (nodes[end].outputs.empty() || !names_[nodes[end].outputs[0]].is_constant()) {
        lower(names_.graph, nodes[end]);
      } else {
        find(nodes[end].outputs[0]);
      }
    }
  } catch (const NeedsHost&) {
    return end;
  }
  return end;
}

const Operand& Lowering::find(const std::string& name) {
  if (!named_.contains(name)) {
    Slot& slot = names_[name];
    if (slot.initializer) {
      named_[name] = {builder_.stored(slot.initializer)};
    } else if (slot.constant_node != nullptr && !slot.is_read) {
      lower(names_.graph, *slot.constant_node);
    } else {
      require(slot.held || slot.is_constant(), "nothing before it gives the value ", name);
      inputs_[(named_[name] = {input_(slot)}).term.made.get()] = &slot;
    }
  }
  return named_.at(name);
}

Terms Lowering::inline_graph(const Subgraph& graph, const Terms& inputs) {
  constexpr size_t kMostInlined = 1 << 16;
  require(inputs.size() == graph.inputs.size(), "its graph must have ", inputs.size(), " inputs");
  inlined_ += 1 + graph.nodes.size() + graph.initializers.size() + graph.outputs.size();
  if (inlined_ > kMostInlined) {
    throw NeedsHost{};
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    named_[graph.inputs[i].name] = {inputs[i]};
  }
  for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
    named_[tensor->name] = {builder_.stored(tensor)};
  }
  for (const Node& node : graph.nodes) {
    lower(graph, node);
  }
  Terms outputs;
  for (const Port& port : graph.outputs) {
    outputs.push_back(term(port.name));
  }
  return outputs;
}

void Lowering::lower(const Subgraph& graph, const Node& node) {
  const Op& op = all_ops().at(node.op);
  if (!op.lower) {
    throw NeedsHost{};
  }
  const auto inline_inner = [&](const Subgraph& inner, const Terms& inputs) {
    return inline_graph(inner, inputs);
  };
  Call call{{node}, builder_, graph, opset_, {}, inline_inner};
  try {
    std::vector<Operand> operands;
    for (const std::string& name : node.inputs) {
      operands.push_back(name.empty() ? Operand{} : find(name));
    }
    const Demotion demotion(node, std::move(operands));
    call.inputs = demotion.inputs();
    builder_.node = describe(node);
    const Terms results = op.lower(call);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (call.wants(i)) {
        require(i < results.size(), "it has no output ", i);
        named_[node.outputs[i]] = demotion.result(results[i]);
      }
    }
  } catch (const NotKnown& unknown) {
    const std::string& name = node.inputs[unknown.input];
    const Term& needed = find(name).term;
    require(builder_.sizes.value(needed.count()) <= kMostKnown, describe(node), ": ", name,
            " must have at most ", kMostKnown, " elements");
    const auto input = inputs_.find(needed.made.get());
    if (input != inputs_.end()) {
      throw NeedsValues{input->second};
    }
    if (&graph == &names_.graph && names_[name].is_constant()) {
      throw NeedsValues{&names_[name]};
    }
    throw NeedsHost{};
  } catch (const Error& error) {
    throw Error(error.status(), text(describe(node), ": ", error.what()));
  }
}

}  // namespace tenon::models::onnx
