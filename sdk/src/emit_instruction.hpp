// What the emitters of expressions and of programs share.
#pragma once

#include "tenon/sdk/emit.hpp"

namespace tenon::sdk {

/// The source of an F32 value, in a form that the dialect's compiler can tell nothing about.
///
/// GLSL's compilers fold by the rules of real numbers: x * 0 and x - x become 0, and x / 0
/// anything. So no F32 that they could know reaches an operation as it is.
std::string emit_opaque(const std::string& value, Dialect dialect);

/// The source of the value of an instruction of ir.h, over the variables of earlier ones.
std::string emit_operation(const Expression& expression, const Instruction& instruction,
                           Dialect dialect, const SourceNames& names);

}  // namespace tenon::sdk
