// Arithmetic on the host, on numbers that may be multiples of a symbol.
#pragma once

#include <map>
#include <optional>

#include "tenon/ops.hpp"

namespace tenon::models::onnx {

/// `value`, times `symbol` unless that is -1. A long double holds every i64 and every f32.
struct Number {
  long double value = 0;
  int64_t symbol = -1;

  static Number of(Dim size) { return {static_cast<long double>(size.factor), size.symbol}; }
  bool constant() const { return symbol < 0; }
  /// Saturates.
  int64_t whole() const;
  Dim size() const { return TenonDim{whole(), symbol}; }
};

inline bool operator==(const Dim& a, const Dim& b) {
  return a.factor == b.factor && a.symbol == b.symbol;
}
bool same_shape(const Dims& a, const Dims& b);
bool is_constant(const Dims& shape);
/// Rejects a symbolic size.
int64_t fixed(Dim size);
bool is_float(TenonType type);
/// f16 or bf16.
bool is_half(TenonType type);

/// The symbols of a graph. Each is at least 1.
class Sizes {
 public:
  explicit Sizes(Graph graph) : graph_(std::move(graph)) {}

  Dim declare(const std::string& name, int64_t maximum);
  int64_t largest(Dim size) const;
  Dim product(std::span<const Dim> sizes);
  /// Rejects a division that is not exact.
  Dim divide(Dim a, Dim b);

  /// An element-wise op of Tenon's, on operands of this type. Nothing if the host does not have the
  /// op, or if the result is no Number for all values of the symbols.
  std::optional<Number> apply(std::string_view op, std::span<const Number> operands,
                              TenonType type);
  /// The same on two i64, which rejects what it cannot tell.
  Number decide(std::string_view op, Number a, Number b);

 private:
  std::optional<Number> apply_to_symbols(std::string_view op, Number a, Number b);
  std::optional<bool> at_most(Number a, Number b) const;
  Dim noted(Dim size, int64_t largest);

  Graph graph_;
  std::map<int64_t, int64_t> maxima_;
};

}  // namespace tenon::models::onnx
