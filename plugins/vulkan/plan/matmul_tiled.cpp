// Plans kernels/matmul_tiled.comp.
#include "plan/matmul.hpp"

namespace tenon::vulkan {
namespace {

constexpr int64_t kAcross = 16;
constexpr int64_t kUsualTileDepth = 16;
constexpr int64_t kDeepestTile = 128;

int64_t invocations_of(const Target& target) { return target.cube_size(256); }

int64_t tiled_shared_bytes(int64_t invocations, int64_t invocation_rows, int64_t invocation_jobs,
                           int64_t depth) {
  return (invocations / kAcross * invocation_rows + 2 * kAcross * invocation_jobs + 2) * depth * 4 +
         Target::exchange_bytes(invocations);
}

void add_tiled(Plan& plan, const Product& product, int64_t invocation_rows, int64_t invocation_jobs,
               int64_t tile_depth) {
  const int64_t invocations = invocations_of(Target::of(plan));
  const int64_t tile_rows = invocations / kAcross * invocation_rows;
  const int64_t tile_jobs = kAcross * invocation_jobs;
  const int32_t left = product.stage_left(plan);
  Source source(plan, "matmul_tiled", invocations);
  source.constant("ACROSS", kAcross);
  source.constant("INVOCATION_ROWS", invocation_rows);
  source.constant("INVOCATION_JOBS", invocation_jobs);
  source.constant("TILE_DEPTH", tile_depth);
  const LaunchInteger tiles = define_jobs(source, product, tile_jobs);
  define_left(source, product, left, "load_left", 4);
  Weights(plan, product).define(source, product);
  source.finish(product.cubes(tiles, tile_rows),
                tiled_shared_bytes(invocations, invocation_rows, invocation_jobs, tile_depth));
}

}  // namespace

Strategy tiled_strategy(const Plan& plan, const Product& product) {
  const Target& target = Target::of(plan);
  const int64_t down = invocations_of(target) / kAcross;
  int64_t rows = target.compact() ? 2 : 8;
  int64_t jobs = target.compact() ? 1 : 4;
  while (rows > 2 &&
         (rows * down >= 2 * product.most_rows ||
          !product.fills(rows * down, jobs * kAcross, 0.9 * target.device.compute_units))) {
    (jobs * 2 > rows || (jobs * 2 == rows && rows * down < 2 * product.most_rows) ? jobs : rows) /=
        2;
  }
  // The largest tile is just past the 16 KiB that every device has.
  if (tiled_shared_bytes(invocations_of(target), rows, jobs, kUsualTileDepth) >
      static_cast<int64_t>(target.device.shared_memory_bytes)) {
    rows /= 2;
  }
  // A workgroup that has a compute unit to itself waits for every step's loads, as with a router's
  // small matrix. So it takes few and deep steps.
  int64_t depth = kUsualTileDepth;
  const bool waits = !target.compact() && rows * jobs == 2 &&
                     !product.fills(rows * down, jobs * kAcross, 3.0 * target.device.compute_units);
  while (waits && depth < kDeepestTile && 4 * depth <= plan.request.largest(product.depth) &&
         tiled_shared_bytes(invocations_of(target), rows, jobs, 2 * depth) <=
             static_cast<int64_t>(target.device.shared_memory_bytes)) {
    depth *= 2;
  }
  const Candidate candidate{
      "matmul_tiled",
      {axis_of("unit_rows", {2, 4, 8}, rows), axis_of("unit_jobs", {1, 2, 4}, jobs),
       axis_of("tile_depth", {16, 32, 64, kDeepestTile}, depth, std::max<int64_t>(depth, 32))}};
  return {candidate, [product](Plan& planned, const Schedule& chosen) {
            add_tiled(planned, product, chosen[0], chosen[1], chosen[2]);
          }};
}

}  // namespace tenon::vulkan
