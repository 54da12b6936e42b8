#include "plan/few_rows.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

constexpr int64_t kShortestSlab = 256;  // a block of any format
constexpr int64_t kUsualSlab = 2048;
/// More would leave room for too few workgroups at a time.
constexpr int64_t kMostSlabBytes = 40 << 10;
/// The pieces that an invocation holds at once, for each side.
constexpr int64_t kMostPieces = 8;

int64_t slab_bytes(const FewRows& few, int64_t slab) {
  return few.rows * (few.bytes ? slab * 5 / 2 : slab * 4 + 128);
}

int64_t longest_slab(const FewRows& few, const Target& target) {
  const int64_t room = std::min(target.shared_room(few.invocations), kMostSlabBytes);
  int64_t slab = kShortestSlab;
  while (slab_bytes(few, 2 * slab) <= room) {
    slab *= 2;
  }
  return slab;
}

int64_t step_of(const FewRows& few, const Weights& weights) {
  return few.lanes * few.pieces * weights.piece_values();
}

}  // namespace

int64_t FewRows::define(Source& source, const Weights& weights, int64_t depth) const {
  const int64_t longest = longest_slab(*this, Target::of(source.plan));
  const int64_t step = step_of(*this, weights);
  if (step > longest || lanes > invocations || jobs * pieces > kMostPieces) {
    decline("a step of this schedule does not fit in shared memory and registers");
  }
  const auto whole = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(depth)));
  const int64_t slab = std::min(std::max({whole, kUsualSlab, step}), longest);
  source.constant("LANES", lanes);
  source.constant("JOBS", jobs);
  source.constant("PIECES", pieces);
  source.constant("ROWS", rows);
  source.constant("SLAB", slab);
  source.define("BYTES", bytes ? 1 : 0);
  return slab_bytes(*this, slab) + Target::exchange_bytes(invocations);
}

/// Every workgroup makes the left side anew, so workgroups take as many jobs as leave the device
/// full. What is left of an invocation's registers goes to pieces in flight.
FewRows FewRows::usual(const Target& target, const Weights& weights, int64_t depth, int64_t rows,
                       bool bytes, const Fills& fills) {
  const auto pieces_a_row =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(depth / weights.piece_values())));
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
    while (few.jobs < loads && fills(few.rows, 2 * few.tile_jobs(),
                                     (weights.bytes() ? 1.0 : 3.0) * target.device.compute_units)) {
      few.jobs *= 2;
    }
    few.pieces = std::clamp<int64_t>(pieces_a_row / few.lanes, 1, loads / few.jobs);
    // A small matrix, such as a router's, leaves compute units idle and waits for each step's
    // loads.
    while (2 * few.lanes < few.invocations &&
           few.lanes * few.pieces * weights.fewest_piece_values() < depth &&
           !fills(few.rows, few.tile_jobs(), 0.75 * target.device.compute_units)) {
      few.lanes *= 2;
    }
  }
  while (step_of(few, weights) > longest_slab(few, target)) {
    (few.pieces > 1 ? few.pieces : few.lanes) /= 2;
  }
  return few;
}

}  // namespace tenon::vulkan
