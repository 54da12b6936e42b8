// In-order queues, with their transfers and events.
#pragma once

#include "driver/context.hpp"

namespace tenon::opencl {

std::shared_ptr<Queue> make_queue(Context& context);

}  // namespace tenon::opencl
