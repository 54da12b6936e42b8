#include "tuning/reference.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/error.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

constexpr int64_t kLeastRows = 5;
constexpr int64_t kLeastElements = 4096;
/// The CPU interprets programs, at about a million elements in a tenth of a second.
constexpr double kMostInterpretedBytes = 1 << 20;
/// Of an element's size plus the root mean square of all. The second allows for 8-bit activations.
constexpr double kF32Tolerance = 1e-3;
constexpr double kNarrowTolerance = 5e-2;

/// The views of a node whose first axis counts rows that do not depend on one another.
std::vector<View*> row_views(Node& node) {
  size_t inputs = 1;
  if (node.op == TENON_OP_MAP || (node.op == TENON_OP_MATMUL && node.inputs[0].rank() > 2)) {
    inputs = node.inputs.size();
  } else if (node.op == TENON_OP_ROPE || node.op == TENON_OP_SCATTER) {
    inputs = 2;
  } else if (node.op != TENON_OP_MATMUL && (!is_row_op(node.op) || node.inputs[0].rank() < 2)) {
    return {};
  }
  std::vector<View*> views;
  for (View& view : std::span(node.inputs).first(inputs)) {
    views.push_back(&view);
  }
  for (View& view : node.op == TENON_OP_SCATTER ? std::span<View>() : node.outputs) {
    views.push_back(&view);
  }
  return node.expression.uses(TENON_IR_COORDINATE) ? std::vector<View*>() : views;
}

/// Leaves the nodes evenly spaced rows that end with the last, if their ops allow it.
void keep_sampled_rows(const Graph& graph, std::vector<Node>& nodes) {
  std::vector<View*> all;
  for (Node& node : nodes) {
    const std::vector<View*> views = row_views(node);
    if (views.empty()) {
      return;
    }
    all.insert(all.end(), views.begin(), views.end());
  }
  if (std::ranges::any_of(all, [&](const View* view) {
        return view->rank() == 0 || graph[*view].scheme || view->shape[0] != all[0]->shape[0];
      })) {
    return;
  }
  const int64_t rows = graph.symbols.largest(all[0]->shape[0]);
  const auto row_bytes =
      static_cast<int64_t>(graph.traffic(*all.back())) / std::max<int64_t>(rows, 1);
  const int64_t count = std::max(kLeastRows, kLeastElements / std::max<int64_t>(row_bytes, 1));
  if (rows < 2 * count) {
    return;
  }
  const int64_t step = (rows - 1) / (count - 1);
  for (View* view : all) {
    const int64_t stride = graph.symbols.largest(view->strides[0]);
    view->offset += (rows - 1 - step * (count - 1)) * stride;
    view->shape[0] = count;
    view->strides[0] = stride * step;
  }
}

/// The same graph with its constants as they were before packing, and no rounding allowed.
Graph unpacked(Graph graph, const Group& group) {
  graph.precision = TENON_PRECISION_EXACT;
  for (const View& view : group.request.operands) {
    if (Storage storage = graph[view]; std::exchange(storage.layout, 0) != 0) {
      storage = storage.scheme ? graph[graph.add_quantized(storage)] : storage;
      graph.storages[view.storage] = storage;
    }
  }
  return graph;
}

std::optional<Group> group_for(const Device& judge, const Graph& plain, const Group& group) {
  const std::vector<sdk::Value>& values = group.request.request.values;
  std::vector<Node> nodes = group.nodes;
  if (std::ranges::all_of(values, [](const sdk::Value& value) { return value.alias == kNone; })) {
    keep_sampled_rows(plain, nodes);
  }
  std::optional<GraphRequest> request = request_of(plain, nodes, [&](StorageId id) {
    return std::ranges::count(group.request.operands, id, &View::storage) == 0;
  });
  const bool slow =
      nodes[0].op == TENON_OP_PROGRAM && plain.traffic(nodes[0].outputs[0]) > kMostInterpretedBytes;
  if (!request || slow || !judge.propose(request->request).accepted()) {
    return std::nullopt;
  }
  return Group{std::move(nodes), std::move(*request), ""};
}

std::map<StorageId, Bytes> results_of(const Device& device, const Graph& graph, const Group& group,
                                      const Kernel& kernel) {
  Workbench bench(device, graph, {});
  const Part part{&group, kernel};
  bench.time(bench.make_trial({&part, 1}, group, {}, 1));
  std::map<StorageId, Bytes> results;
  for (size_t i = 0; i < group.request.operands.size(); ++i) {
    if (group.request.request.writes(static_cast<int32_t>(i))) {
      graph.each_storage({&group.request.operands[i], 1}, [&](StorageId id) {
        results[id] = graph.storages[id].scheme ? Bytes() : bench.read(id);
      });
    }
  }
  return results;
}

/// Only what the reference wrote counts.
std::string difference(TenonType type, const Bytes& expected, const Bytes& got, double tolerance) {
  const int64_t size = sdk::type_bytes(type);
  const bool real = sdk::compute_type(type) == TENON_TYPE_F32;
  std::vector<int64_t> written;
  double squares = 0;
  for (int64_t at = 0; at < std::ssize(expected); at += size) {
    if (std::any_of(&expected[at], &expected[at] + size,
                    [](std::byte each) { return each != std::byte{UINT8_MAX}; })) {
      written.push_back(at);
      const double value = real ? sdk::load_element(type, &expected[at]).real() : 0;
      squares += std::isfinite(value) ? value * value : 0;
    }
  }
  const double typical =
      std::sqrt(squares / static_cast<double>(std::max<size_t>(written.size(), 1)));
  for (const int64_t at : written) {
    const sdk::Scalar due = sdk::load_element(type, &expected[at]);
    const sdk::Scalar seen = sdk::load_element(type, &got[at]);
    const bool near = real && (std::abs(seen.real() - due.real()) <=
                                   tolerance * (typical + std::abs(due.real())) ||
                               (std::isnan(due.real()) && std::isnan(seen.real())));
    if (!near && seen.bits != due.bits) {
      return real ? text("element ", at / size, " is ", seen.real(), ", and must be ", due.real())
                  : text("element ", at / size, " is ", seen.bits, ", and must be ", due.bits);
    }
  }
  return "";
}

}  // namespace

Reference::Reference(const Device& device, const Device* judge, const Graph& graph,
                     const Group& group)
    : device_(device), graph_(graph), group_(group) {
  const Graph plain = unpacked(graph, group);
  const std::optional<Group> sampled =
      judge != nullptr ? group_for(*judge, plain, group) : std::nullopt;
  expected_ = sampled
                  ? results_of(*judge, plain, *sampled, judge->prepare(sampled->request.request))
                  : results_of(device, graph, group, device.prepare(group.request.request));
}

std::string Reference::fault_of(const Kernel& kernel) const {
  const bool narrow = graph_.precision == TENON_PRECISION_TF32 ||
                      std::ranges::any_of(group_.request.operands, [&](const View& view) {
                        const TenonType type = graph_[view].type;
                        return graph_[view].scheme || (type != TENON_TYPE_F32 &&
                                                       sdk::compute_type(type) == TENON_TYPE_F32);
                      });
  for (const auto& [id, got] : results_of(device_, graph_, group_, kernel)) {
    std::string fault = difference(graph_.storages[id].type, expected_.at(id), got,
                                   narrow ? kNarrowTolerance : kF32Tolerance);
    if (!fault.empty()) {
      return fault;
    }
  }
  return "";
}

}  // namespace tenon::core
