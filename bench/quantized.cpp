// Batch folding, and the second scale of a two-level scheme.
#include "bars.hpp"

namespace tenon::bench {
namespace {

constexpr int64_t kWidth = 4096;
constexpr int kRepeats = 31;

Workload product(const Context& context, const Shape& left, bool batched,
                 const std::function<Value(Value)>& convert) {
  const Graph graph;
  const Value right = transpose(random_weights(graph, kWidth, kWidth, convert));
  graph.output("y", matmul(graph.input("x", TENON_TYPE_F32, Dims(left.begin(), left.end())),
                           batched ? reshape(right, {1, kWidth, kWidth}) : right));
  return {context, graph, {random_tensor(context, TENON_TYPE_F32, left)}};
}

double ratio(Workload a, Workload b) {
  const std::vector<double> seconds =
      medians({[&] { return a.seconds(); }, [&] { return b.seconds(); }}, kRepeats);
  return seconds[0] / seconds[1];
}

}  // namespace

void quantized_bars(Bench& bench) {
  const Context context = bench.context();
  const auto in = [](const Scheme& scheme) {
    return [scheme](const Value& x) { return quantize(x, scheme); };
  };
  const std::vector<std::pair<std::string, std::function<Value(Value)>>> kinds{
      {"f16", [](const Value& x) { return cast(x, TENON_TYPE_F16); }},
      {"q4_0", in(Scheme::gguf(TENON_FORMAT_Q4_0))}};
  for (const auto& [name, convert] : kinds) {
    bench.at_most(
        "time of a folded [64, 1, 4096] by [1, 4096, 4096] over the plain product's, " + name,
        ratio(product(context, {64, 1, kWidth}, true, convert),
              product(context, {64, kWidth}, false, convert)),
        1.05);
  }
  for (const int64_t rows : {1, 16, 256}) {
    bench.at_most(
        "time of NVFP4 over that of its one-level twin, " + std::to_string(rows) + " rows",
        ratio(product(context, {rows, kWidth}, false, in(Scheme::nvfp4())),
              product(context, {rows, kWidth}, false,
                      in(Scheme::scaled(TENON_TYPE_F4_E2M1, 16, TENON_TYPE_F8_E4M3)))),
        1.10);
  }
}

}  // namespace tenon::bench
