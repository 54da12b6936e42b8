// Chooses the instruction set that kernels use.
#pragma once

#include <optional>
#include <string>

#include "kernels/tier.hpp"

namespace tenon::cpu {

/// The best tier that the processor runs, and that is no higher than the one named `cap`.
Tier choose_tier(const std::optional<std::string>& cap);

}  // namespace tenon::cpu
