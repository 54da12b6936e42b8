// Plans kernels/matmul_matrices.comp, and halve_rows.comp and arrange_rows.comp before it.
#include <algorithm>

#include "plan/matmul.hpp"
#include "tenon/sdk/gpu/depth_splits.hpp"

namespace tenon::vulkan {
namespace {

/// The sums that an invocation may keep in registers.
constexpr int64_t kMostSums = 128;
/// The kernel may read so many rows past the last, and so many slices past the depth.
constexpr int64_t kSpareRows = 512;
constexpr int64_t kMostAhead = 4;
constexpr int64_t kSubgroupBlocks = 4;
constexpr int64_t kStepDepth = 64;

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t subgroups;

  int64_t invocations(const Target& target) const { return subgroups * target.subgroup_size; }
  int64_t shared_bytes(const Target& target) const {
    const TenonMatrixShape& shape = *target.matrix_shape();
    return 2 * columns * (kStepDepth * 2 + 16) + subgroups * shape.m * shape.n * 4 + rows * 4 +
           columns * 12 + 16 + Target::exchange_bytes(invocations(target));
  }
  /// The subgroups in a line, or 0 if none will do. Each of them reads the same left rows, so they
  /// are only as many as give a subgroup whole matrices of rows, and at least two.
  int64_t across(const Target& target) const {
    const TenonMatrixShape& shape = *target.matrix_shape();
    const int64_t most = std::min(subgroups, columns / shape.n);
    for (int64_t count = 1; count <= most; count *= 2) {
      if (rows * count % (subgroups * shape.m) == 0 &&
          (count == most || rows * count >= 2 * subgroups * shape.m)) {
        return count;
      }
    }
    return 0;
  }
  /// The matrices of rows that a subgroup has.
  int64_t down(const Target& target) const {
    return rows * across(target) / subgroups / target.matrix_shape()->m;
  }
  bool fits(const Target& target) const {
    return across(target) > 0 && rows * columns <= kMostSums * invocations(target) &&
           invocations(target) <= target.cube_size(1024) &&
           shared_bytes(target) <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

/// The left side in scratch memory: blocks of f16, and the power of two that each row is under.
struct Halves {
  Place values;
  Place exponents;
  LaunchInteger padded_rows;  // of a batch
  LaunchInteger slice_bytes;

  void declare(Source& source, Touch touch) const {
    source.address("halves", values, touch);
    source.address("exponents", exponents, touch);
    source.wide("padded_rows", padded_rows);
    source.wide("slice_bytes", slice_bytes);
  }
};

Halves add_halving(Plan& plan, const Product& product) {
  const Target& target = Target::of(plan);
  const int64_t m = target.matrix_shape()->m;
  const int64_t k = target.matrix_shape()->k;
  const int64_t stride = round_up(plan.request.largest(product.depth), kStepDepth) + kMostAhead * k;
  const auto bytes = [&](int64_t of_a_row) {
    return plan.largest_count(
        std::array<Dim, 3>{product.most_batches, round_up(product.most_rows, m), of_a_row});
  };
  const LaunchInteger padded_rows = times(divided_up(product.rows, m), launch_constant(m));
  const Halves halves{plan.reserve_scratch(bytes(stride * 2) + kSpareRows * k * 2),
                      plan.reserve_scratch(bytes(4)), padded_rows,
                      times(times(product.batches, padded_rows), launch_constant(k * 2))};
  const int64_t invocations = plan.target.cube_size(target.compact() ? 64 : 256);
  Source source(plan, "halve_rows", invocations);
  target.define_matrix_shape(source);
  source.define("STEP_DEPTH", kStepDepth);
  halves.declare(source, Touch::Write);
  source.index("batch_rows", product.rows);
  define_row_pass(source, product.left_pass(), 4);
  source.finish(times(product.batches, product.rows), Target::exchange_bytes(invocations));
  return halves;
}

void add_arranging(Plan& plan, const Product& product, const Halves& halves) {
  // The blocks that the last workgroup has too many lie in spare rows.
  constexpr int64_t kSubgroups = 4;
  const Target& target = Target::of(plan);
  const TenonMatrixShape& shape = *target.matrix_shape();
  Source source(plan, "arrange_rows", kSubgroups * target.subgroup_size);
  target.define_matrix_shape(source);
  source.define("SUBGROUP_BLOCKS", kSubgroupBlocks);
  source.address("halves", halves.values, Touch::Both);
  const LaunchInteger slices = times(divided_up(launch_dim(product.depth), kStepDepth),
                                     launch_constant(kStepDepth / shape.k));
  const LaunchInteger blocks =
      times(slices, times(product.batches, divided_up(product.rows, shape.m)));
  source.finish(divided_up(blocks, kSubgroups * kSubgroupBlocks));
}

/// How many workgroups a compute unit holds at once, which their registers decide.
int64_t resident_workgroups(const Target& target, Tile tile) {
  const int64_t matrices = tile.rows / target.matrix_shape()->m;
  return matrices <= 2 ? 4 : matrices <= 4 ? 3 : 2;
}

void add_tiles(Plan& plan, const Product& product, const Halves& halves, Tile tile, bool arranged) {
  const Target& target = Target::of(plan);
  Source source(plan, "matmul_matrices", tile.invocations(target));
  target.define_matrix_shape(source);
  source.constant("ACROSS", tile.across(target));
  source.constant("TILE_ROWS", tile.rows);
  source.constant("TILE_COLUMNS", tile.columns);
  source.constant("ARRANGED", arranged ? 1 : 0);
  // A subgroup of many rows has no registers to spare, and enough to multiply while it waits.
  source.constant("AHEAD", tile.down(target) >= 4 ? 1 : kMostAhead);
  source.define("STEP_DEPTH", kStepDepth);
  const int rows_at_once = target.compact() ? 1 : 4;
  source.define("ROWS_AT_ONCE", rows_at_once);
  if (plan.request.divisor(product.depth) % kStepDepth == 0) {
    source.define("STAYS_WITHIN_DEPTH", 1);
  }

  halves.declare(source, Touch::Read);
  const DepthSplits splits(plan, product, tile.rows, tile.columns / 2,
                           resident_workgroups(target, tile) * target.device.compute_units);
  const LaunchInteger workgroups = splits.define(source);
  if (!splits.any()) {
    define_finish_rows(source, product, rows_at_once);
  }
  Weights(plan, product).define(source, product);
  source.finish(workgroups, tile.shared_bytes(target));
  splits.add_joining(plan);
}

void add_matrices(Plan& plan, const Product& product, Tile tile, bool arranged) {
  if (!tile.fits(Target::of(plan))) {
    decline("a tile of ", tile.rows, " by ", tile.columns, " does not suit ", tile.subgroups,
            " subgroups of this device");
  }
  const Halves halves = add_halving(plan, product);
  if (arranged) {
    add_arranging(plan, product, halves);
  }
  // With two readers in one kernel, NVIDIA's driver makes code that takes twice as long.
  for (const Product& part : Weights(plan, product).by_reader(plan, product)) {
    add_tiles(plan, part, halves, tile, arranged);
  }
}

/// The largest tile that fills the device. The tallest decodes each weight for the most rows, which
/// pays for quantized weights once there are several such tiles for each compute unit.
Tile usual_tile(const Plan& plan, const Product& product) {
  const Target& target = Target::of(plan);
  const int64_t m = target.matrix_shape()->m;
  const int64_t n = target.matrix_shape()->n;
  const Tile smallest{2 * m, 2 * n, 2};
  if (target.compact()) {
    return smallest;
  }
  // Plain weights take more registers on their way, and gain nothing from the tallest tile.
  const int64_t tallest = (Weights(plan, product).bytes() ? 16 : 8) * m;
  // Rows that one or two tiles hold are shared evenly among those, and splits then fill the device.
  if (product.most_rows <= 2 * tallest) {
    const int64_t rows = divide_up(product.most_rows, product.most_rows > tallest ? 2 : 1);
    // Tall tiles are fastest where each of the four subgroups has whole rows of them.
    const int64_t multiple = rows > 6 * m ? 4 * m : rows > m ? 2 * m : m;
    const Tile tile{round_up(std::max(rows, m), multiple), 4 * n, 4};
    if (tile.fits(target)) {
      return tile;
    }
  }
  for (int64_t rows = tallest; rows >= 2 * m; rows /= 2) {
    const Tile tile{rows, 4 * n, 4};
    const bool fills = rows < 2 * product.most_rows &&
                       product.fills(rows, tile.columns / 2,
                                     (rows > 8 * m ? 4 : 1.4) * target.device.compute_units);
    if (tile.fits(target) && (fills || rows == smallest.rows)) {
      return tile;
    }
  }
  return smallest;
}

}  // namespace

Strategy matrices_strategy(const Plan& plan, const Product& product) {
  const Target& target = Target::of(plan);
  const int64_t m = target.matrix_shape()->m;
  const int64_t n = target.matrix_shape()->n;
  const Tile usual = usual_tile(plan, product);
  // An invocation's part of a block must be one load.
  const bool arranges = m * target.matrix_shape()->k == int64_t{8} * target.subgroup_size;
  const Candidate candidate{
      "matmul_matrices",
      {axis_of("tile_rows", {m, 2 * m, 4 * m, 6 * m, 8 * m, 12 * m, 16 * m}, usual.rows),
       axis_of("tile_columns", {2 * n, 4 * n, 8 * n}, usual.columns),
       axis_of("planes", {2, 4, 8}, usual.subgroups),
       arranges ? axis_of("arranged", {0, 1}, product.most_rows > 2 * m ? 1 : 0)
                : axis_of("arranged", {0}, 0)},
      TENON_FEATURE_COOPERATIVE_MATRIX};
  return {candidate, [product](Plan& planned, const Schedule& chosen) {
            add_matrices(planned, product, {chosen[0], chosen[1], chosen[2]}, chosen[3] != 0);
          }};
}

}  // namespace tenon::vulkan
