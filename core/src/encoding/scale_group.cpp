// The error is a jagged function of the grid, with many local minima. So the search starts from
// several grids near the one that just spans the values. It rounds the values to each, moves the
// grid to the least-squares fit of those levels, and keeps the best.
#include "encoding/scale_group.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tenon::core {
namespace {

/// A float of this size has no fraction, so adding it rounds to an integer.
constexpr float kIntegerBias = 0x1.8p23F;
/// No f16 step resolves a value below this, and its square would be slow to compute with.
constexpr float kNegligible = 1e-12F;
/// The least importance, beside the group's greatest. A column that the calibration text left idle
/// may matter to another text.
constexpr float kLeastImportance = 1e-5F;

constexpr int kStartingSteps = 16;
/// In levels: how far beyond an end of a starting grid the lowest or the highest value lies.
constexpr std::array kOverhangs{0.0F, -0.7F, -0.35F, 0.35F, 0.7F};

template <class Lanes>
float sum_of(Lanes lanes) {
  return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

}  // namespace

LevelSet::LevelSet(const sdk::Format& format) : count(1 << format.codes.bits()) {
  if (!format.has_levels()) {
    // llama.cpp's kernels negate codes of 8 bits, which -128 would not survive.
    least = static_cast<float>(std::max(-format.codes.zero, -127));
    most = static_cast<float>(count - 1 - format.codes.zero);
    return;
  }
  least = std::ranges::min(format.levels);
  most = std::ranges::max(format.levels);
  for (int half = 0; half <= 2 * static_cast<int>(most - least); ++half) {
    const float middle = least + static_cast<float>(half) / 2 + 0.25F;
    nearest.push_back(
        std::ranges::min(format.levels, {}, [&](float level) { return std::abs(level - middle); }));
  }
}

ScaleGroup::ScaleGroup(const LevelSet& levels, std::span<const float> values,
                       std::span<const float> importance)
    : levels_(&levels), vectors_(values.size() / kLanes) {
  std::array<float, kMostValues> kept{};
  float squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    kept[i] = std::abs(values[i]) < kNegligible ? 0 : values[i];
    squares += kept[i] * kept[i];
  }
  lowest_ = std::ranges::min(std::span(kept).first(values.size()));
  highest_ = std::ranges::max(std::span(kept).first(values.size()));

  // A plain least-squares fit clips a group's largest values, to which a model is most sensitive.
  // So a value weighs more the larger it is.
  const float typical = std::sqrt(squares / static_cast<float>(values.size())) + kNegligible;
  const float greatest = importance.empty() ? 0 : std::ranges::max(importance);
  std::array<float, kMostValues> weights{};
  for (size_t i = 0; i < values.size(); ++i) {
    weights[i] = 1 + std::abs(kept[i]) / typical;
    if (greatest > 0) {
      weights[i] *= std::max(importance[i] / greatest, kLeastImportance);
    }
    total_weight_ += weights[i];
  }
  std::memcpy(values_.data(), kept.data(), sizeof kept);
  std::memcpy(weights_.data(), weights.data(), sizeof weights);
}

/// Calls `visit` with the weights, the levels and the residuals of each four values.
template <class Visit>
void ScaleGroup::round_to(Grid grid, Visit&& visit) const {
  const float inverse = std::abs(grid.step) > kNegligible ? 1 / grid.step : 0;
  const Lanes least = Lanes{} + levels_->least;
  const Lanes most = Lanes{} + levels_->most;
  const bool is_table = levels_->is_table();
  for (size_t i = 0; i < vectors_; ++i) {
    const Lanes above_base = values_[i] - grid.base;
    Lanes level = above_base * inverse;
    level = level > least ? level : least;
    level = level < most ? level : most;
    if (is_table) {
      const Lanes half = 2 * (level - least);
      const auto nearest = [&](int lane) { return levels_->nearest[static_cast<int>(half[lane])]; };
      level = Lanes{nearest(0), nearest(1), nearest(2), nearest(3)};
    } else {
      level = (level + kIntegerBias) - kIntegerBias;
    }
    visit(weights_[i], level, above_base - level * grid.step);
  }
}

float ScaleGroup::error_on(Grid grid) const {
  Lanes error{};
  round_to(grid,
           [&](Lanes weight, Lanes, Lanes residual) { error += weight * residual * residual; });
  return sum_of(error);
}

void ScaleGroup::write_levels(Grid grid, int* levels) const {
  round_to(grid, [&](Lanes, Lanes level, Lanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      *levels++ = static_cast<int>(level[lane]);
    }
  });
}

// Both fits regress the residuals and not the values, whose sums would cancel in an f32.
ScaleGroup::Fit ScaleGroup::fit_step(Grid start) const {
  Lanes errors{};
  Lanes products{};
  Lanes squares{};
  round_to(start, [&](Lanes weight, Lanes level, Lanes residual) {
    errors += weight * residual * residual;
    products += weight * residual * level;
    squares += weight * level * level;
  });
  const float change = sum_of(squares) > 0 ? sum_of(products) / sum_of(squares) : 0;
  return {{start.step + change, start.base}, sum_of(errors) - change * sum_of(products)};
}

ScaleGroup::Fit ScaleGroup::fit_step_and_base(Grid start, Bases bases) const {
  Lanes errors{};
  Lanes products{};
  Lanes squares{};
  Lanes residuals{};
  Lanes levels{};
  round_to(start, [&](Lanes weight, Lanes level, Lanes residual) {
    errors += weight * residual * residual;
    products += weight * residual * level;
    squares += weight * level * level;
    residuals += weight * residual;
    levels += weight * level;
  });
  const float mean_level = sum_of(levels) / total_weight_;
  const float mean_residual = sum_of(residuals) / total_weight_;
  const float variance = sum_of(squares) - mean_level * sum_of(levels);
  const float covariance = sum_of(products) - mean_level * sum_of(residuals);
  // Where nearly all the weight lies on one level, the variance is only rounding error.
  const float change = variance > 1e-5F * sum_of(squares) ? covariance / variance : 0;
  const Grid grid{start.step + change, start.base + mean_residual - change * mean_level};
  if (bases == Bases::NotPositive && grid.base > 0) {
    return fit_step({start.step, 0});
  }
  return {grid, sum_of(errors) - change * covariance - mean_residual * sum_of(residuals)};
}

Grid ScaleGroup::best_around_zero() const {
  // The levels reach further below zero than above it, so the peak goes there, whatever its sign.
  const float peak = -lowest_ >= highest_ ? lowest_ : highest_;
  // The starts run from one that clips the peak by a level to one that leaves some levels unused.
  const float one_level = 2 / static_cast<float>(levels_->count);
  const float first = 1 + one_level;
  const float last = 0.9F - one_level / 2;
  Fit best = fit_step({peak / levels_->least});
  const auto search_at = [&](float end) {
    for (int i = 0; i < kStartingSteps; ++i) {
      const float reach = first + (last - first) * static_cast<float>(i) / (kStartingSteps - 1);
      const Fit fit = fit_step({peak / (end * reach)});
      best = fit.error < best.error ? fit : best;
    }
  };
  search_at(levels_->least);
  // A table's two halves differ throughout, so its mirror image is another grid.
  if (levels_->is_table()) {
    search_at(levels_->most);
  }
  return fit_step(best.grid).grid;
}

Grid ScaleGroup::best_with_base(Bases bases) const {
  const float lowest = bases == Bases::Any ? lowest_ : std::min(lowest_, 0.0F);
  Fit best{{}, INFINITY};
  for (const float below : kOverhangs) {
    for (const float above : kOverhangs) {
      const float step = (highest_ - lowest) / (levels_->most + below + above);
      const Fit fit = fit_step_and_base({step, lowest + below * step}, bases);
      best = fit.error < best.error ? fit : best;
    }
  }
  return fit_step_and_base(best.grid, bases).grid;
}

Grid ScaleGroup::best_grid(Bases bases) const {
  return bases == Bases::Zero ? best_around_zero() : best_with_base(bases);
}

}  // namespace tenon::core
