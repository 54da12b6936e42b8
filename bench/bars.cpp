// tenon-bars [--device D] [--cache DIR] [PART...]: it exits with 1 if a bar does not hold.
#include "bars.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <random>

namespace tenon::bench {

Context Bench::context(std::vector<std::string> settings) const {
  settings.insert(settings.begin(), {"strict=true", "strategy=default"});
  return Context(Runtime(settings), device_);
}

void Bench::report(const std::string& what, double value, const char* relation, double bar,
                   bool holds) {
  std::cout << (holds ? "holds   " : "MISSED  ") << what << ": " << std::setprecision(3) << value
            << " (" << relation << " " << bar << ")\n"
            << std::flush;
  all_held_ = all_held_ && holds;
}

void Bench::at_most(const std::string& what, double value, double bar) {
  report(what, value, "at most", bar, value <= bar);
}
void Bench::at_least(const std::string& what, double value, double bar) {
  report(what, value, "at least", bar, value >= bar);
}

Workload::Workload(const Context& context, const Graph& graph, std::vector<Tensor> inputs)
    : executable(context, graph),
      context_(context),
      inputs_(std::move(inputs)),
      outputs_(executable(inputs_)) {}

double Workload::seconds() {
  const auto time = [&](int runs) {
    return context_.time([&] {
      for (int i = 0; i < runs; ++i) {
        executable.run(inputs_, outputs_);
      }
    }) / runs;
  };
  if (runs_ == 0) {
    time(2);
    runs_ = static_cast<int>(std::clamp(0.01 / time(1), 1.0, 1000.0));
  }
  return time(runs_);
}

std::vector<double> medians(const std::vector<std::function<double()>>& measures, int repeats) {
  std::vector<std::vector<double>> samples(measures.size());
  for (int turn = 0; turn < repeats; ++turn) {
    for (size_t i = 0; i < measures.size(); ++i) {
      const size_t which = (i + turn) % measures.size();
      samples[which].push_back(measures[which]());
    }
  }
  std::vector<double> middle;
  for (std::vector<double>& each : samples) {
    std::ranges::sort(each);
    middle.push_back(each[each.size() / 2]);
  }
  return middle;
}

std::vector<float> noise(int64_t count) {
  constexpr int64_t kPeriod = 65521;
  std::mt19937 random(1);
  std::vector<float> values(count);
  std::generate_n(values.begin(), std::min(count, kPeriod),
                  [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  for (int64_t done = kPeriod; done < count; done += kPeriod) {
    std::copy_n(values.begin(), std::min(kPeriod, count - done), values.begin() + done);
  }
  return values;
}

Tensor random_tensor(const Context& context, TenonType type, const Shape& shape) {
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  return cast(Stream(context).value(shape, noise(count)), type).tensor();
}

Value random_weights(const Graph& graph, int64_t rows, int64_t columns,
                     const std::function<Value(Value)>& convert) {
  return convert(graph.constant("weights", {rows, columns}, noise(rows * columns)));
}

}  // namespace tenon::bench

int main(int count, char** arguments) {
  using namespace tenon::bench;
  const std::map<std::string, void (*)(Bench&)> all{
      {"quantized", quantized_bars}, {"fusion", fusion_bars}, {"tuning", tuning_bars}};
  try {
    std::string device = "auto";
    std::filesystem::path cache;
    std::vector<void (*)(Bench&)> parts;
    for (int i = 1; i < count; ++i) {
      if (all.contains(arguments[i])) {
        parts.push_back(all.at(arguments[i]));
      } else if (arguments[i] == std::string("--device") && i + 1 < count) {
        device = arguments[++i];
      } else if (arguments[i] == std::string("--cache") && i + 1 < count) {
        cache = std::filesystem::path(arguments[++i]) / "tenon-bars";
      } else {
        std::cerr << "usage: tenon-bars [--device D] [--cache DIR] [quantized] [fusion] [tuning]\n";
        return 2;
      }
    }
    Bench bench(device, cache);
    const tenon::Context context = bench.context();
    std::cout << context.device().id << ", " << context.device().info->name << '\n';
    for (const auto part :
         parts.empty() ? std::vector{quantized_bars, fusion_bars, tuning_bars} : parts) {
      part(bench);
    }
    return bench.all_held() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "tenon-bars: " << error.what() << '\n';
    return 1;
  }
}
