// `wgmma` names each of its up to 128 sums in its text, so its wrappers are generated.
#pragma once

#include "plan/target.hpp"

namespace tenon::cuda {

struct Wgmma {
  int64_t columns = 0;
  TenonType left = TENON_TYPE_F16;
  TenonType right = TENON_TYPE_F16;
  bool left_in_registers = false;
  bool right_transposed = false;

  /// Defines `name(sums, left, right, adds)`: [64, columns] sums, one instruction deep. A side in
  /// shared memory is given by its descriptor. Unless `adds`, the sums start from zero.
  std::string function(std::string_view name) const;
};

}  // namespace tenon::cuda
