// Runs a network as a host does.
#pragma once

#include "models/network.hpp"

namespace tenon::conformance {

/// Weights are packed once, groups are fused where the plugin accepts them, activations share one
/// arena and kernels one scratch memory. The script runs twice:
///  - launch by launch, each checked against the reference on the inputs that it really had;
///  - without any wait, with runs whose sizes recur as replays, which must give the same bits.
/// Its results must also be near those of the reference alone.
void run_script(const Session& session, const Script& script);

}  // namespace tenon::conformance
