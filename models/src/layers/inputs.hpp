// The inputs of a model's graph, each with the rule by which a session fills it.
#pragma once

#include <functional>

#include "tenon/tenon.hpp"

namespace tenon::models {

/// One sequence's part in a run. Unless the run is ragged, all parts have as many tokens.
struct SequenceRun {
  int64_t number;       // among those of the run
  int64_t first_token;  // likewise
  uint32_t sequence;    // of a session
  std::span<const int32_t> earlier;
  std::span<const int32_t> tokens;
  int64_t rows;  // the last tokens, whose logits are wanted
  /// The slots that recurrent layers take their state from, and leave it in.
  int32_t source;
  int32_t target;
  /// Of a paged cache: the pages of its tokens, in layers with full and with sliding attention.
  std::span<const int32_t> pages{};
  std::span<const int32_t> window_pages{};

  int64_t position() const { return std::ssize(earlier); }
};

/// The most that a run may have.
struct RunLimits {
  int64_t chunk = 1;  // tokens of one sequence
  int64_t sequences = 1;
  /// Tokens of all sequences together, if these may have different numbers of them. Otherwise 0.
  int64_t ragged_tokens = 0;
};

/// An i32 tensor, with the values of the run's sequences one after another.
struct RunInput {
  enum class Extent { EachToken, EachRow, Once };

  Extent extent;
  /// Writes one sequence's values.
  std::function<void(const SequenceRun& run, std::span<int32_t> values)> fill;
  int64_t width = 1;    // a last axis, unless it is 1
  int32_t padding = 0;  // for a token or a sequence that only fills a run up
};

class Inputs {
 public:
  /// The graph's symbols are the tokens, the rows, and the sequences if there may be several. The
  /// first two count those of each sequence, or in a ragged run those of all.
  Inputs(const Graph& graph, const RunLimits& limits);

  /// Adds an input, and returns it as [sequences * extent] or [sequences * extent, width].
  Value add(const std::string& name, RunInput input);
  /// In the graph's order.
  const std::vector<RunInput>& all() const { return all_; }
  /// [tokens, ...] as [sequences, tokens of each, ...], or in a ragged run as [1, tokens, ...].
  Value by_sequence(const Value& x) const;
  Dim sequences() const { return sequences_; }

  Value tokens;
  Value positions;
  Value length;  // of each sequence, with the run's tokens
  Value rows;    // whose logits are wanted
  Value starts;  // the first token of each sequence, in a ragged run only

 private:
  Graph graph_;
  bool ragged_;
  Dim count_;
  Dim wanted_;
  Dim sequences_;
  std::vector<RunInput> all_;
};

/// Fills `values` with `first`, `first` + 1 and so on.
void count_from(int64_t first, std::span<int32_t> values);

}  // namespace tenon::models
