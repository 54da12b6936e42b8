// The optional instructions of a tier: the macros that select them, and a kernel that tries each.
#pragma once

#include "plan/target.hpp"

namespace tenon::opencl {

/// For kernels/dot.cl and kernels/matrix.cl. Only kernels that use an instruction name it, so that
/// the others are the same in every tier.
void select_dot(Source& source, Dot dot);
void select_matrices(Source& source, Matrices matrices, TenonType factor);

enum class Probe : uint8_t { SubGroups, Dot, F16Matrices, Bf16Matrices };

/// One work-group, each of whose work-items writes a byte to scratch memory: 1 if the instruction
/// works.
Work probe_work(const OpenClTarget& target, Probe probe);

}  // namespace tenon::opencl
