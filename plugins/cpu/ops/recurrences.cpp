// CAUSAL_CONVOLUTION and LINEAR_ATTENTION. A task takes a piece of one sequence's state into the
// cache, carries it through all the tokens, and stores it.
#include <cmath>

#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

/// The slots that one sequence reads and writes.
class SequenceState {
 public:
  /// The node's input `sources` is followed by its targets.
  SequenceState(const Frame& frame, const sdk::Node& node, size_t sources, int64_t sequence)
      : state_(frame[node.outputs[1]]),
        source_(frame[node.inputs[sources]].index(sequence)),
        target_(frame[node.inputs[sources + 1]].index(sequence)) {}

  /// Both count elements from the start of a slot.
  void read(Range elements, float* values) const {
    if (exists(source_)) {
      state_.read({source_ * slot_size() + elements.first, elements.count}, values);
    } else {
      std::fill_n(values, elements.count, 0.0F);
    }
  }
  void write(Range elements, const float* values) const {
    if (exists(target_)) {
      state_.write({target_ * slot_size() + elements.first, elements.count}, values);
    }
  }

 private:
  bool exists(int64_t slot) const { return slot >= 0 && slot < state_.size(0); }
  int64_t slot_size() const { return state_.geometry().count() / state_.size(0); }

  const View& state_;
  int64_t source_;
  int64_t target_;
};

class CausalConvolution : public Operation {
 public:
  explicit CausalConvolution(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    const int64_t pieces = sdk::divide_up(channels_, kChannels);
    frame.pool.run(frame[node().inputs[0]].size(0) * pieces, [&](int64_t task, int thread) {
      convolve(frame, thread, task / pieces, Range{0, channels_}.piece(task % pieces, kChannels));
    });
  }

 private:
  static constexpr int64_t kChannels = 256;  // of a task

  void convolve(const Frame& frame, int thread, int64_t sequence, Range channels) const {
    const View& x = frame[node().inputs[0]];
    const int64_t tokens = x.size(1);
    // Row i of the kept rows and x together lies in a ring that holds the last kept_ + 1.
    const auto row = [&](int64_t i) {
      return frame.at(ring_, thread) + i % (kept_ + 1) * kChannels;
    };
    const auto in_row = [&](int64_t i) {
      return Range{i * channels_ + channels.first, channels.count};
    };
    const View& by_channel = frame[node().inputs[1]];
    float* weights = frame.at(weights_, thread);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      by_channel.read_run(channels.first * by_channel.stride(0) + tap * by_channel.stride(1),
                          by_channel.stride(0), channels.count, weights + tap * kChannels);
    }
    const SequenceState state(frame, node(), 2, sequence);
    for (int64_t i = 0; i < kept_; ++i) {
      state.read(in_row(i), row(i));
    }
    for (int64_t token = 0; token < tokens; ++token) {
      x.read(in_row(sequence * tokens + token), row(kept_ + token));
      alignas(64) std::array<float, kChannels> sums{};
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const float* values = row(token + tap * dilation_);
        for (int64_t i = 0; i < channels.count; ++i) {
          sums[i] += weights[tap * kChannels + i] * values[i];
        }
      }
      consume(frame, after_, {node().outputs[0], sums.data()}, in_row(sequence * tokens + token));
    }
    for (int64_t i = 0; i < kept_; ++i) {
      state.write(in_row(i), row(tokens + i));
    }
  }

  std::optional<MapStage> after_ =
      MapStage::of(machine.tier, std::get<sdk::EpilogueForm>(form).after);
  int64_t channels_ = largest(node().inputs[1], 0);
  int64_t taps_ = largest(node().inputs[1], 1);
  int64_t dilation_ = node().integer(TENON_ATTRIBUTE_DILATION);
  int64_t kept_ = (taps_ - 1) * dilation_;
  Scratch<float> weights_ = reserve_for_each_thread<float>(taps_ * kChannels);
  Scratch<float> ring_ = reserve_for_each_thread<float>((kept_ + 1) * kChannels);
};

class LinearAttention : public Operation {
 public:
  explicit LinearAttention(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    const int64_t pieces = sdk::divide_up(value_size_, kRows);
    const int64_t heads = frame[node().outputs[0]].size(0) * heads_;
    frame.pool.run(heads * pieces, [&](int64_t task, int thread) {
      attend(frame, thread, task / pieces / heads_, task / pieces % heads_,
             Range{0, value_size_}.piece(task % pieces, kRows));
    });
  }

 private:
  enum Input : uint8_t { kQueries, kKeys, kValues, kLogDecays, kSources, kTargets, kBetas };

  /// Of a task. With keys of 128 values, they fill half of a first-level cache of 32 KiB.
  static constexpr int64_t kRows = 32;

  void attend(const Frame& frame, int thread, int64_t sequence, int64_t head, Range rows) const {
    const auto input = [&](Input which) -> const View& { return frame[node().inputs[which]]; };
    const auto in_slot = [&](int64_t row) {
      return Range{(head * value_size_ + rows.first + row) * key_size_, key_size_};
    };
    float* query = frame.at(memory_, thread);
    float* key = query + padded_;
    float* held = key + padded_;
    const SequenceState state(frame, node(), kSources, sequence);
    for (int64_t row = 0; row < rows.count + 2; ++row) {
      std::fill(query + row * padded_ + key_size_, query + (row + 1) * padded_, 0.0F);
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      state.read(in_slot(row), held + row * padded_);
    }

    const int64_t group = interleaved_ ? head % groups_ : head / (heads_ / groups_);
    const int64_t tokens = input(kQueries).size(1);
    for (int64_t token = sequence * tokens; token < (sequence + 1) * tokens; ++token) {
      const Range of_group{(token * groups_ + group) * key_size_, key_size_};
      const Range gate{token * heads_ + head, 1};
      const Range of_head{gate.first * value_size_ + rows.first, rows.count};
      std::array<float, kRows> values;
      float log_decay = 0;
      float beta = 0;
      input(kQueries).read(of_group, query);
      input(kKeys).read(of_group, key);
      input(kValues).read(of_head, values.data());
      input(kLogDecays).read(gate, &log_decay);
      if (corrects_) {
        input(kBetas).read(gate, &beta);
      }
      frame.tier.rows.advance_state({.state = held,
                                     .rows = rows.count,
                                     .length = padded_,
                                     .query = query,
                                     .key = key,
                                     .decay = std::exp(log_decay),
                                     .beta = corrects_ ? &beta : nullptr,
                                     .values = values.data()});
      frame[node().outputs[0]].write(of_head, values.data());
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      state.write(in_slot(row), held + row * padded_);
    }
  }

  int64_t groups_ = largest(node().inputs[kKeys], 2);
  int64_t key_size_ = largest(node().inputs[kKeys], 3);
  int64_t heads_ = largest(node().inputs[kValues], 2);
  int64_t value_size_ = largest(node().inputs[kValues], 3);
  int64_t padded_ = sdk::round_up(key_size_, kPanel);
  bool corrects_ = node().input(kBetas) != sdk::kNone;
  bool interleaved_ = node().integer(TENON_ATTRIBUTE_INTERLEAVED) != 0;
  /// A query, a key and the rows of state, each padded with zeros.
  Scratch<float> memory_ = reserve_for_each_thread<float>((2 + kRows) * padded_);
};

}  // namespace

OperationPointer make_causal_convolution(const Setup& setup) {
  return std::make_shared<CausalConvolution>(setup);
}

OperationPointer make_linear_attention(const Setup& setup) {
  return std::make_shared<LinearAttention>(setup);
}

}  // namespace tenon::cpu
