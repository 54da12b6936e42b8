// SORT and SCAN.
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

Coordinates in_any_row(Source& source, int32_t value, const std::string& column) {
  return run_in_row(source, value, "row", column, 1).at;
}

/// The rounds write two arrays in turns, so that the last writes the result.
void add_sort(Plan& plan, const Node& node) {
  const int32_t x = node.inputs[0];
  const Value given = plan.value(x);
  const int64_t length = std::max<int64_t>(plan.request.largest(given.size(-1)), 2);
  const auto rounds = static_cast<int>(std::bit_width(static_cast<uint64_t>(length - 1)));
  const std::array arrays{node.outputs[0], plan.add_scratch_value(TENON_TYPE_I32, given.shape)};
  const int64_t units = plan.target.cube_size(128);
  for (int round = 0; round < rounds; ++round) {
    Source source(plan, "merge_sort", units);
    const int32_t from = arrays.at((rounds - round) % 2);
    const int32_t to = arrays.at((rounds - round - 1) % 2);
    source.define("IS_REAL", is_float(given.type) ? 1 : 0);
    source.integer("run", launch_constant(int64_t{1} << round));
    source.integer("length", launch_dim(given.size(-1)));
    source.index("count", launch_count(given.shape));
    source.function(held_type(given.type), "load_x", "tn_index row, int place",
                    return_element(source, x, in_any_row(source, x, "place")));
    source.function("int", "load_place", "tn_index row, int position",
                    return_element(source, from, in_any_row(source, x, "position")));
    source.function("void", "store_place", "tn_index row, int position, int place",
                    store_one(source, to, in_any_row(source, x, "position"), "place"));
    source.finish(divided_up(launch_count(given.shape), units));
  }
}

void add_scan(Plan& plan, const Node& node) {
  constexpr int64_t kLongestLoneRow = 64;
  constexpr int64_t kRowsForUnit = 128;
  const int32_t x = node.inputs[0];
  const Value& given = plan.value(x);
  const int64_t units = plan.target.cube_size(256);
  const bool alone =
      plan.request.largest(given.size(-1)) <= kLongestLoneRow ||
      (given.stride(-1) != Dim(1) &&
       plan.largest_count(leading(given)) >= kRowsForUnit * plan.target.device.compute_units);
  Source source(plan, "scan", units);
  const LaunchInteger rows = launch_count(leading(given));
  source.define("LANES", alone ? 1 : units);
  source.index("rows", rows);
  source.index("length", launch_dim(given.size(-1)));
  define_terms(source, node);
  source.function("tn_term", "load_x", "tn_index row, tn_index column",
                  return_element(source, x, in_any_row(source, x, "column")));
  source.function("void", "store_y", "tn_index row, tn_index column, tn_term value",
                  store_one(source, node.outputs[0], in_any_row(source, x, "column"), "value"));
  std::string differs = "false";
  if (const int32_t segments = node.input(1); segments != kNone) {
    source.function(held_type(plan.value(segments).type), "segment_of", "tn_index column",
                    return_element(source, segments, {"column"}));
    differs = "segment_of(TN_ARGUMENTS column) != segment_of(TN_ARGUMENTS column - 1)";
  }
  source.function("bool", "starts_segment", "tn_index column",
                  text("return column == 0 || ", differs, ";"));
  source.finish(alone ? divided_up(rows, units) : rows, units * (int64_t{sizeof(int64_t)} + 4));
}

}  // namespace

Strategies ordering_strategies(const Plan& /*plan*/, const Node& node) {
  const auto add = node.op == TENON_OP_SORT ? add_sort : add_scan;
  return {{{std::string(op_name(node.op))},
           [&node, add](Plan& plan, const Schedule&) { add(plan, node); }}};
}

}  // namespace tenon::sdk::gpu
