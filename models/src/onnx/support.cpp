#include "onnx/support.hpp"

#include "onnx/lowering.hpp"

namespace tenon::models::onnx {
namespace {

/// The ops that are exact on f64 and on the unsigned integers of over 8 bits, and then those that
/// are on only one of the two.
constexpr std::string_view kOpsOfAllTypes =
    "Abs Add ArgMax ArgMin Cast CastLike CenterCropPad Clip Compress Concat ConcatFromSequence "
    "Constant ConstantOfShape CumProd CumSum DepthToSpace Div Equal Expand EyeLike Flatten Gather "
    "GatherElements GatherND Greater GreaterOrEqual Identity If Less LessOrEqual Loop Max Min Mod "
    "Mul NonZero OneHot Pad Pow ReduceMax ReduceMin Reshape ReverseSequence Scan Scatter "
    "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceErase SequenceInsert "
    "SequenceLength SequenceMap Shape Sign Size Slice SpaceToDepth Split SplitToSequence Squeeze "
    "Sub Tile TopK Transpose Trilu Unique Unsqueeze Where";
constexpr std::string_view kOpsOfF64 =
    "Bernoulli Ceil Cos Dropout Einsum Elu Erf Exp Expm1 Floor Gemm IsInf IsNaN LeakyRelu Log "
    "Log1p LogSoftmax MatMul Mean Mish "
    "Neg NegativeLogLikelihoodLoss PRelu RandomNormalLike RandomUniformLike Range Reciprocal "
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean "
    "ReduceProd ReduceSum ReduceSumSquare Relu Round Selu Sigmoid Sin Softmax "
    "SoftmaxCrossEntropyLoss Softplus Softsign Sqrt Sum Tanh";
constexpr std::string_view kOpsOfUnsigned = "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor";

/// Follows those types through a graph.
class RareTypes {
 public:
  explicit RareTypes(std::set<std::string>& found) : found_(found) {}

  void follow(const Subgraph& graph) {
    for (const Port& port : graph.inputs) {
      types_[port.name] = port.type();
    }
    for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
      types_[tensor->name] = tensor->element.type;
    }
    for (const Node& node : graph.nodes) {
      const TenonType made = follow(node);
      const size_t count = lists("TopK Unique Dropout", node.op) ? 1 : node.outputs.size();
      for (size_t i = 0; i < std::min(count, node.outputs.size()); ++i) {
        types_[node.outputs[i]] = made;
      }
    }
  }

 private:
  /// Returns the type of its results, if that is a rare one.
  TenonType follow(const Node& node) {
    TenonType made = TENON_TYPE_NONE;
    for (const std::string& name : node.inputs) {
      const TenonType type = name.empty() ? TenonType{TENON_TYPE_NONE} : types_[name];
      if (type != TENON_TYPE_F64 && !is_wide_unsigned(type)) {
        continue;
      }
      if (!lists(kOpsOfAllTypes, node.op) &&
          !lists(type == TENON_TYPE_F64 ? kOpsOfF64 : kOpsOfUnsigned, node.op)) {
        found_.insert(text(node.op, " on ", ElementType::of(type).name));
      }
      made = node.op != "Pow" || name == node.inputs[0] ? type : made;
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) {
        follow(*attribute.graph);
      } else if (attribute.tensor) {
        made = attribute.tensor->element.type;
      } else if (lists("to dtype output_datatype", name) && attribute.integers.size() == 1) {
        made = ElementType::numbered(attribute.integers[0]).type;
      }
    }
    if (node.op == "CastLike" && node.inputs.size() == 2) {
      return types_[node.inputs[1]];
    }
    return lists(
               "ArgMax ArgMin Equal Greater GreaterOrEqual If IsInf IsNaN Less LessOrEqual Loop "
               "NonZero Scan SequenceLength Shape Size",
               node.op)
               ? TenonType{TENON_TYPE_NONE}
               : made;
  }

  std::set<std::string>& found_;
  std::map<std::string, TenonType> types_;
};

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

}  // namespace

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
      for_each_input(*node, [&](const std::string& name) { needed.insert(name); });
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
  RareTypes(found).follow(file.graph);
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

}  // namespace tenon::models::onnx
