// The sizes that a GPU's runs are padded to. There are few, so that each has a replay, and all of
// them together have few plans.
#pragma once

#include "layers/inputs.hpp"

namespace tenon::models {

/// Of all sequences together.
struct RunSize {
  int64_t sequences = 0;
  int64_t tokens = 0;
  int64_t rows = 0;

  bool operator==(const RunSize&) const = default;
};

RunSize padded_size(RunSize size, const RunLimits& limits);
/// Every padded size that has a row for each sequence, the most common first. Where chunks are not
/// padded, it has some of their sizes in each range.
std::vector<RunSize> usual_sizes(const RunLimits& limits);

}  // namespace tenon::models
