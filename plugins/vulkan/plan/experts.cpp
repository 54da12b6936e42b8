// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_matrices.comp with expert_halves.comp.
#include "plan/experts.hpp"

#include <utility>

namespace tenon::vulkan {
namespace {

/// Four pieces of two runs, which are whole groups of pieces in every format.
constexpr int64_t kExpertStepDepth = 128;

struct ExpertTile {
  int64_t rows;
  int64_t invocations;

  int64_t shared_bytes() const {
    const int64_t line = 2 * kExpertStepDepth + 16;
    return std::max(invocations * line, rows * (invocations + 8) * 4) + rows * (line + 8) + 16 +
           Target::exchange_bytes(invocations);
  }
  bool fits(const Target& target) const {
    return invocations <= target.cube_size(1024) && invocations % target.subgroup_size == 0 &&
           invocations <= 16 * rows &&
           shared_bytes() <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

void add_expert_matrices(Plan& plan, const IndexedProduct& product, ExpertTile tile) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target)) {
    decline("a tile of ", tile.rows, " rows does not suit ", tile.invocations,
            " invocations of this device");
  }
  // A row that a token's choices share is rounded once.
  const int64_t sharing =
      plan.value(product.left).stride(1) == Dim(0) ? std::max<int64_t>(product.choices, 1) : 1;
  const int64_t padded_depth = round_up(product.depth, kExpertStepDepth);
  const Place halves = plan.reserve_scratch(product.most_rows / sharing * padded_depth * 2);
  const Place exponents = plan.reserve_scratch(product.most_rows / sharing * 4);
  const auto declare_halves = [&](Source& source, Touch touch) {
    source.address("halves", halves, touch);
    source.address("exponents", exponents, touch);
    source.integer("sharing", launch_constant(sharing));
    source.integer("padded_depth", launch_constant(padded_depth));
  };

  const int64_t invocations = target.cube_size(target.compact() ? 64 : 128);
  Source halving(plan, "expert_halves", invocations);
  declare_halves(halving, Touch::Write);
  define_load_left(halving, product, 4);
  halving.finish(divided_up(product.rows, sharing), Target::exchange_bytes(invocations));

  const SortedRows sorted(plan, product, tile.rows);
  Source source(plan, "expert_matrices", tile.invocations);
  target.define_matrix_shape(source);
  source.define("STEP_DEPTH", kExpertStepDepth);
  declare_halves(source, Touch::Read);
  source.define("EACH_SLICE", target.compact() ? "[[dont_unroll]]" : "[[unroll]]");
  source.define("PARTS", weights_of(plan, product).piece_values() / 16);
  source.integer("depth", launch_constant(product.depth));
  if (product.depth % kExpertStepDepth == 0) {
    source.define("STAYS_WITHIN_DEPTH", 1);
  }
  define_expert_weights(source, product);
  source.finish(sorted.define(source, product, tile.invocations / 2), tile.shared_bytes());
}

std::optional<Strategy> expert_matrices_strategy(const Plan& plan, const IndexedProduct& product) {
  const Target& target = Target::of(plan);
  if (target.matrix_shape() == nullptr ||
      std::cmp_less(target.subgroup_size, target.matrix_shape()->n) ||
      plan.request.precision == TENON_PRECISION_EXACT || !product.reader ||
      weights_of(plan, product).decoded() || product.experts == 0) {
    return std::nullopt;
  }
  // Experts are not equally busy, so a tile has room for twice the mean.
  const int64_t usual_rows =
      target.compact() ? 16 : 2 * product.most_rows / std::max<int64_t>(product.experts, 1);
  const Axis rows = axis_of("tile_rows", {16, 32, 48, 64}, usual_rows);
  for (const ExpertTile tile : {ExpertTile{rows.default_value, 128},
                                {std::min<int64_t>(rows.default_value, 48), 128},
                                {rows.default_value, 64},
                                {16, 64}}) {
    if (tile.fits(target)) {
      return Strategy{{"expert_matrices",
                       {axis_of("tile_rows", rows.values, tile.rows),
                        axis_of("units", {64, 128, 256}, tile.invocations)},
                       TENON_FEATURE_COOPERATIVE_MATRIX},
                      [product](Plan& planned, const Schedule& chosen) {
                        add_expert_matrices(planned, product, {chosen[0], chosen[1]});
                      }};
    }
  }
  return std::nullopt;
}

}  // namespace

Weights weights_of(const Plan& plan, const IndexedProduct& product) {
  return {plan, std::vector{product.weights(0), product.weights(1)}};
}

void define_expert_weights(Source& source, const IndexedProduct& product) {
  const Weights weights = weights_of(source.plan, product);
  source.constant("CHOICES", std::max<int64_t>(product.choices, 1));
  source.integer("experts", launch_constant(product.experts));
  source.index("columns", launch_constant(product.columns));
  weights.define_readers(source);
  const auto row = [&](int side) {
    return text("{\n", weights.row(source, product.weights(side), {"expert", "column"}), "\n}");
  };
  source.function(
      "WeightRow", "expert_row", "tn_index expert, tn_index job, int side",
      text("const tn_index column = min(", product.is_pair() ? "job" : "2 * job + side",
           ", a.columns - 1);\n",
           product.is_pair() ? text("if (side == 0) ", row(0), " else ", row(1)) : row(0)));
  const auto finish = [&](const std::string& column, const std::vector<std::string>& results) {
    return text("if (", column, " < a.columns) ",
                finish_element(source, product.form, {"(row / CHOICES)", "(row % CHOICES)", column},
                               results));
  };
  source.function("void", "finish_row", "tn_index row, tn_index job, float first, float second",
                  product.is_pair()
                      ? finish("job", {"first", "second"})
                      : finish("(2 * job)", {"first"}) + finish("(2 * job + 1)", {"second"}));
}

Strategies Target::indexed_matmul_strategies(const Plan& plan,
                                             const IndexedProduct& product) const {
  Strategies sorted{expert_tiles_strategy(plan, product)};
  if (const std::optional<Strategy> with_matrices = expert_matrices_strategy(plan, product)) {
    sorted.insert(slow_matrices ? sorted.end() : sorted.begin(), *with_matrices);
  }
  Strategies all = expert_strategies(plan, product, std::move(sorted));
  const auto gemv = std::ranges::find_if(
      all, [](const Strategy& each) { return each.candidate.id == "expert_gemv"; });
  if (const std::optional<Strategy> bytes = expert_bytes_strategy(plan, product);
      bytes && gemv != all.end()) {
    all.insert(gemv, *bytes);
  }
  return all;
}

}  // namespace tenon::vulkan
