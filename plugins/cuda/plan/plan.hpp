// A program in the making, and the ways to add a form's kernels to it.
#pragma once

#include "plan/program.hpp"

namespace tenon::cuda {

class Plan {
 public:
  Plan(Request planned, const Target& planned_target)
      : request(std::move(planned)), target(planned_target) {}

  const Value& value(int32_t index) const { return request.values[index]; }
  LaunchInteger address(int32_t index, int64_t Addresses::* part = &Addresses::data) const;
  /// Each returns the address of new memory.
  LaunchInteger reserve_scratch(int64_t bytes);
  LaunchInteger reserve_persistent(int64_t bytes);
  /// Gives an internal value a dense place in scratch memory.
  void materialize(int32_t index);
  /// From now on the value is a copy of it in scratch memory, which a kernel is added to make.
  void replace_by_copy(int32_t index, TenonType type);
  /// Whether a value that the request writes may take this one's place.
  bool overwrites(int32_t index) const;
  /// The greatest product of these sizes; it saturates.
  int64_t largest_count(std::span<const Dim> sizes) const;

  Request request;
  const Target target;
  Program program;

 private:
  std::map<int32_t, LaunchInteger> materialized_;
};

LaunchInteger launch_constant(int64_t value);
LaunchInteger launch_count(std::span<const Dim> sizes);
inline LaunchInteger launch_dim(Dim dim) { return launch_count({&dim, 1}); }
LaunchInteger divided_up(LaunchInteger count, int64_t step);

/// A candidate, with what adds its kernels to a plan.
struct Strategy {
  Candidate candidate;
  std::function<void(Plan&, const Schedule&)> add;
};

using Strategies = std::vector<Strategy>;

Strategies element_strategies(const Plan& plan, const Node& node);
Strategies rope_strategies(const Plan& plan, const Node& node);
Strategies quantize_strategies(const Plan& plan, const Node& node);
Strategies attention_strategies(const Plan& plan, const Node& node);
Strategies program_strategies(const Plan& plan, const Node& node);
Strategies row_strategies(const Plan& plan, const RowForm& form);
/// None if the form has to run as its parts.
Strategies matmul_strategies(const Plan& plan, const MatmulForm& form);

}  // namespace tenon::cuda
