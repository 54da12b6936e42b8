// The mean of hidden states that come a chunk at a time.
#pragma once

#include <span>
#include <vector>

namespace tenon::models {

class MeanState {
 public:
  MeanState() = default;
  explicit MeanState(size_t width) : sums_(width) {}

  /// Takes whole rows.
  void add(std::span<const float> states) {
    for (size_t i = 0; i < states.size(); ++i) {
      sums_[i % sums_.size()] += states[i];
    }
    rows_ += states.size() / sums_.size();
  }

  std::vector<float> mean() const {
    std::vector<float> values;
    values.reserve(sums_.size());
    for (const double sum : sums_) {
      values.push_back(static_cast<float>(sum / static_cast<double>(rows_)));
    }
    return values;
  }

 private:
  std::vector<double> sums_;
  size_t rows_ = 0;
};

}  // namespace tenon::models
