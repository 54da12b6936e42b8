// Barriers that other families of instructions use.
#pragma once

#include "machine/warp.hpp"

namespace tenon::emulator {

/// Holds the active lanes at their instruction until their whole warpgroup has reached it.
void sync_warpgroup(Warp& warp, const Instruction& instruction);

/// Tells the mbarrier at a shared address that an asynchronous copy has delivered these bytes.
void complete_bytes(Warp& warp, uint64_t address, uint32_t bytes);

}  // namespace tenon::emulator
