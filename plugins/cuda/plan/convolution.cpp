// Plans kernels/convolution.cu.
#include "plan/entry.hpp"
#include "plan/templates.hpp"
#include "plan/wgmma.hpp"
#include "tenon/sdk/gpu/windows.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kConvolutionStep = 64;

struct ConvolutionTile {
  int64_t rows;
  int64_t filters;

  int64_t threads() const { return rows == 64 ? 128 : 256; }
  int64_t stage_bytes() const { return (rows + filters) * 2 * kConvolutionStep; }
  /// Of each thread.
  int64_t sums() const { return rows * filters / threads(); }
};

void add_convolution(Plan& plan, const Windows& given, ConvolutionTile tile, int64_t most_stages,
                     int64_t splits) {
  const Target& target = Target::of(plan);
  if (tile.sums() > 128) {
    decline("a thread has too few registers for ", tile.sums(), " sums");
  }
  const TenonType type = given.half_type(plan);
  const Windows windows = given.in_octets(plan);
  const WindowTiles tiles(plan, windows, tile.rows, tile.filters, splits);
  const int64_t steps = divide_up(divide_up(windows.depth(), kConvolutionStep), splits);
  const int64_t stages =
      std::min({most_stages, steps + 1, target.shared_bytes() / tile.stage_bytes()});
  if (stages < 2) {
    decline("this tile leaves too little shared memory for its stages");
  }
  const int64_t turning_bytes = tile.threads() / 2 * (std::min<int64_t>(tile.filters, 64) + 8) * 4;
  const int64_t shared_bytes =
      std::max(std::min(stages, steps) * tile.stage_bytes(), turning_bytes);

  Source source(plan, "convolution", tile.threads());
  source.include("tensor_core");
  add_alias(source, "Factor", type_tag(type));
  source.constant("kStages", stages);
  // One CTA's epilogue overlaps the products of the others.
  source.constant("kResident",
                  tile.sums() > 64 ? 1 : (tile.sums() > 32 ? 512 : 768) / tile.threads());
  LaunchDetails::of(source).carveout_percent = 100;
  if (target.tier == kHopper) {
    source.include("hopper");
    source.append(Wgmma{tile.filters, type, type}.function("product"));
  }
  tiles.define(source, 8);
  define_octets(source, windows);
  tiles.finish(source, shared_bytes);
}

/// The largest tile that wastes few filters and still gives each multiprocessor several.
ConvolutionTile usual_tile(const Target& target, const Windows& windows) {
  constexpr int64_t kDeep = 1024;
  const int64_t filters = windows.filters <= 32                                            ? 32
                          : round_up(windows.filters, 64) < round_up(windows.filters, 128) ? 64
                                                                                           : 128;
  const auto waves = [&](ConvolutionTile tile) {
    return WindowTiles::count(windows, tile.rows, tile.filters) / target.multiprocessors();
  };
  if (target.tier == kHopper && windows.depth() >= kDeep && filters == 128 &&
      waves({256, 128}) >= 3) {
    return {256, 128};
  }
  for (const ConvolutionTile tile : {ConvolutionTile{128, filters},
                                     {128, std::min<int64_t>(filters, 64)},
                                     {64, std::min<int64_t>(filters, 64)}}) {
    if (waves(tile) >= 1) {
      return tile;
    }
  }
  return {64, windows.depth() >= kDeep ? std::min<int64_t>(filters, 64) : 32};
}

}  // namespace

Strategies Target::convolution_strategies(const Plan& plan, const Windows& windows) const {
  const TenonType type = windows.half_type(plan);
  if (type == TENON_TYPE_NONE || (type == TENON_TYPE_BF16 && tier < kAmpere)) {
    return {tiled_convolution_strategy(plan, windows)};
  }
  const ConvolutionTile tile = usual_tile(*this, windows);
  const int64_t splits = WindowTiles::usual_splits(plan, windows, tile.rows, tile.filters, 512);
  return {{{"convolution",
            {{"tile_rows", {64, 128, 256}, tile.rows},
             {"tile_filters", {32, 64, 128}, tile.filters},
             {"stages", {2, 3, 4, 6}, tile.rows == 128 ? 3 : 4},
             {"splits", {1, 2, 4, 8, 16}, splits}}},
           [windows](Plan& added, const Schedule& schedule) {
             add_convolution(added, windows, {schedule[0], schedule[1]}, schedule[2], schedule[3]);
           }}};
}

}  // namespace tenon::cuda
