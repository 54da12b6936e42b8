// Work that is shared among threads for the length of one call.
#pragma once

#include <functional>

namespace tenon::core {

/// Calls `body` with each number below `count`. What it throws reaches the caller. With
/// `threads` 0 there is one for each processor.
void in_parallel(size_t count, const std::function<void(size_t)>& body, size_t threads = 0);

}  // namespace tenon::core
