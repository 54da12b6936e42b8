// The attention candidates: kernels/attention_tiles.hip and attention_few.hip.
#include "tenon/sdk/gpu/attention.hpp"

#include <algorithm>

#include "plan/target.hpp"

namespace tenon::hip {
namespace {

constexpr int64_t kMostHeadSize = 1024;
/// More value columns would not leave their sums in registers.
constexpr int64_t kMostTiledValueSize = 256;
constexpr int64_t kMostStreamedQueries = 16;
constexpr int64_t kLeastTunedCache = 1 << 21;
constexpr int kStreamedRun = 8;

Strategy few_queries_strategy(const HipTarget& target, const Plan& plan,
                              const Attention& attention) {
  const int64_t runs = divide_up(std::max(attention.key_size, attention.value_size), kStreamedRun);
  const auto lanes =
      std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(runs)), 4, target.wave_size());
  const int64_t rows = runs > lanes ? 1 : std::clamp<int64_t>(attention.most_rows, 1, 4);
  const int64_t kept_floats = 2 + round_up(attention.value_size, lanes * kStreamedRun);
  const SplitKernel kernel{.file = "attention_few",
                           .units = kWorkgroupSize,
                           .rows = rows,
                           .run = kStreamedRun,
                           .constants = {{"LANES", lanes}, {"TURN", runs > lanes ? 1 : 2}},
                           .shared_bytes = kWorkgroupSize / lanes * kept_floats * 4};
  const int64_t tiles = std::max<int64_t>(attention.most_tiles(plan, rows), 1);
  return split_keys_strategy(attention, kernel, divide_up(2 * target.device.compute_units, tiles));
}

/// Keys and values are never rounded, so the factor is a type that holds all their values.
Factor cache_factor(const Tier& tier, const Plan& plan, const Attention& attention) {
  const TenonType type = plan.value(attention.node->inputs[1]).type;
  if (plan.request.precision == TENON_PRECISION_EXACT ||
      type != plan.value(attention.node->inputs[2]).type) {
    return Factor::F32;
  }
  const bool fits_f16 = type == TENON_TYPE_F16 || type == TENON_TYPE_F8_E4M3;
  return fits_f16 && tier.multiplies_f16                   ? Factor::F16
         : type == TENON_TYPE_BF16 && tier.multiplies_bf16 ? Factor::BF16
                                                           : Factor::F32;
}

int vector_terms(Factor factor) { return factor == Factor::F32 ? 4 : 8; }

/// The size of attention_tiles' struct Lds.
int64_t tile_bytes(const Attention& attention, Factor factor, int64_t rows, int64_t keys) {
  const int64_t head_pitch = divide_up(attention.key_size, 4 * vector_terms(factor)) * 4 + 1;
  const int64_t step_pitch = keys / vector_terms(factor) + 1;
  const int64_t cache =
      std::max(keys * head_pitch, round_up(attention.value_size, 16) * step_pitch);
  return 16 * (rows * (head_pitch + step_pitch) + cache) + 4 * rows * (keys + 2);
}

std::optional<Strategy> row_tiles_strategy(const HipTarget& target, const Plan& plan,
                                           const Attention& attention) {
  const Factor factor = cache_factor(target.tier, plan, attention);
  int64_t most_rows = 64;
  while (most_rows >= 16 && static_cast<uint64_t>(tile_bytes(attention, factor, most_rows, 32)) >
                                target.device.shared_memory_bytes) {
    most_rows /= 2;
  }
  if (most_rows < 16 || attention.value_size > kMostTiledValueSize) {
    return std::nullopt;
  }
  const auto add = [&target, attention, factor](Plan& planned, const Schedule& schedule) {
    Source source(planned, "attention_tiles", kWorkgroupSize);
    source.constant("ROWS", schedule[0]);
    source.constant("KEYS", schedule[1]);
    define_attention(source, attention, vector_terms(factor));
    target.append_fragments(source, factor);
    source.finish(attention.tiles(schedule[0]),
                  tile_bytes(attention, factor, schedule[0], schedule[1]));
  };
  return Strategy{{target.candidate_id("attention", factor),
                   {axis_of("rows", {16, 32, 64}, attention.most_rows, most_rows),
                    axis_of("keys", {32, 64}, 32)}},
                  add};
}

}  // namespace

Strategies HipTarget::attention_strategies(const Plan& plan, const Attention& attention) const {
  attention.check_heads(kMostHeadSize, kMostHeadSize);
  std::optional<Strategy> strategy;
  if (plan.request.largest(attention.queries) > kMostStreamedQueries) {
    strategy = row_tiles_strategy(*this, plan, attention);
  }
  if (!strategy) {
    strategy = few_queries_strategy(*this, plan, attention);
  }
  if (attention.most_cached() < kLeastTunedCache) {
    fix_schedule(strategy->candidate);
  }
  return {*strategy};
}

}  // namespace tenon::hip
