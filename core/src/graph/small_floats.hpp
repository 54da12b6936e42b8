// The bits of the small float types, in the kernel IR: for memory that is reached as bytes.
#pragma once

#include "tenon/sdk/expression.hpp"

namespace tenon::core {

/// The F32 value of I32 bits. The type is F16, an FP8 type or E8M0.
sdk::Term value_of_bits(sdk::Term bits, TenonType type);
/// The I32 bits of a finite value within the type's range, rounded as storing it would. The type is
/// one of those, or FP4.
sdk::Term bits_of_value(sdk::Term value, TenonType type);

}  // namespace tenon::core
