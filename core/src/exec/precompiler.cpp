#include "exec/precompiler.hpp"

#include "exec/plan.hpp"
#include "support/binary_cache.hpp"
#include "support/parallel.hpp"

namespace tenon::core {
namespace {

/// A smaller upload is over before any kernel is compiled.
constexpr uint64_t kLeastUploadedBytes = 256 << 20;

/// The first runs' kernels do not wait for the later ones' groups to be formed.
constexpr size_t kUrgentRuns = 2;

using Runs = std::vector<std::vector<int64_t>>;

/// The first run of each plan.
Runs one_for_each_plan(const Graph& graph, Runs runs) {
  std::set<std::vector<int64_t>> seen;
  std::erase_if(runs, [&](const std::vector<int64_t>& run) {
    std::vector<int64_t> bounds;
    for (const int64_t symbol : graph.symbols.declared()) {
      bounds.push_back(bucket_of(graph, symbol, run[bounds.size()]).maximum);
    }
    return !seen.insert(bounds).second;
  });
  return runs;
}

void compile_plans(const Graph& packed, const Device& device, const FusionSettings& fusion,
                   std::span<const std::vector<int64_t>> runs, const std::stop_token& stop) {
  const Objection objection = [&](size_t, const sdk::Request& request) {
    return device.propose(request).accepted() ? std::nullopt : std::optional<std::string>("");
  };
  std::vector<std::vector<Group>> plans(runs.size());
  in_parallel(runs.size(), [&](size_t i) {
    if (!stop.stop_requested()) {
      Graph graph = narrowed(packed, runs[i]);
      fix_single_values(graph);
      Transforms transforms{};
      plans[i] = form_groups(graph, objection, fusion, transforms);
    }
  });
  std::vector<const sdk::Request*> requests;
  std::set<std::string> seen;
  for (const std::vector<Group>& groups : plans) {
    for (const Group& group : groups) {
      if (seen.insert(sdk::to_string(group.request.request)).second) {
        requests.push_back(&group.request.request);
      }
    }
  }
  // Requests often share a kernel, and then all their threads but one only wait.
  in_parallel(
      requests.size(),
      [&](size_t i) {
        if (!stop.stop_requested()) {
          device.prepare(*requests[i]);
        }
      },
      2 * size_t{std::thread::hardware_concurrency()});
}

/// With a warm kernel cache there is nothing to gain, and loading modules slows the upload. So a
/// note among the plugin's kernels tells that a graph of this size has been here.
bool is_first_start(const Device& device, const Graph& graph, uint64_t constant_bytes,
                    size_t runs) {
  const Settings& settings = device.runtime().settings();
  const std::string plugin = device.id().substr(0, device.id().find(':'));
  const BinaryCache cache(settings.cache_dir.empty() ? ""
                                                     : settings.cache_dir / "kernels" / plugin);
  const std::string key =
      text("precompiled by " TENON_VERSION " for ", device.info().name, " ", device.info().driver,
           " ", graph.nodes.size(), " ", constant_bytes, " ", runs);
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
      device.info().device_class == TENON_CLASS_CPU ||
      !is_first_start(device, graph, bytes, runs.size())) {
    return;
  }
  thread_ =
      std::jthread([&device, graph, fusion, runs = std::move(runs)](const std::stop_token& stop) {
        try {
          const Graph packed =
              Residents::packed(graph, [&](size_t) -> const Device& { return device; });
          const Runs distinct = one_for_each_plan(graph, runs);
          const size_t urgent = std::min(distinct.size(), kUrgentRuns);
          compile_plans(packed, device, fusion, std::span(distinct).first(urgent), stop);
          compile_plans(packed, device, fusion, std::span(distinct).subspan(urgent), stop);
        } catch (const std::exception& error) {
          // The plan that needs the kernel meets the same error, and reports it.
          device.runtime().log().write(TENON_LOG_DEBUG, error.what());
        }
      });
}

}  // namespace tenon::core
