#include "quantized/products.hpp"

#include <algorithm>

#include "error.hpp"
#include "quantized/repacking.hpp"

namespace tenon::models {
namespace {

/// The order of each matrix's columns, one after the other. It is empty if all are sorted.
std::vector<int32_t> orders_of(const std::vector<Weight>& matrices) {
  std::vector<int32_t> all;
  if (std::ranges::all_of(matrices, [](const Weight& w) { return w.quantized->order.empty(); })) {
    return all;
  }
  for (const Weight& each : matrices) {
    const QuantizedMatrix& matrix = *each.quantized;
    for (int32_t column = 0; column < matrix.columns; ++column) {
      all.push_back(matrix.order.empty() ? column : matrix.order[column]);
    }
  }
  return all;
}

}  // namespace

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

Value MatrixValues::of_experts(const Value& x, const Value& chosen) const {
  const int64_t inputs = x.shape().back().factor;
  Value sorted = x;
  if (order) {
    const Value starts = iota(Graph::of(x), reshape(x, {-1, inputs}).shape()[0]) * inputs;
    const Value places = gather(order, chosen) + reshape(starts, {x.shape()[0], x.shape()[1], 1});
    sorted = gather(reshape(x, {-1}), places);
  }
  Value y = indexed_matmul(sorted, weights, chosen);
  y = factors ? y * gather(factors, chosen) : y;
  if (!offsets) {
    return y;
  }
  const int64_t blocks = offsets.shape().back().factor;
  const Dims shape = sorted.shape();
  const Value by_block = reshape(sorted, {shape[0], shape[1], blocks, inputs / blocks});
  return y + indexed_matmul(sum(by_block, 3), offsets, chosen);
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
  const std::string whole_key = weight.key();
  const auto key = [&](std::string_view part) {
    return whole_key.empty() ? "" : text("tenon:", part, " of ", whole_key);
  };
  const std::shared_ptr<const Repacked> repacked =
      weight.parts ? repack_together(*weight.parts) : repack(weight.quantized);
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
    Shape shape = weight.shape;
    shape.back() = matrix.columns / repacked->scheme.block;
    values.offsets =
        graph.constant(name + ".offsets",
                       {.shape = shape, .data = offsets, .owner = repacked, .key = key("offsets")});
  }
  if (!repacked->factors.empty()) {
    values.factors =
        graph.constant(name + ".factors", {std::ssize(repacked->factors), 1}, repacked->factors);
  }
  if (weight.parts) {
    if (std::vector<int32_t> orders = orders_of(*weight.parts); !orders.empty()) {
      values.order = graph.constant(name + ".order", {std::ssize(*weight.parts), matrix.columns},
                                    std::move(orders), key("order"));
    }
  } else if (!matrix.order.empty()) {
    Value& shared = orders_[matrix.order];
    if (!shared) {
      shared = graph.constant(name + ".order", {matrix.columns}, matrix.order, key("order"));
    }
    values.order = shared;
  }
  return values;
}

}  // namespace tenon::models
