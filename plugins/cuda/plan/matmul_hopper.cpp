// Plans kernels/matmul_hopper.cu.
#include <algorithm>

#include "plan/packing.hpp"
#include "plan/product.hpp"
#include "plan/wgmma.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kLineBytes = 128;
constexpr int64_t kBarrierBytes = 512;
constexpr int64_t kMostStages = 8;

TensorMap row_map(Word address, TenonType type, Dim depth, Word rows, Word pitch,
                  int64_t box_rows) {
  const int64_t bytes = type_bytes(type);
  return {std::move(address),
          static_cast<int>(bytes),
          {{dim_word(depth), {}, static_cast<uint32_t>(kLineBytes / bytes)},
           {std::move(rows), std::move(pitch), static_cast<uint32_t>(box_rows)}}};
}

std::string weight_maps(Source& source, const Projection& projection) {
  std::array<std::string, 2> maps;
  for (const int side : {0, 1}) {
    const int32_t index = Product::weights(projection, side);
    const Value& right = source.plan.value(index);
    const Dim stride = right.stride(-2);
    maps.at(side) = source.map(
        text("v", index, "_map"),
        row_map(source.plan.address(index), right.type, right.size(-1), dim_word(right.size(-2)),
                dim_word({stride.factor * type_bytes(right.type), stride.symbol}), kTileSpan));
  }
  return function_text("const TensorMap&", "map", "int side",
                       text("return side == 0 ? ", maps[0], " : ", maps[1], ";"));
}

/// The copy engine takes rows that rise by multiples of 16 bytes.
bool suits_copy_engine(const Plan& plan, const Projection& projection) {
  return std::ranges::all_of(projection.products, [&](const Node* node) {
    const Value& right = plan.value(node->inputs[1]);
    return !right.scheme && has_aligned_rows(plan.request, right, 16) &&
           plan.request.smallest(right.stride(-2)) > 0 &&
           plan.request.smallest(right.size(-2)) > 0 &&
           plan.request.divisor(right.stride(-2)) * type_bytes(right.type) % 16 == 0;
  });
}

struct TileShape {
  int64_t rows;
  int64_t teams;  // one for each job
};

void add_hopper(Plan& plan, const MatmulForm& form, TileShape tile, int64_t cluster) {
  const int64_t tile_rows = tile.rows;
  if (tile.teams > 2 && tile_rows > 128) {
    decline("three teams have registers for at most 128 rows");
  }
  const Product product(plan, form);
  const std::vector<Path> paths = product.paths(true);
  const bool packed = paths[0].reading == Reading::Packed;
  const TenonType factor = product.integers ? TenonType{TENON_TYPE_I8} : paths[0].factor;
  const LeftRows left =
      packed ? stage_left(plan, product, factor, true) : left_rows(plan, product, factor);

  Source source(plan, "matmul_hopper", static_cast<int>(tile.teams + 1) * kTeam);
  source.include("tensor_core.cu");
  source.include("hopper.cu");
  source.map("left_map", row_map(left.address, factor, product.depth, product.rows, left.pitch,
                                 tile_rows / cluster));
  std::vector<ProjectionCode> projections;
  int64_t chunk_bytes = 16;
  for (const Path& path : paths) {
    const Projection& projection = *path.projection;
    if (packed) {
      const Value& right = plan.value(Product::weights(projection));
      chunk_bytes = std::max(chunk_bytes, 8 * tile.teams * format_of(right).chunk_bytes());
    }
    projections.push_back({path,
                           divided_up(product.jobs(projection, kTileSpan), tile.teams * cluster),
                           packed ? "" : weight_maps(source, projection)});
  }
  int64_t chunk_stages = packed ? 2 : 1;
  if (packed && tile.teams == 2 && tile_rows < 256) {
    chunk_stages = tile_rows <= 64 ? 5 : 3;
  }
  const int64_t other_bytes =
      chunk_stages * chunk_bytes + 2 * tile.teams * kSliceBytes + kBarrierBytes;
  const int64_t stage_bytes = (tile_rows + (packed ? 0 : 2 * tile.teams * kTileSpan)) * kLineBytes;
  const int64_t stages =
      std::min((plan.target.shared_bytes - other_bytes) / stage_bytes, kMostStages);
  const int64_t shared_bytes = stages * stage_bytes + other_bytes;

  source.macro("TN_CLUSTER", cluster > 1 ? text("__cluster_dims__(", cluster, ")") : "");
  source.constant("kCluster", cluster);
  source.constant("kTeams", tile.teams);
  source.constant("kTileRows", tile_rows);
  source.constant("kElementBytes", type_bytes(factor));
  source.constant("kStages", stages);
  source.constant("kChunkStages", chunk_stages);
  source.constant("kChunkStageBytes", chunk_bytes);
  source.constant("kSharedBytes", shared_bytes);
  source.flag("kPacked", packed);
  add_left_rows(source, left);
  const Word columns = add_projections(source, product, projections, kTileSpan, 4);
  source.append(kernel_file("slices.cu"));
  source.append(Wgmma{tile_rows, factor, factor, packed}.function("product"));
  source.finish(
      [columns, cluster, rows = divided_up(product.rows, tile_rows),
       clusters = plan.target.multiprocessors / cluster](const Frame& frame) {
        return std::min(columns(frame) * rows(frame), clusters) * cluster;
      },
      shared_bytes);
}

/// The shape with which the last wave of tiles ends soonest.
TileShape best_tile(const Plan& plan, const Product& product, int64_t cluster) {
  // In rows: what a tile costs beyond its products, and the least that reading its weights takes.
  constexpr int64_t kOverhead = 72;
  constexpr int64_t kLeastCost = 104;
  constexpr std::array<TileShape, 6> kShapes{
      {{32, 2}, {64, 2}, {128, 2}, {192, 2}, {256, 2}, {128, 3}}};
  // Three teams have too few registers for the epilogues of several projections.
  const auto shapes =
      std::span(kShapes).first(kShapes.size() - (product.form.projections.size() > 1 ? 1 : 0));
  return std::ranges::min(shapes, {}, [&](TileShape tile) {
    int64_t columns = 0;
    for (const Projection& projection : product.form.projections) {
      columns +=
          divide_up(product.most_jobs(projection, kTileSpan), tile.teams * cluster) * cluster;
    }
    const int64_t tiles = columns * divide_up(product.most_rows, tile.rows);
    return divide_up(tiles, plan.target.multiprocessors) *
           (std::max(tile.rows, kLeastCost) * tile.teams / 2 + kOverhead);
  });
}

}  // namespace

void propose_hopper(const Plan& plan, const Product& product, Strategies& strategies) {
  const std::vector<Path> paths = product.paths(true);
  const auto packed = [](const Path& path) { return path.reading == Reading::Packed; };
  const auto plain = [&](const Path& path) {
    return path.reading == Reading::Plain && suits_copy_engine(plan, *path.projection);
  };
  const bool floats = round_alike(paths) &&
                      (std::ranges::all_of(paths, packed) || std::ranges::all_of(paths, plain));
  const bool integers = product.integers && left_in_place(plan, product, TENON_TYPE_I8) &&
                        suits_copy_engine(plan, product.form.projections[0]);
  if (plan.target.tier != kHopper || !product.folded || !(floats || integers)) {
    return;
  }
  const int64_t cluster = product.most_rows > 64 ? 2 : 1;
  const TileShape best = best_tile(plan, product, cluster);
  strategies.push_back({{"matmul_hopper",
                         {{"tile_rows", {32, 64, 128, 192, 256}, best.rows},
                          {"teams", {2, 3}, best.teams},
                          {"cluster", {1, 2}, cluster}},
                         TENON_FEATURE_ASYNC_PROXY},
                        [form = product.form](Plan& added, const Schedule& schedule) {
                          add_hopper(added, form, {schedule[0], schedule[1]}, schedule[2]);
                        }});
}

}  // namespace tenon::cuda
