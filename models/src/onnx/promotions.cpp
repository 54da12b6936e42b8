#include "onnx/promotions.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "files/small_floats.hpp"

namespace tenon::models::onnx {
namespace {

/// Numbers in TensorProto.DataType.
constexpr int64_t kFloat = 1;
constexpr int64_t kDouble = 11;

/// 0 unless the node is a Cast.
int64_t cast_target(const Node& node) {
  const auto to = node.attributes.find("to");
  return node.op == "Cast" && to != node.attributes.end() && to->second.integers.size() == 1
             ? to->second.integers[0]
             : 0;
}

bool is_f64_number(const std::shared_ptr<const Stored>& tensor) {
  return tensor && tensor->element.name == "f64" && tensor->bytes.size() == sizeof(double) &&
         count_of(tensor->shape) == 1;
}

void narrow(std::shared_ptr<const Stored>& tensor) {
  if (is_f64_number(tensor)) {
    double wide = 0;
    std::memcpy(&wide, tensor->bytes.data(), sizeof wide);
    const auto number = std::make_shared<const float>(wide);
    tensor =
        std::make_shared<Stored>(Stored{tensor->name, ElementType::numbered(kFloat), tensor->shape,
                                        std::as_bytes(std::span(number.get(), 1)), number});
  }
}

bool only_norms_use_f64(const Subgraph& graph) {
  std::set<std::string> wide;
  for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
    if (is_f64_number(tensor)) {
      wide.insert(tensor->name);
    }
  }
  for (const Node& node : graph.nodes) {
    const auto value = node.attributes.find("value");
    const bool reads =
        std::ranges::any_of(node.inputs, [&](auto& in) { return wide.contains(in); });
    if (cast_target(node) == kDouble ||
        (reads && lists("Add Div Mul Pow Reciprocal ReduceMean Sqrt Sub", node.op)) ||
        (node.op == "Constant" && value != node.attributes.end() &&
         is_f64_number(value->second.tensor))) {
      wide.insert(node.outputs.begin(), node.outputs.end());
    } else if (reads && !is_half(ElementType::numbered(cast_target(node)).type)) {
      return false;
    }
  }
  return std::ranges::none_of(graph.outputs,
                              [&](const Port& port) { return wide.contains(port.name); });
}

/// Nothing unless it is a matrix of f32 that `type` holds exactly.
Term exactly_narrowed(const Term& weights, TenonType type) {
  if (!weights.stored || weights.known || weights.stored->element.type != TENON_TYPE_F32) {
    return {};
  }
  const Stored& wide = *weights.stored;
  const auto halves = std::make_shared<std::vector<uint16_t>>(count_of(wide.shape));
  for (size_t i = 0; i < halves->size(); ++i) {
    float value = 0;
    std::memcpy(&value, &wide.bytes[i * sizeof value], sizeof value);
    const bool brain = type == TENON_TYPE_BF16;
    const uint16_t bits = brain ? std::bit_cast<uint32_t>(value) >> 16 : truncated_f16(value);
    if ((brain ? widened_bf16(bits) : widened_f16(bits)) != value) {
      return {};
    }
    (*halves)[i] = bits;
  }
  return weights.builder->stored(std::make_shared<Stored>(
      Stored{wide.name, ElementType::of(type), wide.shape, std::as_bytes(std::span(*halves)),
             halves, derived_key(ElementType::of(type).name, {&wide})}));
}

}  // namespace

void narrow_f64_norms(Subgraph& graph) {
  if (!only_norms_use_f64(graph)) {
    return;
  }
  std::ranges::for_each(graph.initializers, narrow);
  for (Node& node : graph.nodes) {
    if (cast_target(node) == kDouble) {
      node.attributes["to"].integers = {kFloat};
    } else if (node.op == "Constant" && node.attributes.contains("value")) {
      narrow(node.attributes["value"].tensor);
    }
  }
}

Demotion::Demotion(const Node& node, std::vector<Operand> inputs)
    : node_(node), inputs_(std::move(inputs)) {
  const auto weighs = [](const Operand& each) { return each.term.origin == Term::Origin::Softmax; };
  const auto has_16_bits = [&](const Operand& each) {
    return each.demoted || each.uncast || weighs(each);
  };
  const auto demoted = std::ranges::find(inputs_, true, &Operand::demoted);
  if (lists("Gemm MatMul", node.op)) {
    // The exporter folds the cast of a weight into the weight.
    if (inputs_.size() > 1 && inputs_[0].demoted && !has_16_bits(inputs_[1])) {
      inputs_[1].uncast = exactly_narrowed(inputs_[1].term, inputs_[0].term.type);
    }
    // A product with an operand that is truly f32 stays f32.
    if (inputs_.size() < 2 || !has_16_bits(inputs_[0]) || !has_16_bits(inputs_[1])) {
      return;
    }
    if (weighs(inputs_[0]) && inputs_[1].uncast && inputs_[0].term.builder->half_products) {
      type_ = inputs_[1].uncast.type;
    }
  } else if (cast_target(node) != kFloat &&
             !lists("Add Concat Div Erf Gather Gelu Identity IsNaN LayerNormalization Mul Neg Pow "
                    "ReduceMean Relu Reshape Shape Sigmoid Slice Softmax Split Sqrt Squeeze Sub "
                    "Tanh Transpose Unsqueeze Where",
                    node.op)) {
    return;
  }
  type_ = demoted != inputs_.end() ? demoted->term.type : type_;
  const auto differs = [&](const Operand& each) {
    const TenonType own = each.uncast ? each.uncast.type : each.term.type;
    return is_half(own) && own != type_;
  };
  type_ = std::ranges::any_of(inputs_, differs) ? TenonType{TENON_TYPE_NONE} : type_;
}

Terms Demotion::inputs() const {
  Terms terms;
  for (const Operand& each : inputs_) {
    terms.push_back(type_ == TENON_TYPE_NONE           ? each.declared()
                    : each.uncast                      ? each.uncast
                    : each.term.type == TENON_TYPE_F32 ? cast(each.term, type_)
                                                       : each.term);
  }
  return terms;
}

Operand Demotion::result(const Term& made) const {
  if (cast_target(node_) != kFloat) {
    return {made, made.type == type_};
  }
  const Operand& input = inputs_[0];
  return input.demoted || input.uncast
             ? input
             : Operand{made, false, is_half(input.term.type) ? input.term : Term{}};
}

}  // namespace tenon::models::onnx
