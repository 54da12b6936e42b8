// The feed-forward part of a layer: dense, or a mixture of experts.
#include <limits>

#include "error.hpp"
#include "layers/layers.hpp"

namespace tenon::models {
namespace {

/// Both are [tokens, used].
struct Choice {
  Value experts;
  Value weights;
};

void require_possible(const Model& model, const Experts& experts) {
  const Router& router = experts.router;
  const int64_t in_group = experts.count / router.groups;
  if (experts.count % router.groups != 0 || router.used_groups > router.groups ||
      (router.used_groups < router.groups && in_group < 2)) {
    refuse(model.path, "its router cannot choose ", router.used_groups, " of ", router.groups,
           " groups of its ", experts.count, " experts");
  }
  if (router.used > router.used_groups * in_group) {
    refuse(model.path, "its router cannot choose ", router.used, " of ",
           router.used_groups * in_group, " experts for a token");
  }
}

/// Rules out the experts of all but the groups whose two best scores have the largest sums.
Value in_best_groups(Decoder& d, const Value& scores, const Router& router) {
  const Value grouped = split_heads(scores, scores.shape().back().factor / router.groups);
  const Value best = top_k(sum(top_k(grouped, 2).values), router.used_groups).indices;
  const Value numbers = reshape(iota(d.graph, router.groups), {router.groups, 1});
  const Value matches = equal(reshape(best, {-1, 1, router.used_groups}), numbers);
  const Value kept = max(cast(matches, TENON_TYPE_F32), 2, true) > 0;
  return join_heads(
      select(kept, grouped, d.graph.number(-std::numeric_limits<double>::infinity())));
}

Choice choose(Decoder& d, const Value& logits, const Experts& experts) {
  const Router& router = experts.router;
  const bool biased = d.has("blk.#.exp_probs_b.bias");
  const bool grouped = router.used_groups < router.groups;
  if (router.scoring == Scoring::Softmax && router.normalizes && !biased && !grouped) {
    const TopK best = top_k(logits, router.used);
    return {best.indices, softmax(best.values)};
  }
  const Value scores = router.scoring == Scoring::Softmax ? softmax(logits) : sigmoid(logits);
  // The bias balances the load. It changes the choice, and not the weights.
  Value ranks = biased ? scores + d.floats("blk.#.exp_probs_b.bias", {experts.count}) : scores;
  ranks = grouped ? in_best_groups(d, ranks, router) : ranks;
  const TopK best = top_k(ranks, router.used);
  Value weights = best.values;
  if (biased) {
    const Value starts = iota(d.graph, scores.shape()[0]) * static_cast<double>(experts.count);
    weights = gather(reshape(scores, {-1}), best.indices + reshape(starts, {-1, 1}));
  }
  return {best.indices, router.normalizes ? weights / (sum(weights, 1, true) + 1e-20) : weights};
}

/// [tokens, used, hidden], from [tokens, 1, width].
Value hidden_of_experts(Decoder& d, const Value& x, const Experts& experts, const Value& chosen) {
  const int64_t hidden = experts.each.hidden;
  if (!experts.each.gated) {
    return activate(d.linear_of_experts(x, "blk.#.ffn_up_exps", hidden, chosen),
                    d.model.activation);
  }
  Value gate;
  Value up;
  if (d.has("blk.#.ffn_gate_up_exps.weight")) {
    const Value both = d.linear_of_experts(x, "blk.#.ffn_gate_up_exps", 2 * hidden, chosen);
    const int64_t step = experts.interleaved ? 2 : 1;
    gate = slice(both, 2, 0, hidden, step);
    up = slice(both, 2, experts.interleaved ? 1 : hidden, hidden, step);
  } else {
    gate = d.linear_of_experts(x, "blk.#.ffn_gate_exps", hidden, chosen);
    up = d.linear_of_experts(x, "blk.#.ffn_up_exps", hidden, chosen);
  }
  return experts.gating != nullptr ? experts.gating(gate, up)
                                   : activate(gate, d.model.activation) * up;
}

Value shared_expert(Decoder& d, const Value& x, const Experts& experts) {
  const Value y = dense(d, x, *experts.shared, "_shexp");
  if (!experts.gates_shared) {
    return y;
  }
  // GGUF files hold this gate as a vector or as a matrix of one row.
  const Weight* stored = d.model.find("blk.#.ffn_gate_inp_shexp.weight", d.layer);
  const bool is_vector = stored != nullptr && stored->shape.size() == 1;
  const Value gate =
      is_vector ? linear(x, d.floats("blk.#.ffn_gate_inp_shexp.weight", {1, d.model.width}))
                : d.linear(x, "blk.#.ffn_gate_inp_shexp", 1);
  return y * sigmoid(gate);
}

}  // namespace

Value dense(Decoder& d, const Value& x, const Dense& settings, std::string_view suffix) {
  const std::string gate = text("blk.#.ffn_gate", suffix);
  const std::string up = text("blk.#.ffn_up", suffix);
  Value hidden;
  if (!settings.gated) {
    hidden = activate(d.linear(x, up, settings.hidden), d.model.activation);
  } else {
    const std::vector<Value> both = d.linear_parts(
        x, settings.merged ? up : "", {{gate, settings.hidden}, {up, settings.hidden}});
    hidden = activate(both[0], d.model.activation) * both[1];
  }
  return d.linear(hidden, text("blk.#.ffn_down", suffix), d.model.width);
}

Value mixture(Decoder& d, const Value& x, const Value& routed) {
  const Experts& experts = *d.settings().experts;
  const Router& router = experts.router;
  require_possible(d.model, experts);
  const Choice choice = choose(d, d.linear(routed, "blk.#.ffn_gate_inp", experts.count), experts);
  const Value weights = router.scale != 1 ? choice.weights * router.scale : choice.weights;

  const int64_t width = experts.latent != 0 ? experts.latent : d.model.width;
  const Value input = experts.latent != 0 ? d.linear(x, "blk.#.ffn_latent_down", width) : x;
  const Value hidden =
      hidden_of_experts(d, reshape(input, {-1, 1, width}), experts, choice.experts);
  const Value each = d.linear_of_experts(hidden, "blk.#.ffn_down_exps", width, choice.experts);
  Value y = sum(each * reshape(weights, {-1, router.used, 1}), 1);
  y = experts.latent != 0 ? d.linear(y, "blk.#.ffn_latent_up", d.model.width) : y;
  return experts.shared ? y + shared_expert(d, x, experts) : y;
}

Value feed_forward(Decoder& d, const Value& x) {
  return d.settings().experts ? mixture(d, x, x) : dense(d, x, *d.settings().dense);
}

}  // namespace tenon::models
