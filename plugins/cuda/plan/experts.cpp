// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_mma.cu.
#include "tenon/sdk/gpu/experts.hpp"

#include "plan/templates.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kWarpJobs = 8;

/// Adds the dispatch that rounds the left rows to bf16, and returns the copy. A row that a token's
/// choices share is rounded once.
int32_t round_left(Plan& plan, const IndexedProduct& product) {
  const auto choices_of = [&](int32_t value) -> Dim& {
    return plan.request.values[value].shape[1];
  };
  const bool shared = plan.value(product.left).stride(1) == Dim(0);
  choices_of(product.left) = shared ? 1 : product.choices;
  const int32_t copy = plan.add_scratch_value(TENON_TYPE_BF16, plan.value(product.left).shape);
  // This op's kernel converts whatever it reads.
  plan.add_default(element_strategies(plan, {TENON_OP_DEQUANTIZE, {product.left}, {copy}}));
  choices_of(product.left) = choices_of(copy) = product.choices;
  if (shared) {
    plan.request.values[copy].strides[1] = 0;
  }
  return copy;
}

void add_expert_mma(Plan& plan, const IndexedProduct& product, int64_t tile_rows, int64_t warps) {
  const int32_t left = round_left(plan, product);
  const SortedRows sorted(plan, product, tile_rows);
  Source source(plan, "expert_mma", warps * 32);
  source.include("tensor_core");
  define_experts(source, product);
  source.function("long long", "left_address", "int row",
                  text("return ", address_of(source, left), " + 2ll * ",
                       offset_of(source, left, {"row / CHOICES", "row % CHOICES"}), ";"));
  const int64_t pitch = int64_t{128} * product.parts() + 16;
  source.finish(sorted.define(source, product, warps * kWarpJobs), 2 * tile_rows * pitch);
}

bool suits_expert_mma(const Plan& plan, const IndexedProduct& product) {
  const auto may_be_bf16 = [&](int side) {
    const Value& weights = plan.value(product.weights(side));
    return weights.scheme || weights.type == TENON_TYPE_BF16;
  };
  return Target::of(plan).tier >= kAmpere && plan.request.precision != TENON_PRECISION_EXACT &&
         may_be_bf16(0) && may_be_bf16(1) && product.depth % 8 == 0;
}

}  // namespace

Strategies Target::indexed_matmul_strategies(const Plan& planned,
                                             const IndexedProduct& product) const {
  if (!suits_expert_mma(planned, product)) {
    return gpu::Target::indexed_matmul_strategies(planned, product);
  }
  // Experts are not equally busy, so a tile has room for twice the mean.
  const int64_t usual_rows = 2 * product.most_rows / std::max<int64_t>(product.experts, 1);
  const Strategy mma{{"expert_mma",
                      {axis_of("tile_rows", {16, 32, 64, 128}, usual_rows),
                       axis_of("planes", {4, 8}, usual_rows > 32 ? 8 : 4)}},
                     [product](Plan& plan, const Schedule& schedule) {
                       add_expert_mma(plan, product, schedule[0], schedule[1]);
                     }};
  return expert_strategies(planned, product, {mma});
}

}  // namespace tenon::cuda
