// The library's log, for Python's logger "tenon". A line may come from any thread, under any lock,
// so it waits until the GIL is held anyway.
#pragma once

#include "tenon/abi/types.h"

namespace tenon::python {

void note_log(void* user, TenonLogLevel level, const char* message) noexcept;
/// The caller holds the GIL, and no context's or graph's mutex.
void deliver_log() noexcept;

}  // namespace tenon::python
