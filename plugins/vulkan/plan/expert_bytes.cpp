// Plans kernels/matmul_few.comp for an INDEXED_MATMUL of few rows. Each row is a batch of its own,
// whose weights are those of its expert.
#include "plan/experts.hpp"
#include "plan/few_rows.hpp"

namespace tenon::vulkan {
namespace {

/// An index out of range reads the first expert, and its sums give way to zeros.
void define_batches(Source& source, const IndexedProduct& product) {
  const Coordinates choice{"(batch / CHOICES)", "(batch % CHOICES)"};
  source.function("int", "expert_of", "tn_index batch",
                  text("int index[1];\n", load(source, product.indices, {choice}, "index"),
                       "return index[0] < a.experts ? index[0] : -1;"));
  source.function("WeightRow", "weight_row",
                  "int projection, int side, tn_index batch, tn_index job",
                  "return expert_row(max(expert_of(batch), 0), job, side);");
  source.function("void", "load_left", "tn_index batch, tn_index row, int k, inout float values[4]",
                  "load_left(int(batch), k, values);");
  source.function(
      "void", "finish_job",
      "int projection, tn_index batch, tn_index row, tn_index job, float first, float second",
      "const vec2 sums = expert_of(batch) < 0 ? vec2(0.0) : vec2(first, second);\n"
      "finish_row(batch, job, sums.x, sums.y);");
}

void add_expert_bytes(Plan& plan, const IndexedProduct& product, const FewRows& few) {
  const Weights weights = weights_of(plan, product);
  const LaunchInteger tiles = launch_constant(divide_up(product.jobs(), few.tile_jobs()));
  Source source(plan, "matmul_few", few.invocations);
  const int64_t shared_bytes = few.define(source, weights, product.depth);
  source.define("LEFT_PASS", 0);
  source.define("LEFT_STORES", 0);
  source.define("CHECKS_UNDERFLOW", 0);
  source.define("ACCUMULATE_EACH_READER", "accumulate(0, 0, 1);");
  source.define("projection_of(tile)", 0);
  source.define("first_job(tile)", "((tile) * (WORKGROUP_SIZE / LANES * JOBS))");
  source.define("jobs_of(projection)", source.index("jobs", launch_constant(product.jobs())));
  source.index("rows", launch_constant(1));
  source.index("tiles", tiles);
  define_load_left(source, product, 4);
  define_expert_weights(source, product);
  define_batches(source, product);
  source.finish(times(product.rows, tiles), shared_bytes);
}

}  // namespace

std::optional<Strategy> expert_bytes_strategy(const Plan& plan, const IndexedProduct& product) {
  const Target& target = Target::of(plan);
  const Weights weights = weights_of(plan, product);
  if (!target.dot_products || plan.request.precision == TENON_PRECISION_EXACT || !product.reader ||
      !weights.bytes() || product.experts == 0) {
    return std::nullopt;
  }
  const auto fills = [&](int64_t /*rows*/, int64_t jobs, double workgroups) {
    return static_cast<double>(product.most_rows * divide_up(product.jobs(), jobs)) >= workgroups;
  };
  const FewRows usual = FewRows::usual(target, weights, product.depth, 1, true, fills);
  Candidate candidate{
      "expert_bytes",
      {axis_of("units", {64, 128, 256}, usual.invocations, target.cube_size(256)),
       axis_of("lanes", {4, 8, 16, 32, 64}, usual.lanes), axis_of("jobs", {1, 2, 4}, usual.jobs),
       axis_of("pieces", {1, 2, 4}, usual.pieces)}};
  if (!product.repays_tuning()) {
    fix_schedule(candidate);
  }
  return Strategy{candidate, [product](Plan& planned, const Schedule& chosen) {
                    add_expert_bytes(planned, product,
                                     {chosen[0], chosen[1], chosen[2], chosen[3], 1, true});
                  }};
}

}  // namespace tenon::vulkan
