// A ROPE node, alone or as a stage of a fused operation.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

class RopeStage {
 public:
  RopeStage(Operation& owner, const sdk::Node& node);

  int64_t head_size() const { return head_size_; }
  /// Turns `count` values of a row in place. They are whole heads.
  void rotate(const Frame& frame, int thread, int64_t row, float* values, int64_t count) const;

 private:
  const sdk::Node& node_;
  int64_t head_size_;
  int64_t pairs_;
  bool interleaved_;
  Operator sine_;
  Operator cosine_;
  Scratch<float> sines_;
  Scratch<float> cosines_;
};

}  // namespace tenon::cpu
