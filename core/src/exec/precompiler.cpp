#include "exec/precompiler.hpp"

#include "exec/plan.hpp"
#include "support/parallel.hpp"

namespace tenon::core {
namespace {

/// A smaller upload is over before any kernel is compiled.
constexpr uint64_t kLeastUploadedBytes = 256 << 20;

std::vector<sdk::Request> requests_of(const Graph& packed, const Device& device,
                                      const FusionSettings& fusion,
                                      const std::vector<std::vector<int64_t>>& runs) {
  const Objection objection = [&](size_t number, const sdk::Request& request) {
    return number == 0 && device.propose(request).accepted() ? std::nullopt
                                                             : std::optional<std::string>("");
  };
  std::vector<sdk::Request> requests;
  std::set<std::string> seen;
  for (const std::vector<int64_t>& run : runs) {
    Graph graph = narrowed(packed, run);
    fix_single_values(graph);
    Transforms transforms{};
    for (Group& group : form_groups(graph, objection, fusion, transforms)) {
      if (group.nodes[0].op != kTransfer && group.nodes[0].device == 0 &&
          seen.insert(sdk::to_string(group.request.request)).second) {
        requests.push_back(std::move(group.request.request));
      }
    }
  }
  return requests;
}

}  // namespace

Precompiler::Precompiler(const Graph& graph, Context& context, const FusionSettings& fusion,
                         std::vector<std::vector<int64_t>> runs) {
  const Device& device = context.device();
  if (runs.empty() || graph.padding || device.info().device_class == TENON_CLASS_CPU) {
    return;
  }
  if (Graph copy = graph; Residents::need(copy, context, 0).constant_bytes < kLeastUploadedBytes) {
    return;
  }
  thread_ = std::jthread([&device, fusion, runs = std::move(runs),
                          packed = Residents::packed(graph, context)](const std::stop_token& stop) {
    try {
      const std::vector<sdk::Request> requests = requests_of(packed, device, fusion, runs);
      in_parallel(requests.size(), [&](size_t i) {
        if (!stop.stop_requested()) {
          device.prepare(requests[i]);
        }
      });
    } catch (const std::exception& error) {
      // The plan that needs the kernel meets the same error, and reports it.
      device.runtime().log().write(TENON_LOG_DEBUG, error.what());
    }
  });
}

}  // namespace tenon::core
