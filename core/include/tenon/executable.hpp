// A graph, compiled for a context.
#pragma once

#include <map>

#include "tenon/graph.hpp"

namespace tenon {

class Executable {
 public:
  /// Tensors of the caller's that serve as the graph's states, by their names.
  using States = std::map<std::string, Tensor>;

  Executable(const Context& context, const Graph& graph,
             TenonPrecision precision = TENON_PRECISION_MIXED, const States& states = {},
             std::span<const int64_t> expected = {}) {
    std::vector<const char*> names;
    std::vector<const TenonTensor*> tensors;
    for (const auto& [name, tensor] : states) {
      names.push_back(name.c_str());
      tensors.push_back(tensor.get());
    }
    const TenonCompileOptions options{
        sizeof options,          precision,      names.data(), tensors.data(), detail::count(names),
        detail::count(expected), expected.data()};
    handle_ = detail::make(tenon_executable_release, tenon_executable_create, context.get(),
                           graph.get(), &options);
  }

  /// Submits a run into the caller's tensors. Empty ones are replaced by new ones.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    detail::run(tenon_executable_run, get(), inputs, outputs, handles_);
  }

  /// Submits a run into new tensors.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> outputs(tenon_executable_output_count(get()));
    run(inputs, outputs);
    return outputs;
  }

  const TenonPlanInfo& plan(const std::vector<int64_t>& symbols = {}) const {
    const TenonPlanInfo* info = nullptr;
    check(tenon_executable_plan(get(), symbols.data(), detail::count(symbols), &info));
    return *info;
  }

  /// `report` takes a `const TenonTuningReport&`.
  template <class Report>
  void tune(const std::vector<int64_t>& symbols, Report report) const {
    detail::with_sink<TenonTuningReport>(report, tenon_executable_tune, get(), symbols.data(),
                                         detail::count(symbols));
  }

  Tensor state(const std::string& name) const {
    TenonTensor* tensor = nullptr;
    check(tenon_executable_state(get(), name.c_str(), &tensor));
    return Tensor(tensor);
  }

  TenonExecutable* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonExecutable> handle_;
  std::vector<TenonTensor*> handles_;  // kept, so that a run need not allocate
};

}  // namespace tenon
