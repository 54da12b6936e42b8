#include "onnx/lowering.hpp"

#include <algorithm>
#include <unordered_map>

#include "onnx/promotions.hpp"

namespace tenon::models::onnx {
namespace {

void find_unsupported(const Subgraph& graph, int64_t opset, std::set<std::string>& found) {
  const auto check_type = [&](const ElementType& element, int least_bits) {
    if (element.bits < least_bits) {
      found.insert(element.name == "no tensor" ? "values that are no tensors"
                                               : text("the type ", element.name));
    }
  };
  for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
    check_type(tensor->element, 4);
  }
  for (const Node& node : graph.nodes) {
    const auto op = all_ops().find(node.op);
    if (op == all_ops().end()) {
      found.insert(node.op);
    } else if (opset < op->second.first_opset || opset > kLastOpset) {
      found.insert(text("opset ", opset, " (those from ", kFirstOpset, " to ", kLastOpset,
                        " are supported)"));
    } else if (const size_t most = op->second.most_outputs;
               node.outputs.size() > most &&
               std::ranges::any_of(std::span(node.outputs).subspan(most), &std::string::size)) {
      found.insert(text(node.op, " with more outputs than ", most));
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (op != all_ops().end() && !lists(op->second.attributes, name)) {
        found.insert(text(node.op, " with the attribute ", name));
      }
      if (attribute.graph) {
        find_unsupported(*attribute.graph, opset, found);
      } else if (attribute.tensor) {
        check_type(attribute.tensor->element, 4);
      } else if (lists("to dtype output_dtype", name) && attribute.integers.size() == 1 &&
                 attribute.integers[0] != 0) {
        check_type(ElementType::numbered(attribute.integers[0]), 8);
      }
    }
  }
}

/// A branch also reads values from around it.
void note_inputs(const Node& node, std::set<std::string>& needed) {
  needed.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph) {
      for (const Node& inner : attribute.graph->nodes) {
        note_inputs(inner, needed);
      }
      for (const Port& port : attribute.graph->outputs) {
        needed.insert(port.name);
      }
    }
  }
}

class Walk {
 public:
  Walk(const File& file, Builder& builder, const Terms& inputs) : file_(file), builder_(builder) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      named_[file.graph.inputs[i].name] = {{inputs[i]}, {i}};
    }
  }

  Terms lower(const Subgraph& graph) {
    for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
      named_[tensor->name] = {{builder_.stored(tensor)}, {}};
    }
    lowered_ += &graph == &file_.graph
                    ? 0
                    : 1 + graph.nodes.size() + graph.initializers.size() + graph.outputs.size();
    require(lowered_ <= kMostLowered, "its loops must have under ", kMostLowered,
            " nodes when they are written out");
    for (const Node& node : graph.nodes) {
      try {
        lower(graph, node);
      } catch (const Error& error) {
        throw Error(error.status(), text(describe(node), ": ", error.what()));
      }
    }
    Terms outputs;
    for (const Port& port : graph.outputs) {
      outputs.push_back(find(port.name).operand.declared());
    }
    return outputs;
  }

 private:
  struct Named {
    Operand operand;
    std::set<size_t> sources;  // the model's inputs on whose values it depends
  };

  static std::string describe(const Node& node) {
    return text(node.op, " ",
                !node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0]);
  }

  const Named& find(const std::string& name) const {
    const auto found = named_.find(name);
    require(found != named_.end(), "nothing before it gives the value ", name);
    return found->second;
  }

  void lower(const Subgraph& graph, const Node& node) {
    std::set<size_t> sources;
    const auto inline_graph = [&](const Subgraph& inner, const Terms& inputs) {
      require(inputs.size() == inner.inputs.size(), "its graph must have ", inputs.size(),
              " inputs");
      for (size_t i = 0; i < inputs.size(); ++i) {
        named_[inner.inputs[i].name] = {{inputs[i]}, sources};
      }
      Terms outputs = lower(inner);
      for (const Port& port : inner.outputs) {
        sources.insert(find(port.name).sources.begin(), find(port.name).sources.end());
      }
      return outputs;
    };
    Call call{builder_, graph, node, file_.opset, {}, inline_graph};
    std::vector<Operand> operands;
    for (const std::string& name : node.inputs) {
      const Named input = name.empty() ? Named{} : find(name);
      operands.push_back(input.operand);
      sources.insert(input.sources.begin(), input.sources.end());
    }
    const Demotion demotion(node, std::move(operands));
    call.inputs = demotion.inputs();
    Terms results;
    builder_.node = describe(node);
    try {
      results = all_ops().at(node.op).lower(call);
    } catch (const NotKnown& unknown) {
      throw NeedsInputs{
          find(node.inputs[unknown.input]).sources,
          text(describe(node), ": the values of ", node.inputs[unknown.input],
               " must follow from shapes, constants and small inputs by simple arithmetic")};
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (call.wants(i)) {
        require(i < results.size(), "it has no output ", i);
        named_[node.outputs[i]] = {demotion.result(results[i]),
                                   results[i].known ? std::set<size_t>() : sources};
      }
    }
  }

  static constexpr size_t kMostLowered = 1 << 18;

  const File& file_;
  Builder& builder_;
  size_t lowered_ = 0;
  std::unordered_map<std::string, Named> named_;
};

}  // namespace

const OpTable& all_ops() {
  // Never destroyed: another thread may still be importing when the process exits.
  static const auto* ops = [] {
    auto* table = new OpTable;
    for (const auto add :
         {add_constant_ops, add_elementwise_ops, add_function_ops, add_layout_ops, add_indexing_ops,
          add_reduction_ops, add_product_ops, add_norm_ops, add_attention_ops, add_window_ops,
          add_quantization_ops, add_quantized_ops, add_resampling_ops, add_recurrent_ops,
          add_fused_ops, add_control_ops, add_loss_ops, add_signal_ops, add_early_ops}) {
      add(*table);
    }
    return table;
  }();
  return *ops;
}

Results Call::as(std::string_view op, Terms operands, Attributes attributes) const {
  attributes.insert(node.attributes.begin(), node.attributes.end());
  const Node other{std::string(op), node.name, {}, {"result"}, std::move(attributes)};
  const Call call{builder, graph, other, opset, std::move(operands), inline_graph};
  try {
    return all_ops().at(other.op).lower(call);
  } catch (const NotKnown& unknown) {
    // This node has that input under another number.
    const auto own = std::ranges::find(inputs, call.inputs[unknown.input].made, &Term::made);
    require(own != inputs.end(), "input ", unknown.input, " of its ", op, " must be a constant");
    throw NotKnown{static_cast<size_t>(own - inputs.begin())};
  }
}

File with_outputs(File file, std::span<const std::string> names) {
  require(!names.empty(), "at least one output must be chosen");
  Subgraph& graph = file.graph;
  const std::vector<Port> ports = std::exchange(graph.outputs, {});
  std::set<std::string> needed;
  for (const std::string& name : names) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    require(port != ports.end(), file.name, " has no output ", name);
    require(needed.insert(name).second, "the output ", name, " is chosen twice");
    graph.outputs.push_back(*port);
  }
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::any_of(node->outputs, [&](const std::string& name) {
          return !name.empty() && needed.contains(name);
        })) {
      note_inputs(*node, needed);
      kept.push_back(std::move(*node));
    }
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
  std::erase_if(graph.initializers, [&](const auto& each) { return !needed.contains(each->name); });
  return file;
}

void require_supported(const File& file) {
  std::set<std::string> found;
  find_unsupported(file.graph, file.opset, found);
  for (const std::vector<Port>* ports : {&file.graph.inputs, &file.graph.outputs}) {
    for (const Port& port : *ports) {
      if (port.element.bits < 8) {
        found.insert(text("an input or output that is ", port.element.name));
      }
    }
  }
  std::string list;
  for (const std::string& each : found) {
    list += text(list.empty() ? "" : ", ", each);
  }
  if (!found.empty()) {
    refuse(file.name, "not supported: ", list);
  }
}

void lower(const File& file, Builder& builder, const Terms& inputs) {
  const Terms outputs = Walk(file, builder, inputs).lower(file.graph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = file.graph.outputs[i];
    require(outputs[i].type == port.type(), "the output ", port.name, " is ",
            ElementType::of(outputs[i].type).name, ", and is declared as ", port.element.name);
    builder.graph.output(port.name, rounded(outputs[i], port.type()).value());
  }
}

}  // namespace tenon::models::onnx
