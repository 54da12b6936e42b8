// Sizes that may be symbolic. An import decides each question about them as the run at hand
// answers it, and notes a guard. It then serves every later run for which its guards hold.
#pragma once

#include <map>
#include <set>

#include "tenon/ops.hpp"

namespace tenon::models::onnx {

inline bool operator==(const Dim& a, const Dim& b) {
  return a.factor == b.factor && a.symbol == b.symbol;
}
bool same_shape(const Dims& a, const Dims& b);
bool is_constant(const Dims& shape);

/// An op cannot be lowered for a symbolic size, so its stage is imported for each set of sizes.
struct NeedsFixedSizes {};
/// Throws that for a symbolic size.
int64_t fixed(Dim size);

/// The value of each symbol in one run, by its number in the graph.
using SymbolValues = std::vector<int64_t>;

inline int64_t value_at(Dim size, const SymbolValues& values) {
  return size.symbol < 0 ? size.factor : size.factor * values.at(size.symbol);
}

/// What an import takes for granted about its symbols. Each is also at least 1.
class Guards {
 public:
  /// Works out the derived symbols from the declared ones, and returns whether all guards hold.
  bool hold(SymbolValues& values) const;

 private:
  friend class Sizes;

  enum class Op : uint8_t { Add, Multiply, Divide };
  enum class Relation : uint8_t { Equal, Unequal, AtMost };
  using Side = std::pair<int64_t, int64_t>;  // a factor and a symbol

  struct Step {
    Dim result;
    Op op;
    Dim a;
    Dim b;
  };

  static int64_t compute(Op op, int64_t a, int64_t b);

  std::vector<Step> steps_;
  std::set<std::tuple<Relation, Side, Side>> relations_;
};

/// The symbols of a graph. A size may be negative here, as its factor then is.
class Sizes {
 public:
  explicit Sizes(Graph graph) : graph_(std::move(graph)) {}

  Dim declare(const std::string& name, int64_t value, int64_t maximum);
  /// In the run at hand. Nothing that is lowered may depend on it without a guard.
  int64_t value(Dim size) const;
  const SymbolValues& values() const { return values_; }
  const Guards& guards() const { return guards_; }

  Dim add(Dim a, Dim b);
  Dim subtract(Dim a, Dim b) { return add(a, negated(b)); }
  Dim multiply(Dim a, Dim b);
  Dim product(std::span<const Dim> sizes);
  /// Rounds toward zero.
  Dim quotient(Dim a, Dim b);
  /// Rejects a division that is not exact.
  Dim divide(Dim a, Dim b);
  static Dim negated(Dim a) { return TenonDim{-a.factor, a.symbol}; }

  // Each of these notes a guard where the answer could be another.
  bool equal(Dim a, Dim b);
  bool at_most(Dim a, Dim b);
  Dim minimum(Dim a, Dim b) { return at_most(a, b) ? a : b; }
  Dim maximum(Dim a, Dim b) { return at_most(b, a) ? a : b; }
  /// Takes a size as the constant that it is in this run.
  int64_t settle(Dim size);
  /// By NumPy's rules.
  Dims broadcast(const Dims& a, const Dims& b);

 private:
  Dim derive(Guards::Op op, Dim a, Dim b);
  void guard(Guards::Relation relation, Dim a, Dim b);

  Graph graph_;
  SymbolValues values_;  // 0 for one that only the graph knows
  Guards guards_;
};

}  // namespace tenon::models::onnx
