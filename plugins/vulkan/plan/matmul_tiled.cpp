// Plans kernels/matmul_tiled.comp.
#include "plan/matmul.hpp"

namespace tenon::vulkan {

using namespace gpu;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int64_t kAcross = 16;
constexpr int64_t kUsualTileDepth = 16;

int64_t units_of(const Target& target) { return target.cube_size(256); }

int64_t tiled_shared_bytes(int64_t units, int64_t unit_rows, int64_t unit_jobs, int64_t depth) {
  return (units / kAcross * unit_rows + 2 * kAcross * unit_jobs + 2) * depth * 4 +
         Target::team_bytes(units);
}

void add_tiled(Plan& plan, const Product& product, int64_t unit_rows, int64_t unit_jobs,
               int64_t tile_depth) {
  const int64_t units = units_of(Target::of(plan));
  const int64_t tile_rows = units / kAcross * unit_rows;
  const int64_t tile_jobs = kAcross * unit_jobs;
  const int32_t left = product.stage_left(plan);
  Source source(plan, "matmul_tiled", units);
  source.constant("ACROSS", kAcross);
  source.constant("UNIT_ROWS", unit_rows);
  source.constant("UNIT_JOBS", unit_jobs);
  source.constant("TILE_DEPTH", tile_depth);
  const Word tiles = define_jobs(source, product, tile_jobs);
  define_left(source, product, left, "load_left", 4);
  Weights(plan, product).define(source, product);
  source.finish(cubes_for(product, tiles, tile_rows),
                tiled_shared_bytes(units, unit_rows, unit_jobs, tile_depth));
}

}  // namespace

Strategy tiled_strategy(const Plan& plan, const Product& product) {
  const Target& target = Target::of(plan);
  const int64_t down = units_of(target) / kAcross;
  int64_t rows = target.compact() ? 2 : 8;
  int64_t jobs = target.compact() ? 1 : 4;
  while (rows > 2 && (rows * down >= 2 * product.most_rows ||
                      !fills_device(target, product, rows * down, jobs * kAcross, 0.9))) {
    (jobs * 2 > rows || (jobs * 2 == rows && rows * down < 2 * product.most_rows) ? jobs : rows) /=
        2;
  }
  // The largest tile is just past the 16 KiB that every device has.
  if (tiled_shared_bytes(units_of(target), rows, jobs, kUsualTileDepth) >
      static_cast<int64_t>(target.device.shared_memory_bytes)) {
    rows /= 2;
  }
  const Candidate candidate{
      "matmul_tiled",
      {axis_of("unit_rows", {2, 4, 8}, rows), axis_of("unit_jobs", {1, 2, 4}, jobs),
       axis_of("tile_depth", {16, 32}, kUsualTileDepth)}};
  return {candidate, [product](Plan& planned, const Schedule& chosen) {
            add_tiled(planned, product, chosen[0], chosen[1], chosen[2]);
          }};
}

}  // namespace tenon::vulkan
