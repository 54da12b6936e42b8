#include "exec/precompiler.hpp"

#include "exec/plan.hpp"
#include "support/binary_cache.hpp"
#include "support/parallel.hpp"

namespace tenon::core {
namespace {

/// A smaller upload is over before any kernel is compiled.
constexpr uint64_t kLeastUploadedBytes = 256 << 20;

std::vector<sdk::Request> requests_of(const Graph& placed, const Device& device,
                                      const FusionSettings& fusion,
                                      const std::vector<std::vector<int64_t>>& runs) {
  const Graph packed = Residents::packed(placed, [&](size_t) -> const Device& { return device; });
  const Objection objection = [&](size_t, const sdk::Request& request) {
    return device.propose(request).accepted() ? std::nullopt : std::optional<std::string>("");
  };
  std::vector<sdk::Request> requests;
  std::set<std::string> seen;
  for (const std::vector<int64_t>& run : runs) {
    Graph graph = narrowed(packed, run);
    fix_single_values(graph);
    Transforms transforms{};
    for (Group& group : form_groups(graph, objection, fusion, transforms)) {
      if (seen.insert(sdk::to_string(group.request.request)).second) {
        requests.push_back(std::move(group.request.request));
      }
    }
  }
  return requests;
}

/// With a warm kernel cache there is nothing to gain, and loading modules slows the upload. So a
/// note among the plugin's kernels tells that a graph of this size has been here.
bool is_first_start(const Device& device, const Graph& graph, uint64_t constant_bytes) {
  const Settings& settings = device.runtime().settings();
  const std::string plugin = device.id().substr(0, device.id().find(':'));
  const BinaryCache cache(settings.cache_dir.empty() ? ""
                                                     : settings.cache_dir / "kernels" / plugin);
  const std::string key = text("precompiled by " TENON_VERSION " for ", device.info().name, " ",
                               device.info().driver, " ", graph.nodes.size(), " ", constant_bytes);
  if (cache.load(key)) {
    return false;
  }
  cache.store(key, "yes");
  return true;
}

}  // namespace

Precompiler::Precompiler(const Graph& graph, Context& context, const FusionSettings& fusion,
                         std::vector<std::vector<int64_t>> runs) {
  const Device& device = context.device();
  uint64_t bytes = 0;
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    bytes += graph.storages[id].kind == Storage::Kind::Constant ? graph.bytes(id) : 0;
  }
  const auto is_elsewhere = [](const Node& node) { return node.device != 0; };
  if (runs.empty() || bytes < kLeastUploadedBytes || graph.padding ||
      std::ranges::any_of(graph.nodes, is_elsewhere) ||
      device.info().device_class == TENON_CLASS_CPU || !is_first_start(device, graph, bytes)) {
    return;
  }
  thread_ =
      std::jthread([&device, graph, fusion, runs = std::move(runs)](const std::stop_token& stop) {
        try {
          const std::vector<sdk::Request> requests = requests_of(graph, device, fusion, runs);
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
