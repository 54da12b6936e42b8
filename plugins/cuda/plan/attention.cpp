// ATTENTION: on tensor cores over a 16-bit or FP8 cache, and in f32 over anything.
#include "tenon/sdk/gpu/attention.hpp"

#include <algorithm>
#include <numeric>

#include "plan/entry.hpp"
#include "plan/templates.hpp"
#include "plan/wgmma.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kFragmentRows = 16;
constexpr int64_t kMostTiledHead = 256;
constexpr int64_t kMostHead = 512;
/// A warp has its queries and its sums in registers, so a wider head's values are cut into slices.
constexpr int64_t kMostSlicedKeys = 576;
constexpr int64_t kMostSlice = 128;
constexpr int64_t kLeastBoxKeys = 16;
constexpr int64_t kMostPositions = int64_t{1} << 30;

/// The constants of kernels/attention.cu.
struct Tiling {
  int64_t rows;
  int64_t tile_keys;
  int64_t value_size;
  bool splits;
  int64_t key_alignment = 1;  // of a CTA's first key

  int64_t part_bytes() const { return (value_size + 4) * int64_t{sizeof(float)}; }
};

/// The first coordinate of the queries, the mask and the result.
const char* query_batch(const Attention& op) {
  return op.part == Attention::kWhole ? "batch" : "0";
}

/// Kernels take each slice of a group's values as a group of its own. `sliced` makes that view.
int64_t slices_of(const Source& source, const Attention& op) {
  return op.groups /
         std::max<int64_t>(source.value(op.input(Attention::kValues)).size(2).factor, 1);
}

Attention sliced(Attention op) {
  if (std::max(op.key_size, op.value_size) > kMostTiledHead) {
    const int64_t slices = divide_up(op.value_size, kMostSlice);
    op.groups *= slices;
    op.value_size /= slices;
  }
  return op;
}

/// The operands' head that a kernel's `head` stands for.
std::string own_head(const Source& source, const Attention& op) {
  const int64_t slices = slices_of(source, op);
  return slices > 1 ? text("(head / GROUP_HEADS / ", slices, " * GROUP_HEADS + head % GROUP_HEADS)")
                    : "head";
}

/// Defines a function that moves a run of a head.
void add_accessor(Source& source, const std::string& name, int32_t value, int width, bool loads,
                  const Coordinates& at = {"batch", "token", "head", "column"}) {
  source.function("void", name,
                  text("int batch, int token, int head, int column, ", loads ? "" : "const ",
                       "float (&values)[", width, "]"),
                  (loads ? load : store)(source, value, {at, width}, "values"));
}

void add_key_lookup(Source& source, const Attention& op) {
  const std::string capacity = source.integer("capacity", launch_dim(op.keys));
  std::string count = capacity;
  if (const int32_t lengths = op.input(Attention::kLengths); lengths != kNone) {
    // A kernel may look at the length early, and must not find that in its cache later.
    count = text("min(max(global<volatile int>(", address_of(source, lengths), ")[",
                 offset_of(source, lengths, {"batch"}), "], 0), ", capacity, ")");
  }
  source.function("int", "key_count", "int batch", text("return ", count, ";"));

  const int32_t pages = op.input(Attention::kPages);
  const Value& keys = source.value(op.input(Attention::kKeys));
  source.flag("kPaged", pages != kNone);
  const bool paged = pages != kNone;
  source.define("PAGE_KEYS", paged ? page_size_of(source, op) : "1");
  source.function("long long", "page_entry", "int batch, int number",
                  paged ? text("return ", address_of(source, pages), " + 4ll * ",
                               offset_of(source, pages, {"batch", "number"}), ";")
                        : "return 0;");
  source.function(
      "int", "last_page", "int batch",
      text("return ", paged ? source.integer("page_count", launch_dim(keys.size(0))) : "1",
           " - 1;"));
  define_starts(source, op);

  const int32_t mask = op.input(Attention::kMask);
  source.flag("kHasMask", mask != kNone);
  source.function(
      "float", "mask_at", "int batch, int head, int token, int key",
      mask != kNone
          ? return_element(source, mask, {query_batch(op), own_head(source, op), "token", "key"})
          : "return 0;");
}

void add_cap_and_sinks(Source& source, const Attention& op) {
  const int32_t sinks = op.input(Attention::kSinks);
  source.flag("kCapped", op.node->real(TENON_ATTRIBUTE_SOFT_CAP) > 0);
  define_soft_cap(source, op);
  source.flag("kHasSinks", sinks != kNone);
  source.function(
      "float", "sink_at", "int head",
      sinks != kNone ? return_element(source, sinks, {own_head(source, op)}) : "return 0;");
}

/// Adds kernels/attention.cu and what it needs. Returns the number of CTAs. The tensor-core kernels
/// have the sizes `compiled_in`, as divisions by them stand before their first load.
LaunchInteger add_shared_part(Source& source, const Attention& op, const Tiling& tiling, int width,
                              bool compiled_in) {
  constexpr int64_t kUnsplitKeys = 256;
  Plan& plan = source.plan;
  const int64_t most_ctas = tiling.splits ? Target::of(plan).multiprocessors() : 0;
  const LaunchInteger tiles = op.value_size > 0 ? op.tiles(tiling.rows) : launch_constant(0);
  const LaunchInteger splits = [=, keys = op.keys](SymbolValues symbols) {
    const int64_t count = keys.at(symbols);
    const int64_t useful = count > kUnsplitKeys ? divide_up(count, kUnsplitKeys / 2) : 1;
    return std::clamp<int64_t>(most_ctas / std::max<int64_t>(tiles(symbols), 1), 1, useful);
  };
  for (const auto& [macro, name, size] :
       {std::tuple("GROUPS", "groups", op.groups),
        {"GROUP_HEADS", "group_heads", std::max<int64_t>(op.group_heads, 1)},
        {"KEY_SIZE", "key_size", op.key_size},
        {"VALUE_SIZE", "value_size", op.value_size}}) {
    source.define(macro, compiled_in ? text(size) : source.integer(name, launch_constant(size)));
  }
  source.define("SPLITS", tiling.splits ? source.integer("splits", splits) : "1");
  source.constant("kRows", tiling.rows);
  source.constant("kTileKeys", tiling.tile_keys);
  source.constant("kValueSize", tiling.value_size);
  source.constant("kKeyAlignment", tiling.key_alignment);
  source.constant("kUnsplitKeys", kUnsplitKeys);
  source.integer("tokens", launch_dim(op.queries));
  source.constant("kWidth", width);
  source.integer("causal", launch_constant(op.node->integer(TENON_ATTRIBUTE_CAUSAL) != 0 ? 1 : 0));
  source.integer("window", launch_constant(
                               std::min(op.node->integer(TENON_ATTRIBUTE_WINDOW), kMostPositions)));
  source.real("scale", op.node->real(TENON_ATTRIBUTE_SCALE));
  source.address("parts", plan.reserve_scratch(most_ctas * tiling.rows * tiling.part_bytes()),
                 Touch::Both);
  source.address("counters", plan.reserve_persistent(most_ctas * 4), Touch::Both);
  add_key_lookup(source, op);
  add_cap_and_sinks(source, op);
  Coordinates at{query_batch(op), "token", own_head(source, op), "column"};
  add_accessor(source, "load_q", op.input(Attention::kQueries), width, true, at);
  if (const int64_t slices = slices_of(source, op); slices > 1) {
    at[3] = text("(head / GROUP_HEADS % ", slices, " * VALUE_SIZE + column)");
  }
  add_accessor(source, "store_y", op.node->outputs[0], width, false, at);
  source.append_file("attention");
  return times(tiles, splits);
}

void add_exact(Plan& plan, const Attention& op, int64_t rows) {
  constexpr int kWarps = 4;
  const auto padded = std::bit_ceil<uint64_t>(std::max<int64_t>(op.value_size, 64));
  const Tiling tiling{rows, int64_t{kWarps} * 32, static_cast<int64_t>(padded), true};
  const int key_width = op.key_size % 4 == 0 ? 4 : 1;
  Source source(plan, "attention_exact", kWarps * 32);
  source.constant("kKeyWidth", key_width);
  const LaunchInteger ctas = add_shared_part(source, op, tiling, 1, false);
  add_accessor(source, "load_k", op.input(Attention::kKeys), key_width, true);
  add_accessor(source, "load_v", op.input(Attention::kValues), 1, true);
  source.finish(ctas, rows * (kWarps * tiling.part_bytes() + op.key_size * int64_t{sizeof(float)}));
}

void add_row_address(Source& source, const Attention& op, Attention::Input input) {
  const bool keys = input == Attention::kKeys;
  const int64_t slices = slices_of(source, op);
  const Coordinates at{"page", "row", text("(group / ", slices, ")"),
                       keys ? "0" : text("(group % ", slices, " * VALUE_SIZE)")};
  source.function(
      "long long", keys ? "key_address" : "value_address", "int page, int row, int group",
      text("return ", address_of(source, op.input(input)), " + (long long)CACHE_BYTES * ",
           offset_of(source, op.input(input), at), ";"));
}

/// Adds kernels/attention_fragments.cu and what it needs. Returns the number of CTAs.
LaunchInteger add_fragments(Source& source, const Attention& op, const Tiling& tiling) {
  source.include("tensor_core");
  source.constant("kKeySize", round_up(op.key_size, 16));
  for (const auto& [name, input] :
       {std::pair("Key", Attention::kKeys), {"Value", Attention::kValues}}) {
    const TenonType type = source.value(op.input(input)).type;
    add_alias(source, name,
              type_tag(type == TENON_TYPE_F8_E4M3 ? TenonType{TENON_TYPE_F16} : type));
  }
  LaunchInteger ctas = add_shared_part(source, op, tiling, 2, true);
  // Without a window, tiles start at even keys.
  const int32_t mask = op.input(Attention::kMask);
  const int width = mask != kNone && op.node->integer(TENON_ATTRIBUTE_WINDOW) == 0
                        ? run_width(source.request, source.value(mask).size(-1), 2)
                        : 1;
  source.constant("kMaskWidth", width);
  source.function(
      "void", "load_mask", "int batch, int head, int token, int key, float (&values)[kMaskWidth]",
      mask != kNone
          ? load(source, mask, {{query_batch(op), own_head(source, op), "token", "key"}, width},
                 "values")
          : "");
  source.append_file("attention_fragments");
  return ctas;
}

/// With `shares_rows` the warps split the keys of 16 rows; else each has 16 rows of its own.
void add_tiled(Plan& plan, const Attention& whole, bool shares_rows, int64_t warps,
               int64_t stages) {
  const Attention op = sliced(whole);
  const int64_t key_size = round_up(op.key_size, 16);
  const int64_t value_size = round_up(op.value_size, 16);
  const int64_t own_keys = key_size + value_size > 256 ? 32 : 64;
  const Tiling tiling{shares_rows ? kFragmentRows : kFragmentRows * warps,
                      shares_rows ? 16 * warps : own_keys, value_size, shares_rows};
  const int64_t stage_bytes = tiling.tile_keys * (2 * (key_size + value_size) + 32);
  stages = std::clamp<int64_t>(Target::of(plan).shared_bytes() / stage_bytes, 1, stages);

  Source source(plan, "attention_tiled", warps * 32);
  const int64_t cache_bytes = type_bytes(plan.value(op.input(Attention::kKeys)).type);
  source.define("CACHE_BYTES", cache_bytes);
  if (cache_bytes == 1) {
    source.include("unpack");
  }
  source.constant("kKeyWarps", shares_rows ? warps : 1);
  source.constant("kStages", stages);
  const LaunchInteger ctas = add_fragments(source, op, tiling);
  add_row_address(source, op, Attention::kKeys);
  add_row_address(source, op, Attention::kValues);
  const int64_t part_bytes = shares_rows ? warps * kFragmentRows * tiling.part_bytes() : 0;
  LaunchDetails::of(source).carveout_percent = 100;
  source.finish(ctas, std::max(stages * stage_bytes, part_bytes));
}

/// Whether a sequence may have several pages.
bool crosses_pages(const Plan& plan, const Attention& op) {
  const int32_t pages = op.input(Attention::kPages);
  return pages != kNone && plan.request.largest(plan.value(pages).size(1)) > 1;
}

TensorMap cache_map(const Plan& plan, int32_t index, int64_t box_keys) {
  const Value& cache = plan.value(index);
  const auto axis = [&](int number, int64_t box) {
    const Dim stride = plan.request.largest(cache.size(number)) > 1 ? cache.stride(number) : 8;
    return TensorMap::Axis{launch_dim(cache.size(number)),
                           launch_dim({2 * stride.factor, stride.symbol}),
                           static_cast<uint32_t>(box)};
  };
  return {plan.place(index), 2, {axis(3, 64), axis(1, box_keys), axis(2, 1), axis(0, 1)}};
}

void add_hopper(Plan& plan, const Attention& op, int64_t tile_keys, int64_t stages) {
  constexpr int64_t kBarrierBytes = 256;
  Source source(plan, "attention_hopper", 384);
  source.include("tensor_core");
  source.include("hopper");
  source.constant("kStages", stages);
  const bool paged = crosses_pages(plan, op);
  const int64_t page = plan.value(op.input(Attention::kKeys)).size(1).factor;
  const int64_t box_keys = paged ? std::gcd(page, tile_keys) : tile_keys;
  source.constant("kBoxKeys", box_keys);
  add_map(source, "key_map", cache_map(plan, op.input(Attention::kKeys), box_keys));
  add_map(source, "value_map", cache_map(plan, op.input(Attention::kValues), box_keys));
  const LaunchInteger tiles =
      add_fragments(source, op, {128, tile_keys, op.value_size, false, paged ? box_keys : 1});
  source.integer("tiles", tiles);
  const TenonType keys = plan.value(op.input(Attention::kKeys)).type;
  const TenonType values = plan.value(op.input(Attention::kValues)).type;
  source.append(Wgmma{tile_keys, keys, keys, true}.function("score_product"));
  source.append(Wgmma{op.value_size, values, values, true, true}.function("value_product"));
  source.finish(at_most(tiles, Target::of(plan).multiprocessors()),
                stages * tile_keys * 2 * (op.key_size + op.value_size) + kBarrierBytes);
}

bool suits_copy_engine(const Plan& plan, const Attention& op) {
  const auto suits = [&](Attention::Input input) {
    const Value& cache = plan.value(op.input(input));
    for (int axis = 0; axis < 3; ++axis) {
      if (plan.request.largest(cache.size(axis)) > 1 &&
          plan.request.smallest(cache.stride(axis)) <= 0) {
        return false;
      }
    }
    return plan.request.smallest(cache.size(1)) > 0 && type_bytes(cache.type) == 2 &&
           (!crosses_pages(plan, op) || cache.size(1).factor % kLeastBoxKeys == 0) &&
           (cache.size(3) == Dim(64) || cache.size(3) == Dim(128));
  };
  return Target::of(plan).tier == kHopper && suits(Attention::kKeys) && suits(Attention::kValues);
}

bool suits_tensor_cores(const Plan& plan, const Attention& op) {
  const auto suits = [&](Attention::Input input) {
    const Value& cache = plan.value(op.input(input));
    const int64_t size = cache.size(3).factor;
    return (cache.type == TENON_TYPE_F16 || cache.type == TENON_TYPE_F8_E4M3 ||
            (cache.type == TENON_TYPE_BF16 && Target::of(plan).tier >= kAmpere)) &&
           size > 0 && size * type_bytes(cache.type) % 16 == 0 &&
           dense_row_alignment(plan.request, cache) >= 16;
  };
  // Each slice reads its queries, so the result cannot take their place.
  const bool fits = Target::of(plan).tier < kAmpere
                        ? op.key_size + op.value_size <= kMostTiledHead
                        : std::max(op.key_size, op.value_size) <= kMostTiledHead ||
                              (op.key_size <= kMostSlicedKeys && op.value_size > 0 &&
                               op.value_size % (16 * divide_up(op.value_size, kMostSlice)) == 0 &&
                               !plan.overwritten(op.input(Attention::kQueries)));
  return plan.request.precision != TENON_PRECISION_EXACT && fits && suits(Attention::kKeys) &&
         suits(Attention::kValues);
}

}  // namespace

Strategies Target::attention_strategies(const Plan& planned, const Attention& op) const {
  if (op.value_size > kMostHead || op.key_size > 2 * kMostHead) {
    decline("attention heads may have at most ", 2 * kMostHead, " key and ", kMostHead,
            " value columns");
  }
  // The sequences of several queries may be as few as one.
  const Dim batches = op.part == Attention::kSeveralQueries ? Dim(1) : op.batches;
  if (planned.largest_count(std::array{batches, op.queries, Dim(op.groups * op.group_heads)}) >
      kMostPositions) {
    decline("attention takes at most 2^30 queries in all heads and sequences");
  }
  Strategies strategies;
  if (suits_tensor_cores(planned, op)) {
    // Splitting the keys pays where whole tiles of rows would leave the device idle.
    const int64_t heads = planned.largest_count(std::array{batches, Dim(op.groups)});
    if (op.most_rows <= kFragmentRows ||
        (op.most_rows <= 8 * kFragmentRows && heads < multiprocessors())) {
      // Where there are several CTAs for each multiprocessor, small ones overlap their ends.
      const bool large = tier == kHopper && op.key_size + op.value_size <= kMostTiledHead &&
                         heads <= multiprocessors();
      const int64_t warps = large ? 8 : 4;
      strategies.push_back({{"attention_split", {{"planes", {4, 8}, warps}, {"stages", {2, 3}, 2}}},
                            [op](Plan& plan, const Schedule& schedule) {
                              add_tiled(plan, op, true, schedule[0], schedule[1]);
                            }});
    } else {
      if (suits_copy_engine(planned, op)) {
        strategies.push_back({{"attention_hopper",
                               {{"tile_keys", {64, 128}, 128}, {"stages", {2, 3}, 3}},
                               TENON_FEATURE_ASYNC_PROXY},
                              [op](Plan& plan, const Schedule& schedule) {
                                add_hopper(plan, op, schedule[0], schedule[1]);
                              }});
      }
      strategies.push_back({{"attention_tiled", {{"planes", {4, 8}, 4}}},
                            [op](Plan& plan, const Schedule& schedule) {
                              add_tiled(plan, op, false, schedule[0], 2);
                            }});
    }
  }
  strategies.push_back(
      {{"attention_exact", {{"rows", {1, 4}, op.most_rows > 1 ? 4 : 1}}},
       [op](Plan& plan, const Schedule& schedule) { add_exact(plan, op, schedule[0]); }});
  return strategies;
}

}  // namespace tenon::cuda
