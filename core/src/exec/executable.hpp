// An executable: a placed graph with its residents, and a plan for each range of sizes it has met.
#pragma once

#include "exec/plan.hpp"
#include "exec/precompiler.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::core {

struct CompileOptions {
  FusionSettings fusion;
  bool tunes = false;
  /// The seconds that tuning may still take, which executables may share.
  std::shared_ptr<double> budget{};
  size_t spare_bindings = 0;  // as in PlanOptions
  ExternalStates states{};
  std::vector<int64_t> expected{};  // as in TenonCompileOptions

  static CompileOptions of(const Settings& settings) {
    return {settings.fusion, settings.strategy == Strategy::Autotune,
            std::make_shared<double>(settings.tuning.budget)};
  }
};

class Executable {
 public:
  Executable(std::shared_ptr<Context> context, Graph graph, CompileOptions options);

  Context& context() const { return *context_; }
  const Graph& graph() const { return graph_; }

  size_t output_count() const { return graph_.outputs.size(); }

  /// A run is these three in order. The first takes the symbols' values from the inputs' shapes.
  void read_inputs(std::span<const Tensor* const> inputs);
  Tensor new_output(size_t number);
  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs);

  /// For a value of each declared symbol. It lives until another is made.
  Plan& plan(std::span<const int64_t> declared);
  /// Tunes that plan to the end, and makes it anew.
  void tune(std::span<const int64_t> declared,
            const std::function<void(const TenonTuningReport&)>& report);
  /// As tenon_executable_defer_tuning has it.
  void defer_tuning(bool defers);
  Tensor state(std::string_view name) const;
  bool is_state(const Buffer& buffer) const { return residents_.states.contains(buffer); }

 private:
  struct Kept {
    std::unique_ptr<Plan> plan;
    uint64_t used = 0;  // by the clock
  };

  /// Refuses a tensor of the caller's that does not suit its state.
  void mark_external_states(Graph& graph) const;
  bool overlaps_state(const Tensor& tensor) const;
  Graph placed(Graph graph);
  std::vector<std::vector<int64_t>> expected_runs() const;
  void find_bounds(std::span<const int64_t> declared);
  std::unique_ptr<Plan> make_plan(std::span<const int64_t> declared, TuningBudget* budget);
  /// Drops the plan that has lain idle longest if there are many, and all if memory runs out.
  Plan& add_plan(std::span<const int64_t> declared, TuningBudget* budget);
  Plan& add_tuned_plan(std::span<const int64_t> declared, bool first);
  /// If the error is a lack of memory, drops all plans, and with them the tensors of their last
  /// runs. Returns whether there were any.
  bool makes_room_for(const sdk::Error& error);
  void require_fit(std::string_view kind, StorageId id, const Tensor* tensor) const;
  Tensor tensor_for(StorageId id, const Region& region) const;

  std::shared_ptr<Context> context_;
  CompileOptions options_;
  Transforms transforms_{};
  Graph graph_;
  Precompiler precompiler_;
  Residents residents_;
  std::map<std::vector<int64_t>, Kept> plans_;  // by each symbol's upper bound
  bool defers_ = false;
  /// The declared values of each plan whose tuning is deferred, by the same key.
  std::map<std::vector<int64_t>, std::vector<int64_t>> untuned_;
  uint64_t clock_ = 0;
  std::vector<int64_t> values_;  // of all symbols, in this run
  std::vector<int64_t> declared_;
  std::vector<int64_t> bounds_;
};

}  // namespace tenon::core
