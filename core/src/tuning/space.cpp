#include "tuning/space.hpp"

#include <algorithm>
#include <set>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::core {
namespace {

using sdk::decline;

/// Axes that would take a candidate's space past this stay at their defaults.
constexpr size_t kMostSchedules = 4096;
/// A grid fills a device if it has a cube for this share of the compute units: one that leaves a
/// few idle is often the fastest.
constexpr double kFilled = 0.75;

std::set<sdk::Schedule> schedules_of(const sdk::Candidate& candidate, const Narrowing& narrowing) {
  std::set<sdk::Schedule> schedules{{}};
  for (const sdk::Axis& axis : candidate.axes) {
    std::vector<int64_t> values = axis.values;
    if (const auto left = narrowing.find(axis.name); left != narrowing.end()) {
      std::erase_if(values,
                    [&](int64_t value) { return std::ranges::count(left->second, value) == 0; });
    }
    if (values.empty() || schedules.size() * values.size() > kMostSchedules) {
      values = {axis.default_value};
    }
    std::set<sdk::Schedule> longer;
    for (sdk::Schedule schedule : schedules) {
      schedule.emplace_back();
      for (const int64_t value : values) {
        schedule.back() = value;
        longer.insert(schedule);
      }
    }
    schedules = std::move(longer);
  }
  return schedules;
}

/// The axes of the default space mean the same in every candidate that has them all.
TenonEstimate from_axes(const sdk::Candidate& candidate, const sdk::Schedule& schedule) {
  TenonEstimate estimate{};
  constexpr std::array<std::string_view, 3> kNames{"cube_size", "items", "vector_width"};
  if (std::ranges::equal(candidate.axes, kNames, {}, &sdk::Axis::name)) {
    sdk::CubeSchedule::of(schedule).validate();
    estimate.cube_size = static_cast<uint32_t>(schedule[0]);
  }
  return estimate;
}

void check_limits(const TenonEstimate& estimate, const Constraints& limits) {
  const int64_t units = estimate.cube_size;
  if (const int64_t most = std::min(limits.cube_size_x, limits.units_per_cube); units > most) {
    decline("a cube of ", units, " units is above the device's limit of ", most);
  }
  if (static_cast<int64_t>(estimate.shared_bytes) > limits.shared_bytes) {
    decline(estimate.shared_bytes, " bytes of shared memory are above the device's limit of ",
            limits.shared_bytes);
  }
  if (estimate.cube_count > 0) {
    sdk::fold_grid(static_cast<int64_t>(estimate.cube_count), limits.cubes);
  }
  if (limits.plane_width > 0 && units % limits.plane_width != 0) {
    decline("a cube of ", units, " units is no multiple of the plane width, ", limits.plane_width);
  }
}

}  // namespace

Constraints Constraints::of(const TenonDeviceInfo& device, uint64_t features) {
  Constraints limits{device.max_cube_size_x,
                     device.max_units_per_cube,
                     {},
                     static_cast<int64_t>(device.shared_memory_bytes),
                     device.min_plane_width,
                     device.compute_units,
                     features};
  std::ranges::transform(device.max_cubes, limits.cubes.begin(),
                         [](uint32_t most) { return std::max(most, 1U); });
  return limits;
}

std::vector<Point> space_of(std::span<const sdk::Candidate> candidates, const Narrowing& narrowing,
                            const Constraints& constraints, const Estimator& estimate) {
  std::vector<Point> points;
  const sdk::Schedule usual = candidates[0].default_schedule();
  for (size_t number = 0; number < candidates.size(); ++number) {
    std::set<sdk::Schedule> schedules = schedules_of(candidates[number], narrowing);
    if (number == 0) {
      schedules.insert(usual);
    }
    for (const sdk::Schedule& schedule : schedules) {
      points.push_back({number, schedule});
    }
  }
  bool any_fills = false;
  for (Point& point : points) {
    sdk::guard(
        [&] {
          sdk::require_features(candidates[point.candidate].features, constraints.features);
          const TenonEstimate known = from_axes(candidates[point.candidate], point.schedule);
          const TenonEstimate grid = estimate ? estimate(point).value_or(known) : known;
          check_limits(grid, constraints);
          if (grid.cube_count > 0 && constraints.compute_units > 0) {
            point.fill = std::min(static_cast<double>(grid.cube_count) /
                                      static_cast<double>(constraints.compute_units),
                                  1.0);
          }
          any_fills = any_fills || point.fill >= kFilled;
        },
        [&](const char* cause) { point.pruned = cause; });
  }
  for (Point& point : points) {
    if (point.candidate == 0 && point.schedule == usual) {
      point.pruned.clear();
    } else if (any_fills && point.fill < kFilled) {
      point.pruned = sdk::text("its grid cannot fill the ", constraints.compute_units,
                               " compute units, and another can");
    }
  }
  return points;
}

}  // namespace tenon::core
