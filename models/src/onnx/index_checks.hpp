// An index out of range is an error. A plugin's gather gives zeros for one, so the graph itself
// looks for such indices, and has one more output with what it found.
#pragma once

#include "onnx/term.hpp"

namespace tenon::models::onnx {

enum class Negative { FromTheEnd, Refused };

/// Fails at once if the host knows of an index outside an axis of this size. What it cannot tell is
/// left to each run.
void check_indices(const Term& indices, Dim size, Negative negative);

/// The checks that are left to the runs of one graph.
class IndexChecks {
 public:
  /// Adds the last output to the builder's graph, unless there is nothing to check.
  IndexChecks(const Context& context, Builder& builder);

  /// The tensor for that output, or null.
  TenonTensor* output() const { return checks_.empty() ? nullptr : output_.get(); }
  /// Waits for the run, and fails if it has met an index out of range. `symbols` has the values of
  /// the symbols.
  void enforce(std::span<const int64_t> symbols);

 private:
  std::vector<IndexCheck> checks_;
  Tensor output_;
  std::vector<int64_t> findings_;
};

}  // namespace tenon::models::onnx
