// What is known of kinds of GPU beyond what their drivers promise.
#pragma once

#include "driver/api.hpp"

namespace tenon::vulkan {

/// What tells one kind of GPU from another.
struct Identity {
  uint32_t vendor = 0;
  VkDriverId driver{};
  bool discrete = false;
  uint32_t narrowest_subgroup = 0;
  /// The driver calls a dot product of signed and unsigned bytes accelerated.
  bool mixed_dot = false;
  /// 0 where no extension counts them.
  int64_t compute_units = 0;
};

/// Whether its cooperative matrices are likely to be slower than kernels without them.
bool has_slow_matrices(const Identity& gpu);

/// How much one submission may hold. A driver resets a GPU that spends 2 s on one.
struct SubmissionLimit {
  explicit SubmissionLimit(const Identity& gpu);

  /// The compute units that the device is sure to have.
  int64_t compute_units;
  double work;
};

}  // namespace tenon::vulkan
