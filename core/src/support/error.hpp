// How the core fails: it throws sdk::Error, and the API turns that into a status and this text.
#pragma once

#include "tenon/sdk/error.hpp"

namespace tenon::core {

using sdk::fail;
using sdk::require;
using sdk::text;

/// The cause of this thread's last failure, in the core or in a plugin.
const char* last_error() noexcept;
void set_last_error(const char* message) noexcept;

}  // namespace tenon::core
