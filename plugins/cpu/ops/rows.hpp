// An RMS_NORM or a LAYER_NORM, alone or as a stage of a fused operation.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

class NormStage {
 public:
  explicit NormStage(const sdk::Node& node);

  /// Normalizes one row in place.
  void normalize(const Frame& frame, float* values, int64_t length) const;

 private:
  const sdk::Node& node_;
  double epsilon_;
};

}  // namespace tenon::cpu
