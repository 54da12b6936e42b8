// Formulas: patterns of arithmetic, matched across the maps and reductions of an unfused graph.
#pragma once

#include "fusion/order.hpp"

namespace tenon::core {

/// Each reduction in it runs along the last axis. Sums and products match in either order.
struct Formula {
  enum class Kind {
    Tensor,     // any view: the same one wherever its slot stands
    Anything,   // a value of any type
    Number,     // any number
    Exactly,    // `value`
    Length,     // that of the rows, to the power of `value`, which is 1 or -1
    Operation,  // the opcode `number` on `parts`
    Reduction,  // the TenonReduction `number` of its part
    Either,     // the first of `parts` that matches
  };

  Kind kind;
  uint32_t number = 0;  // a slot, an opcode or a reduction
  double value = 0;
  std::vector<Formula> parts{};
};

inline Formula tensor(uint32_t slot) { return {Formula::Kind::Tensor, slot}; }
inline Formula exactly(double value) { return {Formula::Kind::Exactly, 0, value}; }
inline Formula either(std::vector<Formula> parts) {
  return {Formula::Kind::Either, 0, 0, std::move(parts)};
}
inline Formula of(TenonOpcode opcode, std::vector<Formula> parts) {
  return {Formula::Kind::Operation, opcode, 0, std::move(parts)};
}
inline Formula over_row(TenonReduction kind, const Formula& part) {
  return {Formula::Kind::Reduction, kind, 0, {part}};
}
inline Formula operator+(const Formula& a, const Formula& b) { return of(TENON_IR_ADD, {a, b}); }
inline Formula operator-(const Formula& a, const Formula& b) {
  return of(TENON_IR_SUBTRACT, {a, b});
}
inline Formula operator*(const Formula& a, const Formula& b) {
  return of(TENON_IR_MULTIPLY, {a, b});
}
inline Formula operator/(const Formula& a, const Formula& b) { return of(TENON_IR_DIVIDE, {a, b}); }

/// What a formula's slots stood for.
struct Match {
  std::array<View, 3> tensors;
  std::array<std::optional<double>, 2> numbers;
  std::vector<size_t> scalars;  // of the graph, whose present values it relies on

  /// Once the match is used.
  void pin(Graph& graph) const;
};

/// Matches the only output of a MAP.
std::optional<Match> match(Graph& graph, const Order& order, const Node& map,
                           const Formula& formula);

}  // namespace tenon::core
