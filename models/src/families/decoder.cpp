#include "families/decoder.hpp"

#include <cmath>

#include "error.hpp"

namespace tenon::models {
namespace {

std::string describe(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) {
    sizes += text(sizes.empty() ? "" : ", ", size);
  }
  return "[" + sizes + "]";
}

}  // namespace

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
  if (!loaded.value) {
    TenonScheme scheme{};
    scheme.size = sizeof scheme;
    scheme.format = stored.format;
    loaded.value = graph.constant(full, {.type = stored.type,
                                         .shape = shape,
                                         .data = std::as_bytes(std::span(stored.bytes)),
                                         .owner = stored.owner,
                                         .scheme = stored.format != 0 ? &scheme : nullptr,
                                         .key = stored.key()});
  }
  loaded.step_bytes = std::max<uint64_t>(loaded.step_bytes, stored.bytes.size() / share);
  return loaded;
}

Value Decoder::weight(std::string_view name, const Shape& shape) {
  return load(name, shape, 1).value;
}

Value Decoder::look_up(std::string_view name, int64_t row_count, const Value& indices) {
  return gather(load(name, {row_count, model.width}, row_count).value, indices, 0, TENON_TYPE_F32);
}

Value Decoder::bias_of(std::string_view name, int64_t outputs) {
  const std::string bias = text(name, ".bias");
  return has(bias) ? weight(bias, {outputs}) : Value();
}

Value Decoder::linear(const Value& x, std::string_view name, int64_t outputs) {
  const int64_t inputs = x.shape().back().factor;
  const std::string matrix = text(name, ".weight");
  return tenon::linear(x,
                       model.has_transposed_layers() ? transpose(weight(matrix, {inputs, outputs}))
                                                     : weight(matrix, {outputs, inputs}),
                       bias_of(name, outputs));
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
  const Value matrix = weight(has("output.weight") ? "output.weight" : "token_embd.weight",
                              {model.vocabulary, model.width});
  return tenon::linear(x, matrix, bias_of("output", model.vocabulary));
}

void Decoder::require_all_used() const {
  for (const auto& [name, weight] : model.weights) {
    const bool of_layer = name.find_first_of("0123456789") != std::string::npos;
    // Some checkpoints keep tables that follow from the settings.
    const bool derived = name.ends_with(".inv_freq") || name.ends_with(".attn.bias") ||
                         name.ends_with(".masked_bias");
    if (of_layer && !derived && !loaded_.contains(name)) {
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
