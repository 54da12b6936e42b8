// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_matrices.comp with expert_halves.comp.
#include "plan/experts.hpp"

#include <utility>

namespace tenon::vulkan {
namespace {

/// A step holds whole pieces.
int64_t step_depth_of(const IndexedProduct& product) {
  return std::max(64, product.reader ? 32 * product.reader->partner : 0);
}

struct ExpertTile {
  int64_t rows;
  int64_t invocations;

  int64_t shared_bytes(const IndexedProduct& product) const {
    const int64_t line = 2 * step_depth_of(product) + 16;
    return invocations * std::max(line, 4 * rows) + rows * line + 4 * invocations + 16 +
           Target::exchange_bytes(invocations);
  }
  bool fits(const Target& target, const IndexedProduct& product) const {
    return invocations <= target.cube_size(1024) && invocations % target.subgroup_size == 0 &&
           shared_bytes(product) <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

void add_expert_matrices(Plan& plan, const IndexedProduct& product, ExpertTile tile) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target, product)) {
    decline("a tile of ", tile.rows, " rows does not suit ", tile.invocations,
            " invocations of this device");
  }
  // A row that a token's choices share is rounded once.
  const int64_t sharing =
      plan.value(product.left).stride(1) == Dim(0) ? std::max<int64_t>(product.choices, 1) : 1;
  const int64_t padded_depth = round_up(product.depth, step_depth_of(product));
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
  source.define("STEP_DEPTH", step_depth_of(product));
  declare_halves(source, Touch::Read);
  define_experts(source, product);
  source.finish(sorted.define(source, product, tile.invocations / 2), tile.shared_bytes(product));
}

std::optional<Strategy> expert_matrices_strategy(const Plan& plan, const IndexedProduct& product) {
  const Target& target = Target::of(plan);
  if (target.matrix_shape() == nullptr ||
      std::cmp_less(target.subgroup_size, target.matrix_shape()->n) ||
      plan.request.precision == TENON_PRECISION_EXACT || !product.reader) {
    return std::nullopt;
  }
  // Experts are not equally busy, so a tile has room for twice the mean.
  const int64_t usual_rows =
      target.compact() ? 16 : 2 * product.most_rows / std::max<int64_t>(product.experts, 1);
  const Axis rows = axis_of("tile_rows", {16, 32, 64}, usual_rows);
  for (const ExpertTile tile :
       {ExpertTile{rows.default_value, 128}, {rows.default_value, 64}, {16, 64}}) {
    if (tile.fits(target, product)) {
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
