// Makes a failed generated case as simple as it can be while it still fails.
#pragma once

#include "runner/supervisor.hpp"

namespace tenon::conformance {

/// Returns the failure of the simplest case that it finds within about `seconds`, with its choices.
/// If the case fails only after other cases in the same process, the failure says so.
Result shrink(const Target& target, const Case& failed, Result failure, Limits limits,
              double seconds);

}  // namespace tenon::conformance
