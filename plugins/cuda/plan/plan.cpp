#include "plan/plan.hpp"

#include <algorithm>

#include "plan/packing.hpp"
#include "tenon/abi/program.h"

namespace tenon::cuda {
namespace {

constexpr int64_t kWorkspaceAlignment = 256;
constexpr int64_t kUncountable = int64_t{1} << 56;

Strategies strategies_of_node(const Plan& plan, const Node& node) {
  switch (node.op) {
    case TENON_OP_MATMUL:
      return matmul_strategies(plan, {.left = node.inputs[0], .projections = {{{&node}}}});
    case TENON_OP_REDUCE:
    case TENON_OP_RMS_NORM:
    case TENON_OP_LAYER_NORM:
    case TENON_OP_SOFTMAX:
      return row_strategies(plan, {.anchor = &node});
    case TENON_OP_ROPE:
      return rope_strategies(plan, node);
    case TENON_OP_QUANTIZE:
      return quantize_strategies(plan, node);
    case TENON_OP_ATTENTION:
      return attention_strategies(plan, node);
    case TENON_OP_PROGRAM:
      return program_strategies(plan, node);
    case TENON_OP_MAP:
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
    case TENON_OP_DEQUANTIZE:
      return element_strategies(plan, node);
    default:
      decline("there is no kernel for ", op_name(node.op));
  }
}

/// Declines if a node would read an operand after an earlier node has written over it.
void check_order_of_parts(const Request& request) {
  std::vector<int32_t> gone;
  for (const Node& node : request.nodes) {
    for (const int32_t input : node.inputs) {
      if (input != kNone && std::ranges::count(gone, input) > 0) {
        decline("value ", input, " may be overwritten before its last use");
      }
    }
    for (const int32_t output : node.outputs) {
      gone.push_back(request.values[output].alias);
    }
  }
}

/// Runs the nodes one by one, with their internal values in scratch memory.
Strategy parts_strategy(const Request& request) {
  check_order_of_parts(request);
  return {{"parts"}, [&request](Plan& plan, const Schedule&) {
            for (size_t i = request.operand_count(); i < request.values.size(); ++i) {
              plan.materialize(static_cast<int32_t>(i));
            }
            for (const Node& node : request.nodes) {
              const Strategy first = strategies_of_node(plan, node).at(0);
              first.add(plan, first.candidate.default_schedule());
            }
          }};
}

Strategies strategies_for(const Request& request, const Plan& plan) {
  check_layouts(request);
  const Form form = classify(request);
  if (const auto* single = std::get_if<SingleForm>(&form)) {
    return strategies_of_node(plan, *single->node);
  }
  if (const auto* rows = std::get_if<RowForm>(&form)) {
    return row_strategies(plan, *rows);
  }
  const Strategies fused = matmul_strategies(plan, std::get<MatmulForm>(form));
  return fused.empty() ? Strategies{parts_strategy(request)} : fused;
}

}  // namespace

Target Target::of_tier(Tier tier, int multiprocessors) {
  const int kibibytes = tier == kHopper ? 227 : tier == kAmpere ? 99 : 64;
  return {tier, tier, multiprocessors, kibibytes * 1024};
}

LaunchInteger Plan::address(int32_t index, int64_t Addresses::* part) const {
  if (const auto found = materialized_.find(index); found != materialized_.end()) {
    return found->second;
  }
  return [index, part](const Frame& frame) { return frame.operands[index].*part; };
}

LaunchInteger Plan::reserve_scratch(int64_t bytes) {
  const int64_t offset = program.scratch_bytes;
  program.scratch_bytes += round_up(bytes, kWorkspaceAlignment);
  return [offset](const Frame& frame) { return frame.scratch + offset; };
}

LaunchInteger Plan::reserve_persistent(int64_t bytes) {
  const int64_t offset = program.persistent_bytes;
  program.persistent_bytes += round_up(bytes, kWorkspaceAlignment);
  return [offset](const Frame& frame) { return frame.persistent + offset; };
}

void Plan::materialize(int32_t index) {
  Value& internal = request.values[index];
  std::vector<Dim> bounds;
  for (const Dim size : internal.shape) {
    bounds.emplace_back(request.largest(size));
  }
  Value stored = Value::dense(internal.type, bounds);
  stored.shape = internal.shape;
  internal = std::move(stored);
  materialized_[index] = reserve_scratch(largest_count(bounds) * type_bytes(internal.type));
}

void Plan::replace_by_copy(int32_t index, TenonType type) {
  const auto copy = static_cast<int32_t>(request.values.size());
  request.values.push_back({.type = type, .shape = value(index).shape});
  materialize(copy);
  // This op's kernel converts whatever it reads.
  const Node node{TENON_OP_DEQUANTIZE, {index}, {copy}};
  const Strategy strategy = element_strategies(*this, node).at(0);
  strategy.add(*this, strategy.candidate.default_schedule());
  request.values[index] = request.values[copy];
  materialized_[index] = materialized_[copy];
  request.values.pop_back();
}

bool Plan::overwrites(int32_t index) const {
  return index != kNone && std::ranges::count(request.values, index, &Value::alias) > 0;
}

int64_t Plan::largest_count(std::span<const Dim> sizes) const {
  int64_t count = 1;
  for (const Dim size : sizes) {
    const int64_t largest = request.largest(size);
    count = largest > 0 && count > kUncountable / largest ? kUncountable : count * largest;
  }
  return count;
}

LaunchInteger launch_constant(int64_t value) {
  return [value](const Frame&) { return value; };
}

LaunchInteger launch_count(std::span<const Dim> sizes) {
  return [kept = std::vector(sizes.begin(), sizes.end())](const Frame& frame) {
    int64_t count = 1;
    for (const Dim size : kept) {
      count *= size.at(frame.symbols);
    }
    return count;
  };
}

LaunchInteger divided_up(LaunchInteger count, int64_t step) {
  return [whole = std::move(count), step](const Frame& frame) {
    return divide_up(whole(frame), step);
  };
}

std::vector<Candidate> candidates_for(const Request& request, const Target& target) {
  std::vector<Candidate> candidates;
  for (Strategy& strategy : strategies_for(request, Plan(request, target))) {
    candidates.push_back(std::move(strategy.candidate));
  }
  return candidates;
}

Program program_for(const Request& request, const Target& target, const std::string& candidate,
                    const Schedule& schedule) {
  Plan plan(request, target);
  for (const Strategy& strategy : strategies_for(request, plan)) {
    if (strategy.candidate.id == candidate) {
      strategy.add(plan, schedule);
      return std::move(plan.program);
    }
  }
  fail(TENON_INVALID_ARGUMENT, "the request has no candidate ", candidate);
}

Estimate estimate_of(const Program& program, const Request& request, SymbolValues symbols) {
  const std::vector<Addresses> nowhere(request.values.size());
  Estimate estimate;
  for (const Dispatch& dispatch : program.dispatches) {
    if (const int64_t ctas = dispatch.ctas({symbols, nowhere}); ctas > 0) {
      estimate = {dispatch.threads, ctas, dispatch.shared_bytes};
    }
  }
  return estimate;
}

}  // namespace tenon::cuda
