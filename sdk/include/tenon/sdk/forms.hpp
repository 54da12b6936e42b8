// The usual forms of a request, sorted out so that a plugin needs no pattern matcher.
//
// A form points into its request, and a null node is absent. Any value that passes between two of a
// form's nodes may be an operand instead of an internal value: then it is also stored.
#pragma once

#include <variant>

#include "tenon/sdk/request.hpp"

namespace tenon::sdk {

/// One node of an op that has no form below: MAP, GATHER, ATTENTION and so on.
struct SingleForm {
  const Node* node = nullptr;
};

/// A REDUCE, RMS_NORM, LAYER_NORM or SOFTMAX, alone or between MAPs.
struct RowForm {
  /// Reads operands; one of its outputs is the anchor's first input, and the others are operands.
  const Node* before = nullptr;
  const Node* anchor = nullptr;
  /// Reads the anchor's output and operands that the request does not write.
  const Node* after = nullptr;
};

/// Products of one width, and the chain that takes them to memory.
struct Projection {
  /// One MATMUL; or two, such as gate and up, and then there is an `after`.
  std::vector<const Node*> products;
  /// A MAP of the products and of operands that the request does not write: bias, activation,
  /// residual. If a ROPE or a SCATTER follows, it has one output.
  const Node* after = nullptr;
  const Node* rope = nullptr;
  const Node* scatter = nullptr;
};

/// One or more MATMULs of one left side, whose right sides are operands. With a `norm`, a `rope`, a
/// `scatter` or several products, all of them have rank 2 and a float result.
struct MatmulForm {
  /// As in RowForm; it feeds the norm, or else the products.
  const Node* before = nullptr;
  /// An RMS_NORM or a LAYER_NORM that gives the left side.
  const Node* norm = nullptr;
  int32_t left = kNone;
  std::vector<Projection> projections;
};

constexpr bool takes_epilogue(TenonOp op) {
  return op == TENON_OP_INDEXED_MATMUL || op == TENON_OP_CAUSAL_CONVOLUTION ||
         op == TENON_OP_CONVOLUTION || op == TENON_OP_POOL;
}

/// One of those ops, alone or before a MAP.
struct EpilogueForm {
  /// One; or two INDEXED_MATMULs of one size, with the same rows and indices, such as gate and up,
  /// and then there is an `after`.
  std::vector<const Node*> anchors;
  /// A MAP of the anchors' first outputs, and of operands that the request does not write.
  const Node* after = nullptr;
};

/// An RMS_NORM of heads [t, heads, size], and the ROPE or the SCATTER, or both, that follow it.
struct HeadChain {
  const Node* norm = nullptr;
  const Node* rope = nullptr;
  const Node* scatter = nullptr;
};

/// Chains of the same tokens and one head size, such as a layer's queries and keys. Their ROPEs
/// have the same positions, frequencies and attributes.
struct HeadsForm {
  std::vector<HeadChain> chains;
};

/// A TOP_K, alone or before a SOFTMAX of its values, as in a router.
struct TopKForm {
  const Node* top_k = nullptr;
  const Node* softmax = nullptr;
};

using Form = std::variant<SingleForm, RowForm, MatmulForm, EpilogueForm, HeadsForm, TopKForm>;

/// Declines a request that has none of these forms.
Form classify(const Request& request);

}  // namespace tenon::sdk
