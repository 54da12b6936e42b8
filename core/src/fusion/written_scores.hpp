// The element-wise steps that stand on both sides of the softmax of a written-out attention.
#pragma once

#include "fusion/formula.hpp"

namespace tenon::core {

/// The node that writes all of a temporary, if no more nodes than `readers` read it.
const Node* private_source(Graph& graph, const Order& order, const View& view, size_t readers = 1);

/// The SOFTMAX whose result a view holds, after any casts and guards against NaN.
const Node* softmax_behind(Graph& graph, const Order& order, View weights);

/// A softmax's input, as scale * product + mask.
class Scores {
 public:
  /// Follows casts, factors, divisors, added terms and masked fills, in any order.
  static std::optional<Scores> behind(Graph& graph, const Order& order, const Node& softmax);

  /// Absent if there is none. If it is no value of the graph, `added` gets the MAP that makes it.
  /// Nothing if its parts do not take the shape of the scores.
  std::optional<View> mask(Graph& graph, std::vector<Node>& added) const;
  /// Once the scores are replaced.
  void pin(Graph& graph) const;

  const Node* product = nullptr;
  double scale = 1;
  Dims shape;

 private:
  struct Step {
    const Node* map;
    View scores;  // among its inputs
    Match found;
    bool masks;
  };

  bool follow(Graph& graph, const Order& order, const View& view);

  std::vector<Step> steps_;  // from the product to the softmax
};

}  // namespace tenon::core
