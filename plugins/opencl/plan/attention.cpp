// The attention candidates: kernels/attention_split.cl and attention_tiled.cl.
#include "tenon/sdk/gpu/attention.hpp"

#include <algorithm>

#include "plan/target.hpp"

namespace tenon::opencl {
namespace {

constexpr int kRun = 8;
constexpr int64_t kWorkItems = 128;
constexpr int64_t kMostFewQueries = 16;
constexpr int64_t kMostKeySize = 1024;
constexpr int64_t kMostTiledValueSize = 256;
constexpr int64_t kMostUnsplitKeys = 256;
/// Tuning is for caches of at least so many keys and values.
constexpr int64_t kLeastTunedElements = 1 << 21;

Strategy split_strategy(const OpenClTarget& target, const Plan& plan, const Attention& attention) {
  const int64_t work_items = target.cube_size(kWorkItems);
  const int64_t rows = attention.most_rows <= 1 ? 1 : 4;
  const auto lanes =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(attention.value_size, kRun)));
  const int64_t row_floats =
      round_up(attention.key_size, kRun) + work_items * (1 + kRun) + work_items / lanes * 2;
  const SplitKernel kernel{.file = "attention_split",
                           .units = work_items,
                           .rows = rows,
                           .run = kRun,
                           .constants = {{"COLUMN_LANES", lanes}},
                           .shared_bytes = rows * row_floats * 4};
  const int64_t tiles = std::max<int64_t>(attention.most_tiles(plan, rows), 1);
  const int64_t filling = divide_up(target.enough_work_groups(), tiles);
  return split_keys_strategy(attention, kernel,
                             attention.most_keys > kMostUnsplitKeys ? filling : 1);
}

Strategy row_tiles_strategy(const OpenClTarget& target, const Attention& attention) {
  const auto add = [attention](Plan& plan, const Schedule& schedule) {
    const int64_t rows = schedule[0];
    Source source(plan, "attention_tiled", rows * 4);
    define_attention(source, attention, kRun);
    source.finish(attention.tiles(rows), 16 * (64 * 16 + 64 * (rows / 4 + 1) + rows * 4));
  };
  return {{"attention_tiled", {axis_of("rows", {16, 32, 64}, 32, target.cube_size(256) / 4)}}, add};
}

}  // namespace

Strategies OpenClTarget::attention_strategies(const Plan& plan, const Attention& attention) const {
  const bool roomy = device.shared_memory_bytes >= 48 << 10;
  attention.check_heads(roomy ? kMostKeySize : kMostKeySize / 2, cube_size(kWorkItems) * kRun);
  const bool tiled = plan.request.largest(attention.queries) > kMostFewQueries &&
                     attention.value_size <= kMostTiledValueSize && cube_size(64) == 64;
  Strategy strategy =
      tiled ? row_tiles_strategy(*this, attention) : split_strategy(*this, plan, attention);
  if (attention.most_cached() < kLeastTunedElements) {
    fix_schedule(strategy.candidate);
  }
  return {strategy};
}

}  // namespace tenon::opencl
