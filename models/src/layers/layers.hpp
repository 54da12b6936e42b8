// The building blocks of a family. Each takes [tokens, width] after its norm, and gives the same.
#pragma once

#include "layers/decoder.hpp"

namespace tenon::models {

/// `mask` is added to the scores. It broadcasts to [sequences, heads, tokens, context length].
Value mix(Decoder& d, const Value& x, const Attention& settings, const Value& mask = {});
Value mix(Decoder& d, const Value& x, const LatentAttention& settings);
Value mix(Decoder& d, const Value& x, const DeltaRule& settings);
Value mix(Decoder& d, const Value& x, const ShortConvolution& settings);
Value mix(Decoder& d, const Value& x, const StateSpace& settings);
/// By the current layer's mixer.
Value mix(Decoder& d, const Value& x);

/// The middle of attention, from projections of [tokens, heads, head size] to [tokens, all heads].
Value attend(Decoder& d, const Attention& settings, Value queries, Value keys, Value values,
             const Value& mask = {});
/// A causal convolution of each channel of [tokens, channels], with its bias if it has one.
Value convolve(Decoder& d, const Value& x, std::string_view name, int64_t taps,
               int64_t dilation = 1);

/// `suffix` ends the names of the matrices.
Value dense(Decoder& d, const Value& x, const Dense& settings, std::string_view suffix = "");
/// The current layer's experts, as the router chooses them for `routed`.
Value mixture(Decoder& d, const Value& x, const Value& routed);
/// The current layer's experts if it has any, and else its dense part.
Value feed_forward(Decoder& d, const Value& x);

struct NormNames {
  std::string_view feed_forward = "blk.#.ffn_norm";
  std::string_view output = "output_norm";
};

/// The usual model: each part of a layer reads a norm of the residual stream, and adds to it.
Value pre_norm_logits(Decoder& d, const NormNames& norms);
Value usual_logits(Decoder& d);
/// From the residual stream after the last layer.
Value final_logits(Decoder& d, const Value& x, std::string_view norm = "output_norm");

}  // namespace tenon::models
