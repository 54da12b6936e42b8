// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_fragments.hip.
#include "tenon/sdk/gpu/experts.hpp"

#include "plan/target.hpp"

namespace tenon::hip {
namespace {

/// It holds whole pieces of every format.
constexpr int64_t kExpertStepDepth = 128;

/// What the tier's matrix instructions multiply these weights as, if they do.
std::optional<Factor> expert_factor(const Tier& tier, const Plan& plan,
                                    const IndexedProduct& product) {
  const auto fits_bf16 = [&](int side) {
    const Value& weights = plan.value(product.weights(side));
    return weights.scheme || weights.type == TENON_TYPE_BF16 || is_fp8(weights.type);
  };
  if (tier.multiplies_bf16 && plan.request.precision != TENON_PRECISION_EXACT && fits_bf16(0) &&
      fits_bf16(1)) {
    return Factor::BF16;
  }
  return tier.matrices == Matrices::Mfma ? std::optional(Factor::F32) : std::nullopt;
}

void add_expert_fragments(const HipTarget& target, Plan& plan, const IndexedProduct& product,
                          Factor factor, int64_t rows) {
  // Lines of f32 take twice the LDS.
  const int64_t waves = factor == Factor::F32 ? 2 : 4;
  const int64_t line_bytes = kExpertStepDepth * (factor == Factor::F32 ? 4 : 2) + 16;
  const SortedRows sorted(plan, product, rows);
  Source source(plan, "expert_fragments", waves * target.wave_size());
  source.constant("STEP_DEPTH", kExpertStepDepth);
  source.define("FETCHES_AHEAD", product.reader ? 1 : 0);
  define_experts(source, product);
  define_load_left(source, product, 16);
  const LaunchInteger workgroups = sorted.define(source, product, 16 * waves);
  target.append_fragments(source, factor);
  source.finish(workgroups, (rows + 32 * waves) * line_bytes);
}

}  // namespace

Strategies HipTarget::indexed_matmul_strategies(const Plan& plan,
                                                const IndexedProduct& product) const {
  Strategies sorted{expert_tiles_strategy(plan, product)};
  if (const std::optional<Factor> factor = expert_factor(tier, plan, product)) {
    // Experts are not equally busy, so a tile has room for twice the mean.
    const int64_t usual_rows = 2 * product.most_rows / std::max<int64_t>(product.experts, 1);
    const Axis rows =
        axis_of("tile_rows", {16, 32, 64}, usual_rows, factor == Factor::F32 ? 32 : 64);
    sorted.insert(sorted.begin(),
                  {{candidate_id("expert", *factor), {rows}},
                   [this, product, factor](Plan& planned, const Schedule& schedule) {
                     add_expert_fragments(*this, planned, product, *factor, schedule[0]);
                   }});
  }
  return expert_strategies(plan, product, std::move(sorted));
}

}  // namespace tenon::hip
