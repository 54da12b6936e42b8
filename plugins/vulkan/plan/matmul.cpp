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

}  // namespace

Strategies Target::matmul_strategies(const Plan& plan, const Product& product) const {
  const int64_t depth = plan.request.largest(product.depth);
  if (depth >= int64_t{1} << 30) {
    decline("a matmul has fewer than 2^30 terms");
  }
  const bool rounds = plan.request.precision != TENON_PRECISION_EXACT && !product.integers;
  const bool narrow = std::ranges::all_of(product.all_weights(), [&](int32_t index) {
    return plan.value(index).scheme || plan.value(index).type != TENON_TYPE_F32;
  });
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
  const double weights = 2.0 * static_cast<double>(product.most_jobs) * static_cast<double>(depth);
  if (weights < kLeastTunedWeights) {
    all.resize(1);
    fix_schedule(all[0].candidate);
  }
  return all;
}

}  // namespace tenon::vulkan
