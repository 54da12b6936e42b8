// The inputs of a model's graph, each with the rule by which a session fills it.
#pragma once

#include <functional>

#include "tenon/tenon.hpp"

namespace tenon::models {

/// One sequence's part in a run. A run has as many tokens for each of its sequences.
struct SequenceRun {
  int64_t number;  // among those of the run
  uint32_t sequence;
  std::span<const int32_t> earlier;
  std::span<const int32_t> tokens;
  int64_t rows;  // the last tokens, whose logits are wanted
  /// The slots that recurrent layers take their state from, and leave it in.
  int32_t source;
  int32_t target;

  int64_t position() const { return std::ssize(earlier); }
};

/// An i32 tensor, whose first axis counts the run's sequences.
struct RunInput {
  enum class Extent { EachToken, EachRow, Once };

  Extent extent;
  /// Writes one sequence's values.
  std::function<void(const SequenceRun& run, std::span<int32_t> values)> fill;
  int64_t width = 1;  // a third axis, unless it is 1
};

class Inputs {
 public:
  Inputs(const Graph& graph, int64_t most_tokens, int64_t most_sequences);

  /// Adds an input, and returns it as [sequences * extent] or [sequences * extent, width].
  Value add(const std::string& name, RunInput input);
  /// In the graph's order.
  const std::vector<RunInput>& all() const { return all_; }
  /// [tokens, ...] as [sequences, tokens of each, ...].
  Value by_sequence(const Value& x) const;
  Dim sequences() const { return sequences_; }

  Value tokens;
  Value positions;
  Value length;  // of each sequence, with the run's tokens
  Value rows;    // whose logits are wanted

 private:
  Graph graph_;
  Dim count_;
  Dim wanted_;
  Dim sequences_;
  std::vector<RunInput> all_;
};

/// Fills `values` with `first`, `first` + 1 and so on.
void count_from(int64_t first, std::span<int32_t> values);

}  // namespace tenon::models
