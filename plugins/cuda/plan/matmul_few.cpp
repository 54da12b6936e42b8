// Plans kernels/matmul_few.cu.
#include <algorithm>

#include "plan/packing.hpp"
#include "plan/product.hpp"
#include "plan/rows.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kMostRows = 16;
constexpr int64_t kExactRows = 4;
constexpr int64_t kLeftBlock = 256;
constexpr int64_t kMostOwnLeftBytes = int64_t{68} * 1024;

/// Rows times jobs of one CTA.
constexpr int64_t kMostResults = 128;

/// At one row, decoding to f32 costs no more than decoding for a tensor core.
std::vector<Path> paths_for(const Product& product) {
  std::vector<Path> paths = product.paths(true);
  for (Path& path : paths) {
    if (path.reading == Reading::Decoded && product.most_rows == 1) {
      path.factor = TENON_TYPE_F32;
    }
  }
  return paths;
}

/// The shared memory of kernels/left_row.cu.
int64_t own_left_bytes(const Plan& plan, const Product& product, const std::vector<Path>& paths) {
  const bool exact = std::ranges::count(paths, TenonType{TENON_TYPE_F32}, &Path::factor) > 0;
  const int64_t blocks = divide_up(plan.request.largest(product.depth), kLeftBlock);
  return 2 * kLeftBlock + (32 + 17 * round_up(blocks, 8)) * 4 +
         blocks * kLeftBlock * (exact ? 4 : 2);
}

/// Every CTA reads all that makes the row, so no CTA may write over any of it.
bool makes_own_left(const Plan& plan, const Product& product, const std::vector<Path>& paths) {
  return (product.most_rows == 1 || product.has_experts()) && product.folded &&
         product.left_is_stable &&
         own_left_bytes(plan, product, paths) <=
             std::min<int64_t>(kMostOwnLeftBytes, Target::of(plan).shared_bytes() / 2);
}

void add_own_left(Source& source, const Product& product, int64_t warps) {
  const Plan& plan = source.plan;
  const RowPass pass = product.left_pass();
  const int width = run_width(plan.request, product.depth, 4) == 4 ? 4 : 1;
  const int64_t blocks = divide_up(plan.request.largest(product.depth), kLeftBlock * warps);
  const bool simple = pass.before == nullptr && pass.anchor == nullptr;
  source.constant("kBlocksAtOnce", width == 1 ? 1 : std::min<int64_t>(blocks, simple ? 5 : 2));
  source.flag("kStoresLeft", pass.anchor != nullptr && !product.left.internal());
  define_row_steps(source, pass, width);
  add_indices(source, product, true);
  add_affine_prefetch(source, pass, "a.depth");
  source.append_file("left_row");
}

/// The rows of INDEXED_MATMUL share the device evenly.
LaunchInteger ctas_of_row(const Plan& plan, const Product& product, const LaunchInteger& jobs,
                          int64_t least) {
  return [=, rows = product.rows, all = Target::of(plan).multiprocessors()](SymbolValues symbols) {
    return std::clamp(all / std::max<int64_t>(rows(symbols), 1), least, jobs(symbols));
  };
}

struct FewSchedule {
  int64_t warps;
  int64_t stages;  // the most, if they fit
};

void add_few(Plan& plan, const MatmulForm& form, const FewSchedule& schedule) {
  const Product product(plan, form);
  const std::vector<Path> paths = paths_for(product);
  const bool own_left = makes_own_left(plan, product, paths);
  std::optional<LeftRows> left;
  LeftOrder order = LeftOrder::Rows;
  if (!own_left) {
    const TenonType factor = paths[0].factor;
    // A lane reads 16 values at once.
    const std::optional<LeftRows> in_place = plan.request.divisor(product.depth) % 16 == 0
                                                 ? left_in_place(plan, product, factor)
                                                 : std::nullopt;
    order = in_place || factor == TENON_TYPE_F32 ? LeftOrder::Rows : LeftOrder::Lanes;
    left = in_place ? *in_place : stage_rows(plan, product, factor, order);
  }
  int64_t rows = product.most_rows <= 8 ? 8 : kMostRows;
  if (own_left || paths[0].factor == TENON_TYPE_F32) {
    rows = own_left || product.most_rows == 1 ? 1 : kExactRows;
  }
  const int64_t ctas =
      divide_up(Target::of(plan).multiprocessors(), std::max<int64_t>(product.most_batches, 1));
  const std::vector<int64_t> shares =
      product.has_experts()
          ? std::vector{divide_up(product.most_jobs_of(form.projections[0], kFewSpan), kMostResults)}
          : share_ctas(plan, product, paths, ctas, kMostResults / rows);
  int64_t most_jobs = 1;
  for (size_t i = 0; i < paths.size(); ++i) {
    most_jobs = std::max(most_jobs, divide_up(product.most_jobs_of(*paths[i].projection, kFewSpan),
                                              std::max<int64_t>(shares[i], 1)));
  }
  const int64_t other_bytes = (most_jobs + schedule.warps + 1) * rows * 2 * kFewSpan * 4 +
                              (own_left ? own_left_bytes(plan, product, paths) : 0);
  const int64_t room = Target::of(plan).shared_bytes() - other_bytes - table_bytes(plan, product);

  std::vector<ProjectionCode> projections;
  int64_t ring_bytes = 0;
  bool constant_weights = true;
  for (size_t i = 0; i < paths.size(); ++i) {
    const int64_t stage_bytes = 2 * schedule.warps * slot_bytes(plan, paths[i]);

    const int64_t stages =
        stage_bytes > 0 ? std::clamp<int64_t>(room / stage_bytes, 1, schedule.stages) : 1;
    ring_bytes = std::max(ring_bytes, stages * stage_bytes);
    const LaunchInteger jobs = product.jobs(*paths[i].projection, kFewSpan);
    projections.push_back({paths[i],
                           product.has_experts() ? ctas_of_row(plan, product, jobs, shares[i])
                                                 : at_most(jobs, shares[i]),
                           text("static constexpr int kStages = ", stages, ";\n")});
    for (const Node* node : paths[i].projection->products) {
      constant_weights =
          constant_weights && plan.value(node->inputs[1]).role == TENON_ROLE_CONSTANT;
    }
  }

  Source source(plan, "matmul_few", (schedule.warps + 1) * 32);
  source.define("TN_OWN_LEFT", own_left ? "1" : "0");
  source.flag("kLaneOrder", order == LeftOrder::Lanes);
  source.constant("kWarps", schedule.warps + 1);
  source.constant("kRows", rows);
  source.constant("kRingBytes", ring_bytes);
  source.flag("kConstantWeights", constant_weights);
  // Rows that differ by choice were computed with the indices, which are then long written.
  source.flag("kGuessesExpert", product.has_experts() && product.left.stride(1) != Dim(0));
  source.integer("most_jobs", launch_constant(most_jobs));
  add_left_rows(source, left);

  if (own_left) {
    add_own_left(source, product, schedule.warps + 1);
  }
  const LaunchInteger total = add_projections(source, product, projections, kFewSpan, 2);

  // Rows in memory, and weights that pass through no ring, are read through the cache.
  const bool needs_cache =
      !own_left || std::ranges::count(paths, Reading::Decoded, &Path::reading) > 0;
  LaunchDetails::of(source).carveout_percent = needs_cache ? 0 : 100;
  int64_t shared_bytes = ring_bytes + other_bytes;
  // Two of these CTAs on one multiprocessor would leave another idle, and end twice as late.
  if (!needs_cache && Target::of(plan).tier == kHopper) {
    shared_bytes = std::max(shared_bytes, Target::of(plan).shared_bytes() / 2 + 1024);
  }
  source.finish(times(times(total, divided_up(product.rows, rows)), product.batches), shared_bytes);
}

}  // namespace

void propose_few(const Plan& plan, const Product& product, Strategies& strategies) {
  const std::vector<Path> paths = paths_for(product);
  const auto like_first = [&](const Path& path) { return path.factor == paths[0].factor; };
  const bool reads_rows = !product.has_experts() && product.most_rows <= kMostRows &&
                          std::ranges::all_of(paths, like_first);
  if (product.integers || !(makes_own_left(plan, product, paths) || reads_rows)) {
    return;
  }
  int widest = 0;
  for (const Path& path : paths) {
    widest = std::max(widest, slot_bytes(plan, path));
  }
  const bool narrow = widest <= 1200;
  const int64_t warps = Target::of(plan).tier == kHopper ? 16 : narrow ? 8 : 4;
  strategies.push_back(
      {{"matmul_few", {{"planes", {4, 8, 12, 16}, warps}, {"stages", {2, 3, 4}, product.has_experts() ? 3 : 2}}},
       [form = product.form](Plan& added, const Schedule& schedule) {
         add_few(added, form, {schedule[0], schedule[1]});
       }});
}

}  // namespace tenon::cuda
