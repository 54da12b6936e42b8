// The biases and penalties of one answer, which grow with each of its tokens.
#pragma once

#include <unordered_map>
#include <vector>

#include "sampling/pick.hpp"

namespace tenon::models {

class Penalties {
 public:
  /// The repetition penalty counts the prompt, as in transformers. The other two do not, as in
  /// OpenAI's API.
  Penalties(const SamplingSettings& settings, std::span<const int32_t> prompt);

  void add_bias(int32_t token, float bias) { adjustments_[entry(token).place].bias += bias; }
  void count(int32_t generated);
  std::span<const Adjustment> adjustments() const { return adjustments_; }

 private:
  struct Entry {
    size_t place;
    double count = 0;
  };

  Entry& entry(int32_t token);

  SamplingSettings settings_;
  std::unordered_map<int32_t, Entry> entries_;
  std::vector<Adjustment> adjustments_;
};

}  // namespace tenon::models
