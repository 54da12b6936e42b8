// Plans kernels/matmul_held.cu.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kHeldPlanes = 16;
constexpr int64_t kGroupRows = 8;

struct HeldLayout {
  int64_t rows = 0;
  int64_t ring_bytes = 0;
  int64_t job_bytes = 0;  // of all planes' sums
  std::vector<int64_t> shares{};
  int64_t most_jobs = 1;  // of a cube
};

HeldLayout held_layout(const Plan& plan, const Product& product, int64_t stages) {
  const std::vector<Path> paths = product.paths(true);
  HeldLayout layout{round_up(product.most_rows, kGroupRows)};
  for (const Path& path : paths) {
    layout.ring_bytes =
        std::max(layout.ring_bytes, kHeldPlanes * stages * 2 * slot_bytes(plan, path));
  }
  layout.job_bytes = kHeldPlanes * layout.rows * 2 * kFewSpan * 4;
  // In the end a plane has one group of one job.
  const int64_t room = std::min((plan.target.shared_bytes - layout.ring_bytes) / layout.job_bytes,
                                kHeldPlanes * kGroupRows / layout.rows);
  if (room < 1) {
    decline(stages, " stages of these weights leave no shared memory for the sums");
  }
  layout.shares = share_cubes(plan, product, paths, plan.target.multiprocessors, room);
  for (size_t i = 0; i < paths.size(); ++i) {
    layout.most_jobs =
        std::max(layout.most_jobs, divide_up(product.most_jobs(*paths[i].projection, kFewSpan),
                                             std::max<int64_t>(layout.shares[i], 1)));
  }
  return layout;
}

void add_held(Plan& plan, const MatmulForm& form, int64_t stages) {
  const Product product(plan, form);
  const HeldLayout layout = held_layout(plan, product, stages);
  const bool bf16 = product.left.type == TENON_TYPE_BF16;
  const std::optional<LeftRows> in_place =
      left_in_place(plan, product, bf16 ? TENON_TYPE_BF16 : TENON_TYPE_F16);
  const LeftRows left =
      in_place ? *in_place : stage_left(plan, product, TENON_TYPE_F16, LeftOrder::Lanes);

  std::vector<ProjectionCode> projections;
  for (const Path& path : product.paths(true)) {
    projections.push_back({path,
                           [jobs = product.jobs(*path.projection, kFewSpan),
                            share = layout.shares[projections.size()]](const Frame& frame) {
                             return std::min(jobs(frame), share);
                           },
                           ""});
  }
  Source source(plan, "matmul_held", kHeldPlanes * 32);
  source.constant("kRows", layout.rows);
  source.constant("kStages", stages);
  source.constant("kRingBytes", layout.ring_bytes);
  source.flag("kLaneOrder", !in_place);
  source.flag("kScalesLeft", in_place && bf16);
  add_left_rows(source, left);
  const Word cubes = add_projections(source, product, projections, kFewSpan, 2);
  source.finish([cubes, rows = product.rows](
                    const Frame& frame) { return rows(frame) > 0 ? cubes(frame) : 0; },
                layout.ring_bytes + layout.most_jobs * layout.job_bytes);
}

}  // namespace

void propose_held(const Plan& plan, const Product& product, Strategies& strategies) {
  const auto suits = [&](const Path& path) {
    return path.reading == Reading::Packed &&
           plan.request.divisor(product.depth) % (int64_t{kStepDepth} * chunk_steps(plan, path)) ==
               0;
  };
  if (plan.target.tier != kHopper || !product.folded || product.most_rows < 2 ||
      product.most_rows > 2 * kGroupRows || !std::ranges::all_of(product.paths(true), suits)) {
    return;
  }
  // To hold rows pays where they serve several jobs.
  const bool pays = held_layout(plan, product, 2).most_jobs >= 3;
  strategies.insert(pays ? strategies.begin() : strategies.end(),
                    {{"matmul_held", {{"stages", {2, 3}, 2}}},
                     [form = product.form](Plan& added, const Schedule& schedule) {
                       add_held(added, form, schedule[0]);
                     }});
}

}  // namespace tenon::cuda
