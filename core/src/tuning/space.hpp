// The schedules that a tuner may try, and the reasons to pass one over. None of it needs a device.
#pragma once

#include <functional>

#include "tenon/abi/extensions.h"
#include "tenon/sdk/request.hpp"

namespace tenon::core {

/// What a device allows. The defaults are those that every GPU meets.
struct Constraints {
  int64_t cube_size_x = 256;
  int64_t units_per_cube = 256;
  std::array<uint32_t, 3> cubes{65535, 65535, 65535};
  int64_t shared_bytes = 16384;
  int64_t plane_width = 32;   // 0: no planes
  int64_t compute_units = 0;  // 0: unknown
  uint64_t features = 0;

  static Constraints of(const TenonDeviceInfo& device, uint64_t features);
};

/// A candidate at one schedule.
struct Point {
  size_t candidate = 0;
  sdk::Schedule schedule;
  /// The share of the compute units that it keeps busy, as far as is known.
  double fill = 1;
  std::string pruned{};  // the reason, or ""
};

/// The values that the user has left each axis, by its name.
using Narrowing = std::map<std::string, std::vector<int64_t>>;
/// Nothing if the plugin gives none. It throws a decline for a schedule that cannot be prepared.
using Estimator = std::function<std::optional<TenonEstimate>(const Point&)>;

/// Every point of the candidates, each once, in the order of the candidates and then of the
/// schedules. The first candidate's default is always among them, and is never pruned.
std::vector<Point> space_of(std::span<const sdk::Candidate> candidates, const Narrowing& narrowing,
                            const Constraints& constraints, const Estimator& estimate);

}  // namespace tenon::core
