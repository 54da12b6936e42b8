// How the windows of a node lie on its input, by the attributes that convolutions and pools share.
#pragma once

#include "onnx/call.hpp"

namespace tenon::models::onnx {

/// Along one spatial axis.
struct Sweep {
  Dim input;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  Dim output = 0;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
};

class Sweeps : public std::vector<Sweep> {
 public:
  Sweeps(const Call& c, const Dims& input, const Dims& kernel, bool transposed = false);

  WindowOptions options() const;
  Dims kernel() const;
  Dims outputs() const;
  /// i64[windows..., taps...]: the pixel of each tap, counted row by row, or -1 in the padding.
  Term pixels(Builder& builder) const;
};

inline Dims spatial_sizes(const Term& x) {
  require(x.rank() > 2, "it needs a spatial axis");
  return x.sizes(2, x.rank());
}

}  // namespace tenon::models::onnx
