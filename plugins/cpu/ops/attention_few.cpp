#include <cmath>
#include <limits>

#include "ops/attention.hpp"

namespace tenon::cpu {
namespace {

constexpr float kNoPeak = -std::numeric_limits<float>::infinity();

/// What to subtract from scores whose greatest is `peak`.
float shift_of(float peak) { return peak == kNoPeak ? 0 : peak; }

}  // namespace

void FewQueries::add_tile(const Frame& frame, const AttentionLaunch& launch, int thread,
                          Query first, Range tile, float* states) const {
  const Tier& tier = frame.tier;
  float* scores = frame.at(scores_, thread);
  // Rows that a kernel cannot read in place go through a copy, padded with zeros.
  const auto aim = [&](StreamProduct& product, const View& view, bool in_place, int64_t stride) {
    const int64_t offset =
        launch.offset(view, first.batch, tile.first, first.head / shape_.group_heads);
    product.rows = shape_.group_heads;
    if (in_place && view.stride(3) == 1) {
      product.type = view.type();
      product.right = view.element(offset);
      product.right_stride = view.stride(1) * view.storage().element_bytes;
      product.lookahead = kKeyTile * product.right_stride;
      return;
    }
    float* copy = frame.at(tile_, thread);
    std::fill_n(copy, tile.count * stride, 0.0F);
    launch.read_tile(view, offset, tile.count, copy, stride);
    product.type = TENON_TYPE_F32;
    product.right = reinterpret_cast<const std::byte*>(copy);
    product.right_stride = stride * int64_t{sizeof(float)};
  };

  StreamProduct scoring{};
  scoring.left = frame.at(queries_, thread) + first.head * key_stride_;
  scoring.row_stride = key_stride_;
  scoring.columns = tile.count;
  scoring.depth = shape_.key_size;
  scoring.sums = scores;
  scoring.sum_row_stride = kKeyTile;
  aim(scoring, launch.keys(), true, key_stride_);
  tier.floats.dot_rows(scoring);

  for (int64_t head = 0; head < shape_.group_heads; ++head) {
    float* row = scores + head * kKeyTile;
    launch.cap_scores(row, tile.count);
    if (launch.masked()) {
      float mask[kKeyTile];
      launch.read_mask({first.batch, first.number, first.head + head}, tile, mask);
      tier.rows.normalize(row, tile.count, 0, 1, nullptr, mask);
    }
    float* state = states + head * state_size_;
    float& peak = state[value_stride_];
    float& total = state[value_stride_ + 1];
    if (const float highest = tier.rows.greatest(row, tile.count, 1); highest > peak) {
      const float decay = std::exp(peak - highest);
      tier.rows.normalize(state, value_stride_, 0, decay, nullptr, nullptr);
      total *= decay;
      peak = highest;
    }
    total += tier.rows.exponentiate(row, tile.count, shift_of(peak));
  }

  StreamProduct weighting{};
  weighting.left = scores;
  weighting.row_stride = kKeyTile;
  weighting.columns = value_stride_;
  weighting.depth = tile.count;
  weighting.sums = states;
  weighting.sum_row_stride = state_size_;
  aim(weighting, launch.values(), value_stride_ == shape_.value_size, value_stride_);
  tier.floats.add_rows(weighting, nullptr);
}

// The groups take turns within each tile, since a cache holds them side by side.
void FewQueries::attend(const Frame& frame, const AttentionLaunch& launch, int thread, Query first,
                        int64_t heads, Range keys, float* states) const {
  for (int64_t head = first.head; head < first.head + heads; ++head) {
    float* query = frame.at(queries_, thread) + head * key_stride_;
    launch.read_query({first.batch, first.number, head}, query);
    std::fill(query + shape_.key_size, query + key_stride_, 0.0F);
    std::fill_n(states + head * state_size_, state_size_, 0.0F);
    states[head * state_size_ + value_stride_] = kNoPeak;
  }
  while (keys.count > 0) {
    const Range tile = launch.next_tile(keys);
    for (int64_t head = first.head; head < first.head + heads; head += shape_.group_heads) {
      add_tile(frame, launch, thread, {first.batch, first.number, head}, tile,
               states + head * state_size_);
    }
    keys = {tile.end(), keys.count - tile.count};
  }
}

void FewQueries::merge(const AttentionLaunch& launch, const Query& query, float* states,
                       int64_t splits) const {
  float* sums = states + query.head * state_size_;
  float peak = sums[value_stride_];
  float total = sums[value_stride_ + 1];
  for (int64_t split = 1; split < splits; ++split) {
    const float* other = sums + split * shape_.heads * state_size_;
    const float higher = std::max(peak, other[value_stride_]);
    const float own_weight = std::exp(peak - shift_of(higher));
    const float other_weight = std::exp(other[value_stride_] - shift_of(higher));
    for (int64_t i = 0; i < shape_.value_size; ++i) {
      sums[i] = sums[i] * own_weight + other[i] * other_weight;
    }
    total = total * own_weight + other[value_stride_ + 1] * other_weight;
    peak = higher;
  }
  launch.write_output(query, sums, peak, total);
}

void FewQueries::run(const Frame& frame, const AttentionLaunch& launch) const {
  const int64_t queries = launch.batches() * launch.query_count();
  const auto query_of = [&](int64_t number, int64_t head) {
    return Query{number / launch.query_count(), number % launch.query_count(), head};
  };
  const auto keys_of = [&](const Query& query) {
    return launch.visible_keys(query.batch, query.number);
  };
  int64_t splits = 1;
  if (queries < most_splits_) {
    const int64_t longest = keys_of(query_of(launch.query_count() - 1, 0)).count;
    splits = std::clamp<int64_t>(longest / (2 * kKeyTile), 1, most_splits_ / queries);
  }
  const int64_t wanted_parts = sdk::divide_up(frame.pool.threads(), queries * splits);
  const int64_t part_heads = sdk::divide_up(shape_.groups, wanted_parts) * shape_.group_heads;
  const int64_t parts = sdk::divide_up(shape_.heads, part_heads);
  const auto states_of = [&](int64_t split) {
    return frame.at(split_states_) + split * shape_.heads * state_size_;
  };
  frame.pool.run(queries * splits * parts, [&](int64_t task, int thread) {
    const int64_t split = task / parts;
    const Range heads = Range{0, shape_.heads}.piece(task % parts, part_heads);
    const Query first = query_of(split / splits, heads.first);
    const Range keys = keys_of(first);
    float* states = splits > 1 ? states_of(split) : frame.at(own_states_, thread);
    attend(frame, launch, thread, first, heads.count,
           keys.piece(split % splits, sdk::divide_up(keys.count, splits)), states);
    for (int64_t head = heads.first; splits == 1 && head < heads.end(); ++head) {
      merge(launch, {first.batch, first.number, head}, states, 1);
    }
  });
  if (splits > 1) {
    frame.for_rows(queries * shape_.heads, splits * value_stride_, [&](Range rows, int) {
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        const int64_t number = row / shape_.heads;
        merge(launch, query_of(number, row % shape_.heads), states_of(number * splits), splits);
      }
    });
  }
}

}  // namespace tenon::cpu
