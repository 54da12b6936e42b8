// The search for the scale of a group: those values of a block that share one.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "tenon/sdk/formats/format.hpp"

namespace tenon::core {

/// The levels that a format's codes stand for.
struct LevelSet {
  explicit LevelSet(const sdk::Format& format);

  /// Whether they come from a table. Otherwise they are all integers from `least` to `most`.
  bool is_table() const { return !nearest.empty(); }

  int count;
  float least;
  float most;
  /// For a table: the nearest level, for each half of a unit from `least` upwards.
  std::vector<float> nearest;
};

/// A value is decoded as step * level + base.
struct Grid {
  float step = 0;
  float base = 0;
};

/// Which bases a format can store.
enum class Bases { Zero, NotPositive, Any };

/// Its error on a grid is a weighted sum of the squared errors of its values.
class ScaleGroup {
 public:
  static constexpr size_t kMostValues = 32;

  ScaleGroup() = default;
  /// The values are finite, and a multiple of four. `importance` is as long, or empty.
  ScaleGroup(const LevelSet& levels, std::span<const float> values,
             std::span<const float> importance);

  /// The grid of the least error that the search finds, before it is rounded for storing.
  Grid best_grid(Bases bases) const;
  float error_on(Grid grid) const;
  /// The nearest level of each value.
  void write_levels(Grid grid, int* levels) const;

 private:
  /// Sums run in four lanes on every processor, so all find the same grid.
  using Lanes = float __attribute__((vector_size(16)));
  static constexpr size_t kLanes = 4;

  struct Fit {
    Grid grid;
    float error;
  };

  template <class Visit>
  void round_to(Grid grid, Visit&& visit) const;
  Fit fit_step(Grid start) const;
  Fit fit_step_and_base(Grid start, Bases bases) const;
  Grid best_around_zero() const;
  Grid best_with_base(Bases bases) const;

  const LevelSet* levels_ = nullptr;
  size_t vectors_ = 0;
  std::array<Lanes, kMostValues / kLanes> values_;
  std::array<Lanes, kMostValues / kLanes> weights_;
  float total_weight_ = 0;
  float lowest_ = 0;
  float highest_ = 0;
};

}  // namespace tenon::core
