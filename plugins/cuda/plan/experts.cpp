// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_mma.cu.
#include "tenon/sdk/gpu/experts.hpp"

#include "plan/templates.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kWarpColumns = 16;

/// Adds the dispatch that rounds the left rows to bf16. A row that a token's choices share is
/// rounded once.
void round_left(Plan& plan, const IndexedProduct& product) {
  Value& left = plan.request.values[product.left];
  const Dim choices = left.size(1);
  const bool shared = left.stride(1) == Dim(0);
  left.shape[1] = shared ? 1 : choices;
  plan.replace_by_copy(product.left, TENON_TYPE_BF16);
  Value& rounded = plan.request.values[product.left];
  rounded.shape[1] = choices;
  rounded.strides[1] = shared ? 0 : rounded.stride(1);
}

void add_expert_mma(Plan& plan, const IndexedProduct& product, int64_t tile_rows, int64_t warps) {
  const int32_t left = product.left;
  round_left(plan, product);
  const SortedRows sorted(plan, product, tile_rows);
  Source source(plan, "expert_mma", warps * 32);
  source.include("tensor_core");
  define_experts(source, product);
  source.function("long long", "left_address", "int row",
                  text("return ", address_of(source, left), " + 2ll * ",
                       offset_of(source, left, {"row / CHOICES", "row % CHOICES"}), ";"));
  const int64_t pitch = int64_t{128} * product.parts() + 16;
  source.finish(sorted.define(source, product, warps * kWarpColumns), 2 * tile_rows * pitch);
}

bool suits_expert_mma(const Plan& plan, const IndexedProduct& product) {
  const Value& weights = plan.value(product.weights);
  return Target::of(plan).tier >= kAmpere && plan.request.precision != TENON_PRECISION_EXACT &&
         (weights.scheme || weights.type == TENON_TYPE_BF16) && product.depth % 8 == 0 &&
         product.left != product.weights;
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
