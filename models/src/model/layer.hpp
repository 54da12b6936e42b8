// The settings of a layer: a mixer, which lets a token see earlier ones, and a feed-forward part.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "model/rope.hpp"
#include "tenon/graph.hpp"

namespace tenon::models {

enum class Activation { Silu, Gelu, GeluTanh, Relu, ReluSquared, Sigmoid };

struct Attention {
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t window = 0;
  std::shared_ptr<const Rope> rope{};  // null if the layer has none
  double score_factor = 1;             // beside the usual 1 / √(head size)
  /// Scores grow by the factor 1 + temperature * log(1 + ⌊position / temperature_span⌋).
  double temperature = 0;
  int64_t temperature_span = 1;
  bool normalizes_heads = false;  // queries and keys, before RoPE
  bool normalizes_values = false;
  bool values_are_keys = false;  // as they are before their norm and RoPE
  bool gated = false;            // each head's query is followed by a gate for its result
  bool has_sinks = false;
  /// An earlier layer, whose keys and values this one reads in place of its own.
  std::optional<int64_t> shared_layer{};
  /// The norm that makes the layer's input, and so bounds its keys and values.
  std::string_view input_norm = "blk.#.attn_norm";
};

/// Attention whose keys and values are projections of one cached vector, the latent.
struct LatentAttention {
  int64_t heads = 0;
  int64_t query_rank = 0;  // 0 if one matrix makes the queries
  int64_t rank = 0;        // of the latent
  int64_t plain_size = 0;  // the part of a query or a key that RoPE leaves alone
  int64_t value_size = 0;
  std::shared_ptr<const Rope> rope{};
  double score_factor = 1;
  double epsilon = 0;  // of the norms between two projections
};

/// Linear attention by the gated delta rule, behind a short convolution.
struct DeltaRule {
  int64_t key_heads = 0;
  int64_t key_size = 0;
  int64_t value_heads = 0;
  int64_t value_size = 0;
  int64_t taps = 0;
  Activation gate = Activation::Silu;
  /// Value head i has key head i % key_heads. Otherwise neighbours share a key head.
  bool interleaved = false;
};

/// A short convolution between two gates.
struct ShortConvolution {
  int64_t taps = 0;
};

/// Mamba-2.
struct StateSpace {
  int64_t heads = 0;
  int64_t head_size = 0;
  int64_t groups = 0;
  int64_t state_size = 0;
  int64_t taps = 0;
  Activation activation = Activation::Silu;
  double least_time_step = 0;
  std::optional<double> most_time_step{};
};

using Mixer = std::variant<std::monostate, Attention, LatentAttention, DeltaRule, ShortConvolution,
                           StateSpace>;

struct Dense {
  int64_t hidden = 0;
  bool gated = true;
  bool merged = false;  // the up projection has the gate's rows before its own
};

enum class Scoring { Softmax, Sigmoid };

/// How a token's experts and their weights follow from the router's logits.
struct Router {
  int64_t used = 0;
  Scoring scoring = Scoring::Softmax;
  bool normalizes = true;  // the chosen weights, to a sum of 1
  double scale = 1;
  /// The experts are chosen among those of the best groups.
  int64_t groups = 1;
  int64_t used_groups = 1;
};

struct Experts {
  int64_t count = 0;
  Dense each{};
  Router router{};
  std::optional<Dense> shared{};  // an expert that every token has
  bool gates_shared = false;      // by a sigmoid, for each token
  /// The width that the experts work in, or 0 for the model's.
  int64_t latent = 0;
  /// In a merged matrix, the rows of the gate and of the up projection alternate.
  bool interleaved = false;
  /// Plain matrices are [experts, inputs, outputs].
  bool transposed = false;
  /// What replaces activation(gate) * up. It may be null.
  Value (*gating)(const Value& gate, const Value& up) = nullptr;
};

struct Layer {
  Mixer mixer{};
  std::optional<Dense> dense{};
  std::optional<Experts> experts{};

  /// Null if the mixer is of another kind.
  Attention* attention() { return std::get_if<Attention>(&mixer); }
  const Attention* attention() const { return std::get_if<Attention>(&mixer); }
};

}  // namespace tenon::models
