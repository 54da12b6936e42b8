// MXFP4 as transformers stores it: a tensor NAME becomes NAME_blocks, of [..., blocks, 16] bytes,
// and NAME_scales, with an exponent for each block.
#include "quantized/methods.hpp"
#include "quantized/module.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kBlock = 32;
constexpr std::string_view kSuffix = "_blocks";

void read_tensor(const std::string& name, const std::string& folder, Weights& weights) {
  Module module(weights, name + "_", folder);
  const Shape stored = module.peek("blocks").shape;
  if (stored.size() < 3 || stored.back() != kBlock / 2 || std::ranges::min(stored) < 1) {
    module.refuse("blocks", " is ", describe(stored), ", and must be rows of blocks of 16 bytes");
  }
  Weight codes = module.take("blocks", {"U8"}, stored);
  Shape shape(stored.begin(), stored.end() - 1);
  QuantizedMatrix matrix;
  matrix.key = "mxfp4";
  matrix.float_type = TENON_TYPE_F4_E2M1;
  matrix.group = kBlock;
  matrix.columns = shape.back() * kBlock;
  matrix.rows = 2 * std::ssize(codes.bytes) / matrix.columns;
  matrix.codes = {std::move(codes), {.bits = 4}, matrix.columns};
  matrix.scales = module.take_scales("scales", shape);
  shape.back() = matrix.columns;
  module.finish(name, shape, std::move(matrix));
}

}  // namespace

void read_mxfp4(const Config& /*settings*/, const std::string& folder, Weights& weights) {
  std::vector<std::string> names;
  for (const auto& [name, weight] : weights) {
    if (name.ends_with(kSuffix)) {
      names.push_back(name.substr(0, name.size() - kSuffix.size()));
    }
  }
  for (const std::string& name : names) {
    read_tensor(name, folder, weights);
  }
  read_modules(weights, folder, [](Module& module) -> QuantizedMatrix {
    module.refuse("weight", " is quantized, and not into weight_blocks as mxfp4 calls for");
  });
}

}  // namespace tenon::models
