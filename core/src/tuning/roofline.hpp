// What a device can do at best, and so the least time that a request can take.
#pragma once

#include "fusion/fusion.hpp"
#include "loader/device.hpp"

namespace tenon::core {

/// What a request must do, at its symbols' maxima.
struct Work {
  double bytes = 0;
  double constant_bytes = 0;
  double operations = 0;   // multiplications and additions of products
  bool narrow = false;     // a factor has 16 bits or fewer
  bool quantized = false;  // or has 8 bits

  static Work of(const Graph& graph, const Group& group);
};

/// A rate of 0 is unknown, and bounds nothing.
struct Roofline {
  double bytes_per_second = 0;
  double f32_per_second = 0;
  double narrow_per_second = 0;
  double launch_seconds = 0;

  /// Times a sum, some products and an empty map.
  static Roofline measure(const Device& device);

  double memory_seconds(const Work& work) const;
  double compute_seconds(const Work& work) const;
  /// With this share of the compute units at work.
  double seconds(const Work& work, double fill = 1) const;
};

}  // namespace tenon::core
