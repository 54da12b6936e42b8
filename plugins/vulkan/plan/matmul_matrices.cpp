// Plans kernels/matmul_matrices.comp, and halve_rows.comp before it.
#include <algorithm>

#include "plan/matmul.hpp"

namespace tenon::vulkan {

using namespace gpu;  // NOLINT(google-build-using-namespace)

namespace {

/// The sums that a unit may keep in registers.
constexpr int64_t kMostSums = 128;
constexpr int64_t kStepDepth = 64;
/// The kernel may read so many rows past the last.
constexpr int64_t kSpareRows = 256;

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t planes;

  int64_t units(const Target& target) const { return planes * target.plane_width; }
  int64_t shared_bytes(const Target& target) const {
    const TenonMatrixShape& shape = *target.matrix_shape();
    return (rows + columns) * (kStepDepth * 2 + 16) + planes * shape.m * shape.n * 4 + rows * 4 +
           columns * 12 + 16 + Target::team_bytes(units(target));
  }
  /// The planes in a line, such that each has a block that is about square. 0 if none will do.
  int64_t across(const Target& target) const {
    const TenonMatrixShape& shape = *target.matrix_shape();
    int64_t best = 0;
    const auto border = [&](int64_t count) { return columns / count + rows * count / planes; };
    for (int64_t count = 1; count <= planes; count *= 2) {
      if (columns / count >= shape.n && rows * count / planes >= shape.m &&
          (best == 0 || border(count) < border(best))) {
        best = count;
      }
    }
    return best;
  }
  bool fits(const Target& target) const {
    return across(target) > 0 && rows * columns <= kMostSums * units(target) &&
           units(target) <= target.cube_size(1024) &&
           shared_bytes(target) <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

/// The left side in scratch memory: rows of f16, and the power of two that each is under.
struct Halves {
  Place values;
  Place exponents;
  Word all_rows;

  void declare(Source& source, Touch touch) const {
    source.address("halves", values, touch);
    source.address("exponents", exponents, touch);
    source.index("all_rows", all_rows);
  }
};

Halves add_halving(Plan& plan, const Product& product) {
  const int64_t stride = round_up(plan.request.largest(product.depth), kStepDepth);
  const auto bytes = [&](int64_t of_a_row) {
    return plan.largest_count(
        std::array<Dim, 3>{product.most_batches, product.most_rows, of_a_row});
  };
  const Halves halves{plan.reserve_scratch(bytes(stride * 2) + kSpareRows * kStepDepth * 2),
                      plan.reserve_scratch(bytes(4)), times(product.batches, product.rows)};
  const int64_t units = plan.target.cube_size(Target::of(plan).compact() ? 64 : 256);
  Source source(plan, "halve_rows", units);
  halves.declare(source, Touch::Write);
  define_row_pass(source, product.left_pass(), 4);
  source.finish(halves.all_rows, Target::team_bytes(units));
  return halves;
}

void add_matrices(Plan& plan, const Product& product, const Tile& tile) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target)) {
    decline("a tile of ", tile.rows, " by ", tile.columns, " does not suit ", tile.planes,
            " planes of this device");
  }
  const Halves halves = add_halving(plan, product);
  Source source(plan, "matmul_matrices", tile.units(target));
  target.define_matrix_shape(source);
  source.constant("ACROSS", tile.across(target));
  source.constant("TILE_ROWS", tile.rows);
  source.constant("TILE_COLUMNS", tile.columns);

  halves.declare(source, Touch::Read);
  const Word tiles = define_jobs(source, product, tile.columns / 2);
  Weights(plan, product).define(source, product);
  source.finish(cubes_for(product, tiles, tile.rows), tile.shared_bytes(target));
}

/// The largest tile that gives each compute unit two cubes, of which one multiplies while the other
/// decodes. A tall tile decodes each weight for the most rows.
Tile usual_tile(const Target& target, const Product& product, bool decodes) {
  const int64_t m = target.matrix_shape()->m;
  const int64_t n = target.matrix_shape()->n;
  const Tile smallest{2 * m, 2 * n, 2};
  if (target.compact()) {
    return smallest;
  }
  for (const Tile& tile : std::initializer_list<Tile>{
           {8 * m, 8 * n, 4}, {8 * m, 4 * n, 4}, {4 * m, 4 * n, 4}, {2 * m, 4 * n, 4}}) {
    const bool last_resort = tile.rows == smallest.rows;
    // Decoding needs some of the registers that the most sums would take.
    const bool crowded = decodes && tile.rows * tile.columns == kMostSums * tile.units(target);
    if (tile.fits(target) && !crowded &&
        (last_resort || (tile.rows < 2 * product.most_rows &&
                         fills_device(target, product, tile.rows, tile.columns / 2, 1.8)))) {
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
  const Tile usual = usual_tile(target, product, Weights(plan, product).bytes());
  const Candidate candidate{"matmul_matrices",
                            {axis_of("tile_rows", {m, 2 * m, 4 * m, 8 * m, 16 * m}, usual.rows),
                             axis_of("tile_columns", {2 * n, 4 * n, 8 * n}, usual.columns),
                             axis_of("planes", {2, 4, 8}, usual.planes)},
                            TENON_FEATURE_COOPERATIVE_MATRIX};
  return {candidate, [product](Plan& planned, const Schedule& chosen) {
            add_matrices(planned, product, {chosen[0], chosen[1], chosen[2]});
          }};
}

}  // namespace tenon::vulkan
