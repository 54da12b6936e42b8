// The cost of the passes and of a stream on the host, and what fusion gains on the device.
#include <chrono>

#include "bars.hpp"

namespace tenon::bench {
namespace {

double host_seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Blocks of ten ops, each with work for every pass.
Graph graph_of(int64_t nodes) {
  Graph graph;
  const Value weights = graph.constant("weights", {32, 32}, noise(1024));
  const Value bias = graph.constant("bias", {32}, noise(32));
  Value x = graph.input("x", TENON_TYPE_F32, {4, 32});
  for (int64_t made = 0; made < nodes; made += 10) {
    const Value normed = rms_norm(x, {}, 1e-5);
    exp(normed);
    x = x + silu(linear(normed, weights)) * (linear(normed, weights) + tanh(bias)) * 0.5;
  }
  graph.output("y", x);
  return graph;
}

Value ten_ops(const Value& x, double shift) {
  const Value a = maximum(x * 1.5 + shift, -1);
  return minimum(abs(a * a - x) * 0.5 + a, 4);
}

double stream_seconds_an_op(const Context& context) {
  constexpr int kSegments = 2000;
  const Stream stream(context);
  Value x = stream.value({4}, noise(4));
  const auto loop = [&] {
    for (int i = 0; i < kSegments; ++i) {
      x = ten_ops(x, i * 1e-4);
      stream.flush();
    }
  };
  loop();
  return medians({[&] {
                   context.finish();
                   return host_seconds(loop) / (10 * kSegments);
                 }},
                 9)[0];
}

Workload chain(const Context& context) {
  constexpr int64_t kCount = (256 << 20) / sizeof(float);
  const Graph graph;
  graph.output("y", ten_ops(graph.input("x", TENON_TYPE_F32, {kCount}), 0.25));
  return {context, graph, {random_tensor(context, TENON_TYPE_F32, {kCount})}};
}

}  // namespace

void fusion_bars(Bench& bench) {
  const Context context = bench.context();
  const auto optimizing = [&](int64_t nodes) {
    return [&context, graph = graph_of(nodes)] {
      return host_seconds([&] { Executable(context, graph).plan(); });
    };
  };
  const std::vector<double> seconds = medians({optimizing(100'000), optimizing(10'000)}, 3);
  bench.at_most(
      "time to optimize 100,000 nodes (" + std::to_string(seconds[0]) + " s) over that for 10,000",
      seconds[0] / seconds[1], 15);
  bench.at_most("microseconds an op on the host, in a cached segment of ten",
                stream_seconds_an_op(context) * 1e6, 1);

  Workload fused = chain(context);
  Workload unfused = chain(bench.context({"fusion.enabled=false"}));
  const std::vector<double> times =
      medians({[&] { return unfused.seconds(); }, [&] { return fused.seconds(); }}, 7);
  bench.at_least("speed of a fused chain of ten ops over 256 MB, over that unfused",
                 times[0] / times[1], 4);
}

}  // namespace tenon::bench
