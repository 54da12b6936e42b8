// What the two ways of computing attention share: the operands of a launch, and which keys count.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

/// The keys that are scored before their values are added.
constexpr int64_t kKeyTile = 64;

/// The sizes and attributes that a request fixes.
struct AttentionShape {
  Operation& owner;
  const sdk::Node& node;
  int64_t heads = owner.largest(node.inputs[0], 2);
  int64_t groups = owner.largest(node.inputs[1], 2);
  int64_t group_heads = heads / groups;
  int64_t key_size = owner.largest(node.inputs[1], 3);
  int64_t value_size = owner.largest(node.inputs[2], 3);
  float scale = static_cast<float>(node.real(TENON_ATTRIBUTE_SCALE));
  bool causal = node.integer(TENON_ATTRIBUTE_CAUSAL) != 0;
  int64_t window = node.integer(TENON_ATTRIBUTE_WINDOW);
  float soft_cap = static_cast<float>(node.real(TENON_ATTRIBUTE_SOFT_CAP));
  Operator tanh =
      owner.machine.tier.elements.find_operator(TENON_IR_TANH, TENON_TYPE_F32, TENON_TYPE_F32);

  Scratch<float> floats_for_each_thread(int64_t count) const {
    return owner.reserve_for_each_thread<float>(count);
  }
};

/// One query of one head.
struct Query {
  int64_t batch;
  int64_t number;
  int64_t head;
};

/// Neighbouring sequences that have as many queries each.
struct AttentionBatch {
  Range sequences;
  int64_t queries;
  int64_t first_query = 0;  // among those of all sequences
};

/// It counts sequences and queries from the start of its batch.
class AttentionLaunch {
 public:
  AttentionLaunch(const Frame& frame, const AttentionShape& shape, AttentionBatch batch)
      : frame_(frame), shape_(shape), batch_(batch) {}

  int64_t batches() const { return batch_.sequences.count; }
  int64_t query_count() const { return batch_.queries; }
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
  Range next_tile(Range range) const {
    const int64_t in_page = keys_.size(1) - range.first % keys_.size(1);
    return {range.first, std::min({range.count, kKeyTile, in_page})};
  }
  /// Where a key's row of one group starts, in `keys()` or `values()`.
  int64_t offset(const View& view, int64_t batch, int64_t key, int64_t group) const;

  void prefetch_query(const Query& query) const {
    queries_.prefetch({row_of(query) * shape_.key_size, shape_.key_size});
  }
  void prefetch_output(const Query& query) const {
    output_.prefetch({row_of(query) * shape_.value_size, shape_.value_size});
  }
  /// Includes the scale.
  void read_query(const Query& query, float* target) const {
    queries_.read({row_of(query) * shape_.key_size, shape_.key_size}, target);
    frame_.tier.rows.normalize(target, shape_.key_size, 0, shape_.scale, nullptr, nullptr);
  }
  void read_mask(const Query& query, Range tile, float* target) const {
    const int64_t token = token_of(query);
    const int64_t tokens = queries_.size(1);
    const int64_t row = (token / tokens * shape_.heads + query.head) * tokens + token % tokens;
    mask_->read({row * mask_->size(3) + tile.first, tile.count}, target);
  }
  /// Reads the rows of a tile of `keys()` or `values()`, `stride` floats apart.
  void read_tile(const View& view, int64_t offset, int64_t count, float* target,
                 int64_t stride) const;
  /// Applies the soft cap, if there is one. The scores have room up to a multiple of kPanel.
  void cap_scores(float* scores, int64_t count) const;
  /// Divides the sums by the total of their weights and the sink's, and stores them. The weights
  /// are relative to that of the score `peak`.
  void write_output(const Query& query, float* sums, float peak, float total) const;

 private:
  int64_t token_of(const Query& query) const {
    return batch_.first_query + query.batch * query_count() + query.number;
  }
  /// Among the rows of the queries, or of the output.
  int64_t row_of(const Query& query) const { return token_of(query) * shape_.heads + query.head; }

  const Frame& frame_;
  const AttentionShape& shape_;
  AttentionBatch batch_;
  const View& queries_ = frame_[shape_.node.inputs[0]];
  const View& keys_ = frame_[shape_.node.inputs[1]];
  const View& values_ = frame_[shape_.node.inputs[2]];
  const View* lengths_ = frame_.optional(shape_.node.input(3));
  const View* mask_ = frame_.optional(shape_.node.input(4));
  const View* pages_ = frame_.optional(shape_.node.input(5));
  const View* sinks_ = frame_.optional(shape_.node.input(6));
  const View& output_ = frame_[shape_.node.outputs[0]];
};

/// For a few queries. Each streams its keys from memory, which threads share by group and by range.
class FewQueries {
 public:
  explicit FewQueries(const AttentionShape& shape) : shape_(shape) {}

  void run(const Frame& frame, const AttentionLaunch& launch) const;

 private:
  void attend(const Frame& frame, const AttentionLaunch& launch, int thread, Query first,
              int64_t heads, Range keys, float* states) const;
  void add_tile(const Frame& frame, const AttentionLaunch& launch, int thread, Query first,
                Range tile, float* states) const;
  void merge(const AttentionLaunch& launch, const Query& query, float* states,
             int64_t splits) const;

  const AttentionShape& shape_;
  int64_t key_stride_ = sdk::round_up(shape_.key_size, kPanel);
  int64_t value_stride_ = sdk::round_up(shape_.value_size, kPanel);
  int64_t state_size_ = value_stride_ + kPanel;  // a head's sums, then their peak and total
  int64_t most_splits_ = shape_.owner.machine.pool.threads();
  Scratch<float> queries_ = shape_.floats_for_each_thread(shape_.heads * key_stride_);
  Scratch<float> scores_ = shape_.floats_for_each_thread(shape_.group_heads * kKeyTile);
  Scratch<float> tile_ =
      shape_.floats_for_each_thread(kKeyTile * std::max(key_stride_, value_stride_));
  Scratch<float> own_states_ = shape_.floats_for_each_thread(shape_.heads * state_size_);
  Scratch<float> split_states_ =
      shape_.owner.reserve_shared<float>(most_splits_ * shape_.heads * state_size_);
};

/// For many queries. The heads of one group, for some queries, are the columns of two matrix
/// products, so that the softmax never crosses lanes.
class ManyQueries {
 public:
  explicit ManyQueries(const AttentionShape& shape) : shape_(shape) {}

  void run(const Frame& frame, const AttentionLaunch& launch) const;

 private:
  class Task;

  /// The columns that share each tile of keys, once that is widened.
  static constexpr int64_t kColumns = 8 * kPanel;

  const AttentionShape& shape_;
  Scratch<float> queries_ = shape_.floats_for_each_thread(kColumns * shape_.key_size);
  Scratch<float> outputs_ = shape_.floats_for_each_thread(kColumns * shape_.value_size);
  Scratch<float> tile_ =
      shape_.floats_for_each_thread(kKeyTile * (shape_.key_size + shape_.value_size));
};

}  // namespace tenon::cpu
