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
  /// The rows lie too far apart for the processor to see them coming.
  static constexpr int64_t kTokensAhead = 3;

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
      if (token + kTokensAhead < tokens) {
        x.prefetch(in_row(sequence * tokens + token + kTokensAhead));
        frame[result_].prefetch(in_row(sequence * tokens + token + kTokensAhead));
      }
      x.read(in_row(sequence * tokens + token), row(kept_ + token));
      alignas(64) std::array<float, kChannels> sums{};
      for (int64_t tap = 0; tap < taps_; ++tap) {
        frame.tier.rows.add_products(sums.data(), weights + tap * kChannels,
                                     row(token + tap * dilation_), channels.count);
      }
      consume(frame, after_, {node().outputs[0], sums.data()}, in_row(sequence * tokens + token));
    }
    for (int64_t i = 0; i < kept_; ++i) {
      state.write(in_row(i), row(tokens + i));
    }
  }

  const sdk::Node* map_ = std::get<sdk::EpilogueForm>(form).after;
  std::optional<MapStage> after_ = MapStage::of(machine.tier, map_);
  int32_t result_ = (map_ != nullptr ? *map_ : node()).outputs[0];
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
    const int64_t pieces = sdk::divide_up(value_size_, kStateValues);
    const int64_t heads = frame[node().outputs[0]].size(0) * heads_;
    frame.pool.run(heads * pieces, [&](int64_t task, int thread) {
      attend(frame, thread,
             {task / pieces / heads_, task / pieces % heads_,
              Range{0, value_size_}.piece(task % pieces, kStateValues)});
    });
  }

 private:
  enum Input : uint8_t { kQueries, kKeys, kValues, kLogDecays, kSources, kTargets, kBetas };

  /// That a kernel takes at once. So many also repay transposing the state.
  static constexpr int64_t kTokens = 16;

  struct Share {
    int64_t sequence;
    int64_t head;
    Range values;
  };

  const View& input(const Frame& frame, Input which) const { return frame[node().inputs[which]]; }

  void attend(const Frame& frame, int thread, const Share& share) const {
    const int64_t tokens = input(frame, kQueries).size(1);
    const bool transposed = tokens >= kTokens;
    const SequenceState state(frame, node(), kSources, share.sequence);
    float* held = frame.at(held_, thread);
    float* line = frame.at(queries_, thread);
    const auto in_slot = [&](int64_t row) {
      return Range{(share.head * value_size_ + share.values.first + row) * key_size_, key_size_};
    };
    const auto column = [&](int64_t row) {
      return held + row / kStateStrip * padded_ * kStateStrip + row % kStateStrip;
    };
    if (transposed || padded_ != key_size_) {
      std::fill_n(held, kStateValues * padded_, 0.0F);
    }
    for (int64_t row = 0; row < share.values.count; ++row) {
      state.read(in_slot(row), transposed ? line : held + row * padded_);
      for (int64_t i = 0; transposed && i < key_size_; ++i) {
        column(row)[i * kStateStrip] = line[i];
      }
    }
    for_pieces({share.sequence * tokens, tokens}, kTokens,
               [&](Range some) { advance(frame, thread, share, some, transposed); });
    for (int64_t row = 0; row < share.values.count; ++row) {
      for (int64_t i = 0; transposed && i < key_size_; ++i) {
        line[i] = column(row)[i * kStateStrip];
      }
      state.write(in_slot(row), transposed ? line : held + row * padded_);
    }
  }

  void advance(const Frame& frame, int thread, const Share& share, Range tokens,
               bool transposed) const {
    const int64_t group = interleaved_ ? share.head % groups_ : share.head / (heads_ / groups_);
    const auto of_head = [&](int64_t i) {
      return Range{((tokens.first + i) * heads_ + share.head) * value_size_ + share.values.first,
                   share.values.count};
    };
    const auto read_padded = [&](Input which, Range elements, float* target, int64_t size) {
      input(frame, which).read(elements, target);
      std::fill(target + elements.count, target + size, 0.0F);
    };
    float* queries = frame.at(queries_, thread);
    float* keys = frame.at(keys_, thread);
    alignas(64) float values[kTokens * kStateValues];
    std::array<float, kTokens> decays;
    std::array<float, kTokens> betas;
    for (int64_t i = 0; i < tokens.count; ++i) {
      const Range of_group{((tokens.first + i) * groups_ + group) * key_size_, key_size_};
      const Range gate{(tokens.first + i) * heads_ + share.head, 1};
      read_padded(kQueries, of_group, queries + i * padded_, padded_);
      read_padded(kKeys, of_group, keys + i * padded_, padded_);
      read_padded(kValues, of_head(i), values + i * kStateValues, kStateValues);
      input(frame, kLogDecays).read(gate, &decays[i]);
      decays[i] = std::exp(decays[i]);
      if (corrects_) {
        input(frame, kBetas).read(gate, &betas[i]);
      }
      frame[node().outputs[0]].prefetch(of_head(i));
    }
    std::fill_n(keys + tokens.count * padded_, padded_, 0.0F);
    const RowKernels& kernels = frame.tier.rows;
    (transposed ? kernels.advance_transposed_state
                : kernels.advance_state)({.state = frame.at(held_, thread),
                                          .count = share.values.count,
                                          .length = padded_,
                                          .tokens = tokens.count,
                                          .queries = queries,
                                          .keys = keys,
                                          .decays = decays.data(),
                                          .betas = corrects_ ? betas.data() : nullptr,
                                          .values = values});
    for (int64_t i = 0; i < tokens.count; ++i) {
      frame[node().outputs[0]].write(of_head(i), values + i * kStateValues);
    }
  }

  int64_t groups_ = largest(node().inputs[kKeys], 2);
  int64_t key_size_ = largest(node().inputs[kKeys], 3);
  int64_t heads_ = largest(node().inputs[kValues], 2);
  int64_t value_size_ = largest(node().inputs[kValues], 3);
  int64_t padded_ = sdk::round_up(key_size_, kPanel);
  bool corrects_ = node().input(kBetas) != sdk::kNone;
  bool interleaved_ = node().integer(TENON_ATTRIBUTE_INTERLEAVED) != 0;
  Scratch<float> held_ = reserve_for_each_thread<float>(kStateValues * padded_);
  Scratch<float> queries_ = reserve_for_each_thread<float>(kTokens * padded_);
  Scratch<float> keys_ = reserve_for_each_thread<float>((kTokens + 1) * padded_);
};

}  // namespace

OperationPointer make_causal_convolution(const Setup& setup) {
  return std::make_shared<CausalConvolution>(setup);
}

OperationPointer make_linear_attention(const Setup& setup) {
  return std::make_shared<LinearAttention>(setup);
}

}  // namespace tenon::cpu
