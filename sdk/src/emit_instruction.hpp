// What the emitters of expressions and of programs share.
#pragma once

#include "tenon/sdk/emit.hpp"

namespace tenon::sdk {

/// The source of the value of an instruction of ir.h, over the variables of earlier ones.
std::string emit_operation(const Expression& expression, const Instruction& instruction,
                           Dialect dialect, const SourceNames& names);

}  // namespace tenon::sdk
