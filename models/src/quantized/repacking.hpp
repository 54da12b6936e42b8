// A folder's quantized matrix in one of the schemes that plugins read fast. No value is rounded.
#pragma once

#include "quantized/matrix.hpp"
#include "tenon/quantization.hpp"

namespace tenon::models {

/// Its columns stand in the matrix's `order`.
struct Repacked {
  Scheme scheme{};
  /// Each lies in the file if it has the scheme's layout there, and else in a vector below.
  std::span<const std::byte> codes;
  std::span<const std::byte> scales;
  float tensor_scale = 1;
  /// For several matrices, the tensor scale of each. It is empty if the scheme has none.
  std::vector<float> factors;
  /// What to add to each value of a block, if no scheme holds the codes less their zero points.
  std::vector<float> offsets;

  std::vector<uint8_t> own_codes;
  std::vector<uint8_t> own_scales;
  std::shared_ptr<const QuantizedMatrix> source;  // of `codes` and `scales`
};

std::shared_ptr<const Repacked> repack(std::shared_ptr<const QuantizedMatrix> matrix);
/// The rows of several matrices of one size and method, one after the other. The tensor scale is 1.
std::shared_ptr<const Repacked> repack_together(std::span<const Weight> matrices);

}  // namespace tenon::models
