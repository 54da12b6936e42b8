// Graphs have no u16, u32 or u64. A term of such a type has a signed *carrier* for its value: an
// i32 or an i64 with the same number, or for u64 an i64 with the same bits.
#pragma once

#include "onnx/term.hpp"

namespace tenon::models::onnx {

/// Each of these four leaves any other type, or its value, as it is.
TenonType carrier_of(TenonType type);
/// The signed type of the same size, as which a graph takes and gives a tensor.
TenonType signed_twin(TenonType type);
Value from_signed_bits(TenonType type, const Value& bits);
Value to_signed_bits(const Term& x);

/// A term of the carrier's type that is in the same order as x, and back.
Term in_signed_order(const Term& x);
Term from_signed_order(const Term& x, TenonType type);

// For operands, or a cast from or to one, of such a type.
Term map_unsigned(const char* op, const Terms& operands);
Term cast_unsigned(const Term& x, TenonType type);

}  // namespace tenon::models::onnx
