// The requests of a transformer layer, and a large GPU to plan them for.
#pragma once

#include "plan/target.hpp"

namespace tenon::opencl {

/// With 132 compute units and 48 KiB of local memory.
OpenClTarget large_gpu(Tier tier);
constexpr Tier kPtxTier{.sub_groups = SubGroups::Ptx,
                        .sub_group_size = 32,
                        .sub_group_votes = true,
                        .dot = Dot::Ptx,
                        .matrices = Matrices::Ptx};

struct Layer {
  Value weights{};  // its type and scheme
  Symbol rows{1, 1, 1};
  int64_t width = 4096;
  int64_t hidden = 14336;

  /// A norm, three products, RoPE and two scatters.
  Request queries_keys_values() const;
  Request attention() const;
  Request gate_and_up() const;
  /// The last product, with the sum in its residual's place.
  Request down() const;
};

/// A program that uses each plane operation.
Request plane_program();
Work default_work(const Request& request, const Target& target);

}  // namespace tenon::opencl
