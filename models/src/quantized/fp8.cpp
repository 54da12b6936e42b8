// FP8 with a scale for the tensor, for each row or for each block, as transformers and vLLM read
// it.
#include "quantized/methods.hpp"
#include "quantized/module.hpp"

namespace tenon::models {
namespace {

using BlockSize = std::pair<int64_t, int64_t>;

/// For settings that give none.
BlockSize block_size_by_shape(const Shape& scales, const QuantizedMatrix& matrix) {
  if (scales.empty() || scales == Shape{1} || scales == Shape{1, 1}) {
    return {matrix.rows, matrix.columns};
  }
  const bool by_row = scales.size() == 1 || scales == Shape{matrix.rows, 1};
  return by_row ? BlockSize{1, matrix.columns} : BlockSize{128, 128};
}

}  // namespace

void read_fp8(const Config& settings, const std::string& folder, Weights& weights) {
  // With this setting, GPTQModel divides by weight_scale_inv. All others multiply by it.
  refuse_if_used(settings, {"weight_scale_semantics", "rotation", "adapter"});
  const std::optional<BlockSize> given =
      settings.is_set("weight_block_size")
          ? std::optional(read_block_size(settings, "weight_block_size"))
          : std::nullopt;
  read_modules(weights, folder, [&](Module& module) {
    QuantizedMatrix matrix;
    matrix.key = "fp8";
    module.take_fp8("weight", matrix);
    const bool inverse = module.has("weight_scale_inv") || (given && !module.has("weight_scale"));
    const char* part = inverse ? "weight_scale_inv" : "weight_scale";
    std::tie(matrix.rows_per_scale, matrix.group) =
        given ? *given : block_size_by_shape(module.peek(part).shape, matrix);
    matrix.scales = module.take_scales(part, {matrix.bands(), matrix.groups()});
    return matrix;
  });
}

}  // namespace tenon::models
