// The named patterns.
#include "fusion/passes.hpp"

namespace tenon::core {
namespace {

struct NamedPattern {
  std::string_view name;
  std::string_view producer;
  std::string_view consumer;
  size_t operands;  // the value may feed any of the consumer's first so many
};

constexpr std::array<NamedPattern, 3> kNamedPatterns{{
    {"NormMatmul", "rms_norm", "matmul", 1},
    {"SkipNorm", "add", "rms_norm", 1},
    {"SwiGLU", "silu", "multiply", 2},
}};

}  // namespace

std::vector<Opportunity> find_opportunities(const Graph& graph) {
  const Order order(graph);
  std::vector<Opportunity> found;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    for (const NamedPattern& pattern : kNamedPatterns) {
      for (size_t i = 0;
           node.label == pattern.consumer && i < std::min(pattern.operands, node.inputs.size());
           ++i) {
        const NodeId producer = order.only_writer(node.inputs[i].storage);
        if (producer != kNone && graph.nodes[producer].label == pattern.producer) {
          found.push_back({pattern.name, producer, id});
          break;
        }
      }
    }
  }
  return found;
}

}  // namespace tenon::core
