// ATTENTION.
#include <cmath>

#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct Attention {
  sdk::Dim queries = 1;
  sdk::Dim keys = 200;
  std::vector<double> lengths{};
  int64_t batch = 1;
  int64_t heads = 4;
  int64_t groups = 2;
  int64_t head_size = 64;
  int64_t value_size = 0;  // 0: as the keys'
  bool causal = true;
  int64_t window = 0;
  bool mask = false;
  int64_t page = 0;
  View view = View::Dense;
  bool heads_first = false;
  TenonType query_type = kF32;
  TenonPrecision precision = TENON_PRECISION_MIXED;
  std::vector<double> sinks{};
  double soft_cap = 0;
  std::vector<double> starts{};  // with them, `queries` are those of all sequences
};

int32_t cache(Problem& p, const Attention& a, TenonType type, int64_t width) {
  const Shape shape = a.page > 0 ? Shape{a.batch * a.keys.factor / a.page, a.page, a.groups, width}
                                 : Shape{a.batch, a.keys, a.groups, width};
  // What lies past a sequence's length must have no effect, even if it is NaN.
  const auto fill = [=](int64_t element, Random& random) {
    const int64_t row = element / (a.groups * width);
    int64_t sequence = row / a.keys.factor;
    int64_t key = row % a.keys.factor;
    if (!a.starts.empty()) {
      sequence = row / a.page % a.batch;
      key = a.keys.factor - (row / a.page / a.batch + 1) * a.page + row % a.page;
    }
    const bool unused = (a.page == 0 || !a.starts.empty()) && !a.lengths.empty() &&
                        static_cast<double>(key) >= a.lengths[sequence];
    return unused ? kNan : uniform()(element, random);
  };
  const int32_t value = p.with_role(p.input(type, shape, fill, a.view), TENON_ROLE_STATE);
  if (a.heads_first) {
    p[value].strides[1] = width;
    p[value].strides[2] = a.keys.factor * width;
  }
  return value;
}

/// The sequences' pages take turns, from their last to their first, as `cache` fills them.
int32_t interleaved_pages(Problem& p, const Attention& a) {
  const int64_t pages = a.keys.factor / a.page;
  std::vector<double> table;
  for (int64_t i = 0; i < a.batch * pages; ++i) {
    const int64_t number = (pages - 1 - i % pages) * a.batch + i / pages;
    table.push_back(static_cast<double>(number));
  }
  return p.input(kI32, {a.batch, pages}, listed(table));
}

void attend(Problem& p, TenonType type, const Attention& a) {
  const int64_t value_size = a.value_size > 0 ? a.value_size : a.head_size;
  const int64_t query_batch = a.starts.empty() ? a.batch : 1;
  std::vector<int32_t> inputs{
      p.input(a.query_type, {query_batch, a.queries, a.heads, a.head_size}, uniform(-4, 4), a.view),
      cache(p, a, type, a.head_size),
      cache(p, a, type, value_size),
      kNone,
      kNone,
      kNone};
  if (!a.lengths.empty()) {
    inputs[3] = p.input(kI32, {a.batch}, listed(a.lengths));
  }
  if (a.mask) {
    const auto fill = [](int64_t i, Random& random) {
      return random() % 3 == 0 ? -kInfinity : uniform()(i, random);
    };
    inputs[4] = p.input(type == TENON_TYPE_F8_E4M3 ? kF16 : type,
                        {query_batch, a.heads, a.queries, a.keys}, fill);
    p[inputs[4]].strides[1] = a.causal ? 0 : p[inputs[4]].strides[1];
  }
  if (a.page > 0) {
    const int64_t pages = a.keys.factor / a.page;
    inputs[5] = a.starts.empty() ? p.input(kI32, {a.batch, pages}, integers(-1, a.batch * pages))
                                 : interleaved_pages(p, a);
  }
  p.request.precision = a.precision;
  p.node(TENON_OP_ATTENTION, inputs,
         {p.output(a.query_type, {query_batch, a.queries, a.heads, value_size}, a.view)},
         {{TENON_ATTRIBUTE_SCALE, {.real = 1 / std::sqrt(a.head_size)}},
          {TENON_ATTRIBUTE_CAUSAL, {a.causal ? 1 : 0}},
          {TENON_ATTRIBUTE_WINDOW, {a.window}}});
  sdk::Node& node = p.request.nodes.back();
  if (!a.sinks.empty()) {
    node.inputs.push_back(p.input(kF32, {a.heads}, listed(a.sinks)));
    node.attributes[TENON_ATTRIBUTE_SINKS] = {1};
  }
  if (a.soft_cap > 0) {
    node.attributes[TENON_ATTRIBUTE_SOFT_CAP] = {.real = a.soft_cap};
  }
  if (!a.starts.empty()) {
    node.inputs.resize(7, kNone);
    node.inputs.push_back(p.input(kI32, {a.batch}, listed(a.starts)));
    node.attributes[TENON_ATTRIBUTE_RAGGED] = {1};
  }
  if (type == TENON_TYPE_F8_E4M3) {
    node.attributes[TENON_ATTRIBUTE_FP8] = {1};
  }
}

void add_ragged_cases(Catalog& catalog) {
  const auto add = [&](std::string_view name, TenonType type, const Attention& attention) {
    catalog.problem(Profile::Hybrid, text("hybrid/attention/ragged/", name),
                    [=](Problem& p) { attend(p, type, attention); });
  };
  // One query, none, one, several tiles, two, more queries than keys, and none.
  const Attention mixed{.queries = 81,
                        .keys = 320,
                        .lengths = {300, 5, 1, 201, 65, 3, 9},
                        .batch = 7,
                        .page = 64,
                        .starts = {0, 1, 1, 2, 72, 74, 81}};
  add("prompts_and_steps", kF16, mixed);
  add("fp8", TENON_TYPE_F8_E4M3, mixed);
  Attention windowed = mixed;
  windowed.head_size = 128;
  windowed.window = 50;
  windowed.page = 16;
  windowed.sinks = {9, 4.5, -kInfinity, 0};
  add("window_and_sinks", kF16, windowed);
  add("mask_in_f32", kF32,
      {.queries = 7,
       .keys = 21,
       .lengths = {20, 6, 11},
       .batch = 3,
       .head_size = 21,
       .causal = false,
       .window = 4,
       .mask = true,
       .page = 7,
       .starts = {0, 1, 4}});
  // With as many queries as sequences, the starts do not count.
  catalog.problem(Profile::Hybrid, "hybrid/attention/ragged/symbolic_queries", [](Problem& p) {
    attend(p, kF16,
           {.queries = p.symbol({2, 16}, {3, 2, 16}),
            .keys = 640,
            .lengths = {600, 0, 70},
            .batch = 3,
            .groups = 1,
            .page = 64,
            .starts = {0, 1, 1}});
  });
  catalog.problem(Profile::Hybrid, "hybrid/attention/fp8_scatter", [](Problem& p) {
    const int32_t table = p.with_role(p.input(TENON_TYPE_F8_E4M3, {6, 40}), TENON_ROLE_STATE);
    p.node(TENON_OP_SCATTER,
           {p.input(kF32, {4, 40}, uniform(-600, 600)), p.input(kI32, {4}, listed({5, -1, 0, 2}))},
           {table}, {{TENON_ATTRIBUTE_FP8, {1}}});
  });
}

void add_hybrid_cases(Catalog& catalog) {
  // They outweigh the keys, match them, vanish, and overflow an exponential.
  const std::vector<double> sinks{9, 4.5, -kInfinity, 200};
  for (const int64_t queries : {1, 70}) {
    const auto add = [&](std::string_view name, TenonType type, Attention attention) {
      attention.queries = queries;
      catalog.problem(Profile::Hybrid, text("hybrid/attention/", name, "/", queries, "_queries"),
                      [=](Problem& p) { attend(p, type, attention); });
    };
    add("sinks", kF16, {.lengths = {190, 0, 3}, .batch = 3, .window = 128, .sinks = sinks});
    add("soft_cap", kF16, {.lengths = {131}, .soft_cap = 1.5});
    add("both", kF16, {.keys = 96, .mask = true, .page = 16, .sinks = sinks, .soft_cap = 2});
    add("both_in_f32", kF32, {.keys = 77, .head_size = 21, .sinks = sinks, .soft_cap = 2});
    add("heads_of_512", kF16, {.keys = 72, .heads = 2, .groups = 1, .head_size = 512});
    add("latent", kF16, {.keys = 72, .heads = 2, .groups = 1, .head_size = 576, .value_size = 512});
  }
  catalog.problem(Profile::Hybrid, "hybrid/attention/sinks/long", [=](Problem& p) {
    attend(p, kF16, {.keys = 4096, .lengths = {3000}, .groups = 1, .sinks = sinks});
  });
}

void add_for_type(Catalog& catalog, TenonType type) {
  const std::string prefix = text("attention/", type_name(type), "/");
  const auto add = [&](const std::string& name, const Attention& attention) {
    catalog.problem(Profile::Fused, prefix + name, [=](Problem& p) { attend(p, type, attention); });
  };
  for (const int64_t queries : {1, 5, 70}) {
    const auto with = [&](std::string_view name, Attention attention) {
      attention.queries = queries;
      add(text(name, "/", queries, "_queries"), attention);
    };
    with("cache", {.lengths = {131}});
    with("whole", {.keys = 77, .causal = false, .query_type = type});
    with("llama", {.keys = 256, .lengths = {190}, .heads = 8, .head_size = 128});
    if (type == kBf16) {
      continue;
    }
    with("batch", {.lengths = {200, 0, 3, 999, -5}, .batch = 5, .heads = 2, .groups = 1});
    with("window", {.lengths = {180}, .window = 33});
    with("window_both_ways", {.causal = false, .window = 9});
    with("mask", {.keys = 90, .batch = 2, .causal = false, .mask = true});
    with("causal_mask", {.lengths = {150}, .mask = true});
    with("pages", {.keys = 192, .lengths = {192, 81}, .batch = 2, .page = 16});
    with("odd_pages", {.keys = 105, .page = 7});
    with("odd_sizes", {.keys = 83, .heads = 9, .groups = 3, .head_size = 21, .value_size = 13});
    with("wide_heads", {.keys = 75, .heads = 2, .head_size = 256});
    with("many_heads_a_group", {.keys = 72, .heads = 20, .groups = 1, .head_size = 80});
    with("heads_first", {.lengths = {170}, .heads_first = true});
    with("exact", {.precision = TENON_PRECISION_EXACT});
    for (const View view : {View::Misaligned, View::Padded, View::Transposed}) {
      with(name_of(view), {.keys = 80, .view = view});
    }
  }
  for (const double length : {1, 31, 32, 33, 64, 65, 127, 129, 256, 257, 1023, 1025, 4099, 8192}) {
    add(text("decode/", static_cast<int>(length), "_keys"),
        {.keys = 8192, .lengths = {length}, .groups = 1});
  }
  for (const int64_t queries : {15, 16, 17, 63, 64, 65, 129, 257}) {
    add(text("prefill/", queries, "_queries"),
        {.queries = queries, .keys = queries, .heads = 2, .groups = 1});
  }
  add("long_chunk", {.queries = 9, .keys = 3000, .lengths = {2999}});
  add("no_queries", {.queries = 0});
  add("no_keys", {.keys = 0});
  for (const sdk::Symbol range : {sdk::Symbol{2, 16}, sdk::Symbol{17, 512}}) {
    catalog.problem(Profile::Fused, text(prefix, "symbolic_queries/", range.minimum, "_up"),
                    [=](Problem& p) {
                      attend(p, type,
                             {.queries = p.symbol(range, {range.minimum, range.minimum * 8}),
                              .keys = 600,
                              .lengths = {270}});
                    });
  }
  catalog.problem(Profile::Fused, prefix + "symbolic_keys", [=](Problem& p) {
    const sdk::Dim length = p.symbol({1, 100}, {100, 1, 37});
    attend(p, type, {.queries = length, .keys = length, .batch = 2, .causal = false});
  });
}

}  // namespace

void add_attention_cases(Catalog& catalog) {
  for (const TenonType type : kFloats) {
    add_for_type(catalog, type);
  }
  add_hybrid_cases(catalog);
  add_ragged_cases(catalog);
}

}  // namespace tenon::conformance
