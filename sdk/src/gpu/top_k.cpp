// TOP_K, and a router's SOFTMAX after it.
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kMostHeld = 16;

void add_top_k(Plan& plan, const TopKForm& form, int64_t lanes) {
  const Node& node = *form.top_k;
  const int32_t x = node.inputs[0];
  const int64_t units = std::max(lanes, plan.target.cube_size(64));
  Source source(plan, "top_k", units);
  const LaunchInteger rows = launch_count(leading(source.value(x)));
  source.constant("LANES", lanes);
  const int64_t held = divide_up(plan.request.largest(source.value(x).size(-1)), lanes);
  source.define("HELD", held <= kMostHeld ? held : 0);
  source.define("SOFTMAX", form.softmax != nullptr ? 1 : 0);
  source.index("rows", rows);
  source.index("length", launch_dim(source.value(x).size(-1)));
  source.integer("count", launch_dim(source.value(node.outputs[0]).size(-1)));
  source.function("float", "load_x", "tn_index row, int column",
                  return_element(source, x, run_in_row(source, x, "row", "column", 1).at));
  const Coordinates place = run_in_row(source, x, "row", "place", 1).at;
  source.function("void", "store_place", "tn_index row, int place, float value, int column, float weight",
                  store_one(source, node.outputs[0], place, "value") +
                      store_one(source, node.outputs[1], place, "column") +
                      (form.softmax != nullptr
                           ? store_one(source, form.softmax->outputs[0], place, "weight")
                           : ""));
  source.finish(divided_up(rows, units / lanes));
}

}  // namespace

Strategies top_k_strategies(const Plan& plan, const TopKForm& form) {
  const Node& node = *form.top_k;
  // A router's row stays within one plane, where merging needs no barrier.
  constexpr int64_t kLongestShortRow = 1024;
  const bool is_short =
      plan.request.largest(plan.value(node.inputs[0]).size(-1)) <= kLongestShortRow;
  const int64_t lanes = plan.target.cube_size(is_short ? 32 : 256);
  if (form.softmax != nullptr && plan.value(node.outputs[0]).size(-1).factor > lanes) {
    decline("a softmax is fused with a top_k of at most ", lanes, " values");
  }
  return {{{"top_k"},
           [form, lanes](Plan& planned, const Schedule&) { add_top_k(planned, form, lanes); }}};
}

}  // namespace tenon::sdk::gpu
