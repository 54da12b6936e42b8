#include <cstring>
#include <limits>

#include "ops/attention.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kScoresInPanel = kKeyTile * kPanel;

}  // namespace

/// Some columns of one group. Column c is query c / group_heads of head c % group_heads.
class ManyQueries::Task {
 public:
  Task(const ManyQueries& plan, const Frame& frame, const AttentionLaunch& launch, int thread,
       int64_t batch, int64_t group, Range columns)
      : shape_(plan.shape_),
        tier_(frame.tier),
        launch_(launch),
        batch_(batch),
        group_(group),
        columns_(columns),
        queries_(frame.at(plan.queries_, thread)),
        outputs_(frame.at(plan.outputs_, thread)),
        keys_(frame.at(plan.tile_, thread)) {}

  void run() {
    start();
    for (Range keys = keys_of({0, columns_.count}); keys.count > 0;) {
      const Range tile = launch_.next_tile(keys);
      const bool last = tile.count == keys.count;
      read(launch_.keys(), tile, keys_);
      read(launch_.values(), tile, values_);
      if (launch_.shares_mask()) {
        read_shared_mask(tile);
      }
      for_pieces({0, columns_.count}, width_, [&](Range part) {
        if (last) {
          prefetch(part);
        }
        const Range seen = keys_of(part);
        const int64_t count = std::min(tile.end(), seen.end()) - tile.first;
        if (count > 0 && seen.first < tile.end()) {
          add_tile(part.first, {tile.first, count});
        }
      });
      keys = {tile.end(), keys.count - tile.count};
    }
    finish();
  }

 private:
  /// Padding repeats the last column.
  Query query(int64_t column) const {
    const int64_t number = std::min(columns_.first + column, columns_.end() - 1);
    return {batch_, number / shape_.group_heads,
            group_ * shape_.group_heads + number % shape_.group_heads};
  }

  Range keys_of(Range columns) const {
    const int64_t first = visible_[columns.first].first;
    return {first, visible_[columns.end() - 1].end() - first};
  }

  void read(const View& view, Range tile, float* target) const {
    launch_.read_tile(view, launch_.offset(view, batch_, tile.first, group_), tile.count, target,
                      view.size(3));
  }

  /// The outputs, and the queries of the next group, which is likely this thread's next task.
  void prefetch(Range columns) const {
    for (int64_t column = columns.first; column < columns.end(); ++column) {
      Query own = query(column);
      launch_.prefetch_output(own);
      own.head += shape_.group_heads;
      if (own.head < shape_.heads) {
        launch_.prefetch_query(own);
      }
    }
  }

  void read_shared_mask(Range tile) {
    alignas(64) float row[kKeyTile];
    launch_.read_mask(query(0), tile, row);
    for (int64_t key = 0; key < tile.count; ++key) {
      std::fill_n(&mask_[key * kPanel], kPanel, row[key]);
    }
  }

  void start() {
    const int64_t padded = sdk::round_up(columns_.count, width_);
    for (int64_t column = 0; column < columns_.count; ++column) {
      launch_.prefetch_query(query(column));
    }
    for (int64_t panel = 0; panel < padded; panel += kPanel) {
      for (int64_t lane = 0; lane < kPanel; ++lane) {
        const Query own = query(panel + lane);
        visible_[panel + lane] = launch_.visible_keys(batch_, own.number);
        launch_.read_query(own, keys_ + lane * shape_.key_size);
      }
      tier_.floats.interleave(keys_, shape_.key_size, shape_.key_size,
                              queries_ + panel * shape_.key_size);
    }
    std::fill_n(outputs_, padded * shape_.value_size, 0.0F);
    peaks_.fill(-std::numeric_limits<float>::infinity());
  }

  void update_softmax(int64_t column, Range tile, float* scores) {
    int32_t first[kPanel];
    int32_t end[kPanel];
    const auto inside = [&](int64_t key) {
      return static_cast<int32_t>(std::clamp<int64_t>(key - tile.first, 0, tile.count));
    };
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      first[lane] = inside(visible_[column + lane].first);
      end[lane] = inside(visible_[column + lane].end());
    }
    if (launch_.masked() && !launch_.shares_mask()) {
      alignas(64) float rows[kScoresInPanel];
      for (int64_t lane = 0; lane < kPanel; ++lane) {
        launch_.read_mask(query(column + lane), tile, rows + lane * kKeyTile);
      }
      tier_.floats.interleave(rows, kKeyTile, tile.count, mask_.data());
    }
    launch_.cap_scores(scores, tile.count * kPanel);
    tier_.rows.softmax_step({.scores = scores,
                             .mask = launch_.masked() ? mask_.data() : nullptr,
                             .keys = tile.count,
                             .first_key = first,
                             .end_key = end,
                             .peak = &peaks_[column],
                             .total = &totals_[column],
                             .outputs = outputs_ + column * shape_.value_size,
                             .output_size = shape_.value_size});
  }

  void add_tile(int64_t column, Range tile) {
    alignas(64) float scores[2 * kScoresInPanel];
    tier_.floats.multiply_tile({.left = keys_,
                                .row_stride = shape_.key_size,
                                .depth_stride = 1,
                                .panels = queries_ + column * shape_.key_size,
                                .panel_stride = kPanel * shape_.key_size,
                                .sums = scores,
                                .sum_row_stride = kPanel,
                                .sum_panel_stride = kScoresInPanel,
                                .rows = tile.count,
                                .depth = shape_.key_size,
                                .accumulate = false});
    for (int64_t panel = 0; panel < width_ / kPanel; ++panel) {
      update_softmax(column + panel * kPanel, tile, scores + panel * kScoresInPanel);
    }
    tier_.floats.multiply_tile({.left = values_,
                                .row_stride = 1,
                                .depth_stride = shape_.value_size,
                                .panels = scores,
                                .panel_stride = kScoresInPanel,
                                .sums = outputs_ + column * shape_.value_size,
                                .sum_row_stride = kPanel,
                                .sum_panel_stride = kPanel * shape_.value_size,
                                .rows = shape_.value_size,
                                .depth = tile.count,
                                .accumulate = true});
  }

  void finish() const {
    const int64_t size = shape_.value_size;
    for_pieces({0, columns_.count}, kPanel, [&](Range panel) {
      const float* source = outputs_ + panel.first * size;
      // Interleaving a square transposes it, and its rows are then apart by kPanel.
      alignas(64) float square[kPanel * kPanel];
      for_pieces({0, size}, kPanel, [&](Range part) {
        if (part.count == kPanel) {
          tier_.floats.interleave(source + part.first * kPanel, kPanel, kPanel, square);
          for (int64_t lane = 0; lane < kPanel; ++lane) {
            std::memcpy(values_ + lane * size + part.first, square + lane * kPanel,
                        kPanel * sizeof(float));
          }
          return;
        }
        for (int64_t lane = 0; lane < kPanel; ++lane) {
          for (int64_t i = part.first; i < part.end(); ++i) {
            values_[lane * size + i] = source[i * kPanel + lane];
          }
        }
      });
      for (int64_t column = panel.first; column < panel.end(); ++column) {
        launch_.write_output(query(column), values_ + (column - panel.first) * size, peaks_[column],
                             totals_[column]);
      }
    });
  }

  const AttentionShape& shape_;
  const Tier& tier_;
  const AttentionLaunch& launch_;
  int64_t batch_;
  int64_t group_;
  Range columns_;
  int64_t width_ = tier_.floats.tile_panels * kPanel;  // the columns of one product
  float* queries_;                                     // panels of [key_size]
  float* outputs_;                                     // panels of [value_size]
  float* keys_;
  float* values_ = keys_ + kKeyTile * shape_.key_size;
  std::array<Range, kColumns> visible_{};
  std::array<float, kColumns> peaks_{};
  std::array<float, kColumns> totals_{};
  alignas(64) std::array<float, kScoresInPanel> mask_{};
};

void ManyQueries::run(const Frame& frame, const AttentionLaunch& launch) const {
  const Range columns{0, launch.query_count() * shape_.group_heads};
  const int64_t groups = launch.batches() * shape_.groups;
  const int64_t cuts = sdk::divide_up(2 * int64_t{frame.pool.threads()}, groups);
  const int64_t size = std::min(kColumns, sdk::round_up(sdk::divide_up(columns.count, cuts),
                                                        frame.tier.floats.tile_panels * kPanel));
  const int64_t parts = sdk::divide_up(columns.count, size);
  frame.pool.run(groups * parts, [&](int64_t task, int thread) {
    // Later queries see more keys, so they go first and the job ends on short tasks.
    const int64_t group = task / parts;
    Task(*this, frame, launch, thread, group / shape_.groups, group % shape_.groups,
         columns.piece(parts - 1 - task % parts, size))
        .run();
  });
}

}  // namespace tenon::cpu
