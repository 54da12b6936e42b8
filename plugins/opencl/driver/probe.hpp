// Finds which of a device's optional instructions really work.
#pragma once

#include "driver/context.hpp"

namespace tenon::opencl {

/// The hardware's tier, without whatever does not compile or gives a wrong result. Each loss is
/// logged with its cause.
Tier working_tier(Context& context);

}  // namespace tenon::opencl
