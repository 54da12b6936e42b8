// Expressions for a device whose own arithmetic takes subnormal f32 values as zero.
#pragma once

#include "tenon/sdk/emit.hpp"

namespace tenon::sdk::gpu {

/// As `emit`, through the functions that Target::flushes_subnormals lists.
Emitted emit_gradual(const Expression& expression, Dialect dialect, const SourceNames& names);

}  // namespace tenon::sdk::gpu
