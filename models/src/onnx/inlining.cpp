#include "onnx/inlining.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int kMostNesting = 64;
/// Of all that calls write out. A small file could otherwise ask for any amount.
constexpr size_t kMostBytes = 128 << 20;

/// What the names within one call mean outside it.
struct Scope {
  bool is_call = false;
  std::string prefix{};
  std::map<std::string, std::string> parameters{};
  Attributes arguments{};

  std::string operator()(const std::string& name) const {
    const auto found = parameters.find(name);
    return name.empty() ? "" : found != parameters.end() ? found->second : prefix + name;
  }
};

size_t bytes_of(const Node& node) {
  size_t bytes = sizeof node + node.op.size() + node.name.size();
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) {
      bytes += sizeof(std::string) + name.size();
    }
  }
  for (const auto& [name, each] : node.attributes) {
    bytes += sizeof each + name.size() + each.words.size() +
             sizeof(int64_t) * (each.integers.size() + each.reals.size());
  }
  return bytes;
}

class Inliner {
 public:
  explicit Inliner(const Functions& functions) : functions_(functions) {}

  Subgraph written_out(const Subgraph& graph, const Scope& scope) {
    Subgraph result{{}, {}, graph.inputs, graph.outputs};
    for (const std::shared_ptr<const Stored>& tensor : graph.initializers) {
      auto renamed = std::make_shared<Stored>(*tensor);
      renamed->name = scope(tensor->name);
      spend(scope, sizeof(Stored) + renamed->name.size());
      result.initializers.push_back(std::move(renamed));
    }
    for (auto* ports : {&result.inputs, &result.outputs}) {
      for (Port& port : *ports) {
        port.name = scope(port.name);
        spend(scope, sizeof port + port.name.size() + sizeof(Port) * port.shape.size());
      }
    }
    append(graph.nodes, scope, result.nodes);
    return result;
  }

 private:
  void spend(const Scope& scope, size_t bytes) {
    spent_ += scope.is_call ? bytes : 0;
    require(spent_ <= kMostBytes, "its functions take over ", kMostBytes >> 20,
            " MiB when they are written out");
  }

  void append(const std::vector<Node>& nodes, const Scope& scope, std::vector<Node>& all) {
    require(++nesting_ <= kMostNesting, "its functions and branches nest over ", kMostNesting,
            " deep");
    for (const Node& given : nodes) {
      Node node = bound(given, scope);
      spend(scope, bytes_of(given) + bytes_of(node));
      if (const auto called = functions_.find(node.op); called != functions_.end()) {
        append_call(std::move(node), called->second, all);
      } else {
        all.push_back(std::move(node));
      }
    }
    --nesting_;
  }

  Node bound(const Node& given, const Scope& scope) {
    Node node{given.op, given.name, given.inputs, given.outputs, {}};
    for (auto* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        name = scope(name);
        spend(scope, name.size());
      }
    }
    for (const auto& [name, attribute] : given.attributes) {
      if (attribute.graph) {
        node.attributes[name].graph =
            std::make_shared<Subgraph>(written_out(*attribute.graph, scope));
      } else if (attribute.reference.empty()) {
        node.attributes[name] = attribute;
      } else if (scope.arguments.contains(attribute.reference)) {
        node.attributes[name] = scope.arguments.at(attribute.reference);
        require(!node.attributes[name].graph, "a graph as a function's attribute is not supported");
        spend(scope, bytes_of({{}, {}, {}, {}, {{name, node.attributes[name]}}}));
      }
    }
    return node;
  }

  void append_call(Node call, const Function& function, std::vector<Node>& all) {
    require(call.inputs.size() <= function.inputs.size() &&
                call.outputs.size() <= function.outputs.size(),
            "a call of ", call.op, " has more inputs or outputs than that function");
    Scope scope{
        true, text("call ", calls_++, " of ", call.op, ": "), {}, std::move(call.attributes)};
    spend(scope, bytes_of({{}, {}, function.inputs, function.outputs, function.defaults}));
    scope.arguments.insert(function.defaults.begin(), function.defaults.end());
    call.inputs.resize(function.inputs.size());
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.parameters[function.inputs[i]] = call.inputs[i];
    }
    append(function.nodes, scope, all);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (!call.outputs[i].empty()) {
        all.push_back({"Identity", call.name, {scope(function.outputs[i])}, {call.outputs[i]}, {}});
      }
    }
  }

  const Functions& functions_;
  size_t spent_ = 0;
  int nesting_ = 0;
  int64_t calls_ = 0;
};

}  // namespace

void inline_functions(Subgraph& graph, const Functions& functions) {
  if (!functions.empty()) {
    graph = Inliner(functions).written_out(graph, {});
  }
}

}  // namespace tenon::models::onnx
