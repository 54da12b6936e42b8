// GPTQ, as AutoGPTQ and GPTQModel write it.
#include <algorithm>

#include "quantized/methods.hpp"
#include "quantized/module.hpp"

namespace tenon::models {
namespace {

struct GptqSettings {
  int64_t bits;
  int64_t group;  // 0 for a whole row
  bool first_format;
  bool reorders;
  /// Modules have bits and groups of their own, which their tensors show.
  bool varies;
};

bool is_supported(int64_t bits) { return bits == 2 || bits == 3 || bits == 4 || bits == 8; }

bool has_first_format(const Config& settings) {
  const std::string format = read_choice(settings, "format", {"gptq", "gptq_v2"});
  const std::string older = read_choice(settings, "checkpoint_format", {"gptq", "gptq_v2"});
  if (!format.empty() && !older.empty() && format != older) {
    settings.refuse("format", " is ", format, ", and checkpoint_format is ", older,
                    ": remove the wrong one");
  }
  return format != "gptq_v2" && older != "gptq_v2";
}

QuantizedMatrix read_module(const GptqSettings& settings, Module& module) {
  QuantizedMatrix matrix;
  matrix.key = settings.first_format ? "gptq" : "gptq_v2";
  const auto [words, outputs] = module.sizes("qweight");
  const int64_t bits =
      settings.varies ? module.sizes("qzeros").second * 32 / outputs : settings.bits;
  if (!is_supported(bits) || words * 32 % bits != 0) {
    module.refuse("qweight", " does not hold whole rows of 2, 3, 4 or 8 bits: it would have ",
                  bits);
  }
  matrix.rows = outputs;
  matrix.columns = words * 32 / bits;
  matrix.codes = module.take_words("qweight", {.bits = static_cast<int>(bits), .transposed = true},
                                   matrix.rows, matrix.columns);
  const std::vector<int64_t> numbers = settings.reorders || module.has("g_idx")
                                           ? module.take_integers("g_idx", matrix.columns)
                                           : std::vector<int64_t>();
  if (!settings.varies) {
    matrix.group = settings.group > 0 ? settings.group : matrix.columns;
  } else if (!numbers.empty()) {
    matrix.group = std::max<int64_t>(std::ranges::count(numbers, 0), 1);
  } else {
    matrix.group = std::max<int64_t>(matrix.columns / module.sizes("scales").first, 1);
  }
  matrix.scales = module.take_scales("scales", {matrix.groups(), matrix.rows}, true);
  module.set_order("g_idx", numbers, matrix);
  // The zero points count even if `sym` is set, as they do in both packages.
  const Packing packing{.bits = static_cast<int>(bits),
                        .spans_rows = true,
                        .transposed = true,
                        .less_one = settings.first_format};
  matrix.zero_points = module.take_words("qzeros", packing, matrix.rows, matrix.groups());
  return matrix;
}

}  // namespace

void read_gptq(const Config& settings, const std::string& folder, Weights& weights) {
  read_choice(settings, "pack_dtype", {"int32"});
  refuse_if_used(settings, {"is_marlin_format", "rotation", "adapter"});
  const GptqSettings read{.bits = settings.size("bits"),
                          .group = read_group_size(settings, 128),
                          .first_format = has_first_format(settings),
                          .reorders = settings.get_or("desc_act", false),
                          .varies = !settings["dynamic"].empty()};
  if (!is_supported(read.bits)) {
    settings.refuse("bits", " is ", read.bits, ", and must be 2, 3, 4 or 8");
  }
  read_modules(weights, folder, [&](Module& module) { return read_module(read, module); });
}

}  // namespace tenon::models
