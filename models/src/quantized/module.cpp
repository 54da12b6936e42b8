#include "quantized/module.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>

#include "files/limits.hpp"

namespace tenon::models {
namespace {

/// The parts that only a quantized module has.
constexpr auto kMarks = std::to_array<std::string_view>(
    {"qweight", "qzeros", "scales", "g_idx", "weight_packed", "weight_scale", "weight_scale_inv",
     "weight_zero_point", "weight_global_scale"});

/// How other runtimes round activations and the cache. Tenon does not round them to 8 bits.
constexpr auto kActivationParts = std::to_array<std::string_view>(
    {"input_scale", "input_zero_point", "input_global_scale", "input_scale_ub", "activation_scale",
     "output_scale", "output_zero_point", "q_scale", "k_scale", "v_scale", "kv_scale", "prob_scale",
     "q_zero_point", "k_zero_point", "v_zero_point"});

std::string_view part_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

int64_t element_bytes(std::string_view type) {
  if (type == "I64") {
    return 8;
  }
  if (type == "I32" || type == "F32") {
    return 4;
  }
  return type == "F16" || type == "BF16" ? 2 : 1;
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

const Weight& Module::peek(std::string_view part) const {
  const auto found = weights_.find(text(prefix_, part));
  if (found == weights_.end()) {
    refuse(part, " is missing, and quantization_config calls for it");
  }
  return found->second;
}

std::pair<int64_t, int64_t> Module::sizes(std::string_view part) const {
  const Shape& shape = peek(part).shape;
  if (shape.size() != 2 || std::ranges::min(shape) < 1 || std::ranges::max(shape) > kLargestSize) {
    refuse(part, " is ", describe(shape), ", and must be a matrix");
  }
  return {shape[0], shape[1]};
}

Weight Module::take(std::string_view part, const std::vector<std::string_view>& types,
                    const Shape& shape) {
  Weight tensor = peek(part);
  if (std::ranges::count(types, tensor.type_name) == 0) {
    std::string listed;
    for (const std::string_view type : types) {
      listed += text(listed.empty() ? "" : " or ", type);
    }
    refuse(part, " has the type ", tensor.type_name, ", and quantization_config calls for ",
           listed);
  }
  if (squeezed(tensor.shape) != squeezed(shape)) {
    refuse(part, " is ", describe(tensor.shape),
           ", and quantization_config and the tensors beside it call for ", describe(shape));
  }
  const std::string full = text(prefix_, part);
  if (tensor.bytes.size() !=
      stored_bytes(shape, 1, element_bytes(tensor.type_name), folder_, full)) {
    models::refuse(folder_, "the offsets of the tensor ", full, " do not fit its shape");
  }
  tensor.shape = shape;
  keys_.push_back(tensor.key());
  bytes_ += tensor.bytes.size();
  weights_.erase(full);
  return tensor;
}

PackedCodes Module::take_words(std::string_view part, const Packing& packing, int64_t rows,
                               int64_t columns) {
  return {take(part, {"I32"}, PackedCodes::shape_of(packing, rows, columns)), packing, columns};
}

std::vector<int64_t> Module::take_integers(std::string_view part, int64_t count) {
  const Weight tensor = take(part, {"I32", "I64"}, {count});
  std::vector<int64_t> integers(count);
  if (tensor.type_name == "I64") {
    std::memcpy(integers.data(), tensor.bytes.data(), tensor.bytes.size());
  } else {
    std::vector<int32_t> narrow(count);
    std::memcpy(narrow.data(), tensor.bytes.data(), tensor.bytes.size());
    std::ranges::copy(narrow, integers.begin());
  }
  return integers;
}

Scales Module::take_scales(std::string_view part, const Shape& shape, bool transposed) {
  Scales scales{take(part, {"F32", "F16", "BF16", "F8_E4M3", "F8_E8M0", "U8"}, shape), transposed};
  if (Weight& tensor = scales.tensor; tensor.type == TENON_TYPE_NONE) {
    tensor.type = tensor.type_name == "F8_E4M3" ? TENON_TYPE_F8_E4M3 : TENON_TYPE_E8M0;
  }
  if (!scales.are_finite()) {
    refuse(part, " has a scale that is infinite or NaN");
  }
  return scales;
}

void Module::take_fp8(std::string_view part, QuantizedMatrix& matrix) {
  std::tie(matrix.rows, matrix.columns) = sizes(part);
  Weight codes = take(part, {"F8_E4M3", "F8_E5M2"}, {matrix.rows, matrix.columns});
  matrix.float_type = codes.type_name == "F8_E4M3" ? TENON_TYPE_F8_E4M3 : TENON_TYPE_F8_E5M2;
  matrix.codes = {std::move(codes), {}, matrix.columns};
}

void Module::set_order(std::string_view part, const std::vector<int64_t>& numbers,
                       QuantizedMatrix& matrix) const {
  if (std::ssize(numbers) > kLargestSize) {
    refuse(part, " is too long");
  }
  std::vector<int32_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t column) { return numbers[column]; });
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    if (numbers[order[place]] != place / matrix.group) {
      refuse(part, " does not divide its ", matrix.columns, " inputs into groups of ",
             matrix.group);
    }
  }
  if (!std::ranges::is_sorted(order)) {
    matrix.order = std::move(order);
  }
}

void Module::finish(const std::string& name, const Shape& shape, QuantizedMatrix matrix) {
  if (std::ranges::none_of(keys_, &std::string::empty)) {
    matrix.key += text(" ", matrix.codes.bits(), " bits, ", matrix.rows, " by ", matrix.columns,
                       " in ", matrix.rows_per_scale, " by ", matrix.group);
    for (const std::string& key : keys_) {
      matrix.key += text(" (", key, ")");
    }
  } else {
    matrix.key.clear();
  }
  matrix.file_bytes = bytes_;
  Weight weight = matrix.codes.tensor();
  weight.type = TENON_TYPE_F32;
  weight.format = TENON_FORMAT_SCALED;
  weight.shape = shape;
  weight.quantized = std::make_shared<const QuantizedMatrix>(std::move(matrix));
  if (!weights_.emplace(name, std::move(weight)).second) {
    models::refuse(folder_, "the tensor ", name, " is there both quantized and not");
  }
}

void read_modules(Weights& weights, const std::string& folder,
                  const std::function<QuantizedMatrix(Module&)>& read) {
  std::erase_if(weights, [](const auto& each) {
    return std::ranges::count(kActivationParts, part_of(each.first)) > 0;
  });
  std::set<std::string> prefixes;
  for (const auto& [name, weight] : weights) {
    const std::string_view part = part_of(name);
    const bool marked =
        part == "weight" ? weight.type == TENON_TYPE_NONE : std::ranges::count(kMarks, part) > 0;
    if (marked && part.size() < name.size()) {
      prefixes.insert(name.substr(0, name.size() - part.size()));
    }
  }
  for (const std::string& prefix : prefixes) {
    Module module(weights, prefix, folder);
    QuantizedMatrix matrix = read(module);
    const Shape shape{matrix.rows, matrix.columns};
    module.finish(prefix + "weight", shape, std::move(matrix));
    for (auto each = weights.lower_bound(prefix);
         each != weights.end() && each->first.starts_with(prefix); ++each) {
      if (const std::string part = each->first.substr(prefix.size());
          part != "weight" && part != "bias") {
        module.refuse(part, " has no use under this quantization_config");
      }
    }
  }
}

}  // namespace tenon::models
