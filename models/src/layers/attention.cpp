// Attention over a cache of keys and values.
#include <cmath>

#include "error.hpp"
#include "layers/layers.hpp"

namespace tenon::models {
namespace {

/// A scaled RoPE lengthens the parts of queries and keys that it turns. The queries take both
/// factors: through `scale` if whole heads turn.
Value lengthened(Decoder& d, const Value& queries, const Attention& settings, double& scale) {
  const RopeSettings& rope = settings.rope->settings;
  const double factor = rope.attention_factor * rope.attention_factor;
  if (factor == 1 || rope.dimensions == settings.head_size) {
    scale *= factor;
    return queries;
  }
  std::vector<float> factors(settings.head_size, 1);
  std::fill_n(factors.begin(), rope.dimensions, static_cast<float>(factor));
  return queries * d.graph.constant("lengthening", {settings.head_size}, std::move(factors));
}

Value tempered(Decoder& d, const Value& queries, const Attention& settings) {
  const Value spans =
      cast(d.inputs.positions / static_cast<double>(settings.temperature_span), TENON_TYPE_F32);
  return queries * reshape(1 + settings.temperature * log(1 + spans), {-1, 1, 1});
}

}  // namespace

Value attend(Decoder& d, const Attention& settings, Value queries, Value keys, Value values,
             const Value& mask) {
  const auto prepared = [&](Value x, std::string_view norm) {
    x = settings.normalizes_heads ? d.norm(x, norm) : x;
    return settings.rope ? d.rotate(x, *settings.rope) : x;
  };
  queries = prepared(queries, "blk.#.attn_q_norm");
  if (!settings.shared_layer) {
    keys = prepared(keys, "blk.#.attn_k_norm");
    values = settings.normalizes_values ? rms_norm(values, {}, d.model.epsilon) : values;
    d.caches.store(d.layer, keys, values, settings.window);
  }
  double scale = settings.score_factor / std::sqrt(settings.head_size);
  queries = settings.rope ? lengthened(d, queries, settings, scale) : queries;
  queries = settings.temperature != 0 ? tempered(d, queries, settings) : queries;
  return d.caches.attend(
      queries, d.caches.of(settings.shared_layer.value_or(d.layer)),
      {.window = settings.window,
       .scale = scale,
       .mask = mask,
       .sinks =
           settings.has_sinks ? d.floats("blk.#.attn_sinks.weight", {settings.heads}) : Value()});
}

Value mix(Decoder& d, const Value& x, const Attention& settings, const Value& mask) {
  if (settings.heads % settings.key_heads != 0) {
    refuse(d.model.path, "its ", settings.key_heads, " key heads do not divide its ",
           settings.heads, " heads");
  }
  const int64_t size = settings.head_size;
  const int64_t query_size = settings.gated ? 2 * size : size;
  std::vector<Decoder::Part> parts{{"blk.#.attn_q", settings.heads * query_size}};
  if (!settings.shared_layer) {
    parts.push_back({"blk.#.attn_k", settings.key_heads * size});
  }
  if (!settings.shared_layer && !settings.values_are_keys) {
    parts.push_back({"blk.#.attn_v", settings.key_heads * size});
  }
  const std::vector<Value> projected = d.linear_parts(x, "blk.#.attn_qkv", parts);
  const Value queries = split_heads(projected[0], query_size);
  const Value keys = settings.shared_layer ? Value() : split_heads(projected[1], size);
  const Value values = projected.size() > 2 ? split_heads(projected[2], size) : keys;

  Value mixed = attend(d, settings, settings.gated ? slice(queries, 2, 0, size) : queries, keys,
                       values, mask);
  if (settings.gated) {
    mixed = join_heads(split_heads(mixed, size) * sigmoid(slice(queries, 2, size, size)));
  }
  return d.linear(mixed, "blk.#.attn_output", d.model.width);
}

}  // namespace tenon::models
