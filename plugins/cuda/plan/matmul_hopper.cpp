// Plans kernels/matmul_hopper.cu.
#include <algorithm>
#include <numeric>

#include "plan/packing.hpp"
#include "plan/product.hpp"
#include "plan/wgmma.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kLineBytes = 128;
constexpr int64_t kBarrierBytes = 512;
constexpr int64_t kMostStages = 16;
constexpr int64_t kLeastSplitDepth = 1024;

TensorMap row_map(Place place, TenonType type, Dim depth, LaunchInteger rows, LaunchInteger pitch,
                  int64_t box_rows) {
  const int64_t bytes = type_bytes(type);
  return {place,
          static_cast<int>(bytes),
          {{launch_dim(depth), {}, static_cast<uint32_t>(kLineBytes / bytes)},
           {std::move(rows), std::move(pitch), static_cast<uint32_t>(box_rows)}}};
}

/// A row of a packed tensor's map is a strip, in words of 8 bytes. Experts are `stacked`.
TensorMap weight_map(const Plan& plan, int32_t index, bool stacked) {
  const Value& right = plan.value(index);
  const LaunchInteger rows =
      stacked ? launch_count(leading(right)) : launch_dim(right.size(-2));
  if (right.layout == 0) {
    const Dim stride = right.stride(-2);
    return row_map(plan.place(index), right.type, right.size(-1), rows,
                   launch_dim({stride.factor * type_bytes(right.type), stride.symbol}), kTileSpan);
  }
  const PackedFormat format = format_of(right);
  const int64_t pitch = format.strip_bytes(right.size(-1).factor);
  return {plan.place(index),
          8,
          {{launch_constant(pitch / 8), {}, static_cast<uint32_t>(format.chunk_bytes() / 8)},
           {divided_up(rows, kStripRows), launch_constant(pitch),
            kTileSpan / kStripRows}}};
}

std::string weight_maps(Source& source, const Projection& projection) {
  std::array<std::string, 2> maps;
  for (const int side : {0, 1}) {
    const int32_t index = Product::weights(projection, side);
    const bool stacked = projection.products[0]->op == TENON_OP_INDEXED_MATMUL;
    maps.at(side) =
        add_map(source, text("v", index, "_map"), weight_map(source.plan, index, stacked));
  }
  return member_function("const TensorMap&", "map", "int side",
                         text("return side == 0 ? ", maps[0], " : ", maps[1], ";"));
}

/// TMA takes rows that rise by multiples of 16 bytes.
bool suits_copy_engine(const Plan& plan, const Projection& projection) {
  return std::ranges::all_of(projection.products, [&](const Node* node) {
    const Value& right = plan.value(node->inputs[1]);
    const bool one_matrix =
        node->op == TENON_OP_MATMUL ||
        (right.stride(0) == Dim(right.size(1).factor * right.stride(1).factor) &&
         plan.largest_count(leading(right)) <= INT32_MAX / 2);
    return one_matrix && dense_row_alignment(plan.request, right) >= 16 &&
           plan.request.smallest(right.stride(-2)) > 0 &&
           plan.request.smallest(right.size(-2)) > 0 &&
           plan.request.divisor(right.stride(-2)) * type_bytes(right.type) % 16 == 0;
  });
}

/// Whether both sides are bytes that the instruction takes as they lie in memory.
bool multiplies_bytes(const Plan& plan, const Product& product) {
  const Projection& projection = product.form.projections[0];
  const bool fp8 = plan.request.precision == TENON_PRECISION_TF32 && is_fp8(product.left.type) &&
                   is_fp8(plan.value(Product::weights(projection)).type) &&
                   product.form.projections.size() == 1 && projection.products.size() == 1;
  return (product.integers || fp8) && suits_copy_engine(plan, projection) &&
         left_in_place(plan, product, fp8 ? product.left.type : TenonType{TENON_TYPE_I8});
}

/// The stride of the result's rows, if it is only rounded to 16 bits and suits TMA.
std::optional<Dim> copied_stride(const Plan& plan, const Product& product) {
  const Projection& projection = product.form.projections[0];
  const int32_t index = projection.products[0]->outputs[0];
  const Value& result = plan.value(index);
  if (product.has_experts() || product.form.projections.size() > 1 || projection.products.size() > 1 ||
      projection.after != nullptr || projection.rope != nullptr || projection.scatter != nullptr ||
      (result.type != TENON_TYPE_F16 && result.type != TENON_TYPE_BF16) ||
      plan.request.divisor(result.size(-1)) % 8 != 0 ||
      dense_row_alignment(plan.request, result) < 16) {
    return std::nullopt;
  }
  return row_stride(plan, index);
}

struct TileShape {
  int64_t rows;
  int64_t warpgroups;  // one for each job
};

/// What neighbouring CTAs share: the values of the `cluster` axis. Clusters of more than two leave
/// multiprocessors unused, so more splits than that join their sums in global memory.
enum Sharing : int64_t { kAlone = 1, kSharedRows, kDepthInTwo, kDepthInFour, kDepthInEight };

int64_t splits_of(int64_t sharing) {
  return sharing >= kDepthInTwo ? int64_t{2} << (sharing - kDepthInTwo) : 1;
}

int64_t tile_count(const Product& product, TileShape tile, int64_t cluster) {
  int64_t columns = 0;
  for (const Projection& projection : product.form.projections) {
    columns +=
        divide_up(product.most_jobs_of(projection, kTileSpan), tile.warpgroups * cluster) * cluster;
  }
  return columns * divide_up(product.most_rows, tile.rows);
}

void add_parts(Source& source, const Product& product, TileShape tile, int64_t splits) {
  const int64_t tiles = tile_count(product, tile, 1);
  if (tiles > Target::of(source.plan).multiprocessors()) {
    decline("these tiles fill the GPU without a split of their depth");
  }
  add_joined_parts(source, tiles * tile.warpgroups, tile.rows, splits);
}

void add_hopper(Plan& plan, const MatmulForm& form, TileShape tile, int64_t sharing) {
  const int64_t splits = splits_of(sharing);
  const int64_t row_parts = sharing == kDepthInTwo ? 2 : 1;  // that CTAs finish
  const int64_t cluster = sharing == kSharedRows ? 2 : 1;
  if (tile.rows > 512 >> (tile.warpgroups - 1)) {
    decline(tile.warpgroups, " warpgroups have too few registers for ", tile.rows, " rows");
  }
  const Product product(plan, form);
  const std::vector<Path> paths = product.paths(true);
  const bool packed = paths[0].reading == Reading::Packed;
  const bool bytes = multiplies_bytes(plan, product);
  const TenonType factor = bytes ? product.left.type : paths[0].factor;
  const TenonType weights = bytes ? plan.value(Product::weights(form.projections[0])).type : factor;
  const LeftRows left = packed ? stage_rows(plan, product, factor, LeftOrder::Fragments, tile.rows)
                               : left_rows(plan, product, factor, tile.rows);
  const int64_t box_rows =
      product.has_experts() ? (tile.rows <= 96 ? 16 : 32) : tile.rows / cluster;

  Source source(plan, "matmul_hopper", (tile.warpgroups + 1) * kWarpgroupSize);
  source.include("tensor_core");
  source.include("hopper");
  add_map(
      source, "left_map",
      row_map(left.place, factor, product.depth, product.rows, left.pitch, box_rows));
  std::vector<ProjectionCode> projections;
  int64_t box_bytes = 16;
  for (const Path& path : paths) {
    const Projection& projection = *path.projection;
    if (packed) {
      const Value& right = plan.value(Product::weights(projection));
      box_bytes = std::max(box_bytes, round_up(4 * format_of(right).chunk_bytes(), kLineBytes));
    }
    projections.push_back(
        {path, divided_up(product.jobs(projection, kTileSpan), tile.warpgroups * cluster),
         weight_maps(source, projection)});
  }
  const int64_t chunk_bytes = 2 * tile.warpgroups * box_bytes;
  const int64_t piece_rows = std::gcd(tile.rows / row_parts, 64);
  const std::optional<Dim> copied =
      packed || left.factors || piece_rows < 16 ? std::nullopt : copied_stride(plan, product);
  const int64_t result_bytes = copied ? 2 * piece_rows * kLineBytes : 2 * kSliceBytes;
  const int64_t stage_bytes =
      (tile.rows + (packed ? 0 : 2 * tile.warpgroups * kTileSpan)) * kLineBytes;
  int64_t other_bytes = tile.warpgroups * result_bytes + kBarrierBytes;
  int64_t chunk_stages = packed ? 2 : 1;
  if (packed && tile.rows <= 96) {
    // Few rows wait for memory, so both rings hold about the same depth.
    const int64_t room = Target::of(plan).shared_bytes() - other_bytes;
    chunk_stages = std::clamp<int64_t>(room / (chunk_bytes + (getenv("K_CS") ? 1 : 3) * stage_bytes), 2, 5);
  } else if (packed && tile.warpgroups == 2 && tile.rows < 256) {
    chunk_stages = 3;
  }
  other_bytes += chunk_stages * chunk_bytes;
  const int64_t stages =
      std::min((Target::of(plan).shared_bytes() - other_bytes) / stage_bytes, kMostStages);
  const int64_t traded_bytes = (row_parts - 1) * tile.rows / 2 * tile.warpgroups * kTileSpan * 8;
  if (stages < 2 || stages * stage_bytes < traded_bytes) {
    decline("this tile leaves too little shared memory for its stages");
  }
  const int64_t shared_bytes = stages * stage_bytes + other_bytes;

  source.define("TN_CLUSTER", cluster * row_parts > 1 ? "__cluster_dims__(2)" : "");
  source.flag("kJoinsInCluster", row_parts > 1);
  if (splits > row_parts) {
    add_parts(source, product, tile, splits);
  }
  source.constant("kSplits", splits);
  source.constant("kCluster", cluster);
  source.constant("kWarpgroups", tile.warpgroups);
  source.constant("kTileRows", tile.rows);
  source.constant("kBoxRows", box_rows);
  source.constant("kElementBytes", type_bytes(factor));
  source.constant("kStages", stages);
  source.constant("kChunkStages", chunk_stages);
  source.constant("kChunkBoxBytes", box_bytes);
  source.constant("kSharedBytes", shared_bytes);
  source.flag("kPacked", packed);
  add_left_rows(source, left);
  const LaunchInteger columns =
      add_projections(source, product, projections, kTileSpan, 4);
  source.append_file("slices");
  source.append_file("splits");
  if (copied) {
    const int32_t index = form.projections[0].products[0]->outputs[0];
    const Value& result = plan.value(index);
    source.define("TN_COPIED_TYPE", type_tag(result.type));
    source.constant("kPieceRows", piece_rows);
    add_map(source, "result_map",
            row_map(plan.place(index), result.type, result.size(-1), product.rows,
                    launch_dim({2 * copied->factor, copied->symbol}), piece_rows));
    source.append_file("copy_out");
  }
  // FP8 needs registers for a step's sums beside the totals.
  const int64_t product_rows = is_fp8(factor) && tile.rows > 128 ? tile.rows / 2 : tile.rows;
  source.flag("kFp8", is_fp8(factor));
  source.constant("kProductRows", product_rows);
  for (int64_t rows = packed && product.has_experts() ? box_rows : product_rows;
       rows <= product_rows; rows += box_rows) {
    source.append(Wgmma{rows, weights, factor, packed}.function("product"));
  }
  source.finish(
      [columns, cluster, splits, rows = row_tiles(product, left, tile.rows),
       clusters = Target::of(plan).multiprocessors() / cluster](SymbolValues symbols) {
        const int64_t tiles = columns(symbols) * rows(symbols);
        return splits > 1 ? splits * tiles : std::min(tiles, clusters) * cluster;
      },
      shared_bytes);
}

struct TilePlan {
  TileShape shape;
  int64_t sharing;
};

/// The tiling with which the last wave of tiles ends soonest. Times are in rows of a tile.
TilePlan best_tiling(const Plan& plan, const Product& product, bool packed) {
  constexpr int64_t kCostOfSteps = 40;  // beyond their products, so tall tiles gain
  constexpr int64_t kCostOfEnds = 32;
  constexpr int64_t kCostOfJoining = 12;
  const int64_t reading = packed ? 56 : 104;  // the least that a tile's weights take
  const int64_t units = Target::of(plan).multiprocessors();
  const int64_t depth = plan.request.smallest(product.depth);
  const int64_t sharing = product.most_rows > 96 ? kSharedRows : kAlone;
  std::vector<TilePlan> all;
  for (const int64_t rows : {32, 48, 64, 96, 128, 160, 192, 224, 256}) {
    all.push_back({{rows, 2}, sharing});
    // Splitting pays only within one wave.
    for (const int64_t split : {kDepthInTwo, kDepthInFour, kDepthInEight}) {
      if (depth >= splits_of(split) * kLeastSplitDepth &&
          splits_of(split) * tile_count(product, {rows, 2}, 1) <= units) {
        all.push_back({{rows, 2}, split});
      }
    }
  }
  // Three warpgroups have too few registers for the epilogues of several projections.
  if (product.form.projections.size() == 1) {
    all.push_back({{128, 3}, sharing});
  }
  return std::ranges::min(all, {}, [&](TilePlan each) {
    const int64_t splits = splits_of(each.sharing);
    const int64_t tiles = tile_count(product, each.shape, each.sharing == kSharedRows ? 2 : 1);
    const int64_t products = std::max(each.shape.rows, reading) * each.shape.warpgroups / 2;
    // The last CTA to arrive reads all splits' sums, which weighs more in a shallow product.
    const int64_t joining =
        splits > 2 ? kCostOfJoining + each.shape.rows * splits * 256 / depth : kCostOfJoining;
    return divide_up(tiles, units) *
           ((products + kCostOfSteps) / splits + kCostOfEnds + (splits > 1 ? joining : 0));
  });
}

/// Experts are not equally busy, so a tile has room for more than the mean. A third warpgroup
/// helps to decode weights, and a cluster halves what tall tiles read from L2.
TilePlan expert_tiling(const Product& product, bool packed) {
  const int64_t mean = product.most_rows / product.experts;
  const int64_t rows = mean <= 16 ? 32 : mean <= 40 ? 64 : mean <= 80 ? 128 : mean <= 160 ? 192 : 256;
  if (const char* k = getenv("K_TILE")) return {{atoi(k) / 100, atoi(k) / 10 % 10}, atoi(k) % 10};
  return {{rows, packed && rows <= 128 ? 3 : 2}, rows > 64 ? kSharedRows : kAlone};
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
  if (Target::of(plan).tier != kHopper || !product.folded ||
      !(floats || multiplies_bytes(plan, product))) {
    return;
  }
  const auto [best, usual_sharing] = product.has_experts()
                                         ? expert_tiling(product, packed(paths[0]))
                                         : best_tiling(plan, product, packed(paths[0]));
  Axis sharing{"cluster", {kAlone, kSharedRows}, usual_sharing};
  if (!product.has_experts() && plan.request.smallest(product.depth) >= 2 * kLeastSplitDepth) {
    sharing.values.insert(sharing.values.end(), {kDepthInTwo, kDepthInFour, kDepthInEight});
  }
  strategies.push_back({{"matmul_hopper",
                         {{"tile_rows", {32, 48, 64, 96, 128, 160, 192, 224, 256}, best.rows},
                          {"teams", {2, 3}, best.warpgroups},
                          sharing},
                         TENON_FEATURE_ASYNC_PROXY},
                        [form = product.form](Plan& added, const Schedule& schedule) {
                          add_hopper(added, form, {schedule[0], schedule[1]}, schedule[2]);
                        }});
}

}  // namespace tenon::cuda
