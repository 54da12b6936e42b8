// Which kernels are offered for a matmul, and in which order.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kLeastTunedWeights = 200000;

/// The projections that take one type of left side, for each type. The first form makes that side.
std::vector<MatmulForm> forms_by_factor(const Product& product) {
  std::map<TenonType, std::vector<Projection>, std::greater<>> by_factor;
  for (const Path& path : product.paths(true)) {
    by_factor[path.factor].push_back(*path.projection);
  }
  std::vector<MatmulForm> forms;
  for (const auto& [factor, projections] : by_factor) {
    forms.push_back({.left = product.form.left, .projections = projections});
  }
  forms[0].before = product.form.before;
  forms[0].norm = product.form.norm;
  return forms;
}

/// Products that need different left sides, as an f32 router beside a quantized shared expert does,
/// are faster apart than together and unrounded.
void propose_by_factor(const Plan& plan, const Product& product, Strategies& strategies) {
  const std::vector<MatmulForm> forms = forms_by_factor(product);
  Plan trial(plan.request, plan.target);
  trial.materialize(product.form.left);
  const auto has_kernel = [&](const MatmulForm& form) {
    return !plan.target.matmul_strategies(trial, gpu::Product(trial, form)).empty();
  };
  if (!plan.overwritten(product.form.left) && std::ranges::all_of(forms, has_kernel)) {
    strategies.push_back({{"matmul_by_type"}, [forms](Plan& added, const Schedule&) {
                            added.materialize(forms[0].left);
                            for (const MatmulForm& form : forms) {
                              added.add_default(
                                  added.target.matmul_strategies(added, gpu::Product(added, form)));
                            }
                          }});
  }
}

Strategies fused_strategies(const Plan& plan, const Product& product) {
  const MatmulForm& form = product.form;
  Strategies strategies;
  // A norm that writes over its input runs alone, so that each CTA can make its one row from that.
  if (product.most_rows == 1 && form.norm != nullptr && !product.left.internal() &&
      !product.left_is_stable) {
    return strategies;
  }
  const auto all_fuse = [&](int span) {
    return std::ranges::all_of(
        form.projections, [&](const Projection& each) { return product.fits_span(each, span); });
  };
  const bool has_terms = plan.request.smallest(product.depth) > 0;
  if (has_terms && all_fuse(kFewSpan)) {
    propose_few(plan, product, strategies);
    propose_held(plan, product, strategies);
  }
  if (!all_fuse(kTileSpan)) {
    return strategies;
  }
  const std::vector<Path> paths = product.paths(true);
  const auto rounds = [](const Path& path) { return path.factor != TENON_TYPE_F32; };
  if (!strategies.empty() && product.most_rows > 1) {
    propose_hopper(plan, product, strategies);
  } else if (strategies.empty() && has_terms) {
    if (!round_alike(paths) && std::ranges::any_of(paths, rounds)) {
      propose_by_factor(plan, product, strategies);
      return strategies;
    }
    propose_hopper(plan, product, strategies);
    if (strategies.empty()) {
      propose_many(plan, product, strategies);
      propose_widened(plan, product, strategies);
    }
  }
  propose_exact(plan, product, strategies);
  return strategies;
}

}  // namespace

Strategies Target::matmul_strategies(const Plan& plan, const gpu::Product& shared) const {
  const Product product(plan, shared.form);
  Strategies strategies = fused_strategies(plan, product);
  propose_narrow(plan, product, strategies);
  int64_t weights = 0;
  for (const Projection& projection : product.form.projections) {
    weights += plan.largest_count(plan.value(Product::weights(projection)).shape);
  }
  // Only the first candidate of a large product is worth the compiling that a search takes.
  for (size_t i = weights < kLeastTunedWeights ? 0 : 1; i < strategies.size(); ++i) {
    fix_schedule(strategies[i].candidate);
  }
  return strategies;
}

}  // namespace tenon::cuda
