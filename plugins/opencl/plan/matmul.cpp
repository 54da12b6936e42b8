// The matmul candidates: kernels/matmul_few.cl, matmul_tiled.cl and matmul_matrix.cl.
#include <algorithm>

#include "plan/instructions.hpp"
#include "tenon/sdk/gpu/depth_splits.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::opencl {
namespace {

constexpr int64_t kMostFewRows = 16;
constexpr int64_t kSlabTerms = 4096;
constexpr int64_t kLeastTunedWeights = 200000;
constexpr int64_t kLeastTunedProducts = 1 << 24;

bool multiplies_bytes(const OpenClTarget& target, const Plan& plan, const Product& product) {
  return target.tier.dot != Dot::None && plan.request.precision != TENON_PRECISION_EXACT &&
         has_integer_codes(plan, product);
}

/// The neighbouring weights that a work-item reads best at once.
int weight_run(const Plan& plan, const Product& product) {
  return has_any_codes(plan, product) ? 16 : 8;
}

void define_weight_runs(Source& source, const Product& product) {
  source.define("RUN", weight_run(source.plan, product));
  define_load_weights(source, product, weight_run(source.plan, product));
}

struct FewShape {
  int64_t rows;
  int64_t work_items;
  int64_t lanes;
  int64_t jobs;
};

void add_few(const OpenClTarget& target, Plan& plan, const Product& product, FewShape shape) {
  const bool fused = product.cubes_make_left(plan) && product.most_batches == 1;
  const int32_t left = fused ? kNone : product.stage_left(plan);
  const bool bytes = multiplies_bytes(target, plan, product);
  const int64_t step = bytes ? 32 : weight_run(plan, product);
  // As bytes a long row fits in fewer slabs, and between two slabs no weights are being read.
  const bool roomy = plan.target.device.shared_memory_bytes >= 48 << 10;
  const bool long_row = bytes && plan.request.largest(product.depth) > kSlabTerms;
  const int64_t terms = kSlabTerms * (!long_row ? 1 : roomy ? 4 : 2);
  const int64_t slab = std::max(terms / shape.rows, shape.lanes * step);
  const int64_t tile_jobs = shape.work_items / shape.lanes * shape.jobs;

  Source source(plan, "matmul_few", shape.work_items);
  source.constant("ROWS", shape.rows);
  source.constant("LANES", shape.lanes);
  source.constant("JOBS", shape.jobs);
  source.constant("SLAB", slab);
  source.define("BYTE_PRODUCTS", bytes ? 1 : 0);
  // Enough loads are under way at once to cover the memory's latency, within the registers.
  source.define("UNROLL_STEPS",
                shape.rows * shape.jobs > 2 ? "_Pragma(\"unroll 1\")" : "UNROLL_4_ON_GPU");
  const LaunchInteger tiles = define_jobs(source, product, tile_jobs);
  const int width = bytes ? 16 : 4;
  if (fused) {
    source.define("LEFT_STORES", product.left_pass().stores(plan) ? 1 : 0);
    define_row_pass(source, product.left_pass(), width);
  } else {
    source.define("WIDTH", width);
    define_left(source, product, left, "load_left", width);
  }
  if (bytes) {
    select_dot(source, target.tier.dot);
    define_load_codes(source, product);
  } else {
    define_weight_runs(source, product);
  }
  const int64_t slab_bytes = shape.rows * slab / 32 * (bytes ? 5 : 9) * 16;
  const int64_t parts = divide_up(shape.lanes, target.tier.sub_group_size);
  const int64_t part_bytes = round_up(parts * (shape.rows * tile_jobs * 2 + 1) * 4, 16);
  source.finish(product.cubes(tiles, shape.rows), std::max(slab_bytes, part_bytes));
}

Strategy few_strategy(const OpenClTarget& target, const Plan& plan, const Product& product) {
  const int64_t rows = product.most_rows <= 1 ? 1 : product.most_rows <= 4 ? 4 : 8;
  const int64_t work_items = target.cube_size(256);
  const int64_t step = multiplies_bytes(target, plan, product) ? 32 : weight_run(plan, product);
  // Where the depth is not the weights' dense axis, neighbouring jobs are what lies together.
  const bool across = plan.value(product.all_weights()[0]).stride(-1) != Dim(1);
  const int64_t lanes = across || plan.request.largest(product.depth) < 32 * step ? 8 : 32;
  const bool plenty =
      product.fills(rows, work_items / lanes * 2, 2.0 * target.enough_work_groups());
  Candidate candidate{"matmul_few",
                      {axis_of("units", {64, 128, 256}, work_items, work_items),
                       axis_of("lanes", {4, 8, 16, 32, 64}, lanes, work_items),
                       axis_of("jobs", {1, 2, 4}, plenty && rows < 8 ? 2 : 1, rows == 1 ? 4 : 2)}};
  return {candidate, [&target, product, rows](Plan& planned, const Schedule& schedule) {
            add_few(target, planned, product, {rows, schedule[0], schedule[1], schedule[2]});
          }};
}

void add_tiled(Plan& plan, const Product& product, const Schedule& schedule) {
  const int64_t tile_rows = schedule[0];
  const int64_t tile_jobs = schedule[1] / 2;
  const int64_t work_item_rows = schedule[2];
  const int32_t left = product.stage_left(plan);
  const int run = weight_run(plan, product);
  Source source(plan, "matmul_tiled", tile_rows / work_item_rows * (tile_jobs / 4));
  source.constant("TILE_ROWS", tile_rows);
  source.constant("TILE_JOBS", tile_jobs);
  source.constant("WORK_ITEM_ROWS", work_item_rows);
  const DepthSplits splits(plan, product, tile_rows, tile_jobs,
                           2 * int64_t{plan.target.device.compute_units});
  const LaunchInteger work_groups = splits.define(source);
  define_left(source, product, left, "load_left", run);
  define_weight_runs(source, product);
  source.finish(work_groups, int64_t{2} * run * (tile_rows + 2 * tile_jobs) * 4);
  splits.add_joining(plan);
}

Strategy tiled_strategy(const OpenClTarget& target, const Product& product) {
  const int64_t work_items = target.cube_size(256);
  const bool large = product.most_rows > 64 && work_items == 256 &&
                     product.fills(128, 64, std::max(target.enough_work_groups(), 96U) / 3.0);
  const int64_t tile_rows = large ? 128 : product.most_rows > 32 && work_items >= 128 ? 64 : 32;
  Candidate candidate{"matmul_tiled",
                      {axis_of("tile_rows", {32, 64, 128}, tile_rows),
                       axis_of("tile_columns", {64, 128}, large ? 128 : 64),
                       axis_of("unit_rows", {4, 8}, large || work_items < 64 ? 8 : 4)}};
  return {candidate, [product](Plan& planned, const Schedule& schedule) {
            add_tiled(planned, product, schedule);
          }};
}

/// The 16-bit type that tensor cores may multiply in, if any.
std::optional<TenonType> factor_type(const Plan& plan, const Product& product) {
  if (plan.request.precision == TENON_PRECISION_EXACT ||
      plan.request.smallest(product.depth) == 0) {
    return std::nullopt;
  }
  for (const TenonType factor : {TENON_TYPE_F16, TENON_TYPE_BF16}) {
    if (std::ranges::all_of(product.all_weights(), [&](int32_t index) {
          const Value& weights = plan.value(index);
          return weights.type == factor || is_fp8(weights.type) || weights.scheme;
        })) {
      return factor;
    }
  }
  return std::nullopt;
}

/// Defines `Fetched fetch_weights(..., k, int part, Range*)` for kernels/fetched.cl.
void define_fetching(Source& source, const Product& product, TenonType factor) {
  const bool codes = has_integer_codes(source.plan, product);
  const bool scales =
      factor == TENON_TYPE_F16 && std::ranges::any_of(product.all_weights(), [&](int32_t index) {
        return source.value(index).scheme.has_value();
      });
  source.define("FETCHES_CODES", codes ? 1 : 0);
  source.define("SCALES_WEIGHTS", scales ? 1 : 0);
  source.include("fetched");
  if (codes) {
    define_load_codes(source, product);
    return;
  }
  const auto fetching = [&](int32_t weights, const Coordinates& row) {
    const Value& value = source.value(weights);
    const std::string first = "const tn_index k = start + 16 * part;\n";
    if (!scales && value.type == factor && dense_row_alignment(source.request, value) >= 16 &&
        run_width(source.request, value.size(-1), 32) == 32) {
      return text(first, "const tn_address at = ", address_of(source, weights), " + 2 * (long)(",
                  offset_of(source, weights, row),
                  " + k);\nreturn (uint8)(tn_load_words4(at), tn_load_words4(at + 16));");
    }
    return text(first, "float values[16];\n", load_weights(source, weights, row, 16, 32),
                "return sixteen_factors(values, range);");
  };
  define_for_weights(source, product, "Fetched", "fetch_weights",
                     "tn_index start, int part, Range* range", fetching);
}

void add_matrix(const OpenClTarget& target, Plan& plan, const Product& product, TenonType factor,
                const Schedule& schedule) {
  const int64_t most_rows = product.most_rows * product.most_batches;
  const Place narrowed =
      plan.reserve_scratch(most_rows * round_up(plan.request.largest(product.depth), 32) * 2);
  const Place factors = plan.reserve_scratch(most_rows * 4);
  const auto declare_left = [&](Source& source, Touch touch) {
    select_matrices(source, target.tier.matrices, factor);
    source.address("narrowed", narrowed, touch);
    source.address("row_factors", factors, touch);
    source.index("pitch", times(divided_up(launch_dim(product.depth), 32), launch_constant(32)));
  };

  Source narrowing(plan, "narrow_rows", target.cube_size(256));
  declare_left(narrowing, Touch::Write);
  define_row_pass(narrowing, product.left_pass(), 4);
  narrowing.finish(times(product.rows, product.batches));

  const int64_t tile_rows = schedule[0];
  const int64_t tile_jobs = schedule[1] / 2;
  Source source(plan, "matmul_matrix", 4 * tile_jobs);
  source.constant("TILE_ROWS", tile_rows);
  source.constant("TILE_JOBS", tile_jobs);
  declare_left(source, Touch::Read);
  const DepthSplits splits(plan, product, tile_rows, tile_jobs,
                           (tile_rows < 128 ? 4 : 2) * int64_t{target.device.compute_units});
  const LaunchInteger work_groups = splits.define(source);
  define_fetching(source, product, factor);
  source.finish(work_groups, 2 * (tile_rows + 2 * tile_jobs) * 64 + 24 * tile_jobs + 16);
  splits.add_joining(plan);
}

Strategy matrix_strategy(const OpenClTarget& target, const Product& product, TenonType factor) {
  const int64_t tile_rows = product.most_rows > 64 ? 128 : product.most_rows > 32 ? 64 : 32;
  const bool wide = product.fills(tile_rows, 64, target.enough_work_groups());
  Candidate candidate{
      "matmul_matrix",
      {axis_of("tile_rows", {32, 64, 128}, tile_rows),
       axis_of("tile_columns", {64, 128}, wide ? 128 : 64, target.cube_size(256) / 2)}};
  return {candidate, [&target, product, factor](Plan& planned, const Schedule& schedule) {
            add_matrix(target, planned, product, factor, schedule);
          }};
}

bool repays_tuning(const Plan& plan, const Product& product) {
  double weights = 0;
  for (const int32_t index : product.all_weights()) {
    weights += static_cast<double>(plan.largest_count(plan.value(index).shape));
  }
  const auto rows =
      static_cast<double>(plan.request.smallest(plan.value(product.form.left).size(-2)));
  return weights >= kLeastTunedWeights || weights * rows >= kLeastTunedProducts;
}

}  // namespace

Strategies OpenClTarget::matmul_strategies(const Plan& plan, const Product& product) const {
  const bool tuned = repays_tuning(plan, product);
  const bool few = product.most_rows <= kMostFewRows;
  const bool tiles_compete = !few || (tuned && product.most_rows > kMostFewRows / 4);
  const std::optional<TenonType> factor =
      tier.matrices != Matrices::None && tiles_compete ? factor_type(plan, product) : std::nullopt;
  Strategies strategies;
  if (few) {
    strategies.push_back(few_strategy(*this, plan, product));
  }
  if (factor) {
    strategies.push_back(matrix_strategy(*this, product, *factor));
  }
  // It also stands in where a driver fails to build a kernel with a vendor's instructions.
  if (tiles_compete || multiplies_bytes(*this, plan, product)) {
    strategies.push_back(tiled_strategy(*this, product));
  }
  for (size_t i = tuned ? 1 : 0; i < strategies.size(); ++i) {
    fix_schedule(strategies[i].candidate);
  }
  return strategies;
}

}  // namespace tenon::opencl
