// Speed bars that compare Tenon with itself.
#pragma once

#include <filesystem>
#include <functional>

#include "tenon/tenon.hpp"

namespace tenon::bench {

class Bench {
 public:
  Bench(std::string device, std::filesystem::path cache)
      : device_(std::move(device)), cache_(std::move(cache)) {}

  /// Strict, and under the default strategy unless the settings say otherwise.
  Context context(std::vector<std::string> settings = {}) const;
  /// A folder that is the benchmark's own, or empty.
  const std::filesystem::path& cache() const { return cache_; }
  void at_most(const std::string& what, double value, double bar);
  void at_least(const std::string& what, double value, double bar);
  bool all_held() const { return all_held_; }

 private:
  void report(const std::string& what, double value, const char* relation, double bar, bool holds);

  std::string device_;
  std::filesystem::path cache_;
  bool all_held_ = true;
};

/// A graph with tensors to run it on.
class Workload {
 public:
  Workload(const Context& context, const Graph& graph, std::vector<Tensor> inputs);

  /// Of one run, by the device's clock, from about 10 ms of runs.
  double seconds();

  Executable executable;

 private:
  Context context_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  int runs_ = 0;
};

/// The median of each measure, taken in turn.
std::vector<double> medians(const std::vector<std::function<double()>>& measures, int repeats);
std::vector<float> noise(int64_t count);
Tensor random_tensor(const Context& context, TenonType type, const Shape& shape);
/// Random weights [rows, columns], which compiling converts once. No two constants are merged.
Value random_weights(const Graph& graph, int64_t rows, int64_t columns,
                     const std::function<Value(Value)>& convert);

void quantized_bars(Bench& bench);
void fusion_bars(Bench& bench);
void tuning_bars(Bench& bench);

}  // namespace tenon::bench
