// An executable: a placed graph with its residents, and a plan for each range of sizes it has met.
#pragma once

#include "exec/plan.hpp"

namespace tenon::core {

class Executable {
 public:
  Executable(std::shared_ptr<Context> context, Graph graph);

  size_t output_count() const { return graph_.outputs.size(); }

  /// A run is these three in order. The first takes the symbols' values from the inputs' shapes.
  void read_inputs(std::span<const Tensor* const> inputs);
  Tensor new_output(size_t number) const;
  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs);

  /// For a value of each declared symbol.
  Plan& plan(std::span<const int64_t> declared);
  Tensor state(std::string_view name) const;

 private:
  void require_fit(std::string_view kind, StorageId id, const Tensor* tensor) const;
  Tensor tensor_for(StorageId id, const Region& region) const;

  std::shared_ptr<Context> context_;
  Graph graph_;
  Residents residents_;
  KernelCache kernels_;
  std::map<std::vector<int64_t>, std::unique_ptr<Plan>> plans_;  // by each symbol's upper bound
  std::vector<int64_t> values_;                                  // of all symbols, in this run
  std::vector<int64_t> declared_;
  std::vector<int64_t> bounds_;
};

}  // namespace tenon::core
