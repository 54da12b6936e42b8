// TOP_K.
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

void add_top_k(Plan& plan, const Node& node, int64_t lanes) {
  const int32_t x = node.inputs[0];
  const int64_t units = std::max(lanes, plan.target.cube_size(64));
  Source source(plan, "top_k", units);
  const LaunchInteger rows = launch_count(leading(source.value(x)));
  source.constant("LANES", lanes);
  source.index("rows", rows);
  source.index("length", launch_dim(source.value(x).size(-1)));
  source.integer("count", launch_dim(source.value(node.outputs[0]).size(-1)));
  source.function("float", "load_x", "tn_index row, int column",
                  return_element(source, x, run_in_row(source, x, "row", "column", 1).at));
  const Coordinates place = run_in_row(source, x, "row", "place", 1).at;
  source.function("void", "store_place", "tn_index row, int place, float value, int column",
                  store_one(source, node.outputs[0], place, "value") +
                      store_one(source, node.outputs[1], place, "column"));
  source.finish(divided_up(rows, units / lanes));
}

}  // namespace

Strategies top_k_strategies(const Plan& plan, const Node& node) {
  // A router's row stays within one plane, where merging needs no barrier.
  constexpr int64_t kLongestShortRow = 1024;
  const bool is_short =
      plan.request.largest(plan.value(node.inputs[0]).size(-1)) <= kLongestShortRow;
  const int64_t lanes = plan.target.cube_size(is_short ? 32 : 256);
  return {{{"top_k"},
           [&node, lanes](Plan& planned, const Schedule&) { add_top_k(planned, node, lanes); }}};
}

}  // namespace tenon::sdk::gpu
