// Plans kernels/matmul_many.cu and matmul_exact.cu, which give a CTA one tile each.
#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int kEpilogueWidth = 4;
constexpr int64_t kLeastExactSplit = 128;

/// Returns the number of tiles of columns.
LaunchInteger add_tiles(Source& source, const Product& product, const std::vector<Path>& paths,
                        int64_t tile_rows, int warpgroups) {
  std::vector<ProjectionCode> projections;
  for (const Path& path : paths) {
    const bool across = source.value(Product::weights(*path.projection)).stride(-2) == Dim(1);
    projections.push_back({path, divided_up(product.jobs(*path.projection, kTileSpan), warpgroups),
                           text("static constexpr bool kReadsAcross = ", across ? 1 : 0, ";\n")});
  }
  source.constant("kTileRows", tile_rows);
  const LaunchInteger columns =
      add_projections(source, product, projections, kTileSpan, kEpilogueWidth);
  source.append_file("slices");
  return columns;
}

void add_many(Plan& plan, const MatmulForm& form, int64_t tile_rows, int warpgroups) {
  const Product product(plan, form);
  const std::vector<Path> paths = product.paths(true);
  const LeftRows left = left_rows(plan, product, paths[0].factor, tile_rows);
  int64_t widest = 0;
  for (const Path& path : paths) {
    widest = std::max<int64_t>(widest, slot_bytes(plan, path));
  }
  Source source(plan, "matmul_many", warpgroups * kWarpgroupSize);
  source.constant("kWarpgroups", warpgroups);
  add_left_rows(source, left);
  const LaunchInteger columns = add_tiles(source, product, paths, tile_rows, warpgroups);
  const LaunchInteger ctas =
      times(times(columns, product.batches), row_tiles(product, left, tile_rows));
  source.finish(ctas, std::max(2 * tile_rows * (128 + 16) + widest * 16 * warpgroups,
                               2 * kSliceBytes * warpgroups));
}

/// Of all projections and batches.
int64_t job_count(const Product& product) {
  int64_t jobs = 0;
  for (const Projection& projection : product.form.projections) {
    jobs += product.most_jobs_of(projection, kTileSpan);
  }
  return jobs * product.most_batches;
}

void add_exact(Plan& plan, const MatmulForm& form, int64_t tile_rows) {
  const Product product(plan, form);
  std::vector<Path> paths = product.paths(false);
  for (Path& path : paths) {
    path.reading = Reading::Decoded;
  }
  const bool direct = product.left_is_operand();
  std::optional<LeftRows> left;
  if (!direct) {
    left = stage_rows(plan, product, TENON_TYPE_F32, LeftOrder::Rows);
  }
  const int width = run_width(plan.request, product.depth, 4) == 4 ? 4 : 1;
  Source source(plan, "matmul_exact", kWarpgroupSize);
  // Reading value by value takes more registers.
  const int64_t resident = width == 4 ? 3 : 2;
  source.constant("kResidentCtas", resident);
  // The last CTA of a tile reads all its splits' sums, so only the shortest tiles are split.
  const int64_t tiles = job_count(product) * divide_up(product.most_rows, tile_rows);
  const int64_t wanted =
      std::min(resident * Target::of(plan).multiprocessors() / std::max<int64_t>(tiles, 1),
               plan.request.smallest(product.depth) / kLeastExactSplit);
  const int64_t splits =
      tile_rows == 32 && product.left_is_stable ? std::clamp<int64_t>(wanted, 1, 16) : 1;
  source.constant("kSplits", splits);
  if (splits > 1) {
    add_joined_parts(source, tiles, tile_rows, splits);
  }
  source.constant("kLeftWidth", width);
  add_left_rows(source, left);
  source.function(
      "void", "read_left", "int row, int k, Sum (&values)[kLeftWidth]",
      direct ? load(source, form.left, run_in_row(source, form.left, "row", "k", width), "values")
             : "load_staged(a.left + row * a.left_pitch, k, values);");
  const LaunchInteger columns = add_tiles(source, product, paths, tile_rows, 1);
  source.append_file("splits");
  source.finish(times(product.cubes(columns, tile_rows), launch_constant(splits)));
}

/// Tall tiles, once there are enough of them to fill the device.
Axis row_axis(const Plan& plan, const Product& product) {
  if (product.has_experts()) {
    return axis_of("tile_rows", {32, 64, 128}, 3 * product.most_rows / (2 * product.experts));
  }
  const int64_t tiles =
      product.most_rows / 128 * product.most_jobs_of(product.form.projections[0], kTileSpan) / 2;
  return {"tile_rows", {64, 128}, tiles >= Target::of(plan).multiprocessors() * 3 / 4 ? 128 : 64};
}

/// The height with which the busiest multiprocessor ends soonest.
int64_t exact_rows(const Plan& plan, const Product& product) {
  // In rows: what a tile costs beyond its products.
  constexpr int64_t kOverhead = 8;
  const int64_t jobs = job_count(product);
  return std::ranges::min({128, 64, 32}, {}, [&](int64_t rows) {
    const int64_t tiles = jobs * divide_up(product.most_rows, rows);
    // One CTA alone leaves a multiprocessor idle for a third of the time.
    return std::max<int64_t>(2 * divide_up(tiles, Target::of(plan).multiprocessors()), 3) *
           (rows + kOverhead);
  });
}

}  // namespace

void propose_many(const Plan& plan, const Product& product, Strategies& strategies) {
  const std::vector<Path> paths = product.paths(true);
  if (!round_alike(paths)) {
    return;
  }
  const Axis rows = row_axis(plan, product);
  const bool fits_two = std::ranges::all_of(paths, [&](const Path& path) {
    return 2 * rows.default_value * (128 + 16) + int64_t{32} * slot_bytes(plan, path) <=
           Target::of(plan).shared_bytes();
  });
  Axis tile_rows = rows;
  tile_rows.default_value = std::min<int64_t>(rows.default_value, Target::of(plan).tier == kTuring ? 64 : 128);
  strategies.push_back({{"matmul_many", {tile_rows, {"teams", {1, 2}, fits_two ? 2 : 1}}},
                        [form = product.form](Plan& added, const Schedule& schedule) {
                          add_many(added, form, schedule[0], static_cast<int>(schedule[1]));
                        }});
}

void propose_exact(const Plan& plan, const Product& product, Strategies& strategies) {
  if (product.integers && !product.left_is_operand()) {
    return;
  }
  strategies.push_back({{"matmul_exact", {{"tile_rows", {32, 64, 128}, exact_rows(plan, product)}}},
                        [form = product.form](Plan& added, const Schedule& schedule) {
                          add_exact(added, form, schedule[0]);
                        }});
}

}  // namespace tenon::cuda
