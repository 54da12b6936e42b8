// QUANTIZE: one kernel, after another that finds the peak if there is a tensor scale.
#include <algorithm>

#include "plan/access.hpp"

namespace tenon::cuda {
namespace {

constexpr int kThreads = 256;

/// Q8_0 and Q4_0 as the scaled schemes that have their codes and scales.
Scheme rule_of(const Scheme& scheme) {
  if (scheme.format == TENON_FORMAT_SCALED) {
    return scheme;
  }
  const bool wide = scheme.format == TENON_FORMAT_Q8_0;
  return Scheme::scaled(wide ? TENON_TYPE_I8 : TENON_TYPE_I4, wide, scheme.block, TENON_TYPE_F16);
}

int top_code(TenonType type) {
  switch (type) {
    case TENON_TYPE_F8_E4M3:
      return 448;
    case TENON_TYPE_F8_E5M2:
      return 57344;
    case TENON_TYPE_F4_E2M1:
      return 6;
    default:
      return (1 << (type_info(type).bits - 1)) - 1;
  }
}

LaunchInteger row_count(const Value& x) {
  return launch_count(std::span(x.shape).first(x.rank() - 1));
}

void add_input(Source& source, int32_t input) {
  const Value& x = source.plan.value(input);
  source.include("peak.cu");
  source.alias("Index", index_type(source.plan, x.shape));
  source.argument("rows", row_count(x));
  source.argument("length", launch_dim(x.size(-1)));
  source.function("float", "load_x", "long long row, long long column",
                  return_element(source, input, run_in_row(source, x, "row", "column", 1).at));
}

void add_tensor_scale(Source& source, const Node& node) {
  Plan& plan = source.plan;
  const bool wanted = plan.value(node.outputs[0]).scheme->tensor_scale_type != TENON_TYPE_NONE;
  const LaunchInteger peaks =
      wanted ? plan.reserve_scratch(kThreads * sizeof(float)) : launch_constant(0);
  const LaunchInteger ctas =
      [count = launch_count(plan.value(node.inputs[0]).shape)](const Frame& frame) {
        return std::min<int64_t>(divide_up(count(frame), int64_t{4} * kThreads), kThreads);
      };
  source.flag("kHasTensorScale", wanted);
  source.argument("peaks", peaks);
  source.argument("peak_count", ctas);
  source.argument("tensor_scale", plan.address(node.outputs[0], &Addresses::tensor_scale));
  if (wanted) {
    Source first(plan, "tensor_peak", kThreads);
    add_input(first, node.inputs[0]);
    first.argument("peaks", peaks);
    first.finish(ctas);
  }
}

void add_quantize(Plan& plan, const Node& node, int lanes) {
  const int32_t output = node.outputs[0];
  const Value& y = plan.value(output);
  const Scheme rule = rule_of(*y.scheme);
  const bool integers = compute_type(rule.value_type) == TENON_TYPE_I32;
  Source source(plan, "quantize", kThreads);
  add_input(source, node.inputs[0]);
  add_tensor_scale(source, node);
  source.constant("kLanes", lanes);
  source.constant("kBits", type_info(rule.value_type).bits);
  source.constant("kTop", top_code(rule.value_type));
  source.flag("kFloatCodes", !integers);
  source.flag("kFullRange", integers && !rule.symmetric);
  source.flag("kHasScales", rule.scale_type != TENON_TYPE_NONE);
  source.flag("kScaleInside", y.scheme->format != TENON_FORMAT_SCALED);
  source.alias("Scale", type_tag(rule.scale_type));
  source.alias("TensorScale", type_tag(rule.tensor_scale_type));

  const LaunchInteger row_blocks = divided_up(launch_dim(y.size(-1)), rule.block);
  source.argument("codes", plan.address(output));
  source.argument("scales", plan.address(output, &Addresses::scales));
  source.argument("block", launch_constant(rule.block));
  source.argument("block_bytes", launch_constant(y.scheme->block_bytes));
  source.argument("row_blocks", row_blocks);
  source.argument("block_pitch",
                  divided_up(launch_dim(y.rank() > 1 ? y.stride(-2) : 0), rule.block));
  // Even an empty tensor gets its tensor scale.
  source.finish([=, rows = row_count(y)](const Frame& frame) {
    return std::max<int64_t>(divide_up(rows(frame) * row_blocks(frame), kThreads / lanes), 1);
  });
}

}  // namespace

Strategies quantize_strategies(const Plan& planned, const Node& node) {
  const int64_t block = planned.value(node.outputs[0]).scheme->block;
  const int64_t lanes = block < 16 ? 1 : block <= 64 ? 8 : 32;
  return {
      {{"quantize", {{"lanes", {1, 8, 32}, lanes}}}, [&node](Plan& plan, const Schedule& schedule) {
         add_quantize(plan, node, static_cast<int>(schedule[0]));
       }}};
}

}  // namespace tenon::cuda
