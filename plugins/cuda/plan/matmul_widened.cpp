// For many rows against weights that only a generated reader can read, such as a rare scheme or a
// transposed view: they are decoded once into scratch memory, and not once for each tile of rows.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kLeastRows = 128;
constexpr int64_t kMostWeights = int64_t{1} << 27;

void add_widened(Plan& plan, const MatmulForm& form, const std::vector<int32_t>& weights,
                 TenonType factor) {
  for (const int32_t index : weights) {
    plan.replace_by_copy(index, factor);
  }
  plan.add_default(plan.target.matmul_strategies(plan, gpu::Product(plan, form)));
}

}  // namespace

void propose_widened(const Plan& plan, const Product& product, Strategies& strategies) {
  const std::vector<Path> paths = product.paths(true);
  if (product.most_rows < kLeastRows || product.left.rank() != 2 || !round_alike(paths) ||
      plan.request.divisor(product.depth) % 8 != 0 ||
      std::ranges::count(paths, Reading::Decoded, &Path::reading) != std::ssize(paths)) {
    return;
  }
  const std::vector<int32_t> weights = product.all_weights();
  int64_t count = 0;
  for (const int32_t index : weights) {
    count += plan.largest_count(plan.value(index).shape);
  }
  if (count <= kMostWeights && std::ranges::count(weights, product.form.left) == 0) {
    strategies.insert(strategies.begin(), {{"matmul_widened"},
                                           [form = product.form, weights, factor = paths[0].factor](
                                               Plan& added, const Schedule&) {
                                             add_widened(added, form, weights, factor);
                                           }});
  }
}

}  // namespace tenon::cuda
