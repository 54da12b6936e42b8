// How the windows of a CONVOLUTION or a POOL lie on its input.
#pragma once

#include "tenon/sdk/request.hpp"

namespace tenon::sdk {

constexpr int kMostSpatialAxes = 3;

/// Along one spatial axis.
struct Sweep {
  static constexpr int64_t kLimit = int64_t{1} << 24;

  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  /// The elements from a window's first tap to its last.
  int64_t reach() const { return (taps - 1) * dilation + 1; }
  bool valid() const {
    return std::min({taps, stride, dilation}) > 0 && padding >= -kLimit &&
           std::max({taps, stride, dilation, padding}) <= kLimit;
  }
};

using Attributes = decltype(Node::attributes);

struct Window {
  std::vector<Sweep> sweeps;

  /// For an input of this rank.
  static Window of(const Attributes& attributes, int rank) {
    Window window;
    for (int axis = 0; axis < rank - 2; ++axis) {
      const auto at = [&](TenonAttributeKey first) {
        const auto found = attributes.find(first + axis);
        return found != attributes.end() ? found->second.integer : 0;
      };
      window.sweeps.push_back({at(TENON_ATTRIBUTE_TAPS), at(TENON_ATTRIBUTE_STRIDE),
                               at(TENON_ATTRIBUTE_DILATION_OF_AXIS), at(TENON_ATTRIBUTE_PADDING)});
    }
    return window;
  }
  static Window of(const Request& request, const Node& node) {
    return of(node.attributes, request.values[node.inputs[0]].rank());
  }

  Attributes attributes() const {
    Attributes all;
    for (uint32_t axis = 0; axis < sweeps.size(); ++axis) {
      all[TENON_ATTRIBUTE_TAPS + axis] = {sweeps[axis].taps};
      all[TENON_ATTRIBUTE_STRIDE + axis] = {sweeps[axis].stride};
      all[TENON_ATTRIBUTE_DILATION_OF_AXIS + axis] = {sweeps[axis].dilation};
      all[TENON_ATTRIBUTE_PADDING + axis] = {sweeps[axis].padding};
    }
    return all;
  }

  /// Of a whole window. It saturates above Sweep::kLimit.
  int64_t taps() const {
    int64_t count = 1;
    for (const Sweep& sweep : sweeps) {
      count = std::min(count * sweep.taps, Sweep::kLimit + 1);
    }
    return count;
  }
};

constexpr bool has_window(TenonOp op) { return op == TENON_OP_CONVOLUTION || op == TENON_OP_POOL; }

/// Whether each channel of the result reads only the same channel of the input.
inline bool is_depthwise(const Request& request, const Node& node) {
  if (node.op == TENON_OP_POOL) {
    return true;
  }
  const Value& weights = request.values[node.inputs[1]];
  return weights.size(1) == Dim(1) && weights.size(3) == Dim(1);
}

}  // namespace tenon::sdk
