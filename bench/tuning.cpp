// The pruned search against the exhaustive one and against the defaults. The winners are timed
// again here, apart from the tuner.
#include <cmath>
#include <iomanip>
#include <iostream>

#include "bars.hpp"

namespace tenon::bench {
namespace {

constexpr int kRetimings = 15;
constexpr int kRetimingsOnCpu = 41;
/// The most by which two timings of one kernel differ here.
constexpr double kNoise = 1.05;

struct Problem {
  std::string name;
  Shape shape;
  TenonType type;
  std::function<Value(const Graph&, const Value&)> build;
};

std::vector<Problem> problems() {
  const auto as = [](TenonType type) { return [type](const Value& x) { return cast(x, type); }; };
  const auto in = [](const Scheme& scheme) {
    return [scheme](const Value& x) { return quantize(x, scheme); };
  };
  const std::vector<std::tuple<std::string, TenonType, std::function<Value(Value)>>> kinds{
      {"f32", TENON_TYPE_F32, as(TENON_TYPE_F32)},
      {"bf16", TENON_TYPE_BF16, as(TENON_TYPE_BF16)},
      {"q8_0", TENON_TYPE_F32, in(Scheme::gguf(TENON_FORMAT_Q8_0))},
      {"q4_0", TENON_TYPE_F32, in(Scheme::gguf(TENON_FORMAT_Q4_0))}};
  std::vector<Problem> all;
  for (const auto& [name, type, convert] : kinds) {
    for (const auto& [m, n, k] : {std::array<int64_t, 3>{1, 8192, 4096},
                                  {12, 2048, 2048},
                                  {100, 1500, 768},
                                  {512, 1024, 1024}}) {
      all.push_back(
          {name + " " + std::to_string(m) + "x" + std::to_string(n) + "x" + std::to_string(k),
           {m, k},
           type,
           [n, k, convert](const Graph& graph, const Value& x) {
             return linear(x, random_weights(graph, n, k, convert));
           }});
    }
    all.push_back({name + " norm, gate and up",
                   {128, 1024},
                   type,
                   [convert](const Graph& graph, const Value& x) {
                     const Value normed = rms_norm(x, {}, 1e-5);
                     return silu(linear(normed, random_weights(graph, 2048, 1024, convert))) *
                            linear(normed, random_weights(graph, 2048, 1024, convert));
                   }});
  }
  all.push_back({"scaled softmax", {1024, 2048}, TENON_TYPE_F32, [](const Graph&, const Value& x) {
                   return softmax(x * 0.3);
                 }});
  all.push_back({"add and norm", {2048, 1024}, TENON_TYPE_BF16, [](const Graph&, const Value& x) {
                   return rms_norm(x + 1, {}, 1e-5);
                 }});
  all.push_back({"batched product", {8, 200, 96}, TENON_TYPE_F32, [](const Graph&, const Value& x) {
                   return linear(x, x);
                 }});
  return all;
}

struct Effort {
  double tried = 0;
  double samples = 0;
};

Workload tuned(const Bench& bench, const Context& context, const Graph& graph,
               const Problem& problem, Effort* effort) {
  // The searches share compiled kernels, and no results.
  if (!bench.cache().empty()) {
    std::filesystem::remove_all(bench.cache() / "tuning");
  }
  Workload workload(context, graph, {random_tensor(context, problem.type, problem.shape)});
  if (effort != nullptr) {
    workload.executable.tune({}, [&](const TenonTuningReport& report) {
      effort->tried += report.tried;
      effort->samples += report.samples;
    });
  }
  return workload;
}

}  // namespace

void tuning_bars(Bench& bench) {
  const std::string cache = "cache_dir=" + bench.cache().string();
  const std::array contexts{bench.context({cache}),
                            bench.context({cache, "tuning.search=exhaustive"}),
                            bench.context({cache})};
  const bool on_cpu = contexts[0].device().info->device_class >= TENON_CLASS_CPU;
  std::array<Effort, 2> efforts{};
  double logarithms = 0;
  double gains = 0;
  double worst = 0;
  const std::vector<Problem> all = problems();
  std::cout << "  pruned us  exhaustive us  default us\n";
  for (const Problem& problem : all) {
    const Graph graph;
    graph.output(
        "y", problem.build(graph, graph.input("x", problem.type,
                                              Dims(problem.shape.begin(), problem.shape.end()))));
    std::array workloads{tuned(bench, contexts[0], graph, problem, efforts.data()),
                         tuned(bench, contexts[1], graph, problem, &efforts[1]),
                         tuned(bench, contexts[2], graph, problem, nullptr)};
    std::vector<std::function<double()>> measures;
    for (Workload& each : workloads) {
      measures.emplace_back([&each] { return each.seconds(); });
    }
    const std::vector<double> seconds = medians(measures, on_cpu ? kRetimingsOnCpu : kRetimings);
    const auto kernel = [&](size_t which) {
      const TenonPlanInfo& plan = workloads[which].executable.plan();
      return std::string(plan.launches[plan.launch_count - 1]->kernel) +
             (plan.launch_count > 1 ? " (last of several)" : "");
    };
    std::cout << std::fixed << std::setprecision(1) << std::setw(11) << seconds[0] * 1e6
              << std::setw(15) << seconds[1] * 1e6 << std::setw(12) << seconds[2] * 1e6
              << std::defaultfloat << "  " << problem.name << ": " << kernel(0) << '\n'
              << std::flush;
    logarithms += std::log(seconds[0] / seconds[1]);
    gains += std::log(seconds[2] / seconds[0]);
    worst = std::max(worst, kernel(0) == kernel(2) ? 1 : seconds[0] / seconds[2]);
  }
  const auto count = static_cast<double>(all.size());
  std::cout << std::setprecision(4) << "the pruned search tried " << efforts[0].tried
            << " schedules and the exhaustive one " << efforts[1].tried << "; its winners are "
            << std::exp(gains / count) << " times as fast as the defaults\n";
  bench.at_most(
      "time of the pruned search's winners over the exhaustive one's, geometric mean of " +
          std::to_string(all.size()),
      std::exp(logarithms / count), 1.03);
  bench.at_most("its share of the timed trials", efforts[0].samples / efforts[1].samples, 0.25);
  bench.at_most("time of its worst winner over the default's", worst, kNoise);
}

}  // namespace tenon::bench
