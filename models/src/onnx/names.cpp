#include "onnx/names.hpp"

#include "onnx/lowering.hpp"

namespace tenon::models::onnx {

Held Held::of(TenonTensor* owned) { return {owned, std::make_shared<Tensor>(owned)}; }

Held Held::of(Stored array, std::vector<bool> varying_axes) {
  return {.array = std::make_shared<Stored>(std::move(array)),
          .varying_axes = std::move(varying_axes)};
}

Held Held::of(std::vector<Held> sequence) {
  return {.items = std::make_shared<std::vector<Held>>(std::move(sequence))};
}

TenonType Held::type() const {
  return tensor != nullptr ? tenon_tensor_info(tensor)->type : on_host().element.type;
}

std::span<const int64_t> Held::shape() const {
  return tensor != nullptr
             ? std::span(tenon_tensor_info(tensor)->shape, tenon_tensor_info(tensor)->rank)
             : std::span(on_host().shape);
}

const Stored& Held::on_host() const {
  if (!array) {
    require(tensor != nullptr, "a tensor must stand where there is ",
            items ? "a sequence" : "none");
    array = std::make_shared<Stored>(Stored::read(tensor));
  }
  return *array;
}

const TenonTensor* Held::on_device(const Context& context) const {
  if (tensor == nullptr) {
    owner = std::make_shared<Tensor>(context, on_host().element.type, on_host().shape);
    tensor = owner->get();
    if (!array->bytes.empty()) {
      owner->write(array->bytes);
    }
  }
  return tensor;
}

const std::vector<Held>& Held::sequence() const {
  require(items != nullptr, "a sequence must stand where there is a tensor");
  return *items;
}

void for_each_input(const Node& node, const std::function<void(const std::string&)>& visit) {
  std::ranges::for_each(node.inputs, std::cref(visit));
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph) {
      for (const Node& inner : attribute.graph->nodes) {
        for_each_input(inner, visit);
      }
      for (const Port& port : attribute.graph->outputs) {
        visit(port.name);
      }
    }
  }
}

Names::Names(const Subgraph& own, Names* outer) : graph(own), outer_(outer) {
  for (const Port& port : graph.inputs) {
    slots_[port.name] = {.name = port.name, .port = outer == nullptr ? &port : nullptr};
  }
  for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
    slots_[tensor->name] = {.name = tensor->name, .initializer = tensor};
  }
  const auto note_reader = [&](const std::string& name, size_t reader) {
    if (const auto own_slot = slots_.find(name); own_slot != slots_.end()) {
      own_slot->second.last_reader = reader;
    }
  };
  for (size_t number = 0; const Node& node : graph.nodes) {
    for_each_input(node, [&](const std::string& name) { note_reader(name, number); });
    const Op& op = all_ops().at(node.op);
    const bool constant = op.on_host == nullptr && !lists(kRandomOps, node.op) &&
                          std::ranges::all_of(node.inputs, [&](const std::string& name) {
                            const Slot* input = find(name);
                            return name.empty() || (input != nullptr && input->is_constant());
                          });
    for (const std::string& name : node.outputs) {
      slots_[name] = {.name = name, .constant_node = constant ? &node : nullptr};
    }
    ++number;
  }
  for (const Port& port : graph.outputs) {
    note_reader(port.name, graph.nodes.size());
  }
}

Slot* Names::find(const std::string& name) {
  const auto found = slots_.find(name);
  return found != slots_.end() ? &found->second : outer_ != nullptr ? outer_->find(name) : nullptr;
}

Slot& Names::operator[](const std::string& name) {
  Slot* slot = find(name);
  require(slot != nullptr, "nothing before it gives the value ", name);
  return *slot;
}

}  // namespace tenon::models::onnx
