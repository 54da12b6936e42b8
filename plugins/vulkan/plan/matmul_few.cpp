// Plans kernels/matmul_few.comp for a matmul form.
#include "plan/few_rows.hpp"
#include "plan/matmul.hpp"

namespace tenon::vulkan {
namespace {

void add_few_rows(Plan& plan, const Product& product, const FewRows& few) {
  const Weights weights(plan, product);
  const bool left_pass = product.cubes_make_left(plan);
  const int32_t left = left_pass ? kNone : product.stage_left(plan);

  Source source(plan, "matmul_few", few.invocations);
  const int64_t shared_bytes = few.define(source, weights, plan.request.largest(product.depth));
  source.define("LEFT_PASS", left_pass ? 1 : 0);
  source.define("ACCUMULATE_EACH_READER", weights.each_reader(product));
  const LaunchInteger tiles = define_jobs(source, product, few.tile_jobs());
  if (left_pass) {
    source.define("LEFT_STORES", product.left_pass().stores(plan) ? 1 : 0);
    define_row_pass(source, product.left_pass(), 4);
  } else {
    define_left(source, product, left, "load_left", 4);
  }
  weights.define(source, product);
  source.finish(product.cubes(tiles, few.rows), shared_bytes);
}

FewRows usual_schedule(const Plan& plan, const Product& product, bool bytes, int64_t rows) {
  return FewRows::usual(Target::of(plan), Weights(plan, product),
                        plan.request.largest(product.depth), rows, bytes,
                        std::bind_front(&Product::fills, &product));
}

}  // namespace

void add_few_rows(Plan& plan, const Product& product, bool bytes, int64_t rows) {
  add_few_rows(plan, product, usual_schedule(plan, product, bytes, rows));
}

Strategy few_rows_strategy(const Plan& plan, const Product& product, bool bytes) {
  const FewRows usual = usual_schedule(plan, product, bytes, product.most_rows);
  const int64_t most_unrolled = Weights(plan, product).decoded() ? 2 : 4;
  const auto most_rows = static_cast<uint64_t>(product.most_rows);
  const Candidate candidate{
      bytes ? "matmul_few_bytes" : "matmul_few",
      {axis_of("units", {64, 128, 256, 512}, usual.invocations, plan.target.cube_size(512)),
       axis_of("lanes", {4, 8, 16, 32, 64, 128}, usual.lanes),
       axis_of("jobs", {1, 2, 4}, usual.jobs, most_unrolled),
       axis_of("pieces", {1, 2, 4}, usual.pieces, most_unrolled),
       axis_of("rows", {1, 2, 4, 8}, usual.rows, static_cast<int64_t>(std::bit_ceil(most_rows)))}};
  return {candidate, [product, bytes](Plan& planned, const Schedule& chosen) {
            add_few_rows(planned, product,
                         {chosen[0], chosen[1], chosen[2], chosen[3], chosen[4], bytes});
          }};
}

}  // namespace tenon::vulkan
