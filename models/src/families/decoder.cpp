#include "families/decoder.hpp"

#include <cmath>

#include "error.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {

Decoder::Decoder(const Model& described, CacheSettings cache, int64_t most_tokens)
    : model(described), cache_(std::move(cache)) {
  const Dim count = graph.symbol("tokens", 1, most_tokens);
  const Dim wanted = graph.symbol("rows", 1, most_tokens);
  sequences_ = cache_.sequences > 1 ? graph.symbol("sequences", 1, cache_.sequences) : 1;
  const auto input = [&](const char* name, Dim each) {
    return reshape(graph.input(name, TENON_TYPE_I32, {sequences_, each}), {-1});
  };
  tokens = input("tokens", count);
  positions = input("positions", count);
  length = input("length", 1);
  rows = input("rows", wanted);
  places_ = cache_.sequences > 1 ? input("places", count) : positions;
  pages_ =
      cache_.sequences > 1 ? graph.input("sequences", TENON_TYPE_I32, {sequences_, 1}) : Value();
}

bool Decoder::has(std::string_view name) const { return model.find(name, layer) != nullptr; }

MatrixValues Decoder::values_of(const std::string& name, const Weight& stored) {
  if (stored.quantized) {
    return only_checks ? MatrixValues{graph.input(name, TENON_TYPE_F32,
                                                  {stored.shape.begin(), stored.shape.end()})}
                       : quantized_.add(graph, name, stored);
  }
  TenonScheme scheme{};
  scheme.size = sizeof scheme;
  scheme.format = stored.format;
  if (stored.type == TENON_TYPE_F8_E4M3) {
    scheme.format = TENON_FORMAT_SCALED;
    scheme.value_type = stored.type;
  }
  const bool plain = scheme.format == 0;
  return {.weights = graph.constant(name, {.type = plain ? stored.type : TenonType{TENON_TYPE_F32},
                                           .shape = stored.shape,
                                           .data = std::as_bytes(std::span(stored.bytes)),
                                           .owner = stored.owner,
                                           .scheme = plain ? nullptr : &scheme,
                                           .key = stored.key()}),
          .bytes = stored.bytes.size()};
}

Decoder::Loaded& Decoder::load(std::string_view name, const Shape& shape, int64_t share) {
  const std::string full = model.name_in_files(name, layer);
  const auto found = model.weights.find(full);
  if (found == model.weights.end()) {
    refuse(model.path, "the tensor ", full, " is missing");
  }
  const Weight& stored = found->second;
  if (stored.type == TENON_TYPE_NONE) {
    refuse(model.path, "the tensor ", full, " has the type ", stored.type_name,
           ", which is not supported: use F32, F16 or BF16");
  }
  if (stored.shape != shape) {
    refuse(model.path, "the tensor ", full, " is ", describe(stored.shape),
           ", and the model's settings call for ", describe(shape));
  }
  Loaded& loaded = loaded_[full];
  if (!loaded.values.weights) {
    loaded.values = values_of(full, stored);
  }
  loaded.step_bytes = std::max<uint64_t>(loaded.step_bytes, loaded.values.bytes / share);
  return loaded;
}

Value Decoder::weight(std::string_view name, const Shape& shape) {
  return load(name, shape, 1).values.weights;
}

Value Decoder::look_up(std::string_view name, int64_t row_count, const Value& indices) {
  const MatrixValues& table = load(name, {row_count, model.width}, row_count).values;
  if (const auto& quantized = model.find(name, layer)->quantized;
      quantized && !quantized->order.empty()) {
    refuse(model.path, "the table ", model.name_in_files(name, layer),
           " is quantized in activation order, which is supported only for linear layers");
  }
  return table.rows(indices);
}

Value Decoder::project(const Value& x, const MatrixValues& matrix, std::string_view name,
                       int64_t outputs) {
  const std::string bias_name = text(name, ".bias");
  const Value bias = has(bias_name) ? weight(bias_name, {outputs}) : Value();
  // GGUF keeps the scale of a whole matrix of NVFP4 or FP8 beside it.
  if (const std::string scale = text(name, ".scale"); has(scale)) {
    const Value scaled = matrix.linear(x, {}) * weight(scale, {1});
    return bias ? scaled + bias : scaled;
  }
  return matrix.linear(x, bias);
}

Value Decoder::linear(const Value& x, std::string_view name, int64_t outputs) {
  const int64_t inputs = x.shape().back().factor;
  const std::string matrix = text(name, ".weight");
  const Weight* stored = model.find(matrix, layer);
  const MatrixValues values = stored != nullptr && model.is_transposed(*stored)
                                  ? MatrixValues{transpose(weight(matrix, {inputs, outputs}))}
                                  : load(matrix, {outputs, inputs}, 1).values;
  return project(x, values, name, outputs);
}

Value Decoder::activation(const Value& x) const {
  switch (model.activation) {
    case Activation::Gelu:
      return gelu(x);
    case Activation::GeluTanh:
      return gelu_tanh(x);
    case Activation::Relu:
      return maximum(x, 0);
    default:
      return silu(x);
  }
}

Value Decoder::heads(const Value& x) const {
  return reshape(x, {-1, x.shape().back().factor / model.head_size, model.head_size});
}

Value Decoder::attend(const Value& queries, const Value& keys, const Value& values) {
  // Each sequence's cache is one page.
  const auto cached = [&](std::string_view kind, const Value& fresh) {
    const Value cache =
        graph.state(text(kind, ".", layer), cache_.types[layer],
                    {cache_.sequences * cache_.length, model.key_heads, model.head_size});
    return reshape(scatter(cache, places_, fresh),
                   {cache_.sequences, cache_.length, model.key_heads, model.head_size});
  };
  const Value all_keys = cached("keys", keys);
  const Value all_values = cached("values", values);
  const LayerSettings& settings = model.layers[layer];
  const double longer = settings.rotates ? model.rope.settings.attention_factor : 1;
  const double scale = settings.score_factor * longer * longer / std::sqrt(model.head_size);
  const Value mixed = attention(reshape(queries, {sequences_, -1, model.heads, model.head_size}),
                                all_keys, all_values,
                                {.causal = true,
                                 .window = settings.window,
                                 .scale = scale,
                                 .lengths = length,
                                 .pages = pages_});
  return reshape(mixed, {-1, model.heads * model.head_size});
}

Value Decoder::to_vocabulary(const Value& x) {
  states = x;
  const char* name = has("output.weight") ? "output.weight" : "token_embd.weight";
  const MatrixValues& matrix = load(name, {model.vocabulary, model.width}, 1).values;
  return project(x, matrix, "output", model.vocabulary);
}

void Decoder::require_all_used() const {
  for (const auto& [name, weight] : model.weights) {
    const bool of_layer = name.find_first_of("0123456789") != std::string::npos;
    // Some checkpoints keep tables that follow from the settings.
    const bool derived = name.ends_with(".inv_freq") || name.ends_with(".attn.bias") ||
                         name.ends_with(".masked_bias");
    // It would serve to quantize activations, which stay in 16 bits here.
    const bool spare = derived || name.ends_with(".input_scale");
    if ((of_layer || name.ends_with(".scale")) && !spare && !loaded_.contains(name)) {
      refuse(model.path, "a ", model.architecture, " model of ", model.layers.size(),
             " layers has no use for its tensor ", name);
    }
  }
}

uint64_t Decoder::step_bytes() const {
  uint64_t total = 0;
  for (const auto& [name, loaded] : loaded_) {
    total += loaded.step_bytes;
  }
  return total;
}

}  // namespace tenon::models
