// Bounds on a layer's activations that follow from its weights, and so hold for every text.
#pragma once

#include "model/model.hpp"

namespace tenon::models {

/// On the magnitudes that a layer stores in its cache. Both are 0 if it stores none.
struct CachePeaks {
  double keys = 0;
  double values = 0;
};

CachePeaks cache_peaks(const Model& model, int64_t layer);

}  // namespace tenon::models
