// Plans the three attention kernels.
#include <algorithm>

#include "plan/target.hpp"

namespace tenon::vulkan {
namespace {

constexpr int64_t kFewQueries = 16;
constexpr int64_t kWidestHead = 1024;
constexpr int64_t kWidestMatrixHead = 256;
constexpr int64_t kMostSplits = 64;
constexpr int64_t kMostMatrixSplits = 16;
constexpr int64_t kLeastMatrixKeys = 256;  // of the capacity, for each split
/// A smaller cache does not repay the compiling of a search.
constexpr int64_t kLeastTunedValues = 1 << 20;

int64_t widest_head(const Attention& attention) {
  return std::max(attention.key_size, attention.value_size);
}

/// A lane group within a subgroup whose invocations hold `columns` each, or a larger one if they
/// would hold too many.
int64_t lanes_for(const Target& target, const Attention& attention, int64_t columns) {
  constexpr int64_t kMostColumns = 32;
  const auto lanes = [&](int64_t each) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(widest_head(attention), each)));
  };
  return std::max(std::min<int64_t>(lanes(columns), target.subgroup_size), lanes(kMostColumns));
}

/// Tiles of fewer rows read the cache more often. That pays where the cache has few heads, and the
/// tiles would leave most of the device idle.
int64_t split_rows(const Plan& plan, const Attention& attention) {
  constexpr int64_t kFewGroups = 4;
  const Target& target = Target::of(plan);
  const bool idle = attention.groups <= kFewGroups &&
                    attention.most_tiles(plan, 4) <= target.device.compute_units / 8;
  return std::clamp<int64_t>(attention.most_rows, 1, target.compact() || idle ? 2 : 4);
}

void add_split(Plan& plan, const Attention& attention, int64_t invocations, int64_t keys,
               int64_t least_keys) {
  constexpr int kRun = 8;
  const Target& target = Target::of(plan);
  const int64_t rows = split_rows(plan, attention);
  const int64_t lanes = lanes_for(target, attention, kRun);
  const int64_t most_tiles = attention.most_tiles(plan, rows);
  const int64_t splits = std::max<int64_t>(
      std::min({4 * target.device.compute_units / std::max<int64_t>(most_tiles, 1), kMostSplits,
                divide_up(attention.most_keys, least_keys)}),
      1);
  const int64_t shared_tiles = splits > 1 ? most_tiles : 0;
  const Place parts =
      plan.reserve_scratch(shared_tiles * splits * rows * (attention.value_size + 2) * 4);
  const bool counts = target.has(TENON_FEATURE_DEVICE_MEMORY_SCOPE);
  const LaunchInteger tiles = attention.tiles(rows);
  for (int merges = 0; merges < (counts || splits == 1 ? 1 : 2); ++merges) {
    Source source(plan, "attention_split", invocations);
    source.constant("LANES", lanes);
    source.constant("ROWS", rows);
    source.constant("KEYS", keys);
    source.define("COUNTS", counts ? 1 : 0);
    source.define("MERGES", merges);
    source.address("parts", parts, Touch::Both);
    if (counts) {
      source.address("counters", plan.reserve_persistent(shared_tiles * 4), Touch::Both);
    }
    source.index("tiles", tiles);
    source.integer("splits", launch_constant(splits));
    source.integer("least_keys", launch_constant(least_keys));
    define_attention(source, attention, kRun);
    source.finish(times(tiles, launch_constant(merges != 0 ? 1 : splits)),
                  invocations / lanes * (round_up(attention.value_size, lanes * kRun) * 4 + 8) +
                      16 + Target::exchange_bytes(invocations));
  }
}

Strategy split_strategy(const Target& target, const Attention& attention) {
  const bool light = target.compact() || widest_head(attention) > 128;
  const int64_t invocations = target.cube_size(light || target.subgroup_size < 16 ? 64 : 256);
  return {{"attention_split",
           {axis_of("units", {64, 128, 256, 512}, invocations, target.cube_size(512)),
            axis_of("keys", {1, 2, 4}, light ? 1 : 2), axis_of("least_keys", {64, 128, 256}, 128)}},
          [attention](Plan& plan, const Schedule& chosen) {
            add_split(plan, attention, chosen[0], chosen[1], chosen[2]);
          }};
}

void add_tiled(Plan& plan, const Attention& attention, int64_t invocations, int64_t rows) {
  constexpr int kRun = 4;
  const Target& target = Target::of(plan);
  const int64_t lanes = lanes_for(target, attention, 16);
  const int64_t key_bytes = 4 * (round_up(attention.key_size, lanes * kRun) +
                                 round_up(attention.value_size, lanes * kRun));
  const auto tile_keys = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
      std::min<int64_t>(target.shared_room(invocations), 16 << 10) / key_bytes, 1, 32)));
  Source source(plan, "attention_tiled", invocations);
  source.constant("LANES", lanes);
  source.constant("ROWS", rows);
  source.constant("KEYS", std::min<int64_t>(tile_keys, target.compact() ? 1 : 2));
  source.constant("TILE_KEYS", tile_keys);
  source.index("heads", times(launch_dim(attention.batches), launch_constant(attention.groups)));
  define_attention(source, attention, kRun);
  source.finish(attention.tiles(invocations / lanes * rows),
                tile_keys * key_bytes + Target::exchange_bytes(invocations));
}

Strategy tiled_strategy(const Target& target, const Attention& attention) {
  return {{"attention_tiled",
           {axis_of("units", {64, 128, 256}, 128, target.cube_size(256)),
            axis_of("rows", {1, 2, 4}, target.compact() || target.subgroup_size == 0 ? 1 : 2)}},
          [attention](Plan& plan, const Schedule& chosen) {
            add_tiled(plan, attention, chosen[0], chosen[1]);
          }};
}

struct MatrixTile {
  int64_t subgroups;
  int64_t keys;

  int64_t shared_bytes(const Target& target, const Attention& attention) const {
    const TenonMatrixShape& shape = *target.matrix_shape();
    const int64_t rows = subgroups * shape.m;
    const int64_t key_stride = round_up(attention.key_size, shape.k) / 8 | 1;
    const int64_t value_stride = round_up(attention.value_size, shape.n) / 8 | 1;
    return 16 * (std::max(keys * (key_stride + value_stride), rows * key_stride) +
                 rows * (keys / 4 + 1 + keys / 8 + 1)) +
           rows * 8 + Target::exchange_bytes(subgroups * target.subgroup_size);
  }
  /// Each invocation that shares a row has whole octets of its scores.
  bool fits(const Target& target, const Attention& attention) const {
    const int64_t lanes = target.subgroup_size / target.matrix_shape()->m;
    return lanes > 0 && keys % (8 * lanes) == 0 &&
           subgroups * target.subgroup_size <= target.cube_size(1024) &&
           shared_bytes(target, attention) <=
               static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

void add_matrices(Plan& plan, const Attention& attention, MatrixTile tile) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target, attention)) {
    decline("a tile of ", tile.keys, " keys does not suit ", tile.subgroups,
            " subgroups of this device");
  }
  const int64_t rows = tile.subgroups * target.matrix_shape()->m;
  // Merging costs as much at any length, so only a device that would be mostly idle splits.
  const int64_t splits = std::min(
      {2 * target.device.compute_units / std::max<int64_t>(attention.most_tiles(plan, rows), 1),
       attention.most_keys / kLeastMatrixKeys, kMostMatrixSplits});
  const auto define = [&](Source& source) {
    target.define_matrix_shape(source);
    source.index("heads", times(launch_dim(attention.batches), launch_constant(attention.groups)));
    source.integer("least_keys", launch_constant(kLeastMatrixKeys / 2));
  };
  add_split_keys(plan, attention,
                 {.file = "attention_matrices",
                  .units = tile.subgroups * target.subgroup_size,
                  .rows = rows,
                  .run = 8,
                  .constants = {{"TILE_KEYS", tile.keys}},
                  .shared_bytes = tile.shared_bytes(target, attention),
                  .define = define},
                 splits >= 4 ? splits : 1);
}

std::optional<Strategy> matrices_strategy(const Plan& plan, const Attention& attention) {
  const Target& target = Target::of(plan);
  const auto holds_halves = [&](size_t input) {
    const TenonType type = plan.value(attention.node->inputs[input]).type;
    return type == TENON_TYPE_F16 || type == TENON_TYPE_F8_E4M3;
  };
  if (target.matrix_shape() == nullptr || plan.request.precision == TENON_PRECISION_EXACT ||
      !holds_halves(1) || !holds_halves(2) || widest_head(attention) > kWidestMatrixHead) {
    return std::nullopt;
  }
  for (const MatrixTile tile : {MatrixTile{4, target.compact() ? 16 : 32}, {2, 32}, {2, 16}}) {
    if (tile.fits(target, attention)) {
      return Strategy{{"attention_matrices",
                       {axis_of("planes", {2, 4, 8}, tile.subgroups),
                        axis_of("tile_keys", {16, 32, 64}, tile.keys)},
                       TENON_FEATURE_COOPERATIVE_MATRIX},
                      [attention](Plan& planned, const Schedule& chosen) {
                        add_matrices(planned, attention, {chosen[0], chosen[1]});
                      }};
    }
  }
  return std::nullopt;
}

}  // namespace

Strategies Target::attention_strategies(const Plan& plan, const Attention& attention) const {
  attention.check_heads(kWidestHead, kWidestHead);
  const bool few = plan.request.largest(attention.queries) <= kFewQueries;
  Strategies all{few ? split_strategy(*this, attention) : tiled_strategy(*this, attention)};
  if (const auto with_matrices = few ? std::nullopt : matrices_strategy(plan, attention)) {
    all.insert(slow_matrices ? all.end() : all.begin(), *with_matrices);
  }
  if (attention.most_cached() < kLeastTunedValues) {
    all.resize(1);
    fix_schedule(all[0].candidate);
  }
  return all;
}

}  // namespace tenon::vulkan
