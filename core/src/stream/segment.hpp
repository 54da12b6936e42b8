// A segment: the ops that a stream has queued, in a form that names no tensor and no number.
#pragma once

#include "stream/recipes.hpp"

namespace tenon::core {

/// Its storages go by local numbers, in the order in which the ops first touch them.
struct Segment {
  struct Op {
    const Recipe* recipe;
    size_t first_input;
    int32_t result;
  };
  struct Local {
    const Kind* kind;
    int32_t producer = kNone;  // among the ops
    bool held = false;         // the user can still read it
  };

  std::vector<Op> ops;
  std::vector<int32_t> inputs;  // of all ops; kNone where one is left out
  std::vector<Local> locals;
  std::vector<double> numbers;  // one for each local

  std::span<const int32_t> inputs_of(const Op& op) const {
    return std::span(inputs).subspan(op.first_input, op.recipe->inputs.size());
  }
  /// The ops that these results need, as a segment in which only they are held. `origins` gets the
  /// number that each of its locals has here.
  Segment part_for(std::span<const int32_t> results, std::vector<int32_t>& origins) const;
  void clear() {
    ops.clear();
    inputs.clear();
    locals.clear();
    numbers.clear();
  }
};

}  // namespace tenon::core
