// Plans kernels/matmul_few.comp for an INDEXED_MATMUL of few rows. Each row is a batch of its own,
// whose weights are those of its expert.
#include "plan/experts.hpp"
#include "plan/few_rows.hpp"

namespace tenon::vulkan {
namespace {

Weights weights_of(const Plan& plan, const IndexedProduct& product) {
  return {plan, std::vector{product.weights(0), product.weights(1)}};
}

Coordinates of_batch() { return {"(batch / CHOICES)", "(batch % CHOICES)"}; }

/// An index out of range reads the first expert, and its sums give way to zeros.
void define_expert_rows(Source& source, const IndexedProduct& product, const Weights& weights) {
  source.integer("experts", launch_constant(product.experts));
  source.function("int", "expert_of", "tn_index batch",
                  text("int index[1];\n", load(source, product.indices, {of_batch()}, "index"),
                       "return index[0] < a.experts ? index[0] : -1;"));
  weights.define_readers(source);
  const auto row = [&](int side) {
    return text("{\n", weights.row(source, product.weights(side), {"expert", "column"}), "\n}");
  };
  source.function(
      "WeightRow", "weight_row", "int projection, int side, tn_index batch, tn_index job",
      text("const tn_index expert = max(expert_of(batch), 0);\nconst tn_index column = min(",
           product.is_pair() ? "job" : "2 * job + side", ", a.columns - 1);\n",
           product.is_pair() ? text("if (side == 0) ", row(0), " else ", row(1)) : row(0)));
}

void define_expert_jobs(Source& source, const IndexedProduct& product) {
  const auto finish = [&](const std::string& column, const std::vector<std::string>& results) {
    Coordinates at = of_batch();
    at.push_back(column);
    return text("if (", column, " < a.columns) ",
                finish_element(source, product.form, at, results));
  };
  source.function(
      "void", "finish_job",
      "int projection, tn_index batch, tn_index row, tn_index job, float first, float second",
      text("if (expert_of(batch) < 0) {\nfirst = second = 0.0;\n}\n",
           product.is_pair()
               ? finish("job", {"first", "second"})
               : finish("(2 * job)", {"first"}) + finish("(2 * job + 1)", {"second"})));
}

void add_expert_bytes(Plan& plan, const IndexedProduct& product, const FewRows& few) {
  const Weights weights = weights_of(plan, product);
  const LaunchInteger tiles = launch_constant(divide_up(product.jobs(), few.tile_jobs()));
  Source source(plan, "matmul_few", few.invocations);
  const int64_t shared_bytes = few.define(source, weights, product.depth);
  source.define("LEFT_PASS", 0);
  source.define("CHECKS_UNDERFLOW", 0);
  source.define("ACCUMULATE_EACH_READER", "accumulate(0, 0, 1);");
  source.define("projection_of(tile)", 0);
  source.define("first_job(tile)", "((tile) * (WORKGROUP_SIZE / LANES * JOBS))");
  source.define("jobs_of(projection)", source.index("jobs", launch_constant(product.jobs())));
  source.index("rows", launch_constant(1));
  source.index("tiles", tiles);
  source.index("columns", launch_constant(product.columns));
  define_load_left(source, product, 4);
  source.function("void", "load_left", "tn_index batch, tn_index row, int k, inout float values[4]",
                  "load_left(int(batch), k, values);");
  define_expert_rows(source, product, weights);
  define_expert_jobs(source, product);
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
  const FewRows usual = FewRows::usual(
      target, weights, product.depth, 1, true, [&](int64_t, int64_t jobs, double workgroups) {
        return static_cast<double>(product.most_rows * divide_up(product.jobs(), jobs)) >=
               workgroups;
      });
  Candidate candidate{
      "expert_bytes",
      {axis_of("units", {64, 128, 256}, usual.invocations, target.cube_size(256)),
       axis_of("lanes", {4, 8, 16, 32, 64}, usual.lanes), axis_of("jobs", {1, 2, 4}, usual.jobs),
       axis_of("pieces", {1, 2}, usual.pieces)}};
  if (!product.repays_tuning()) {
    fix_schedule(candidate);
  }
  return Strategy{candidate, [product](Plan& planned, const Schedule& chosen) {
                    add_expert_bytes(planned, product,
                                     {chosen[0], chosen[1], chosen[2], chosen[3], 1, true});
                  }};
}

}  // namespace tenon::vulkan
