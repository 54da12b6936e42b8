// The requests that a transformer layer and a few lone ops make.
#pragma once

#include "plan/entry.hpp"

namespace tenon::cuda {

constexpr TenonType kF32 = TENON_TYPE_F32;

/// A plain type, or a scheme.
struct Weights {
  TenonType type = TENON_TYPE_F32;
  std::optional<Scheme> scheme{};
  bool packed = true;  // if the plugin has a layout for it

  static Weights gguf(TenonFormat format) { return {TENON_TYPE_F32, Scheme::gguf(format)}; }
};

/// A Llama layer, over a range of rows.
struct Layer {
  Weights weights;
  Symbol rows{1, 1, 1};
  int64_t width = 4096;
  int64_t hidden = 14336;
  int64_t heads = 32;
  int64_t groups = 8;
  int64_t context = 8192;
  TenonType cache = TENON_TYPE_F16;

  Request queries_keys_values() const;
  Request attention() const;
  Request residual(int64_t depth) const;
  Request gate_and_up() const;
  /// Each row meets 8 of 128 experts, of `hidden` columns.
  Request experts() const;
  Request delta_rule() const;
  Request logits(int64_t vocabulary) const;
  Request embedding(int64_t vocabulary) const;
};

Request matmul_request(TenonType left, const Weights& right, TenonType result, int64_t m, int64_t n,
                       int64_t k);
/// An op with one input and one output, both dense.
Request unary_request(const Node& node, const Value& input, const Value& output);

}  // namespace tenon::cuda
