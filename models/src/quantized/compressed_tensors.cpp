// compressed-tensors, which llm-compressor writes.
#include <algorithm>
#include <cmath>

#include "quantized/methods.hpp"
#include "quantized/module.hpp"
#include "quantized/targets.hpp"

namespace tenon::models {
namespace {

/// What one of `config_groups` says of its weights.
struct WeightSettings {
  bool floats = false;
  int bits = 8;
  bool symmetric = true;
  int64_t rows_per_scale = 0;  // 0 for all
  int64_t group = 0;           // 0 for a whole row
  bool has_global_scale = false;
  bool reorders = false;
};

/// Each layout shows in its tensors, so the name only has to be a known one.
std::string read_format(const Config& settings) {
  return read_choice(
      settings, "format",
      {"dense", "float-quantized", "int-quantized", "mixed-precision", "mxfp4-pack-quantized",
       "mxfp8-quantized", "naive-quantized", "nvfp4-pack-quantized", "pack-quantized"});
}

void read_strategy(const Config& weights, WeightSettings& read) {
  std::string strategy =
      read_choice(weights, "strategy", {"block", "channel", "group", "tensor", "tensor_group"});
  if (strategy.empty() && weights.is_set("group_size")) {
    strategy = weights["group_size"] == -1 ? "channel" : "group";
  }
  read.has_global_scale = strategy == "tensor_group";
  if (strategy == "block") {
    std::tie(read.rows_per_scale, read.group) = read_block_size(weights, "block_structure");
  } else if (strategy == "channel") {
    read.rows_per_scale = 1;
  } else if (strategy.ends_with("group")) {
    read.rows_per_scale = 1;
    read.group = weights.size("group_size");
  }
}

WeightSettings read_weight_settings(const Config& weights) {
  WeightSettings read;
  read.floats = read_choice(weights, "type", {"float", "int"}) == "float";
  const int64_t bits = weights.size_or("num_bits", 8);
  if (read.floats ? bits != 4 && bits != 8 : bits > 8) {
    weights.refuse("num_bits", " is ", bits, ": floats may have 4 or 8, and integers up to 8");
  }
  read.bits = static_cast<int>(bits);
  read.symmetric = weights.get_or("symmetric", true);
  if (read.floats && !read.symmetric) {
    weights.refuse("symmetric", " is false, which is supported only for integers");
  }
  refuse_if_used(weights, {"dynamic", "sub_block_structure", "scale_block_structure"});
  read_strategy(weights, read);
  const Json& order = weights["actorder"];
  read.reorders = order == true || order == "group" || order == "dynamic";
  return read;
}

void take_codes(const WeightSettings& settings, Module& module, QuantizedMatrix& matrix) {
  if (settings.floats && settings.bits == 8) {
    module.take_fp8("weight", matrix);
  } else if (settings.floats) {
    const auto [rows, bytes] = module.sizes("weight_packed");
    matrix.rows = rows;
    matrix.columns = 2 * bytes;
    matrix.float_type = TENON_TYPE_F4_E2M1;
    matrix.codes = {module.take("weight_packed", {"U8"}, {rows, bytes}), {.bits = 4}, 2 * bytes};
  } else if (module.has("weight")) {
    std::tie(matrix.rows, matrix.columns) = module.sizes("weight");
    matrix.codes = {
        module.take("weight", {"I8"}, {matrix.rows, matrix.columns}), {}, matrix.columns};
  } else {
    const Shape shape = module.take_integers("weight_shape", 2);
    if (std::ranges::min(shape) < 1 || std::ranges::max(shape) > kLargestSize) {
      module.refuse("weight_shape", " holds the impossible shape ", describe(shape));
    }
    matrix.rows = shape[0];
    matrix.columns = shape[1];
    matrix.codes = module.take_words("weight_packed", {.bits = settings.bits}, shape[0], shape[1]);
  }
}

/// Older releases also saved the zero points of symmetric weights, and packed none.
void take_zero_points(const WeightSettings& settings, Module& module, QuantizedMatrix& matrix) {
  constexpr const char* kPart = "weight_zero_point";
  if (settings.symmetric && !module.has(kPart)) {
    return;
  }
  const Shape shape{matrix.bands(), matrix.groups()};
  if (settings.floats) {
    const Weight zeros = module.take(kPart, {"F8_E4M3", "I8", "U8", "F16", "BF16", "F32"}, shape);
    if (zeros.bytes.find_first_not_of('\0') != std::string_view::npos) {
      module.refuse(kPart, " is not all zeros, and the weights are symmetric floats");
    }
  } else if (module.peek(kPart).type_name == "I32" && !matrix.codes.has_signed_bytes()) {
    matrix.zero_points =
        module.take_words(kPart, {.bits = settings.bits, .spans_rows = true}, shape[0], shape[1]);
  } else {
    matrix.zero_points = PackedCodes(module.take(kPart, {"I8"}, shape), {}, shape[1]);
    if (!matrix.has_valid_zero_points()) {
      module.refuse(kPart, " has a value that does not fit in ", settings.bits, " bits");
    }
  }
}

QuantizedMatrix read_module(const WeightSettings& settings, Module& module) {
  QuantizedMatrix matrix;
  matrix.key = "compressed-tensors";
  take_codes(settings, module, matrix);
  matrix.rows_per_scale = settings.rows_per_scale > 0 ? settings.rows_per_scale : matrix.rows;
  matrix.group = settings.group > 0 ? settings.group : matrix.columns;
  if (matrix.float_type == TENON_TYPE_F4_E2M1 && matrix.group % 2 != 0) {
    module.refuse("weight_packed", " has groups of ", matrix.group, ", which are not whole bytes");
  }
  matrix.scales = module.take_scales("weight_scale", {matrix.bands(), matrix.groups()});
  take_zero_points(settings, module, matrix);
  if (settings.has_global_scale || module.has("weight_global_scale")) {
    matrix.factor = 1 / module.take_scales("weight_global_scale", {1, 1}).at(0, 0);
    if (!std::isfinite(matrix.factor)) {
      module.refuse("weight_global_scale", " is too near 0 to divide the scales by");
    }
  }
  if (settings.reorders || module.has("weight_g_idx")) {
    const std::vector<int64_t> numbers = module.take_integers("weight_g_idx", matrix.columns);
    // The package starts with -1, and leaves it where it finds no order.
    if (std::ranges::count(numbers, -1) < matrix.columns) {
      module.set_order("weight_g_idx", numbers, matrix);
    }
  }
  return matrix;
}

}  // namespace

void read_compressed_tensors(const Config& settings, const std::string& folder, Weights& weights) {
  refuse_if_used(settings, {"transform_config", "moe_sparsity_config"});
  read_choice(settings.inner("sparsity_config"), "format", {"dense"});
  const std::string format = read_format(settings);
  Targets ignored;
  ignored.add(settings, "ignore", 0);
  Targets targets;
  std::vector<std::optional<WeightSettings>> all;
  const Config groups = settings.inner("config_groups");
  for (const auto& entry : settings["config_groups"].items()) {
    const Config group = groups.inner(entry.key().c_str());
    const std::string own_format = read_format(group);
    targets.add(group, "targets", all.size());
    all.emplace_back();
    if (!group.is_set("weights")) {
      continue;
    }
    if (own_format == "dense" || (own_format.empty() && format == "dense")) {
      (own_format.empty() ? settings : group)
          .refuse("format", " is dense, so the weights are not yet quantized: compress them");
    }
    all.back() = read_weight_settings(group.inner("weights"));
  }
  read_modules(weights, folder, [&](Module& module) {
    const std::string name = module.name();
    const char* class_name = name.ends_with("embed_tokens") ? "Embedding" : "Linear";
    if (ignored.find(name, class_name)) {
      settings.refuse("ignore", " covers ", name, ", whose tensors are quantized");
    }
    const std::optional<size_t> number = targets.find(name, class_name);
    const std::optional<WeightSettings> own = number ? all[*number] : std::nullopt;
    if (!own) {
      settings.refuse("config_groups", " has no weights for ", name,
                      ", whose tensors are quantized");
    }
    return read_module(*own, module);
  });
}

}  // namespace tenon::models
