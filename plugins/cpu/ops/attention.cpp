#include "ops/attention.hpp"

#include <cmath>

namespace tenon::cpu {
namespace {

class Attention : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    if (frame[node().outputs[0]].geometry().count() == 0) {
      return;
    }
    const View& queries = frame[node().inputs[0]];
    if (const View* starts = frame.optional(node().input(7))) {
      run_ragged(frame, *starts, queries.size(1));
    } else {
      run_batch(frame, {{0, queries.size(0)}, queries.size(1)});
    }
  }

 private:
  void run_ragged(const Frame& frame, const View& starts, int64_t queries) const {
    const int64_t sequences = starts.size(0);
    const auto start_of = [&](int64_t sequence) {
      return queries == sequences    ? sequence
             : sequence == sequences ? queries
                                     : std::clamp<int64_t>(starts.index(sequence), 0, queries);
    };
    const auto count_of = [&](int64_t sequence) {
      return start_of(sequence + 1) - start_of(sequence);
    };
    for (int64_t first = 0, end = 0; first < sequences; first = end) {
      while (end < sequences && count_of(end) == count_of(first)) {
        ++end;
      }
      if (count_of(first) > 0) {
        run_batch(frame, {{first, end - first}, count_of(first), start_of(first)});
      }
    }
  }

  void run_batch(const Frame& frame, AttentionBatch batch) const {
    const AttentionLaunch launch(frame, shape_, batch);
    if (launch.query_count() == 1 || launch.query_count() * shape_.group_heads < kPanel) {
      few_.run(frame, launch);
    } else {
      many_.run(frame, launch);
    }
  }

  AttentionShape shape_{*this, node()};
  FewQueries few_{shape_};
  ManyQueries many_{shape_};
};

}  // namespace

Range AttentionLaunch::visible_keys(int64_t batch, int64_t query) const {
  batch += batch_.sequences.first;
  const int64_t room = keys_.size(1) * (pages_ != nullptr ? pages_->size(1) : 1);
  const int64_t length =
      lengths_ != nullptr ? std::clamp<int64_t>(lengths_->index(batch), 0, room) : room;
  const int64_t next = std::max<int64_t>(length - query_count() + query + 1, 0);
  const int64_t first = shape_.window > 0 ? std::max<int64_t>(next - shape_.window, 0) : 0;
  return {first, (shape_.causal ? next : length) - first};
}

int64_t AttentionLaunch::offset(const View& view, int64_t batch, int64_t key, int64_t group) const {
  batch += batch_.sequences.first;
  int64_t page = batch;
  if (pages_ != nullptr) {
    int32_t entry = 0;
    pages_->read({batch * pages_->size(1) + key / view.size(1), 1}, &entry);
    page = std::clamp<int64_t>(entry, 0, view.size(0) - 1);
    key %= view.size(1);
  }
  return page * view.stride(0) + key * view.stride(1) + group * view.stride(2);
}

void AttentionLaunch::read_tile(const View& view, int64_t offset, int64_t count, float* target,
                                int64_t stride) const {
  constexpr int64_t kKeysAhead = 8;
  const int64_t ahead = view.plain() && view.stride(3) == 1 ? count - kKeysAhead : 0;
  for (int64_t key = 0; key < count; ++key) {
    if (key < ahead) {
      const std::byte* next = view.element(offset + (key + kKeysAhead) * view.stride(1));
      for (int64_t byte = 0; byte < view.size(3) * view.storage().element_bytes; byte += 64) {
        __builtin_prefetch(next + byte);
      }
    }
    view.read_run(offset + key * view.stride(1), view.stride(3), view.size(3),
                  target + key * stride);
  }
}

void AttentionLaunch::cap_scores(float* scores, int64_t count) const {
  if (shape_.soft_cap > 0) {
    frame_.tier.rows.normalize(scores, count, 0, 1 / shape_.soft_cap, nullptr, nullptr);
    shape_.tanh(scores, scores, scores, scores, count);
    frame_.tier.rows.normalize(scores, count, 0, shape_.soft_cap, nullptr, nullptr);
  }
}

void AttentionLaunch::write_output(const Query& query, float* sums, float peak, float total) const {
  if (sinks_ != nullptr && total != 0) {
    float sink = 0;
    sinks_->read({query.head, 1}, &sink);
    total += std::exp(sink - peak);
  }
  if (total == 0) {
    std::fill_n(sums, shape_.value_size, 0.0F);
  } else {
    frame_.tier.rows.normalize(sums, shape_.value_size, 0, 1 / total, nullptr, nullptr);
  }
  output_.write({row_of(query) * shape_.value_size, shape_.value_size}, sums);
}

OperationPointer make_attention(const Setup& setup) { return std::make_shared<Attention>(setup); }

}  // namespace tenon::cpu
