// A folder's quantized matrices as constants of a graph, and products with them.
#pragma once

#include "files/weights.hpp"
#include "tenon/tenon.hpp"

namespace tenon::models {

/// A matrix of [outputs, inputs], or one for each expert. Only some quantized ones have more than
/// `weights`.
struct MatrixValues {
  Value weights;
  /// The input that each of the weights' columns belongs to.
  Value order{};
  /// [outputs, blocks]: what each weight of a block lacks.
  Value offsets{};
  /// [experts, 1]: what each expert's weights are multiplied by.
  Value factors{};
  uint64_t bytes = 0;

  Value linear(const Value& x, const Value& bias) const;
  /// As indexed_matmul.
  Value of_experts(const Value& x, const Value& chosen) const;
  Value rows(const Value& indices) const;
};

class QuantizedConstants {
 public:
  /// It repacks the weight. The graph owns the result, so that a model holds no copy.
  MatrixValues add(const Graph& graph, const std::string& name, const Weight& weight);

 private:
  /// Matrices that read one input mostly have one order, and then share its gather.
  std::map<std::vector<int32_t>, Value> orders_;
};

}  // namespace tenon::models
