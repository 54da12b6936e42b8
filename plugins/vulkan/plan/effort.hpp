// Roughly how long a dispatch runs, so that submissions can be kept short.
#pragma once

#include "plan/target.hpp"

namespace tenon::vulkan {

/// Moving a byte takes about as long as this many operations.
constexpr double kWorkOfAByte = 16;

/// In operations, for a dispatch of this request. It errs upwards, except for a program's loops.
double work_of(const Request& request, const gpu::Dispatch& dispatch, SymbolValues symbols);

}  // namespace tenon::vulkan
