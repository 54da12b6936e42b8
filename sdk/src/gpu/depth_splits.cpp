#include "tenon/sdk/gpu/depth_splits.hpp"

#include <algorithm>

namespace tenon::sdk::gpu {

DepthSplits::DepthSplits(Plan& plan, const Product& product, int64_t tile_rows, int64_t tile_jobs,
                         int64_t wanted_cubes)
    : product_(product), tile_rows_(tile_rows), tile_jobs_(tile_jobs) {
  constexpr int64_t kLeastDepth = 512;
  // Each projection may end in a partial tile.
  const int64_t columns =
      divide_up(product.most_jobs, tile_jobs) + std::ssize(product.form.projections) - 1;
  const int64_t tiles = plan.largest_count(
      std::array<Dim, 3>{columns, product.most_batches, divide_up(product.most_rows, tile_rows)});
  if (tiles > 0) {
    count_ = std::max<int64_t>(
        std::min(wanted_cubes / tiles, plan.request.largest(product.depth) / kLeastDepth), 1);
  }
  if (any()) {
    parts_ = plan.reserve_scratch(tiles * count_ * tile_rows * tile_jobs * 2 * 4);
  }
}

LaunchInteger DepthSplits::declare(Source& source, Touch touch) const {
  source.define("SPLITS_DEPTH", any() ? 1 : 0);
  source.define("SPLITS", any() ? source.integer("splits", launch_constant(count_)) : "1");
  source.define("SUMS_INTEGERS", product_.integers ? 1 : 0);
  if (any()) {
    source.address("parts", parts_, touch);
  }
  LaunchInteger tiles = define_jobs(source, product_, tile_jobs_);
  source.append_file("depth_splits");
  return tiles;
}

LaunchInteger DepthSplits::define(Source& source) const {
  return times(product_.cubes(declare(source, Touch::Write), tile_rows_), launch_constant(count_));
}

void DepthSplits::add_joining(Plan& plan) const {
  if (!any()) {
    return;
  }
  const int64_t units = plan.target.cube_size(128);
  Source source(plan, "join_splits", units);
  const LaunchInteger count =
      times(product_.cubes(declare(source, Touch::Read), 1), launch_constant(tile_jobs_));
  source.index("count", count);
  source.finish(divided_up(count, units));
}

}  // namespace tenon::sdk::gpu
