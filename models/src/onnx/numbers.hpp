// Arithmetic on the host, on numbers that may be multiples of a symbol.
#pragma once

#include <optional>

#include "onnx/sizes.hpp"

namespace tenon::models::onnx {

/// `value`, times `symbol` unless that is -1. A long double holds every integer and every f64.
struct Number {
  long double value = 0;
  int64_t symbol = -1;

  static Number of(Dim size) { return {static_cast<long double>(size.factor), size.symbol}; }
  bool constant() const { return symbol < 0; }
  /// Saturates.
  int64_t whole() const;
  Dim size() const { return TenonDim{whole(), symbol}; }
};
using Numbers = std::vector<Number>;

bool is_float(TenonType type);
/// f16 or bf16.
bool is_half(TenonType type);
/// u16, u32 or u64, which no graph has.
bool is_wide_unsigned(TenonType type);
/// i32 or i64.
bool is_index(TenonType type);
/// The least and the greatest value of a type; for floats, the infinities.
std::pair<long double, long double> range_of(TenonType type);

/// An element-wise op of Tenon's, on operands of this type. Nothing if the host does not have the
/// op, or if the result is no Number.
std::optional<Number> compute(Sizes& sizes, std::string_view op, std::span<const Number> operands,
                              TenonType type);

}  // namespace tenon::models::onnx
