// Plans kernels/convolution_matrices.comp.
#include "plan/target.hpp"
#include "tenon/sdk/gpu/windows.hpp"

namespace tenon::vulkan {
namespace {

struct ConvolutionTile {
  int64_t rows;
  int64_t filters;
  int64_t subgroups;

  /// A small tile takes deep steps, which repay its barriers.
  int64_t step_depth() const { return rows + filters <= 128 ? 64 : 32; }
  int64_t invocations(const Target& target) const { return subgroups * target.subgroup_size; }
  int64_t shared_bytes(const Target& target) const {
    const int64_t stages = 2 * (rows + filters) * (2 * step_depth() + 16);
    return std::max(stages, subgroups * target.matrix_shape()->m * (2 * filters + 16)) +
           Target::exchange_bytes(invocations(target));
  }
  bool fits(const Target& target) const {
    return invocations(target) <= target.cube_size(1024) &&
           rows % (subgroups / 2 * target.matrix_shape()->m) == 0 &&
           shared_bytes(target) <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

void add_convolution_matrices(Plan& plan, const Windows& given, ConvolutionTile tile, int64_t splits) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target)) {
    decline("a tile of ", tile.rows, " by ", tile.filters, " does not suit ", tile.subgroups,
            " subgroups of this device");
  }
  const Windows windows = given.in_octets(plan);
  const WindowTiles tiles(plan, windows, tile.rows, tile.filters, splits);
  Source source(plan, "convolution_matrices", tile.invocations(target));
  target.define_matrix_shape(source);
  source.define("SUBGROUPS", tile.subgroups);
  source.define("STEP_DEPTH", tile.step_depth());
  tiles.define(source, 8);
  define_octets(source, windows);
  tiles.finish(source, tile.shared_bytes(target));
}

/// The largest tile that wastes few filters and still fills the device.
std::optional<ConvolutionTile> usual_convolution_tile(const Target& target, const Windows& windows) {
  const int64_t filters = windows.filters <= 32 ? 32
                          : round_up(windows.filters, 64) < round_up(windows.filters, 128) ? 64
                                                                                           : 128;
  const int64_t narrow = std::min<int64_t>(filters, 64);
  std::optional<ConvolutionTile> chosen;
  for (const ConvolutionTile tile : {ConvolutionTile{128, filters, filters == 128 ? 8 : 4},
                                     {128, narrow, 4}, {64, narrow, 4}, {32, 32, 4}}) {
    chosen = tile.fits(target) ? tile : chosen;
    if (chosen && !target.compact() &&
        WindowTiles::count(windows, tile.rows, tile.filters) >= target.device.compute_units) {
      break;
    }
  }
  return chosen;
}

}  // namespace

Strategies Target::convolution_strategies(const Plan& plan, const Windows& windows) const {
  Strategies all{tiled_convolution_strategy(plan, windows)};
  const std::optional<ConvolutionTile> tile =
      matrix_shape() != nullptr && windows.half_type(plan) == TENON_TYPE_F16
          ? usual_convolution_tile(*this, windows)
          : std::nullopt;
  if (tile) {
    const int64_t splits = WindowTiles::usual_splits(plan, windows, tile->rows, tile->filters, 512);
    all.insert(slow_matrices ? all.end() : all.begin(),
               {{"convolution_matrices",
                 {{"tile_rows", {32, 64, 128}, tile->rows},
                  {"tile_filters", {32, 64, 128}, tile->filters},
                  {"planes", {4, 8}, tile->subgroups},
                  {"splits", {1, 2, 4, 8, 16}, splits}},
                 TENON_FEATURE_COOPERATIVE_MATRIX},
                [windows](Plan& planned, const Schedule& chosen) {
                  add_convolution_matrices(planned, windows, {chosen[0], chosen[1], chosen[2]}, chosen[3]);
                }});
  }
  return all;
}

}  // namespace tenon::vulkan
