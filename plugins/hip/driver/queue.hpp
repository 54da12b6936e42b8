// Queues and events, as HIP's streams and events.
#pragma once

#include "driver/context.hpp"

namespace tenon::hip {

std::shared_ptr<Queue> make_queue(Context& context);

}  // namespace tenon::hip
