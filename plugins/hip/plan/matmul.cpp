// The matmul candidates: kernels/matmul_few.hip, and matmul_tiles.hip with pack_left.hip.
#include <algorithm>

#include "plan/target.hpp"
#include "tenon/sdk/gpu/depth_splits.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::hip {
namespace {

constexpr int64_t kMostStreamedRows = 16;
/// The pieces that matmul_few holds in LDS, of all its rows together.
constexpr int64_t kSlabPieces = 256;
/// A product with fewer weights and terms does not repay the compiling of a search.
constexpr double kLeastTunedWeights = 1 << 17;
constexpr double kLeastTunedTerms = 1 << 24;

bool may_round(const Plan& plan) { return plan.request.precision != TENON_PRECISION_EXACT; }

/// Whether all the weights are such factors already, in rows of whole, aligned pieces.
bool are_factors(const Plan& plan, const Product& product, Factor factor) {
  constexpr std::array<TenonType, 5> kTypes{TENON_TYPE_F32, TENON_TYPE_F16, TENON_TYPE_BF16,
                                            TENON_TYPE_I8, TENON_TYPE_NONE};
  return plan.request.divisor(product.depth) % 16 == 0 &&
         std::ranges::all_of(product.all_weights(), [&](int32_t index) {
           return plan.value(index).type == kTypes.at(static_cast<size_t>(factor)) &&
                  dense_row_alignment(plan.request, plan.value(index)) >= 16;
         });
}

/// What matmul_few is, whatever its schedule.
struct Streaming {
  Streaming(const HipTarget& target, const Plan& plan, const Product& product)
      : rows(product.most_rows <= 1   ? 1
             : product.most_rows <= 4 ? 4
                                      : 8),
        turn(has_integer_codes(plan, product) ? 2 : 1),
        by_bytes(turn == 2 && target.tier.dot != Dot::None && may_round(plan)),
        slab(kSlabPieces * (by_bytes ? 2 : 1) / rows) {}

  int64_t rows;
  int64_t turn;  // the two pieces of a pair of codes share their loads
  bool by_bytes;
  int64_t slab;
};

void add_streamed(Plan& plan, const Product& product, const Streaming& streaming, int64_t lanes,
                  int64_t jobs) {
  const bool makes_left = product.cubes_make_left(plan) && product.most_batches == 1;
  const int32_t left = makes_left ? kNone : product.stage_left(plan);
  Source source(plan, "matmul_few", kWorkgroupSize);
  source.constant("ROWS", streaming.rows);
  source.constant("TURN", streaming.turn);
  source.constant("SLAB", streaming.slab);
  source.constant("LANES", lanes);
  source.constant("JOBS", jobs);
  source.define("BY_BYTES", streaming.by_bytes ? 1 : 0);
  source.define("TURNS_UNROLL", streaming.rows * jobs == 1 ? "_Pragma(\"unroll 2\")" : "NO_UNROLL");
  const LaunchInteger tiles = define_jobs(source, product, kWorkgroupSize / lanes * jobs);
  if (makes_left) {
    define_row_pass(source, product.left_pass(), 4);
  } else {
    define_left(source, product, left, "load_left", 16);
  }
  if (streaming.by_bytes) {
    define_load_codes(source, product);
  } else {
    define_load_weights(source, product, 16);
  }
  source.finish(product.cubes(tiles, streaming.rows),
                streaming.rows * streaming.slab * (streaming.by_bytes ? 48 : 80));
}

Strategy streamed_strategy(const HipTarget& target, const Plan& plan, const Product& product) {
  const Streaming streaming(target, plan, product);
  const int64_t turns =
      std::min(streaming.slab, divide_up(plan.request.largest(product.depth), 16)) / streaming.turn;
  const Axis lanes = axis_of("lanes", {4, 8, 16, 32, 64}, turns / 2, target.wave_size());
  const bool crowded = product.fills(streaming.rows, kWorkgroupSize / lanes.default_value,
                                     16.0 * std::max(target.device.compute_units, 1U));
  const Axis jobs = axis_of("jobs", {1, 2, 4}, crowded && streaming.rows == 1 ? 2 : 1,
                            streaming.rows == 1 ? 4 : 2);
  return {{"matmul_few", {lanes, jobs}}, [=](Plan& planned, const Schedule& schedule) {
            add_streamed(planned, product, streaming, schedule[0], schedule[1]);
          }};
}

/// Adds pack_left, and returns what declares its results to a later kernel.
std::function<void(Source&, Touch)> add_packing(Plan& plan, const Product& product, Factor factor) {
  const int64_t rows = product.most_batches * product.most_rows;
  const Place packed =
      plan.reserve_scratch(rows * round_up(plan.request.largest(product.depth), 16) * 2);
  const Place exponents = plan.reserve_scratch(rows * 4);
  const auto declare_packed = [=](Source& source, Touch touch) {
    source.address("packed", packed, touch);
    source.address("exponents", exponents, touch);
  };
  Source source(plan, "pack_left", kWorkgroupSize);
  define_factor(source, factor);
  declare_packed(source, Touch::Write);
  define_row_pass(source, product.left_pass(), 4);
  source.finish(times(product.batches, product.rows));
  return declare_packed;
}

void add_tiles(const HipTarget& target, Plan& plan, const Product& product, Factor factor,
               const Schedule& schedule) {
  const auto [rows, columns, vectors] = std::array{schedule[0], schedule[1], schedule[2]};
  const bool packs = factor != Factor::F32 && factor != Factor::I8;
  const auto declare_packed = packs ? add_packing(plan, product, factor) : nullptr;
  const int32_t left = packs ? kNone : product.stage_left(plan);

  Source source(plan, "matmul_tiles", kWorkgroupSize);
  source.constant("TILE_ROWS", rows);
  source.constant("TILE_COLUMNS", columns);
  source.constant("LINE_VECTORS", vectors);
  source.define("LEFT_IS_PACKED", packs ? 1 : 0);
  const DepthSplits splits(plan, product, rows, columns / 2,
                           2 * int64_t{target.device.compute_units});
  const LaunchInteger workgroups = splits.define(source);
  if (packs) {
    declare_packed(source, Touch::Read);
  } else {
    define_left(source, product, left, "load_left", 16);
  }
  const bool scales_columns = factor == Factor::F16 && has_integer_codes(plan, product);
  source.define("SCALES_COLUMNS", scales_columns ? 1 : 0);
  if (has_integer_codes(plan, product)) {
    source.define("WEIGHTS_ARE_CODES", 1);
    define_load_codes(source, product);
  } else if (are_factors(plan, product, factor)) {
    source.define("WEIGHTS_ARE_FACTORS", 1);
    define_for_weights(source, product, "tn_address", "weight_row", "",
                       [&](int32_t weights, const Coordinates& row) {
                         return text("return ", address_of(source, weights), " + (tn_long)",
                                     offset_of(source, weights, row), " * ",
                                     type_bytes(source.value(weights).type), ";");
                       });
  } else {
    define_load_weights(source, product, 16);
  }
  target.append_fragments(source, factor);
  source.finish(workgroups,
                std::max((rows + columns) * (vectors + 1) * 16, 32 * (columns + 2) * 4) +
                    (scales_columns ? columns * 4 : 0));
  splits.add_joining(plan);
}

Strategy tiles_strategy(const HipTarget& target, const Product& product, Factor factor) {
  const bool wide = product.fills(128, 64, std::max(target.device.compute_units, 1U));
  const int64_t rows = product.most_rows <= 32 ? 32 : product.most_rows > 64 && wide ? 128 : 64;
  // Two workgroups fit in a compute unit's LDS, so that one multiplies while the other waits.
  const int64_t vectors = rows == 128 ? 4 : 8;
  return {{target.candidate_id("matmul", factor),
           {axis_of("tile_rows", {32, 64, 128}, rows),
            axis_of("tile_columns", {64, 128}, wide ? 128 : 64),
            axis_of("line_vectors", {4, 8}, vectors)}},
          [&target, product, factor](Plan& planned, const Schedule& schedule) {
            add_tiles(target, planned, product, factor, schedule);
          }};
}

/// The factor narrower than f32 that the request allows and the tier multiplies, if any. Only bf16
/// has the range of every scheme; f16 takes codes, whose scales tell how to bring them into its
/// own. FP8 is always widened, as CDNA 3's own is another encoding.
std::optional<Factor> narrow_factor(const Tier& tier, const Plan& plan, const Product& product) {
  const auto all_fit = [&](TenonType type, bool or_quantized) {
    return std::ranges::all_of(product.all_weights(), [&](int32_t index) {
      const Value& weights = plan.value(index);
      return weights.type == type || is_fp8(weights.type) || (or_quantized && weights.scheme);
    });
  };
  if (!may_round(plan)) {
    return std::nullopt;
  }
  if (tier.multiplies_f16 && all_fit(TENON_TYPE_F16, false)) {
    return Factor::F16;
  }
  if (tier.multiplies_bf16 && all_fit(TENON_TYPE_BF16, true)) {
    return Factor::BF16;
  }
  if (tier.dot == Dot::None || !has_integer_codes(plan, product)) {
    return std::nullopt;
  }
  if (plan.request.precision == TENON_PRECISION_MIXED && tier.matrices == Matrices::None) {
    return Factor::Codes;  // the one factor that rounds activations to bytes
  }
  return tier.multiplies_f16 ? std::optional(Factor::F16) : std::nullopt;
}

bool is_worth_tuning(const Plan& plan, const Product& product) {
  const double weights = 2.0 * static_cast<double>(product.most_jobs) *
                         static_cast<double>(plan.request.largest(product.depth));
  const int64_t rows = plan.request.smallest(plan.value(product.form.left).size(-2));
  return weights >= kLeastTunedWeights || weights * static_cast<double>(rows) >= kLeastTunedTerms;
}

}  // namespace

Strategies HipTarget::matmul_strategies(const Plan& plan, const Product& product) const {
  const bool tuned = is_worth_tuning(plan, product);
  Strategies strategies;
  if (product.most_rows <= kMostStreamedRows) {
    strategies.push_back(streamed_strategy(*this, plan, product));
  }
  if (strategies.empty() || (tuned && product.most_rows > 4)) {
    const Factor factor =
        product.integers ? Factor::I8 : narrow_factor(tier, plan, product).value_or(Factor::F32);
    strategies.push_back(tiles_strategy(*this, product, factor));
  }
  for (Strategy& strategy : strategies) {
    if (!tuned) {
      fix_schedule(strategy.candidate);
    }
  }
  return strategies;
}

}  // namespace tenon::hip
