// AWQ's GEMM layout. Its scaling of activations is already part of the neighbouring weights.
#include "quantized/methods.hpp"
#include "quantized/module.hpp"

namespace tenon::models {

void read_awq(const Config& settings, const std::string& folder, Weights& weights) {
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    read_choice(settings, key, {"gemm"});
  }
  read_choice(settings, "pack_dtype", {"int32"});
  refuse_if_used(settings, {"rotation", "adapter"});
  if (settings["backend"] == "llm-awq") {
    settings.refuse("backend", ": the layout of \"llm-awq\" is not supported; that of gemm is");
  }
  if (settings.size_or("bits", 4) != 4) {
    settings.refuse("bits", " must be 4 in AWQ");
  }
  const int64_t group = read_group_size(settings, 128);
  read_modules(weights, folder, [&](Module& module) {
    constexpr Packing kPacking{
        .bits = 4, .spans_rows = true, .transposed = true, .interleaved = true};
    QuantizedMatrix matrix;
    matrix.key = "awq";
    const auto [inputs, words] = module.sizes("qweight");
    matrix.rows = 8 * words;
    matrix.columns = inputs;
    matrix.group = group > 0 ? group : inputs;
    matrix.codes = module.take_words("qweight", kPacking, matrix.rows, inputs);
    matrix.scales = module.take_scales("scales", {matrix.groups(), matrix.rows}, true);
    matrix.zero_points = module.take_words("qzeros", kPacking, matrix.rows, matrix.groups());
    return matrix;
  });
}

}  // namespace tenon::models
