// What the two ways of computing attention share: the operands of a launch, and which keys count.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

/// The keys that are scored before their values are added.
constexpr int64_t kKeyTile = 64;

/// The sizes and attributes that a request fixes.
struct AttentionShape {
  AttentionShape(const sdk::Request& request, const sdk::Node& node);

  int64_t heads;
  int64_t groups;
  int64_t group_heads;
  int64_t key_size;
  int64_t value_size;
  float scale;
  bool causal;
  int64_t window;
};

/// One query of one head.
struct Query {
  int64_t batch;
  int64_t number;
  int64_t head;
};

class AttentionLaunch {
 public:
  AttentionLaunch(const Frame& frame, const sdk::Node& node, const AttentionShape& shape);

  int64_t batches() const { return queries_.size(0); }
  int64_t query_count() const { return queries_.size(1); }
  const View& keys() const { return keys_; }
  const View& values() const { return values_; }
  bool masked() const { return mask_ != nullptr; }
  /// Whether all queries of all heads have the same mask, as they do for padding.
  bool shares_mask() const {
    const auto repeats = [&](int axis) {
      return mask_->size(axis) == 1 || mask_->stride(axis) == 0;
    };
    return masked() && repeats(1) && repeats(2);
  }

  /// Its ends never fall as `query` rises.
  Range visible_keys(int64_t batch, int64_t query) const;
  /// The first keys of `range`: at most kKeyTile, and within one page.
  Range next_tile(Range range) const;
  /// Where a key's row of one group starts, in `keys()` or `values()`.
  int64_t offset(const View& view, int64_t batch, int64_t key, int64_t group) const;

  void prefetch_query(const Query& query) const;
  void prefetch_output(const Query& query) const;
  /// Includes the scale.
  void read_query(const Query& query, float* target) const;
  void read_mask(const Query& query, Range tile, float* target) const;
  /// Reads the rows of a tile of `keys()` or `values()`, `stride` floats apart.
  void read_tile(const View& view, int64_t offset, int64_t count, float* target,
                 int64_t stride) const;
  /// Divides the sums by the total of their weights, and stores them.
  void write_output(const Query& query, float* sums, float total) const;

 private:
  /// Among the rows of the queries, or of the output.
  int64_t row_of(const Query& query) const {
    return (query.batch * query_count() + query.number) * shape_.heads + query.head;
  }

  const Frame& frame_;
  const AttentionShape& shape_;
  const View& queries_;
  const View& keys_;
  const View& values_;
  const View* lengths_;
  const View* mask_;
  const View* pages_;
  const View& output_;
};

/// For a few queries. Each streams its keys from memory, which threads share by group and by range.
class FewQueries {
 public:
  FewQueries(Operation& owner, const AttentionShape& shape);

  void run(const Frame& frame, const AttentionLaunch& launch) const;

 private:
  void attend(const Frame& frame, const AttentionLaunch& launch, int thread, Query first,
              int64_t heads, Range keys, float* states) const;
  void add_tile(const Frame& frame, const AttentionLaunch& launch, int thread, Query first,
                Range tile, float* states) const;
  void merge(const AttentionLaunch& launch, const Query& query, float* states,
             int64_t splits) const;

  const AttentionShape& shape_;
  int64_t key_stride_;
  int64_t value_stride_;
  int64_t state_size_;  // a head's sums, then their peak and total
  int64_t most_splits_;
  Scratch<float> queries_;
  Scratch<float> scores_;
  Scratch<float> tile_;
  Scratch<float> own_states_;
  Scratch<float> split_states_;
};

/// For many queries. The heads of one group, for some queries, are the columns of two matrix
/// products, so that the softmax never crosses lanes.
class ManyQueries {
 public:
  ManyQueries(Operation& owner, const AttentionShape& shape);

  void run(const Frame& frame, const AttentionLaunch& launch) const;

 private:
  class Task;

  const AttentionShape& shape_;
  Scratch<float> queries_;
  Scratch<float> outputs_;
  Scratch<float> tile_;
};

}  // namespace tenon::cpu
