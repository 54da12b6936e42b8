#include "exec/streaming.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "exec/sparse_spans.hpp"
#include "graph/request.hpp"
#include "memory/residents.hpp"
#include "support/error.hpp"
#include "tuning/workbench.hpp"

namespace tenon::core {
namespace {

/// With fewer rows for each, a run leaves many experts unread.
constexpr double kFewestStreamedRows = 4;
constexpr int64_t kProbeRows = 64;
constexpr int64_t kProbeExperts = 16;
constexpr uint64_t kProbeBytes = 64 << 20;

double rows_of_an_expert(const Graph& graph, const Node& node) {
  double rows = 1;
  for (const Dim size : node.inputs[2].shape) {
    rows *= static_cast<double>(graph.symbols.largest(size));
  }
  return rows / static_cast<double>(std::max<int64_t>(node.inputs[1].shape[0].factor, 1));
}

double seconds_to_write_a_byte(const Device& device) {
  const std::vector<std::byte> source(
      std::clamp<uint64_t>(device.free_bytes() / 2, 1, kProbeBytes));
  const Buffer target = device.allocate(source.size());
  std::chrono::duration<double> least(INFINITY);
  for (int sample = 0; sample < 3; ++sample) {
    const auto start = std::chrono::steady_clock::now();
    device.write({target}, source.data(), source.size());
    device.finish();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count() / static_cast<double>(source.size());
}

/// For each byte of weights like the node's, and each row that meets it.
double seconds_to_multiply(const Graph& graph, const Node& node, const Device& processor) {
  const Dims& shape = node.inputs[1].shape;
  const Storage stored{.kind = Storage::Kind::Constant,
                       .type = graph[node.inputs[1]].type,
                       .shape = {std::min(shape[0].factor, kProbeExperts), shape[1], shape[2]},
                       .scheme = graph[node.inputs[1]].scheme};
  const int64_t rows = kProbeRows * stored.shape[0].factor;
  Graph probe;
  probe.precision = graph.precision;
  const View weights = stored.scheme ? probe.add_quantized(stored) : probe.add(stored);
  probe.nodes.push_back({.op = TENON_OP_INDEXED_MATMUL,
                         .inputs = {probe.temporary(TENON_TYPE_F32, {rows, 1, shape[2]}), weights,
                                    probe.temporary(TENON_TYPE_I32, {rows, 1})},
                         .outputs = {probe.temporary(TENON_TYPE_F32, {rows, 1, shape[1]})}});
  const double bytes = probe.traffic(weights);
  probe = Residents::packed(std::move(probe), [&](size_t) -> const Device& { return processor; });
  return time_alone(processor, std::move(probe), 1) / (bytes * kProbeRows);
}

}  // namespace

std::optional<double> least_streamed_rows(const Graph& graph, Context& context, size_t cpu) {
  const Streaming wanted = context.runtime().settings().stream_experts;
  const auto node = std::ranges::find_if(graph.nodes, [&](const Node& each) {
    return reads_experts(graph, each) && rows_of_an_expert(graph, each) >= kFewestStreamedRows;
  });
  const Device& processor = context.device(cpu);
  if (wanted == Streaming::Never || graph.padding || node == graph.nodes.end() ||
      processor.host_address({processor.allocate(1)}) == nullptr) {
    return std::nullopt;
  }
  if (wanted == Streaming::Always) {
    return kFewestStreamedRows;
  }
  try {
    const double rows =
        seconds_to_write_a_byte(context.device()) / seconds_to_multiply(graph, *node, processor);
    context.runtime().log().write(
        TENON_LOG_INFO,
        text("streaming an expert to ", context.device().id(),
             " takes as long as the CPU takes for ", std::ceil(rows), " of its rows"));
    if (rows <= rows_of_an_expert(graph, *node)) {
      return std::max(rows, kFewestStreamedRows);
    }
  } catch (const sdk::Error& error) {
    if (error.status() != TENON_OUT_OF_MEMORY) {
      throw;
    }
  }
  return std::nullopt;
}

bool mark_streamed(Graph& graph, std::span<const Node> nodes, std::span<const int64_t> readers,
                   const Device& device) {
  constexpr uint64_t kLeastRatio = 16;  // of the experts to the constants that stay on the device
  std::set<StorageId> experts;
  std::set<StorageId> others;
  for (const Node& node : nodes) {
    if (!device.propose(request_of(graph, node).request).accepted()) {
      return false;
    }
    for (const View& input : node.inputs) {
      const bool streams = reads_experts(graph, node) && &input == &node.inputs[1];
      graph.each_storage({&input, 1}, [&](StorageId id) {
        if (graph.storages[id].kind == Storage::Kind::Constant) {
          (streams && readers[id] == 1 ? experts : others).insert(id);
        }
      });
    }
  }
  const auto bytes_of = [&](const std::set<StorageId>& ids) {
    uint64_t bytes = 0;
    std::ranges::for_each(ids, [&](StorageId id) { bytes += graph.bytes(id); });
    return bytes;
  };
  if (bytes_of(experts) <= kLeastRatio * bytes_of(others)) {
    return false;
  }
  std::ranges::for_each(experts, [&](StorageId id) { graph.storages[id].streamed = true; });
  return true;
}

void choose_route(Graph& graph) {
  const bool streams = std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.route == Route::Streamed && node.op == TENON_OP_INDEXED_MATMUL &&
           rows_of_an_expert(graph, node) >= graph.least_streamed_rows;
  });
  std::erase_if(graph.nodes, [&](const Node& node) {
    return node.route == (streams ? Route::OnCpu : Route::Streamed);
  });
}

}  // namespace tenon::core
