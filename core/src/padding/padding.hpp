// Padding: how a device that takes no symbol runs a graph that has some.
//
// A plan for such a device is compiled at the top of a bucket of each symbol: its *padded* value.
// The *true* values reach kernels in a small tensor. Each storage of the graph has room for its
// padded size, and holds its true elements densely at its start. Whatever lies behind them has no
// effect on them.
#pragma once

#include <set>

#include "graph/graph.hpp"

namespace tenon::core {

/// A storage in which each axis of a whole tensor is padded, for one node to read or write.
struct PaddedCopy {
  StorageId original;
  Dims shape;
  Dim front;  // the size of the axis whose padding comes first, or a constant
};

struct Padding {
  StorageId sizes = kNone;    // I64: the true value of each symbol, by its number
  std::set<int64_t> exact{};  // the symbols that are not padded: each value has its own plan
  std::map<StorageId, PaddedCopy> copies{};
};

/// Rewrites the graph so that its results are right at any padded values, and sets its `padding`.
/// With `all_exact`, no declared symbol is padded.
void pad_graph(Graph& graph, bool all_exact);

/// The values that share a plan with `value`: up to the next power of two, or that one alone.
sdk::Symbol padded_bucket(const Graph& graph, int64_t symbol, int64_t value);

/// In a graph whose symbols are narrowed to buckets, lets nodes use an original in place of a copy
/// that would have the same layout, as when the batch or the length is 1.
void drop_needless_copies(Graph& graph);

}  // namespace tenon::core
