// The nodes that stand between a node at padded sizes and its operands, which lie at true sizes.
#pragma once

#include "graph/ops.hpp"
#include "padding/padding.hpp"

namespace tenon::core {

/// Each function adds its nodes to the graph. `front` is an axis whose padding comes before its
/// true elements, or kNone.
class Operands {
 public:
  Operands(Graph& graph, Padding& padding) : graph_(graph), padding_(padding) {}

  bool is_padded(Dim dim) const;
  /// Whether the view has each true element at the same place at padded sizes.
  bool reads_in_place(const View& view) const;
  /// Whether, besides, all its padding lies behind the true elements of its storage.
  bool writes_in_place(const View& view) const;

  /// The view, or a padded copy that is gathered from it.
  View readable(const View& view, int front = kNone);
  /// Scatters the true elements of `result`, a whole storage, to `view`.
  void write_back(const View& result, const View& view, int front = kNone);

  /// A readable view, with the padding of one axis set to `filler`. For integers, an infinity
  /// stands for the end of their range.
  View masked(const View& view, int axis, double filler);
  /// Readable indices, with -1 in their padding and for each that is not below the true `rows`.
  View guarded(const View& indices, Dim rows);
  /// I32[batch]: the lesser of the true `keys` and the readable `lengths`, which may be absent.
  View clamped(const View& lengths, Dim batch, Dim keys);
  /// Makes a MAP read the true value of each padded symbol in its expression.
  void read_true_symbols(Node& map);

 private:
  class Map;
  /// A view as rows of its storage: its outer axes pick a row, and the others lie within it.
  struct Rows {
    View table;
    View indices;
  };

  Rows rows_of(const View& view, int front);
  void note_copy(const View& copy, const View& view, int front);

  Graph& graph_;
  Padding& padding_;
};

}  // namespace tenon::core
