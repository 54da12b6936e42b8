// Plans kernels/matmul_narrow.cu.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kNarrowThreads = 256;
constexpr int kNarrowWidth = 4;
/// Each row reads all the weights again, and a thread holds its part of them in registers.
constexpr int64_t kMostNarrowRows = 16;
constexpr int64_t kMostNarrowJobs = 256;
constexpr int64_t kMostRuns = 8;

int64_t runs_of(const Product& product) {
  return divide_up(product.depth.factor, kNarrowThreads * kNarrowWidth);
}

void add_narrow(Plan& plan, const MatmulForm& form) {
  const Product product(plan, form);
  const int64_t wanted =
      product.most_rows * product.most_jobs / (2 * Target::of(plan).multiprocessors());
  const int64_t jobs = std::clamp<int64_t>(wanted + 1, 1, kMostRuns / runs_of(product));
  Source source(plan, "matmul_narrow", kNarrowThreads);
  source.constant("kJobs", jobs);
  source.constant("kRuns", runs_of(product));
  const LaunchInteger tiles = define_jobs(source, product, jobs);
  define_weights(source, product, "load_weights", kNarrowWidth);
  define_row_steps(source, product.left_pass(), kNarrowWidth);
  add_affine_prefetch(source, product.left_pass(), "a.depth");
  // So it can start beside a kernel that takes most of the shared memory.
  LaunchDetails::of(source).carveout_percent = 100;
  source.finish(times(tiles, product.rows));
}

}  // namespace

void propose_narrow(const Plan& plan, const Product& product, Strategies& strategies) {
  const auto suits = [&](int32_t index) {
    const Value& weights = plan.value(index);
    return weights.type == TENON_TYPE_F32 && !weights.scheme && weights.role == TENON_ROLE_CONSTANT;
  };
  const Node* norm = product.form.norm;
  if (product.folded && product.left_is_stable && product.most_rows <= kMostNarrowRows &&
      product.most_jobs <= kMostNarrowJobs && product.depth.constant() &&
      product.depth.factor % kNarrowWidth == 0 && runs_of(product) > 1 &&
      runs_of(product) <= kMostRuns && (norm == nullptr || norm->op == TENON_OP_RMS_NORM) &&
      std::ranges::all_of(product.all_weights(), suits)) {
    strategies.insert(strategies.begin(),
                      {{"matmul_narrow"}, [form = product.form](Plan& added, const Schedule&) {
                         add_narrow(added, form);
                       }});
  }
}

}  // namespace tenon::cuda
