// Work that is shared among threads for the length of one call.
#pragma once

#include <functional>

namespace tenon::core {

/// Calls `body` with each number below `count`. What it throws reaches the caller.
void in_parallel(size_t count, const std::function<void(size_t)>& body);

}  // namespace tenon::core
