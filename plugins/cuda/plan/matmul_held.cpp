// Plans kernels/matmul_held.cu.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kHeldWarps = 16;
constexpr int64_t kGroupRows = 8;
/// The table of a CTA's strips.
constexpr int64_t kTableBytes = int64_t{32} * 16;

struct HeldLayout {
  int64_t rows = 0;
  int64_t ring_bytes = 0;
  int64_t job_bytes = 0;  // of all warps' sums
  std::vector<int64_t> shares{};
  int64_t most_jobs = 1;  // of a CTA
};

HeldLayout held_layout(const Plan& plan, const Product& product, int64_t rows, int64_t stages) {
  const std::vector<Path> paths = product.paths(true);
  HeldLayout layout{round_up(rows, kGroupRows)};
  for (const Path& path : paths) {
    layout.ring_bytes =
        std::max(layout.ring_bytes, kHeldWarps * stages * 2 * slot_bytes(plan, path));
  }
  layout.job_bytes = kHeldWarps * layout.rows * 2 * kFewSpan * 4;
  // In the end a warp has one group of one job.
  const int64_t room = std::min((Target::of(plan).shared_bytes() - layout.ring_bytes - kTableBytes -
                                 table_bytes(plan, product)) /
                                    layout.job_bytes,
                                kHeldWarps * kGroupRows / layout.rows);
  if (room < 1) {
    decline(stages, " stages of these weights leave no shared memory for the sums");
  }
  layout.shares = share_ctas(plan, product, paths, Target::of(plan).multiprocessors(), room);
  for (size_t i = 0; i < paths.size(); ++i) {
    layout.most_jobs =
        std::max(layout.most_jobs, divide_up(product.most_jobs_of(*paths[i].projection, kFewSpan),
                                             std::max<int64_t>(layout.shares[i], 1)));
  }
  return layout;
}

struct HeldLeft {
  LeftRows rows;
  bool in_place;
};

/// A kernel for one number of groups, which is launched only where the rows make that many.
void add_groups(Plan& plan, const Product& product, const HeldLeft& left, int64_t groups,
                int64_t stages) {
  const HeldLayout layout = held_layout(plan, product, groups * kGroupRows, stages);
  Source source(plan, "matmul_held", kHeldWarps * 32);
  source.define("TN_ARGUMENTS_IN_PLACE", 1);
  source.constant("kRows", layout.rows);
  source.constant("kStages", stages);
  source.constant("kRingBytes", layout.ring_bytes);
  source.flag("kLaneOrder", !left.in_place);
  source.flag("kScalesLeft", left.in_place && product.left.type == TENON_TYPE_BF16);
  add_left_rows(source, left.rows);

  std::vector<ProjectionCode> projections;
  for (const Path& path : product.paths(true)) {
    const LaunchInteger jobs = product.jobs(*path.projection, kFewSpan);
    const LaunchInteger shares = at_most(jobs, layout.shares[projections.size()]);
    const std::string least_jobs = source.integer(
        text("least_jobs", projections.size()), [jobs, shares](SymbolValues symbols) {
          return jobs(symbols) / std::max<int64_t>(shares(symbols), 1);
        });
    const int64_t chunks = product.depth.factor / kStepDepth / chunk_steps(plan, path);
    projections.push_back(
        {path, shares,
         text("static constexpr int kDepthWarps = ",
              divide_up(chunks, divide_up(chunks, kHeldWarps)), ";\n",
              member_function("int", "least_jobs", "", text("return ", least_jobs, ";")))});
  }
  const LaunchInteger ctas = add_projections(source, product, projections, kFewSpan, 2);
  source.finish(
      [ctas, groups, rows = product.rows](SymbolValues symbols) {
        return divide_up(rows(symbols), kGroupRows) == groups ? ctas(symbols) : 0;
      },
      layout.ring_bytes + kTableBytes + layout.most_jobs * layout.job_bytes);
}

void add_held(Plan& plan, const MatmulForm& form, int64_t stages) {
  const Product product(plan, form);
  const bool bf16 = product.left.type == TENON_TYPE_BF16;
  const std::optional<LeftRows> in_place =
      left_in_place(plan, product, bf16 ? TENON_TYPE_BF16 : TENON_TYPE_F16);
  const HeldLeft left{
      in_place ? *in_place : stage_rows(plan, product, TENON_TYPE_F16, LeftOrder::Lanes),
      in_place.has_value()};
  int64_t least_rows = 1;
  for (const Dim size : std::span(product.left.shape).first(product.left.rank() - 1)) {
    least_rows *= plan.request.smallest(size);
  }
  for (int64_t groups = std::max<int64_t>(divide_up(least_rows, kGroupRows), 1);
       groups <= divide_up(product.most_rows, kGroupRows); ++groups) {
    add_groups(plan, product, left, groups, stages);
  }
}

}  // namespace

void propose_held(const Plan& plan, const Product& product, Strategies& strategies) {
  const auto suits = [&](const Path& path) {
    return path.reading == Reading::Packed && product.depth.symbol == kNone &&
           product.depth.factor > 0 &&
           product.depth.factor % (int64_t{kStepDepth} * chunk_steps(plan, path)) == 0;
  };
  if (Target::of(plan).tier != kHopper || !product.folded || product.most_rows < 2 ||
      product.most_rows > 2 * kGroupRows || !std::ranges::all_of(product.paths(true), suits)) {
    return;
  }
  // To hold rows pays where they serve several jobs.
  const bool pays = held_layout(plan, product, product.most_rows, 2).most_jobs >= 3;
  strategies.insert(pays ? strategies.begin() : strategies.end(),
                    {{"matmul_held", {{"stages", {2, 3}, 2}}},
                     [form = product.form](Plan& added, const Schedule& schedule) {
                       add_held(added, form, schedule[0]);
                     }});
}

}  // namespace tenon::cuda
