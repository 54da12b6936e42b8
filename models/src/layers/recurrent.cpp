// The gated delta rule and Mamba-2. Each keeps a matrix for each head, which decays at every token.
#include <cmath>

#include "error.hpp"
#include "layers/layers.hpp"

namespace tenon::models {
namespace {

/// What keeps the length of a query or a key from 0, whatever the model's epsilon.
constexpr double kLengthEpsilon = 1e-6;

/// [tokens, heads]: how far each token moves a head's clock. It is a softplus.
Value time_steps(Decoder& d, const Value& projected) {
  const Value x = projected + d.floats("blk.#.ssm_dt.bias", {projected.shape().back().factor});
  return maximum(x, 0) + log(1 + exp(-abs(x)));
}

/// They are negative. A folder holds the logarithms of their magnitudes.
Value decay_rates(Decoder& d, int64_t heads) {
  return d.floats("blk.#.ssm_a", {heads},
                  [&](double stored) { return d.model.from_folder ? -std::exp(stored) : stored; });
}

/// All arguments have the run's tokens along their first axis, and so has the result.
Value scan(Decoder& d, const Value& queries, const Value& keys, const Value& values,
           const Value& log_decay, const Value& beta = {}, bool interleaved = false) {
  const Dims shape = values.shape();
  const int64_t key_heads = keys.shape()[1].factor;
  if (shape[1].factor % key_heads != 0) {
    refuse(d.model.path, "the ", key_heads, " key heads or groups of its recurrent layers do not ",
           "divide their ", shape[1].factor, " heads");
  }
  const Value state = d.caches.recurrent(
      text("recurrence.", d.layer), {shape[1].factor, shape[2].factor, keys.shape()[2].factor});
  const Inputs& run = d.inputs;
  const LinearAttentionOptions options{.beta = beta ? run.by_sequence(beta) : beta,
                                       .slots = d.caches.slots(),
                                       .interleaved = interleaved};
  return reshape(
      linear_attention(run.by_sequence(queries), run.by_sequence(keys), run.by_sequence(values),
                       run.by_sequence(log_decay), state, options),
      shape);
}

}  // namespace

Value mix(Decoder& d, const Value& x, const DeltaRule& settings) {
  const int64_t heads = settings.value_heads;
  const int64_t key_width = settings.key_heads * settings.key_size;
  const int64_t value_width = heads * settings.value_size;
  const std::vector<Value> wide = d.linear_parts(
      x, "blk.#.attn_qkv_gate",
      {{"blk.#.attn_qkv", 2 * key_width + value_width}, {"blk.#.attn_gate", value_width}});
  const std::vector<Value> rates = d.linear_parts(
      x, "blk.#.ssm_beta_alpha", {{"blk.#.ssm_beta", heads}, {"blk.#.ssm_alpha", heads}});
  const Value convolved =
      activate(convolve(d, wide[0], "blk.#.ssm_conv1d", settings.taps), d.model.activation);

  // One norm gives queries and keys the length 1. The queries then lack their factor of
  // 1 / √(key size), which the norm of the result makes up for by a larger epsilon.
  const auto size = static_cast<double>(settings.key_size);
  const Value gains = d.graph.constant(
      "unit length", {settings.key_size},
      std::vector<float>(settings.key_size, static_cast<float>(1 / std::sqrt(size))));
  const Value unit = rms_norm(split_heads(slice(convolved, 1, 0, 2 * key_width), settings.key_size),
                              gains, kLengthEpsilon / size);
  const Value values =
      split_heads(slice(convolved, 1, 2 * key_width, value_width), settings.value_size);
  const Value log_decay = time_steps(d, rates[1]) * decay_rates(d, heads);
  const Value y = scan(d, slice(unit, 1, 0, settings.key_heads),
                       slice(unit, 1, settings.key_heads, settings.key_heads), values, log_decay,
                       sigmoid(rates[0]), settings.interleaved);

  const Value normalized =
      rms_norm(y, d.weight("blk.#.ssm_norm.weight", {settings.value_size}), d.model.epsilon * size);
  return d.linear(join_heads(normalized) * activate(wide[1], settings.gate), "blk.#.ssm_out",
                  d.model.width);
}

Value mix(Decoder& d, const Value& x, const StateSpace& settings) {
  const int64_t heads = settings.heads;
  const int64_t inner = heads * settings.head_size;
  const int64_t key_width = settings.groups * settings.state_size;
  const std::vector<Value> projected =
      d.linear_parts(x, "blk.#.ssm_in", {{"", inner}, {"", inner + 2 * key_width}, {"", heads}});
  const Value convolved =
      activate(convolve(d, projected[1], "blk.#.ssm_conv1d", settings.taps), settings.activation);
  const Value values = split_heads(slice(convolved, 1, 0, inner), settings.head_size);
  const Value keys = split_heads(slice(convolved, 1, inner, key_width), settings.state_size);
  const Value queries =
      split_heads(slice(convolved, 1, inner + key_width, key_width), settings.state_size);

  Value steps = time_steps(d, projected[2]);
  if (settings.least_time_step > 0) {
    steps = maximum(steps, settings.least_time_step);
  }
  if (settings.most_time_step) {
    steps = minimum(steps, *settings.most_time_step);
  }
  const Value y = scan(d, queries, keys, values * reshape(steps, {-1, heads, 1}),
                       steps * decay_rates(d, heads));
  const Value gated =
      join_heads(y + values * d.floats("blk.#.ssm_d", {heads, 1})) * silu(projected[0]);
  const Value normalized =
      rms_norm(split_heads(gated, inner / settings.groups), {}, d.model.epsilon);
  return d.linear(join_heads(normalized) * d.floats("blk.#.ssm_norm.weight", {inner}),
                  "blk.#.ssm_out", d.model.width);
}

}  // namespace tenon::models
