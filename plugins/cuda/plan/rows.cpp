// Reductions, norms and softmax, with the MAPs around them.
#include "plan/rows.hpp"

#include <algorithm>

namespace tenon::cuda {
namespace {

constexpr int kMostHeldValues = 32;
constexpr int kLeastThreads = 128;
constexpr int kMostLanes = 1024;

/// Returns the number of CTAs.
LaunchInteger add_tiling(Source& source, const Value& x, const RowTiling& tiling) {
  source.constant("kLanes", tiling.lanes);
  source.index("rows", launch_count(leading(x)));
  return divided_up(launch_count(leading(x)), tiling.threads() / tiling.lanes);
}

void add_normalize(Plan& plan, const RowPass& pass, RowTiling tiling) {
  Source source(plan, "normalize", tiling.threads());
  source.finish(add_row_class(source, pass, tiling));
}

/// How many CTAs share each row, when there are too few rows to fill the device.
int64_t parts_of_row(const Plan& plan, const Value& x, const RowTiling& tiling) {
  const int64_t rows = std::max<int64_t>(plan.largest_count(leading(x)), 1);
  const int64_t worthwhile =
      plan.request.largest(x.size(-1)) / (int64_t{2} * tiling.lanes * tiling.width);
  const int64_t parts =
      std::min<int64_t>(worthwhile, 4 * Target::of(plan).multiprocessors() / rows);
  return tiling.lanes >= kLeastThreads && worthwhile >= 8
             ? std::clamp<int64_t>(parts, 1, tiling.lanes)
             : 1;
}

void add_reduce(Plan& plan, const RowPass& pass, RowTiling tiling) {
  constexpr int64_t kPartialBytes = 16;
  const Value& x = plan.value(pass.value);
  tiling.lanes = std::min(tiling.lanes, 256);
  const int64_t parts = parts_of_row(plan, x, tiling);

  Source source(plan, "reduce", tiling.threads());
  const LaunchInteger ctas = add_tiling(source, x, tiling);
  if (parts > 1) {
    const int64_t rows = plan.largest_count(leading(x));
    source.define("PARTS", source.integer("parts", launch_constant(parts)));
    source.address("partials", plan.reserve_scratch(rows * parts * kPartialBytes), Touch::Both);
    source.address("counters", plan.reserve_persistent(rows * 4), Touch::Both);
  }
  define_reduction(source, pass, tiling.width);
  source.finish(times(ctas, launch_constant(parts)));
}

}  // namespace

RowTiling RowTiling::choose(const Plan& plan, int32_t value, int64_t runs) {
  const Value& x = plan.value(value);
  const int64_t length = plan.request.largest(x.size(-1));
  const bool narrow = std::ranges::all_of(plan.request.values, [](const Value& each) {
    return each.internal() || each.rank() < 2 || type_bytes(each.type) <= 2;
  });
  RowTiling tiling;
  tiling.width = run_width(plan.request, x.size(-1), narrow ? 8 : 4);
  tiling.width = tiling.width >= 4 ? tiling.width : 1;
  const int64_t total = divide_up(length, tiling.width);
  // Where rows lie side by side in memory, a thread for each makes the accesses coalesce.
  const bool across = !x.internal() && x.rank() > 1 && x.stride(-2) == Dim(1) &&
                      x.stride(-1) != Dim(1) && plan.largest_count(leading(x)) >= 1024;
  if (!across && length > 4) {
    const auto wanted = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(total, runs)));
    tiling.lanes = wanted <= 64 ? 32 : static_cast<int>(std::min<int64_t>(wanted, kMostLanes));
  }
  const auto held = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(total, tiling.lanes)));
  tiling.held = held <= 8 && held * tiling.width <= kMostHeldValues ? static_cast<int>(held) : 0;
  return tiling;
}

int RowTiling::threads() const { return std::max(lanes, kLeastThreads); }

LaunchInteger add_row_class(Source& source, const RowPass& pass, const RowTiling& tiling) {
  const Value& x = source.value(pass.value);
  source.constant("kHeld", tiling.held);
  source.flag("kFillsThreads",
              x.size(-1) == Dim(int64_t{tiling.held} * tiling.lanes * tiling.width));
  define_row_steps(source, pass, tiling.width);
  source.append_file("row");
  return add_tiling(source, x, tiling);
}

Strategies Target::row_strategies(const Plan& planned, const RowForm& form) const {
  check_early_stores(planned, form);
  const bool reduces = form.anchor->op == TENON_OP_REDUCE;
  return {{{reduces ? "reduce" : "normalize", {{"runs", {1, 2, 4, 8}, reduces ? 4 : 2}}},
           [pass = RowPass::of(form), reduces](Plan& plan, const Schedule& schedule) {
             (reduces ? add_reduce : add_normalize)(
                 plan, pass, RowTiling::choose(plan, pass.value, schedule[0]));
           }}};
}

}  // namespace tenon::cuda
