// ATTENTION: on tensor cores over a 16-bit cache, and in f32 over anything.
#include <algorithm>

#include "plan/access.hpp"
#include "plan/wgmma.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kFragmentRows = 16;
constexpr int64_t kMostTiledHead = 256;
constexpr int64_t kMostHead = 512;
constexpr int64_t kMostPositions = int64_t{1} << 30;

/// The operands and sizes of one node.
struct Attention {
  Attention(const Plan& plan, const Node& attention)
      : node(attention),
        q(plan.value(node.inputs[0])),
        k(plan.value(node.inputs[1])),
        v(plan.value(node.inputs[2])),
        pages(node.input(5)),
        groups(k.size(2).factor),
        group_heads(q.size(2).factor / groups),
        key_size(q.size(3).factor),
        value_size(v.size(3).factor),
        keys{k.size(1), pages != kNone ? plan.value(pages).size(1) : 1},
        most_rows(plan.request.largest(q.size(1)) * group_heads) {}

  const Node& node;
  const Value& q;
  const Value& k;
  const Value& v;
  int32_t pages;
  int64_t groups;
  int64_t group_heads;
  int64_t key_size;
  int64_t value_size;
  std::array<Dim, 2> keys;  // their product is the most keys of a sequence
  int64_t most_rows;
};

/// The constants of kernels/attention.cu.
struct Tiling {
  int64_t rows;
  int64_t tile_keys;
  int64_t value_size;
  bool splits;

  int64_t part_bytes() const { return (value_size + 4) * int64_t{sizeof(float)}; }
};

/// A function template that moves a run of any width.
void add_accessor(Source& source, const std::string& name, const std::string& body, bool loads) {
  source.append("template <int kCount>\n");
  source.function("void", name,
                  text("int batch, int token, int head, int column, ", loads ? "" : "const ",
                       "float (&values)[kCount]"),
                  body);
}

Run head_run(int width) { return {{"batch", "token", "head", "column"}, width}; }

void add_key_lookup(Source& source, const Attention& op) {
  const std::string capacity = source.integer("capacity", launch_count(op.keys));
  std::string count = capacity;
  if (const int32_t lengths = op.node.input(3); lengths != kNone) {
    // A kernel may look at the length early, and must not find that in its cache later.
    count = text("min(max(global<volatile int>(", address_of(source, lengths), ")[",
                 offset_of(source, lengths, {"batch"}), "], 0), ", capacity, ")");
  }
  source.function("int", "key_count", "int batch", text("return ", count, ";"));

  source.flag("kPaged", op.pages != kNone);
  source.append("struct KeyPlace {\n  int page;\n  int row;\n};\n");
  std::string place = "batch, key";
  if (op.pages != kNone) {
    const std::string size = source.integer("page_size", launch_dim(op.k.size(1)));
    source.function("int", "page_at", "int batch, int number",
                    return_element(source, op.pages, {"batch", "number"}));
    place = text("min(max(page_at(a, batch, key / ", size, "), 0), ",
                 source.integer("page_count", launch_dim(op.k.size(0))), " - 1), key % ", size);
  }
  source.function("KeyPlace", "locate_key", "int batch, int key", text("return {", place, "};"));

  const int32_t mask = op.node.input(4);
  source.flag("kHasMask", mask != kNone);
  source.function("float", "mask_at", "int batch, int head, int token, int key",
                  mask != kNone ? return_element(source, mask, {"batch", "head", "token", "key"})
                                : "return 0;");
}

/// Adds kernels/attention.cu and what it needs. Returns the number of CTAs.
LaunchInteger add_shared_part(Source& source, const Attention& op, const Tiling& tiling,
                              int width) {
  constexpr int64_t kUnsplitKeys = 256;
  Plan& plan = source.plan;
  const int64_t most_ctas = tiling.splits ? plan.target.multiprocessors : 0;
  const LaunchInteger tiles = [batches = op.q.size(0), tokens = op.q.size(1), groups = op.groups,
                               heads = op.value_size > 0 ? op.group_heads : 0,
                               tiling](const Frame& frame) {
    return batches.at(frame.symbols) * groups *
           divide_up(tokens.at(frame.symbols) * heads, tiling.rows);
  };
  const LaunchInteger splits = [=, keys = launch_count(op.keys)](const Frame& frame) {
    const int64_t useful =
        keys(frame) > kUnsplitKeys ? divide_up(keys(frame), kUnsplitKeys / 2) : 1;
    return std::clamp<int64_t>(most_ctas / std::max<int64_t>(tiles(frame), 1), 1, useful);
  };
  source.constant("kRows", tiling.rows);
  source.constant("kTileKeys", tiling.tile_keys);
  source.constant("kValueSize", tiling.value_size);
  source.constant("kUnsplitKeys", kUnsplitKeys);
  source.integer("tokens", launch_dim(op.q.size(1)));
  source.constant("kWidth", width);
  source.integer("groups", launch_constant(op.groups));
  source.integer("group_heads", launch_constant(op.group_heads));
  source.integer("splits", splits);
  source.integer("causal", launch_constant(op.node.integer(TENON_ATTRIBUTE_CAUSAL) != 0 ? 1 : 0));
  source.integer(
      "window", launch_constant(std::min(op.node.integer(TENON_ATTRIBUTE_WINDOW), kMostPositions)));
  source.real("scale", op.node.real(TENON_ATTRIBUTE_SCALE));
  source.argument("parts", plan.reserve_scratch(most_ctas * tiling.rows * tiling.part_bytes()));
  source.argument("counters", plan.reserve_persistent(most_ctas * int64_t{sizeof(uint32_t)}));
  add_key_lookup(source, op);
  add_accessor(source, "load_q", load(source, op.node.inputs[0], head_run(width), "values"), true);
  add_accessor(source, "store_y", store(source, op.node.outputs[0], head_run(width), "values"),
               false);
  source.append(kernel_file("attention.cu"));
  return [=](const Frame& frame) { return tiles(frame) * splits(frame); };
}

void add_exact(Plan& plan, const Node& node, int64_t rows) {
  constexpr int kWarps = 4;
  const Attention op(plan, node);
  const auto padded = std::bit_ceil<uint64_t>(std::max<int64_t>(op.value_size, 64));
  const Tiling tiling{rows, int64_t{kWarps} * 32, static_cast<int64_t>(padded), true};
  const int key_width = op.key_size % 4 == 0 ? 4 : 1;
  Source source(plan, "attention_exact", kWarps * 32);
  source.constant("kKeyWidth", key_width);
  source.integer("key_size", launch_constant(op.key_size));
  source.integer("value_size", launch_constant(op.value_size));
  const LaunchInteger ctas = add_shared_part(source, op, tiling, 1);
  add_accessor(source, "load_k", load(source, node.inputs[1], head_run(key_width), "values"), true);
  add_accessor(source, "load_v", load(source, node.inputs[2], head_run(1), "values"), true);
  source.finish(ctas, rows * (kWarps * tiling.part_bytes() + op.key_size * int64_t{sizeof(float)}));
}

void add_row_address(Source& source, const std::string& name, int32_t value) {
  source.function("long long", name, "int page, int row, int group",
                  text("return ", address_of(source, value), " + 2 * ",
                       offset_of(source, value, {"page", "row", "group"}), ";"));
}

/// Adds kernels/attention_fragments.cu and what it needs. Returns the number of CTAs.
LaunchInteger add_fragments(Source& source, const Attention& op, const Tiling& tiling) {
  source.include("tensor_core.cu");
  source.constant("kKeySize", round_up(op.key_size, 16));
  source.alias("Key", type_tag(op.k.type));
  source.alias("Value", type_tag(op.v.type));
  // Divisions by these stand between the kernel's start and its first load.
  source.compiled_in("groups", op.groups);
  source.compiled_in("group_heads", std::max<int64_t>(op.group_heads, 1));
  source.compiled_in("key_size", op.key_size);
  source.compiled_in("value_size", op.value_size);
  if (!tiling.splits) {
    source.compiled_in("splits", 1);
  }
  LaunchInteger ctas = add_shared_part(source, op, tiling, 2);
  source.append(kernel_file("attention_fragments.cu"));
  return ctas;
}

/// With `shares_rows` the warps split the keys of 16 rows; else each has 16 rows of its own.
void add_tiled(Plan& plan, const Node& node, bool shares_rows, int64_t warps, int64_t stages) {
  const Attention op(plan, node);
  const int64_t key_size = round_up(op.key_size, 16);
  const int64_t value_size = round_up(op.value_size, 16);
  const int64_t own_keys = key_size + value_size > 256 ? 32 : 64;
  const Tiling tiling{shares_rows ? kFragmentRows : kFragmentRows * warps,
                      shares_rows ? 16 * warps : own_keys, value_size, shares_rows};
  const int64_t stage_bytes = tiling.tile_keys * (2 * (key_size + value_size) + 32);
  stages = std::clamp<int64_t>(plan.target.shared_bytes / stage_bytes, 1, stages);

  Source source(plan, "attention_tiled", static_cast<int>(warps) * 32);
  source.constant("kKeyWarps", shares_rows ? warps : 1);
  source.constant("kStages", stages);
  const LaunchInteger ctas = add_fragments(source, op, tiling);
  add_row_address(source, "key_address", node.inputs[1]);
  add_row_address(source, "value_address", node.inputs[2]);
  const int64_t part_bytes = shares_rows ? warps * kFragmentRows * tiling.part_bytes() : 0;
  source.finish(ctas, std::max(stages * stage_bytes, part_bytes)).carveout_percent = 100;
}

TensorMap cache_map(const Plan& plan, int32_t index, int64_t tile_keys) {
  const Value& cache = plan.value(index);
  const auto axis = [&](int number, int64_t box) {
    const Dim stride = plan.request.largest(cache.size(number)) > 1 ? cache.stride(number) : 8;
    return TensorMap::Axis{launch_dim(cache.size(number)),
                           launch_dim({2 * stride.factor, stride.symbol}),
                           static_cast<uint32_t>(box)};
  };
  return {plan.address(index), 2, {axis(3, 64), axis(1, tile_keys), axis(2, 1), axis(0, 1)}};
}

void add_hopper(Plan& plan, const Node& node, int64_t tile_keys, int64_t stages) {
  constexpr int64_t kBarrierBytes = 256;
  const Attention op(plan, node);
  Source source(plan, "attention_hopper", 384);
  source.include("tensor_core.cu");
  source.include("hopper.cu");
  source.constant("kStages", stages);
  source.map("key_map", cache_map(plan, node.inputs[1], tile_keys));
  source.map("value_map", cache_map(plan, node.inputs[2], tile_keys));
  const LaunchInteger tiles = add_fragments(source, op, {128, tile_keys, op.value_size, false});
  source.integer("tiles", tiles);
  source.append(Wgmma{tile_keys, op.k.type, op.k.type, true}.function("score_product"));
  source.append(Wgmma{op.value_size, op.v.type, op.v.type, true, true}.function("value_product"));
  source.finish([tiles, most = plan.target.multiprocessors](
                    const Frame& frame) { return std::min<int64_t>(tiles(frame), most); },
                stages * tile_keys * 2 * (op.key_size + op.value_size) + kBarrierBytes);
}

bool suits_copy_engine(const Plan& plan, const Attention& op) {
  const auto suits = [&](const Value& cache) {
    for (int axis = 0; axis < 3; ++axis) {
      if (plan.request.largest(cache.size(axis)) > 1 &&
          plan.request.smallest(cache.stride(axis)) <= 0) {
        return false;
      }
    }
    return plan.request.smallest(cache.size(1)) > 0 &&
           (cache.size(3) == Dim(64) || cache.size(3) == Dim(128));
  };
  return plan.target.tier == kHopper && op.pages == kNone && op.node.input(4) == kNone &&
         suits(op.k) && suits(op.v);
}

bool suits_tensor_cores(const Plan& plan, const Attention& op) {
  const auto suits = [&](const Value& cache) {
    const int64_t size = cache.size(3).factor;
    return (cache.type == TENON_TYPE_F16 ||
            (cache.type == TENON_TYPE_BF16 && plan.target.tier >= kAmpere)) &&
           size > 0 && size % 8 == 0 && size <= kMostTiledHead &&
           has_aligned_rows(plan.request, cache, 16);
  };
  const bool fits = plan.target.tier >= kAmpere || op.key_size + op.value_size <= kMostTiledHead;
  return plan.request.precision != TENON_PRECISION_EXACT && fits && suits(op.k) && suits(op.v);
}

}  // namespace

Strategies attention_strategies(const Plan& planned, const Node& node) {
  const Attention op(planned, node);
  const std::array<Dim, 3> queries{op.q.size(0), op.q.size(1), op.q.size(2)};
  if (op.value_size > kMostHead || op.key_size > 2 * kMostHead) {
    decline("attention heads may have at most ", 2 * kMostHead, " key and ", kMostHead,
            " value columns");
  }
  if (std::max(planned.largest_count(op.keys), planned.largest_count(queries)) > kMostPositions) {
    decline("attention takes at most 2^30 queries and keys");
  }
  Strategies strategies;
  if (suits_tensor_cores(planned, op)) {
    if (op.most_rows <= 8 * kFragmentRows) {
      const int64_t warps =
          planned.target.tier == kHopper && op.key_size + op.value_size <= kMostTiledHead ? 8 : 4;
      strategies.push_back({{"attention_split", {{"planes", {4, 8}, warps}, {"stages", {2, 3}, 2}}},
                            [&node](Plan& plan, const Schedule& schedule) {
                              add_tiled(plan, node, true, schedule[0], schedule[1]);
                            }});
    } else {
      if (suits_copy_engine(planned, op)) {
        strategies.push_back({{"attention_hopper",
                               {{"tile_keys", {64, 128}, 128}, {"stages", {2, 3}, 3}},
                               TENON_FEATURE_ASYNC_PROXY},
                              [&node](Plan& plan, const Schedule& schedule) {
                                add_hopper(plan, node, schedule[0], schedule[1]);
                              }});
      }
      strategies.push_back({{"attention_tiled", {{"planes", {4, 8}, 4}}},
                            [&node](Plan& plan, const Schedule& schedule) {
                              add_tiled(plan, node, false, schedule[0], 2);
                            }});
    }
  }
  strategies.push_back(
      {{"attention_exact", {{"rows", {1, 4}, op.most_rows > 1 ? 4 : 1}}},
       [&node](Plan& plan, const Schedule& schedule) { add_exact(plan, node, schedule[0]); }});
  return strategies;
}

}  // namespace tenon::cuda
