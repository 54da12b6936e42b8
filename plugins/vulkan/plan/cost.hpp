// Roughly how long a dispatch runs, so that submissions can be kept short.
#pragma once

#include "plan/target.hpp"

namespace tenon::vulkan {

/// Moving a byte takes about as long as this many operations.
constexpr double kWorkOfAByte = 16;

/// In operations, for a dispatch of this request. It errs upwards, but for what it cannot see:
/// hand-written source, and a loop whose bounds are read from memory. Each gets a fixed allowance.
double work_of(const Request& request, const gpu::Dispatch& dispatch, SymbolValues symbols);

}  // namespace tenon::vulkan
