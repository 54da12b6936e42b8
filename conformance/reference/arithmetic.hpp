// The kernel IR's arithmetic in float64, with the errors that abi/ir.h allows.
#pragma once

#include "reference/number.hpp"

namespace tenon::reference {

/// A one- or two-operand F32 instruction.
Number real(TenonOpcode opcode, const Number& a, const Number& b = {});

/// Any instruction that is no source. `from` is the type of operand a.
Number compute(const TenonInstruction& instruction, TenonType from, const Number& a,
               const Number& b, const Number& c);

inline Number operator+(const Number& a, const Number& b) { return real(TENON_IR_ADD, a, b); }
inline Number operator-(const Number& a, const Number& b) { return real(TENON_IR_SUBTRACT, a, b); }
inline Number operator*(const Number& a, const Number& b) { return real(TENON_IR_MULTIPLY, a, b); }
inline Number operator/(const Number& a, const Number& b) { return real(TENON_IR_DIVIDE, a, b); }

}  // namespace tenon::reference
