// INDEXED_MATMUL: the matmul kernels, with an expert's weights for each row or tile of sorted rows.
#include "tenon/sdk/gpu/experts.hpp"

#include <algorithm>

#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kTileEntryBytes = 16;
constexpr int64_t kMostSortingCtas = 64;

constexpr int64_t kStreamRows = 8;
/// With more rows than this for each expert, too many experts would need several such tiles.
constexpr int64_t kMostStreamedMean = 6;

void add_stream(Plan& plan, const MatmulForm& form, int64_t warps, int64_t most_stages) {
  const Product product(plan, form);
  const Path path = product.paths(true)[0];
  const LeftRows left = stage_rows(plan, product, path.factor, LeftOrder::Lanes, kStreamRows);
  const int64_t stage_bytes = 2 * warps * slot_bytes(plan, path);
  const int64_t stages = std::clamp<int64_t>(
      (Target::of(plan).shared_bytes() - table_bytes(plan, product)) / stage_bytes, 1, most_stages);
  Source source(plan, "expert_stream", warps * 32);
  source.constant("kStages", stages);
  add_left_rows(source, left);
  const LaunchInteger jobs = add_projections(
      source, product, {{path, product.jobs(*path.projection, kFewSpan), ""}}, kFewSpan, 1);
  source.append_file("slices");
  source.finish(at_most(times(jobs, row_tiles(product, left, kStreamRows)),
                        Target::of(plan).multiprocessors()),
                stages * stage_bytes);
}

Strategy stream_strategy(const Plan& plan, const Product& product) {
  const int64_t warps = Target::of(plan).tier == kHopper ? (getenv("K_SW") ? atoi(getenv("K_SW")) / 10 : 16) : 8;
  return {{"expert_stream", {{"planes", {8, 12, 16}, warps}, {"stages", {2, 3, 4}, getenv("K_SW") ? atoi(getenv("K_SW")) % 10 : 3}}},
          [form = product.form](Plan& added, const Schedule& schedule) {
            add_stream(added, form, schedule[0], schedule[1]);
          }};
}

/// Adds a strategy's dispatches, to be launched only where `applies` holds for the number of rows.
void add_where(Plan& plan, const Strategy& strategy, const Schedule& schedule,
               const LaunchInteger& rows, const std::function<bool(int64_t)>& applies) {
  const size_t first = plan.work.dispatches.size();
  strategy.add(plan, schedule);
  for (Dispatch& dispatch : std::span(plan.work.dispatches).subspan(first)) {
    dispatch.cubes = [=, cubes = dispatch.cubes](SymbolValues symbols) {
      return applies(rows(symbols)) ? cubes(symbols) : 0;
    };
  }
}

/// Runs `few` for up to `limit` rows, and `sorted` for more.
Strategy by_rows(const Strategy& few, const Strategy& sorted, const LaunchInteger& rows,
                 int64_t limit) {
  return {sorted.candidate, [=](Plan& plan, const Schedule& schedule) {
            add_where(plan, few, few.candidate.default_schedule(), rows,
                      [limit](int64_t count) { return count <= limit; });
            add_where(plan, sorted, schedule, rows,
                      [limit](int64_t count) { return count > limit; });
          }};
}

}  // namespace

void add_indices(Source& source, const Product& product, bool early) {
  std::string index = "0";
  if (product.has_experts()) {
    const int64_t choices = source.value(product.indices).size(1).factor;
    source.constant("kChoices", std::max<int64_t>(choices, 1));
    index = text(early ? "global<volatile int>(" : "global<int>(", address_of(source, product.indices), ")[",
                 offset_of(source, product.indices, {"(row / kChoices)", "(row % kChoices)"}), "]");
  }
  source.function("int", "index_at", "int row", text("return ", index, ";"));
  source.append(member_function(
      "int", "expert_count", "",
      text("return ", source.integer("experts", launch_constant(product.experts)), ";")));
}

ExpertOrder sort_by_expert(Plan& plan, const Product& product, int64_t tile_rows) {
  const auto most_tiles = [tile_rows, experts = product.experts](int64_t rows) {
    return std::min(rows, rows / tile_rows + experts);
  };
  const int64_t list_bytes = product.most_rows * int64_t{sizeof(int32_t)};
  ExpertOrder order{
      plan.reserve_scratch(list_bytes), plan.reserve_scratch(list_bytes),
      plan.reserve_scratch((most_tiles(product.most_rows) + 1) * kTileEntryBytes),
      [=, rows = product.rows](SymbolValues symbols) { return most_tiles(rows(symbols)); }};
  const int64_t threads = product.most_rows > 256 || product.experts > 256 ? kMostExperts : 256;
  Source source(plan, "expert_order", threads);
  source.integer("rows", product.rows);
  source.integer("tile_rows", launch_constant(tile_rows));
  source.address("places", order.places, Touch::Write);
  source.address("sorted", order.sorted, Touch::Write);
  source.address("tiles", order.tiles, Touch::Write);
  add_indices(source, product, false);
  source.finish(at_most(divided_up(product.rows, threads), kMostSortingCtas));
  return order;
}

Strategies Target::indexed_matmul_strategies(const Plan& planned,
                                             const IndexedProduct& indexed) const {
  const Product product(
      planned, {.left = indexed.left,
                .projections = {{.products = indexed.form.anchors, .after = indexed.form.after}}});
  const Path path = product.paths(true)[0];
  Strategies sorted;
  Strategies few;
  if (path.factor != TENON_TYPE_F32 && indexed.experts <= kMostExperts &&
      std::min({indexed.experts, indexed.choices, indexed.columns, indexed.depth}) > 0) {
    propose_hopper(planned, product, sorted);
    if (sorted.empty()) {
      propose_many(planned, product, sorted);
    }
    if (path.reading != Reading::Decoded) {
      propose_few(planned, product, few);
    }
  }
  if (sorted.empty()) {
    return gpu::Target::indexed_matmul_strategies(planned, indexed);
  }
  if (path.reading == Reading::Decoded) {
    return expert_strategies(planned, indexed, sorted);
  }

  if (indexed.most_rows <= kMostStreamedMean * indexed.experts &&
      indexed.most_rows * indexed.columns < INT32_MAX) {
    sorted = {stream_strategy(planned, product)};
  }
  // The GEMV reads an expert again for each of its rows, and sorting takes two dispatches more.
  const int64_t limit = std::max(indexed.experts / 2, indexed.choices);
  const int64_t least_rows = planned.request.smallest(product.left.size(0)) * indexed.choices;
  Strategy chosen = few.empty() || least_rows > limit ? sorted[0]
                    : indexed.most_rows <= limit      ? few[0]
                                                      : by_rows(few[0], sorted[0], indexed.rows, limit);
  if (!indexed.repays_tuning()) {
    fix_schedule(chosen.candidate);
  }
  return {chosen};
}

}  // namespace tenon::cuda
