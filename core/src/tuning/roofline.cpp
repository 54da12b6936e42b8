#include "tuning/roofline.hpp"

#include <algorithm>

#include "graph/ops.hpp"
#include "tuning/workbench.hpp"

namespace tenon::core {
namespace {

double per(double amount, double rate) { return rate > 0 ? amount / rate : 0; }

View input(Graph& graph, TenonType type, const Dims& shape) {
  return graph.add({Storage::Kind::Input, type, shape});
}

/// From more memory than the device's caches hold.
double read_rate(const Device& device) {
  constexpr int64_t kRow = 16384;
  const TenonDeviceInfo& info = device.info();
  const uint64_t wanted = info.device_class == TENON_CLASS_DISCRETE ? 512 << 20 : 128 << 20;
  const uint64_t bytes = std::min({wanted, device.offer().ledger->budget() / 16,
                                   info.max_binding_bytes, info.max_allocation_bytes});
  Graph graph;
  const View x = input(graph, TENON_TYPE_F32,
                       {std::max<int64_t>(static_cast<int64_t>(bytes) / 4 / kRow, 1), kRow});
  reduce(graph, TENON_REDUCE_SUM, x, TENON_TYPE_F32);
  return per(graph.traffic(x), time_alone(device, graph, 1));
}

/// From the first square product that is long enough to time.
double product_rate(const Device& device, TenonType type) {
  constexpr double kLongEnough = 1e-3;
  constexpr int64_t kLargest = 4096;
  double rate = 0;
  for (int64_t size = 128; size <= kLargest; size *= 2) {
    Graph graph;
    matmul(graph, input(graph, type, {size, size}), input(graph, type, {size, size}), type);
    const double seconds = time_alone(device, graph, 1);
    rate = std::max(rate, per(2 * static_cast<double>(size * size * size), seconds));
    if (seconds == 0 || seconds > kLongEnough) {
      break;
    }
  }
  return rate;
}

}  // namespace

Work Work::of(const Graph& graph, const Group& group) {
  Work work;
  const auto largest = [&](Dim dim) { return static_cast<double>(graph.symbols.largest(dim)); };
  const auto count = [&](const View& view) {
    double all = 1;
    std::ranges::for_each(view.shape, [&](Dim size) { all *= largest(size); });
    return all;
  };
  // Of a table or a cache, only some rows are touched.
  std::vector<View> tables;
  for (const Node& node : group.nodes) {
    if (node.op == TENON_OP_GATHER || node.op == TENON_OP_SCATTER) {
      tables.push_back(node.op == TENON_OP_GATHER ? node.inputs[0] : node.outputs[0]);
    } else if (node.op == TENON_OP_ATTENTION && node.input(3)) {
      tables.insert(tables.end(), {node.inputs[1], node.inputs[2]});
    } else if (sdk::is_recurrence(node.op)) {
      tables.push_back(node.outputs[1]);
    } else if (node.op == TENON_OP_INDEXED_MATMUL) {
      // It reads at most one expert for each index.
      const View& weights = tables.emplace_back(node.inputs[1]);
      const double share = count(node.inputs[2]) / std::max(largest(weights.shape[0]), 1.0);
      const double bytes = graph.traffic(weights) * std::min(share, 1.0);
      work.bytes += bytes;
      work.constant_bytes += graph[weights].kind == Storage::Kind::Constant ? bytes : 0;
    }
    const bool multiplies = node.op == TENON_OP_MATMUL || node.op == TENON_OP_INDEXED_MATMUL;
    if (const bool convolves = node.op == TENON_OP_CONVOLUTION;
        multiplies || convolves || node.op == TENON_OP_ATTENTION) {
      const Dims& right = node.inputs[1].shape;
      const Dim depth = multiplies  ? right.back()
                        : convolves ? right[2].factor * right[3].factor
                                    : node.inputs[0].shape[1];
      work.operations += 2 * count(node.outputs[0]) * largest(depth);
      for (const View& factor : std::span(node.inputs).first(2)) {
        work.quantized =
            work.quantized || graph[factor].scheme || sdk::type_bytes(graph[factor].type) == 1;
        work.narrow = work.narrow || work.quantized || graph[factor].type != TENON_TYPE_F32;
      }
    }
  }
  for (const View& view : group.request.operands) {
    const double bytes = std::ranges::count(tables, view) > 0 ? 0 : graph.traffic(view);
    work.bytes += bytes;
    work.constant_bytes += graph[view].kind == Storage::Kind::Constant ? bytes : 0;
  }
  return work;
}

Roofline Roofline::measure(const Device& device) {
  constexpr int64_t kLaunches = 32;
  Graph graph;
  copy_into(graph, graph.temporary(TENON_TYPE_F32, {1}), input(graph, TENON_TYPE_F32, {1}));
  Roofline measured{read_rate(device), product_rate(device, TENON_TYPE_F32),
                    product_rate(device, TENON_TYPE_F16), time_alone(device, graph, kLaunches)};
  measured.narrow_per_second = std::max(measured.narrow_per_second, measured.f32_per_second);
  return measured;
}

double Roofline::memory_seconds(const Work& work) const {
  return per(work.bytes, bytes_per_second);
}

double Roofline::compute_seconds(const Work& work) const {
  // Integer dot products are about twice as fast as products of 16-bit floats.
  return per(work.operations,
             work.narrow ? narrow_per_second * (work.quantized ? 2 : 1) : f32_per_second);
}

double Roofline::seconds(const Work& work, double fill) const {
  return launch_seconds + std::max(memory_seconds(work), compute_seconds(work) / fill);
}

}  // namespace tenon::core
