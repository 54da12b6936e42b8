// Plans kernels/matmul_few.comp.
#include <algorithm>

#include "plan/matmul.hpp"

namespace tenon::vulkan {
namespace {

constexpr int64_t kShortestSlab = 256;  // a block of any format
constexpr int64_t kUsualSlab = 2048;
/// More would leave room for too few workgroups at a time.
constexpr int64_t kMostSlabBytes = 40 << 10;
/// The pieces that an invocation holds at once, for each side.
constexpr int64_t kMostPieces = 8;

struct FewRows {
  int64_t invocations;
  int64_t lanes;
  int64_t jobs;
  int64_t pieces;
  int64_t rows;
  bool bytes;

  int64_t slab_bytes(int64_t slab) const { return rows * (bytes ? slab * 5 / 2 : slab * 4 + 128); }
  int64_t longest_slab(const Target& target) const {
    int64_t slab = kShortestSlab;
    while (slab_bytes(2 * slab) <= std::min(target.shared_room(invocations), kMostSlabBytes)) {
      slab *= 2;
    }
    return slab;
  }
  int64_t step(const Weights& weights) const { return lanes * pieces * weights.piece_values(); }
};

void add_few_rows(Plan& plan, const Product& product, const FewRows& few) {
  const Weights weights(plan, product);
  const int64_t longest = few.longest_slab(Target::of(plan));
  if (few.step(weights) > longest || few.lanes > few.invocations ||
      few.jobs * few.pieces > kMostPieces) {
    decline("a step of this schedule does not fit in shared memory and registers");
  }
  const auto depth = static_cast<uint64_t>(plan.request.largest(product.depth));
  const int64_t slab = std::min(
      std::max({static_cast<int64_t>(std::bit_ceil(depth)), kUsualSlab, few.step(weights)}),
      longest);
  const bool left_pass = product.cubes_make_left(plan);
  const int32_t left = left_pass ? kNone : product.stage_left(plan);

  Source source(plan, "matmul_few", few.invocations);
  source.constant("LANES", few.lanes);
  source.constant("JOBS", few.jobs);
  source.constant("PIECES", few.pieces);
  source.constant("ROWS", few.rows);
  source.constant("SLAB", slab);
  source.define("BYTES", few.bytes ? 1 : 0);
  source.define("LEFT_PASS", left_pass ? 1 : 0);
  source.define("ACCUMULATE_EACH_READER", weights.each_reader(product));
  const LaunchInteger tiles = define_jobs(source, product, few.invocations / few.lanes * few.jobs);
  if (left_pass) {
    source.define("LEFT_STORES", product.left_pass().stores(plan) ? 1 : 0);
    define_row_pass(source, product.left_pass(), 4);
  } else {
    define_left(source, product, left, "load_left", 4);
  }
  weights.define(source, product);
  source.finish(product.cubes(tiles, few.rows),
                few.slab_bytes(slab) + Target::exchange_bytes(few.invocations));
}

/// Every workgroup makes the left side anew, so workgroups take as many jobs as leave the device
/// full. What is left of an invocation's registers goes to pieces in flight.
FewRows usual_schedule(const Plan& plan, const Product& product, bool bytes, int64_t rows) {
  const Target& target = Target::of(plan);
  const Weights weights(plan, product);
  const auto pieces_a_row = static_cast<int64_t>(std::bit_ceil(
      static_cast<uint64_t>(plan.request.largest(product.depth) / weights.piece_values())));
  const int64_t subgroup = target.subgroup_size > 0 ? target.subgroup_size : 16;
  FewRows few{.invocations = target.cube_size(target.compact() ? 128 : 256),
              .lanes = std::clamp<int64_t>(pieces_a_row, 4, std::max<int64_t>(subgroup, 4)),
              .jobs = 1,
              .pieces = 1,
              .rows = rows <= 1                       ? 1
                      : target.compact() || rows == 2 ? 2
                                                      : 4,
              .bytes = bytes};
  if (!target.compact() && !weights.decoded()) {
    // Plain weights want many loads in flight. Quantized ones want the registers for more
    // workgroups, which decode while others wait.
    const int64_t loads = weights.bytes() ? 2 : 4;
    while (few.jobs < loads &&
           product.fills(few.rows, few.invocations / few.lanes * few.jobs * 2,
                         (weights.bytes() ? 1.4 : 3.0) * target.device.compute_units)) {
      few.jobs *= 2;
    }
    few.pieces = std::clamp<int64_t>(pieces_a_row / few.lanes, 1, loads / few.jobs);
  }
  while (few.step(weights) > few.longest_slab(target)) {
    (few.pieces > 1 ? few.pieces : few.lanes) /= 2;
  }
  return few;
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
