// Which kernels suit a matmul form, the best guess first.
#include "plan/matmul.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

constexpr int64_t kFewRows = 16;
/// Fewer weights do not repay the compiling of a search.
constexpr double kLeastTunedWeights = 200'000;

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
  Strategies all;
  if (few) {
    if (rounds && dot_products && Weights(plan, product).bytes()) {
      all.push_back(few_rows_strategy(plan, product, true));
    }
    all.push_back(few_rows_strategy(plan, product, false));
  }
  if (!few) {
    all.push_back(tiled_strategy(plan, product));
  }
  if (rounds && narrow && matrix_shape() != nullptr && product.most_rows > 4) {
    all.insert((few && getenv("K_FEW")) || slow_matrices ? all.end() : all.begin(), matrices_strategy(plan, product));
  }
  const double weights = 2.0 * static_cast<double>(product.most_jobs) * static_cast<double>(depth);
  if (weights < kLeastTunedWeights) {
    all.resize(1);
    fix_schedule(all[0].candidate);
  }
  return all;
}

}  // namespace tenon::vulkan
