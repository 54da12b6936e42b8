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
constexpr int64_t kLeastKeysInShare = 128;
/// Tuning is for caches of at least so many keys and values.
constexpr int64_t kLeastTunedElements = 1 << 21;

LaunchInteger groups_of(const Attention& attention) {
  return times(launch_dim(attention.batches), launch_constant(attention.groups));
}

int64_t split_rows(const Attention& attention) { return attention.most_rows <= 1 ? 1 : 4; }

void add_split(Plan& plan, const Attention& attention, int64_t splits) {
  const int64_t work_items = plan.target.cube_size(kWorkItems);
  const int64_t rows = split_rows(attention);
  const auto lanes = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(divide_up(attention.value_size, kRun))));
  const int64_t most_rows =
      plan.request.largest(attention.batches) * attention.groups * attention.most_rows;
  const Place shares =
      splits > 1 ? plan.reserve_scratch(most_rows * splits * (2 + attention.value_size) * 4)
                 : Place{};
  const auto declare_shares = [&](Source& source, Touch touch) {
    define_attention(source, attention, kRun);
    source.integer("splits", launch_constant(splits));
    if (splits > 1) {
      source.address("shares", shares, touch);
    }
  };

  Source source(plan, "attention_split", work_items);
  source.constant("ROWS", rows);
  source.constant("COLUMN_LANES", lanes);
  source.define("SPLITS_KEYS", splits > 1 ? 1 : 0);
  declare_shares(source, Touch::Write);
  source.finish(
      times(times(groups_of(attention), divided_up(attention.rows, rows)), launch_constant(splits)),
      rows * 4 *
          (round_up(attention.key_size, kRun) + work_items * (1 + kRun) + work_items / lanes * 2));

  if (splits > 1) {
    Source merging(plan, "attention_merge", work_items);
    declare_shares(merging, Touch::Read);
    const LaunchInteger count =
        times(times(groups_of(attention), attention.rows), launch_constant(attention.value_size));
    merging.index("count", count);
    merging.finish(divided_up(count, work_items));
  }
}

void add_tiled(Plan& plan, const Attention& attention, int64_t rows) {
  Source source(plan, "attention_tiled", rows * 4);
  define_attention(source, attention, kRun);
  source.finish(times(groups_of(attention), divided_up(attention.rows, rows)),
                16 * (64 * 16 + 64 * (rows / 4 + 1) + rows * 4));
}

}  // namespace

Strategies OpenClTarget::attention_strategies(const Plan& plan, const Attention& attention) const {
  const int64_t most_value_size = cube_size(kWorkItems) * kRun;
  const auto room = static_cast<int64_t>(device.shared_memory_bytes);
  const int64_t most_key_size = room >= 48 * 1024 ? kMostKeySize : kMostKeySize / 2;
  if (attention.key_size < 1 || attention.key_size > most_key_size || attention.value_size < 1 ||
      attention.value_size > most_value_size) {
    decline("a head must have 1 to ", most_key_size, " key columns and 1 to ", most_value_size,
            " value columns");
  }
  Strategy strategy;
  if (plan.request.largest(attention.queries) > kMostFewQueries &&
      attention.value_size <= kMostTiledValueSize && cube_size(64) == 64) {
    strategy = {{"attention_tiled", {axis_of("rows", {16, 32, 64}, 32, cube_size(256) / 4)}},
                [attention](Plan& planned, const Schedule& schedule) {
                  add_tiled(planned, attention, schedule[0]);
                }};
  } else {
    const int64_t tiles = plan.request.largest(attention.batches) * attention.groups *
                          divide_up(attention.most_rows, split_rows(attention));
    const int64_t usual = attention.most_keys <= 2 * kLeastKeysInShare
                              ? 1
                              : divide_up(enough_work_groups(), std::max<int64_t>(tiles, 1));
    strategy = {{"attention_split",
                 {axis_of("splits", {1, 2, 4, 8, 16, 32, 64}, usual,
                          std::max<int64_t>(attention.most_keys / kLeastKeysInShare, 1))}},
                [attention](Plan& planned, const Schedule& schedule) {
                  add_split(planned, attention, schedule[0]);
                }};
  }
  if (attention.most_keys * attention.groups * (attention.key_size + attention.value_size) <
      kLeastTunedElements) {
    fix_schedule(strategy.candidate);
  }
  return {strategy};
}

}  // namespace tenon::opencl
