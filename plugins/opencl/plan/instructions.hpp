// The optional instructions of a tier: the macros that select them, and a kernel that tries each.
#pragma once

#include "plan/target.hpp"

namespace tenon::opencl {

/// For kernels/dot.cl and kernels/matrix.cl. Only kernels that use an instruction name it, so that
/// the others are the same in every tier.
inline void select_dot(Source& source, Dot dot) {
  for (const auto& [kind, macro] : {std::pair(Dot::Khr, "TN_DOT_KHR"),
                                    {Dot::Ptx, "TN_DOT_PTX"},
                                    {Dot::Gcn, "TN_DOT_GCN"},
                                    {Dot::Rdna3, "TN_DOT_RDNA3"}}) {
    if (dot == kind) {
      source.define(macro, 1);
    }
  }
}

inline void select_matrices(Source& source, Matrices matrices, TenonType factor) {
  source.define("BF16_FACTORS", factor == TENON_TYPE_BF16 ? 1 : 0);
  if (matrices == Matrices::Ptx) {
    source.define("TN_PTX_MATRICES", 1);
  }
}

enum class Probe : uint8_t { SubGroups, Dot, F16Matrices, Bf16Matrices };

/// One work-group, each of whose work-items writes a byte to scratch memory: 1 if the instruction
/// works.
inline Work probe_work(const OpenClTarget& target, Probe probe) {
  constexpr int64_t kWorkItems = 128;
  Plan plan({}, target);
  Source source(plan, "probe", kWorkItems);
  if (probe == Probe::SubGroups) {
    source.define("PROBES_SUB_GROUPS", 1);
  } else if (probe == Probe::Dot) {
    source.define("PROBES_DOT", 1);
    select_dot(source, target.tier.dot);
  } else {
    select_matrices(source, target.tier.matrices,
                    probe == Probe::F16Matrices ? TENON_TYPE_F16 : TENON_TYPE_BF16);
  }
  source.address("verdicts", plan.reserve_scratch(kWorkItems), Touch::Write);
  source.integer("seed", launch_constant(0));
  source.finish(launch_constant(1));
  return std::move(plan.work);
}

}  // namespace tenon::opencl
