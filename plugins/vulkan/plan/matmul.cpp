// Which kernels suit a matmul form, the best guess first.
#include "plan/matmul.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

constexpr int64_t kFewRows = 16;
constexpr int64_t kFewestRows = 2;
/// Fewer weights do not repay the compiling of a search.
constexpr double kLeastTunedWeights = 200'000;

/// The dispatches from number `first` on are launched only at such numbers of rows.
void launch_only(Plan& plan, size_t first, const Product& product, int64_t least, int64_t most) {
  for (Dispatch& dispatch : std::span(plan.work.dispatches).subspan(first)) {
    dispatch.cubes = [=, cubes = dispatch.cubes, rows = product.rows](SymbolValues symbols) {
      return rows(symbols) >= least && rows(symbols) <= most ? cubes(symbols) : 0;
    };
  }
}

/// Matrices take as long for two rows as for sixteen, so the fewest go without them.
Strategy sparing_fewest_rows(const Strategy& matrices, const Product& product, bool bytes) {
  return {matrices.candidate, [=](Plan& plan, const Schedule& schedule) {
            const size_t first = plan.work.dispatches.size();
            matrices.add(plan, schedule);
            launch_only(plan, first, product, kFewestRows + 1, kFewRows);
            const size_t second = plan.work.dispatches.size();
            add_few_rows(plan, product, bytes, kFewestRows);
            launch_only(plan, second, product, 0, kFewestRows);
          }};
}

bool is_narrow(const Plan& plan, int32_t weights) {
  return plan.value(weights).scheme || plan.value(weights).type != TENON_TYPE_F32;
}

/// The projections whose weights are all narrower than f32, or else the others.
MatmulForm projections_with(const Plan& plan, MatmulForm form, bool narrow) {
  std::erase_if(form.projections, [&](const Projection& each) {
    return narrow != (is_narrow(plan, Product::weights(each, 0)) &&
                      is_narrow(plan, Product::weights(each, 1)));
  });
  return form;
}

/// Weights of f32, such as a router's, are never rounded. They get a kernel of their own, so that
/// the other projections may still have matrices.
Strategy sparing_f32_weights(const Plan& plan, const Product& product) {
  const Product narrow(plan, projections_with(plan, product.form, true));
  return {vulkan::matrices_strategy(plan, narrow).candidate,
          [product](Plan& planned, const Schedule& schedule) {
            const MatmulForm staged{.left = product.stage_left(planned),
                                    .projections = product.form.projections};
            const Product wide(planned, projections_with(planned, staged, false));
            planned.add_default({vulkan::tiled_strategy(planned, wide)});
            vulkan::matrices_strategy(planned,
                                      Product(planned, projections_with(planned, staged, true)))
                .add(planned, schedule);
          }};
}

}  // namespace

Strategies Target::matmul_strategies(const Plan& plan, const Product& product) const {
  const int64_t depth = plan.request.largest(product.depth);
  if (depth >= int64_t{1} << 30) {
    decline("a matmul has fewer than 2^30 terms");
  }
  const bool rounds = plan.request.precision != TENON_PRECISION_EXACT && !product.integers;
  const bool narrow = std::ranges::all_of(product.all_weights(),
                                          [&](int32_t index) { return is_narrow(plan, index); });
  const bool few = product.most_rows <= kFewRows && !product.integers;
  const bool bytes = rounds && dot_products && Weights(plan, product).bytes();
  Strategies all;
  if (few) {
    if (bytes) {
      all.push_back(few_rows_strategy(plan, product, true));
    }
    all.push_back(few_rows_strategy(plan, product, false));
  }
  if (!few) {
    all.push_back(tiled_strategy(plan, product));
  }
  if (rounds && narrow && matrix_shape() != nullptr && product.most_rows > kFewestRows) {
    const Strategy with_matrices = matrices_strategy(plan, product);
    const bool varies = std::ranges::any_of(leading(plan.value(product.form.left), 1),
                                            [](Dim size) { return size.symbol != kNone; });
    all.insert(slow_matrices ? all.end() : all.begin(),
               few && varies ? sparing_fewest_rows(with_matrices, product, bytes) : with_matrices);
  }
  if (const std::optional<Strategy> halves = few ? std::nullopt : halves_strategy(plan, product)) {
    all.insert(slow_matrices ? all.end() : all.begin(), *halves);
  }
  if (rounds && !narrow && !few && matrix_shape() != nullptr &&
      !projections_with(plan, product.form, true).projections.empty()) {
    all.insert(slow_matrices ? all.end() : all.begin(), sparing_f32_weights(plan, product));
  }
  const double weights = 2.0 * static_cast<double>(product.most_jobs) * static_cast<double>(depth);
  if (weights < kLeastTunedWeights) {
    all.resize(1);
    fix_schedule(all[0].candidate);
  }
  return all;
}

}  // namespace tenon::vulkan
