#include "layers/decoder.hpp"

#include <algorithm>

#include "error.hpp"
#include "files/magnitudes.hpp"
#include "files/stacks.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {
namespace {

double element_count(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) {
    count *= static_cast<double>(size);
  }
  return count;
}

}  // namespace

Value activate(const Value& x, Activation activation) {
  switch (activation) {
    case Activation::Gelu:
      return gelu(x);
    case Activation::GeluTanh:
      return gelu_tanh(x);
    case Activation::Relu:
      return maximum(x, 0);
    case Activation::ReluSquared: {
      const Value positive = maximum(x, 0);
      return positive * positive;
    }
    case Activation::Sigmoid:
      return sigmoid(x);
    default:
      return silu(x);
  }
}

Value split_heads(const Value& x, int64_t size) {
  return reshape(x, {-1, x.shape().back().factor / size, size});
}

Value join_heads(const Value& x) {
  const Dims shape = x.shape();
  return reshape(x, {-1, shape[shape.size() - 2].factor * shape.back().factor});
}

Decoder::Decoder(const Model& described, CacheSettings cache)
    : model(described), inputs(graph, cache), caches(graph, inputs, std::move(cache)) {}

CacheLayout Decoder::layout_of(const Model& model, CacheSettings cache) {
  Decoder decoder(model, std::move(cache));
  decoder.only_checks_ = true;
  model.family.logits(decoder);
  return decoder.caches.layout();
}

void Decoder::check(const Model& model) {
  CacheSettings cache;
  cache.types.assign(model.layers.size(), TENON_TYPE_F32);
  Decoder decoder(model, std::move(cache));
  decoder.only_checks_ = true;
  model.family.logits(decoder);
  for (const auto& [name, weight] : model.weights) {
    const bool of_layer = name.find_first_of("0123456789") != std::string::npos;
    // Some checkpoints keep tables that follow from the settings.
    const bool derived = name.ends_with(".inv_freq") || name.ends_with(".attn.bias") ||
                         name.ends_with(".masked_bias");
    // It would serve to quantize activations, which stay in 16 bits here.
    const bool spare =
        derived || name.ends_with(".input_scale") || model.spare_tensors.contains(name);
    if ((of_layer || name.ends_with(".scale")) && !spare && !decoder.loaded_.contains(name)) {
      refuse(model.path, "a ", model.architecture, " model of ", model.layers.size(),
             " layers has no use for its tensor ", name);
    }
  }
}

bool Decoder::has(std::string_view name) const { return model.find(name, layer) != nullptr; }

const Weight& Decoder::stored(std::string_view name) const {
  const Weight* found = model.find(name, layer);
  if (found == nullptr) {
    refuse(model.path, "the tensor ", model.name_in_files(name, layer), " is missing");
  }
  if (found->type == TENON_TYPE_NONE) {
    refuse(model.path, "the tensor ", model.name_in_files(name, layer), " has the type ",
           found->type_name, ", which is not supported: use F32, F16 or BF16");
  }
  return *found;
}

const Weight& Decoder::stored(std::string_view name, const Shape& shape) const {
  const Weight& found = stored(name);
  if (found.shape != shape) {
    refuse(model.path, "the tensor ", model.name_in_files(name, layer), " is ",
           describe(found.shape), ", and the model's settings call for ", describe(shape));
  }
  return found;
}

MatrixValues Decoder::values_of(const std::string& name, const Weight& tensor) {
  if (only_checks_ && (tensor.quantized || tensor.parts)) {
    return {graph.input(name, TENON_TYPE_F32, {tensor.shape.begin(), tensor.shape.end()})};
  }
  if (tensor.quantized) {
    return quantized_.add(graph, name, tensor);
  }
  const Weight whole = tensor.parts ? with_parts_copied(tensor) : tensor;
  TenonScheme scheme{};
  scheme.size = sizeof scheme;
  scheme.format = whole.format;
  if (whole.type == TENON_TYPE_F8_E4M3) {
    scheme.format = TENON_FORMAT_SCALED;
    scheme.value_type = whole.type;
  }
  const bool plain = scheme.format == 0;
  return {.weights = graph.constant(name, {.type = plain ? whole.type : TenonType{TENON_TYPE_F32},
                                           .shape = whole.shape,
                                           .data = std::as_bytes(std::span(whole.bytes)),
                                           .owner = whole.owner,
                                           .scheme = plain ? nullptr : &scheme,
                                           .key = whole.key()}),
          .bytes = whole.bytes.size()};
}

const MatrixValues& Decoder::load(std::string_view name, const Shape& shape, int64_t entries_read) {
  const Weight& tensor = stored(name, shape);
  const std::string full = model.name_in_files(name, layer);
  Loaded& loaded = loaded_[full];
  if (!loaded.values.weights) {
    loaded.values = values_of(full, tensor);
  }
  const uint64_t bytes = loaded.values.bytes;
  loaded.step_bytes =
      std::max(loaded.step_bytes, entries_read == 0 ? bytes : bytes / shape[0] * entries_read);
  return loaded.values;
}

Value Decoder::weight(std::string_view name, const Shape& shape) {
  const MatrixValues& values = load(name, shape);
  if (values.order || values.offsets) {
    refuse(model.path, "the tensor ", model.name_in_files(name, layer),
           " is quantized in a way that is supported only for linear layers");
  }
  return values.weights;
}

Value Decoder::floats(std::string_view name, const Shape& shape,
                      const std::function<double(double)>& change) {
  const Weight& tensor = element_count(stored(name).shape) == element_count(shape)
                             ? stored(name)
                             : stored(name, shape);
  const std::string full = model.name_in_files(name, layer);
  if (tensor.format != 0 || tensor.type == TENON_TYPE_F8_E4M3) {
    refuse(model.path, "the tensor ", full, " is quantized, and must be F32, F16 or BF16");
  }
  std::vector<float> values = floats_of(tensor);
  if (change) {
    std::ranges::transform(values, values.begin(),
                           [&](float each) { return static_cast<float>(change(each)); });
  }
  loaded_[full].step_bytes = tensor.bytes.size();
  return graph.constant(full, shape, std::move(values));
}

Value Decoder::look_up(std::string_view name, const Shape& shape, const Value& indices) {
  const MatrixValues& table = load(name, shape, 1);
  if (const auto& quantized = stored(name).quantized;
      (quantized && !quantized->order.empty()) || table.order || table.factors) {
    refuse(model.path, "the table ", model.name_in_files(name, layer),
           " is quantized in activation order, which is supported only for linear layers");
  }
  return table.rows(indices);
}

Value Decoder::embed() {
  return look_up("token_embd.weight", {model.vocabulary, model.width}, inputs.tokens);
}

Value Decoder::project(const Value& x, const MatrixValues& matrix, std::string_view name,
                       int64_t outputs) {
  const std::string bias_name = text(name, ".bias");
  const Value bias = has(bias_name) ? weight(bias_name, {outputs}) : Value();
  // GGUF keeps the scale of a whole matrix of NVFP4 or FP8 beside it.
  if (const std::string scale = text(name, ".scale");
      has(scale) && stored(scale).shape == Shape{1}) {
    const Value scaled = matrix.linear(x, {}) * weight(scale, {1});
    return bias ? scaled + bias : scaled;
  }
  return matrix.linear(x, bias);
}

Value Decoder::linear(const Value& x, std::string_view name, int64_t outputs) {
  const int64_t width = x.shape().back().factor;
  const std::string matrix = text(name, ".weight");
  const MatrixValues values = model.is_transposed(stored(matrix))
                                  ? MatrixValues{transpose(weight(matrix, {width, outputs}))}
                                  : load(matrix, {outputs, width});
  return project(x, values, name, outputs);
}

/// A constant of their own, which the device packs as it would a whole matrix.
Value Decoder::rows_of(std::string_view name, const Shape& shape, int64_t first, int64_t count) {
  Weight part = stored(name, shape);
  const std::string full = model.name_in_files(name, layer);
  loaded_[full].step_bytes = part.bytes.size();
  const auto cut = [&](std::string_view bytes) {
    const size_t row_bytes = bytes.size() / shape[0];
    return bytes.substr(first * row_bytes, count * row_bytes);
  };
  part.shape[0] = count;
  part.bytes = cut(part.bytes);
  part.source = cut(part.source);
  return values_of(text(full, ".", first), part).weights;
}

std::vector<Value> Decoder::linear_parts(const Value& x, std::string_view merged,
                                         const std::vector<Part>& parts) {
  std::vector<Value> results;
  const std::string matrix = text(merged, ".weight");
  if (!has(matrix) && !parts[0].name.empty()) {
    for (const Part& part : parts) {
      results.push_back(linear(x, part.name, part.outputs));
    }
    return results;
  }
  int64_t total = 0;
  for (const Part& part : parts) {
    total += part.outputs;
  }
  const Weight& tensor = stored(matrix);
  const std::string bias = text(merged, ".bias");
  const bool splits = !tensor.quantized && !model.is_transposed(tensor) &&
                      !has(text(merged, ".scale")) && (!has(bias) || stored(bias).format == 0);
  const Value whole = splits ? Value() : linear(x, merged, total);
  const Shape shape{total, x.shape().back().factor};
  int64_t first = 0;
  for (const Part& part : parts) {
    if (splits) {
      const Value rows = rows_of(matrix, shape, first, part.outputs);
      results.push_back(tenon::linear(
          x, rows, has(bias) ? rows_of(bias, {total}, first, part.outputs) : Value()));
    } else {
      results.push_back(slice(whole, 1, first, part.outputs));
    }
    first += part.outputs;
  }
  return results;
}

Value Decoder::linear_of_experts(const Value& x, std::string_view name, int64_t outputs,
                                 const Value& chosen) {
  const Experts& experts = *settings().experts;
  const int64_t used = experts.router.used;
  const int64_t width = x.shape().back().factor;
  const std::string matrices = text(name, ".weight");
  const MatrixValues values =
      experts.transposed && !stored(matrices).quantized
          ? MatrixValues{copy(
                transpose(load(matrices, {experts.count, width, outputs}, used).weights))}
          : load(matrices, {experts.count, outputs, width}, used);
  Value y = values.of_experts(x, chosen);
  if (const std::string scale = text(name, ".scale"); has(scale)) {
    y = y * gather(floats(scale, {experts.count, 1}), chosen);
  }
  if (const std::string bias = text(name, ".bias"); has(bias)) {
    y = y + gather(load(bias, {experts.count, outputs}, used).weights, chosen, 0, TENON_TYPE_F32);
  }
  return y;
}

Value Decoder::norm(const Value& x, std::string_view name) {
  const std::string gains = text(name, ".weight");
  const Shape shape{x.shape().back().factor};
  if (model.gain_offset == 0) {
    return rms_norm(x, weight(gains, shape), model.epsilon);
  }
  stored(gains, shape);
  return rms_norm(x, floats(gains, shape, [&](double gain) { return gain + model.gain_offset; }),
                  model.epsilon);
}

Value Decoder::rotate(const Value& x, const Rope& rope, const Value& positions) {
  Value& frequencies = frequencies_[&rope];
  if (!frequencies) {
    const std::vector<float>& values = rope.frequencies_in(caches.length());
    frequencies = graph.constant("frequencies", {std::ssize(values)}, values);
  }
  return tenon::rope(x, positions ? positions : inputs.positions, frequencies,
                     rope.settings.interleaved);
}

Value Decoder::to_vocabulary(const Value& x) {
  states = x;
  const char* name = has("output.weight") ? "output.weight" : "token_embd.weight";
  const Value logits =
      project(x, load(name, {model.vocabulary, model.width}), "output", model.vocabulary);
  return model.logit_cap != 0 ? tanh(logits / model.logit_cap) * model.logit_cap : logits;
}

uint64_t Decoder::step_bytes() const {
  uint64_t total = 0;
  for (const auto& [name, loaded] : loaded_) {
    total += loaded.step_bytes;
  }
  return total;
}

}  // namespace tenon::models
