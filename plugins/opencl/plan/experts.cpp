// INDEXED_MATMUL: the SDK's kernels, and kernels/expert_matrix.cl.
#include "tenon/sdk/gpu/experts.hpp"

#include <utility>

#include "plan/instructions.hpp"

namespace tenon::opencl {
namespace {

/// It holds whole pieces of every format.
constexpr int64_t kExpertStepDepth = 128;

int64_t expert_local_bytes(int64_t rows, int64_t work_items) {
  return (rows + work_items / 2) * kExpertStepDepth * 2;
}

/// Only bf16 has the range of every scheme.
bool multiplies_as_bf16(const Plan& plan, const IndexedProduct& product) {
  const auto fits = [&](int side) {
    const Value& weights = plan.value(product.weights(side));
    return weights.scheme || weights.type == TENON_TYPE_BF16 || is_fp8(weights.type);
  };
  return plan.request.precision != TENON_PRECISION_EXACT && fits(0) && fits(1);
}

void add_expert_matrix(const OpenClTarget& target, Plan& plan, const IndexedProduct& product,
                       int64_t rows, int64_t work_items) {
  const SortedRows sorted(plan, product, rows);
  Source source(plan, "expert_matrix", work_items);
  select_matrices(source, target.tier.matrices, TENON_TYPE_BF16);
  source.constant("STEP_DEPTH", kExpertStepDepth);
  define_experts(source, product);
  define_load_left(source, product, 16);
  source.finish(sorted.define(source, product, work_items / 4),
                expert_local_bytes(rows, work_items));
}

}  // namespace

Strategies OpenClTarget::indexed_matmul_strategies(const Plan& plan,
                                                   const IndexedProduct& product) const {
  Strategies sorted{expert_tiles_strategy(plan, product)};
  if (tier.matrices != Matrices::None && cube_size(128) == 128 &&
      multiplies_as_bf16(plan, product)) {
    // Experts are not equally busy, so a tile has room for twice the mean.
    const Axis rows = axis_of("tile_rows", {16, 32, 64},
                              2 * product.most_rows / std::max<int64_t>(product.experts, 1));
    const bool wide =
        std::cmp_less(expert_local_bytes(rows.default_value, 256), device.shared_memory_bytes);
    sorted.insert(
        sorted.begin(),
        {{"expert_matrix", {rows, axis_of("units", {128, 256}, wide ? 256 : 128, cube_size(256))}},
         [this, product](Plan& planned, const Schedule& schedule) {
           add_expert_matrix(*this, planned, product, schedule[0], schedule[1]);
         }});
  }
  return expert_strategies(plan, product, std::move(sorted));
}

}  // namespace tenon::opencl
