#include "quantized/products.hpp"

#include "error.hpp"
#include "quantized/repacking.hpp"

namespace tenon::models {

Value MatrixValues::linear(const Value& x, const Value& bias) const {
  const Value sorted = order ? gather(x, order, 1) : x;
  const Value y = tenon::linear(sorted, weights, bias);
  if (!offsets) {
    return y;
  }
  const int64_t blocks = offsets.shape().back().factor;
  const Value by_block = reshape(sorted, {-1, blocks, x.shape().back().factor / blocks});
  return y + tenon::linear(reshape(sum(by_block, 2), {-1, blocks}), offsets);
}

Value MatrixValues::rows(const Value& indices) const {
  const Value found = gather(weights, indices, 0, TENON_TYPE_F32);
  if (!offsets) {
    return found;
  }
  const int64_t blocks = offsets.shape().back().factor;
  const int64_t length = weights.shape().back().factor;
  const Value lacking = reshape(gather(offsets, indices), {-1, blocks, 1});
  return reshape(reshape(found, {-1, blocks, length / blocks}) + lacking, {-1, length});
}

MatrixValues QuantizedConstants::add(const Graph& graph, const std::string& name,
                                     const Weight& weight) {
  const QuantizedMatrix& matrix = *weight.quantized;
  const auto key = [&](std::string_view part) {
    return matrix.key.empty() ? "" : text("tenon:", part, " of ", matrix.key);
  };
  const std::shared_ptr<const Repacked> repacked = repack(weight.quantized);
  const bool two_levels = repacked->scheme.tensor_scale_type != TENON_TYPE_NONE;
  MatrixValues values{
      graph.constant(name, {.shape = weight.shape,
                            .data = repacked->codes,
                            .owner = repacked,
                            .scheme = &repacked->scheme,
                            .scales = repacked->scales,
                            .tensor_scale = two_levels ? &repacked->tensor_scale : nullptr,
                            .key = key("weights")})};
  const auto offsets = std::as_bytes(std::span(repacked->offsets));
  values.bytes = repacked->codes.size() + repacked->scales.size() + offsets.size();
  if (!offsets.empty()) {
    values.offsets = graph.constant(
        name + ".offsets", {.shape = {matrix.rows, std::ssize(repacked->offsets) / matrix.rows},
                            .data = offsets,
                            .owner = repacked,
                            .key = key("offsets")});
  }
  if (!matrix.order.empty()) {
    Value& shared = orders_[matrix.order];
    if (!shared) {
      shared = graph.constant(name + ".order", {matrix.columns}, matrix.order, key("order"));
    }
    values.order = shared;
  }
  return values;
}

}  // namespace tenon::models
