// A mixture of experts: TOP_K, INDEXED_MATMUL, and the sum of their results.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

void top_k(Problem& p, TenonType type, Shape shape, int64_t count, Fill fill = uniform(),
           View view = View::Dense) {
  const int32_t x = p.input(type, shape, std::move(fill), view);
  shape.back() = count;
  p.node(TENON_OP_TOP_K, {x}, {p.output(type, shape, view), p.output(kI32, shape, view)});
}

void add_top_k_cases(Catalog& catalog) {
  const auto add = [&](const std::string& name, const std::function<void(Problem&)>& build) {
    catalog.problem(Profile::Hybrid, "hybrid/top_k/" + name, build);
  };
  for (const auto& [length, count] :
       {std::pair(1, 1), {8, 2}, {33, 33}, {128, 8}, {512, 10}, {1500, 300}}) {
    add(text(count, "_of_", length),
        [length = length, count = count](Problem& p) { top_k(p, kF32, {3, length}, count); });
  }
  add("ties", [](Problem& p) { top_k(p, kF32, {5, 300}, 140, integers(-2, 2)); });
  add("special_values", [](Problem& p) {
    top_k(
        p, kF32, {7, 13}, 12,
        listed({-kInfinity, 0.0, kNan, -0.0, kInfinity, -3e38, -kNan, 1e-42, -1e-42, -kInfinity}));
  });
  add("no_rows", [](Problem& p) { top_k(p, kF32, {0, 8}, 2); });
  add("symbolic", [](Problem& p) {
    top_k(p, kF32, {p.symbol({1, 90}, {1, 90}), p.symbol({4, 200}, {200, 4})}, 4);
  });
  add("transposed_f16",
      [](Problem& p) { top_k(p, kF16, {2, 3, 70}, 5, uniform(), View::Transposed); });
  const auto router = [&](const std::string& name, int64_t length, const Fill& fill) {
    add("softmax/" + name, [=](Problem& p) {
      const int32_t best = p.internal({5, 6});
      p.node(TENON_OP_TOP_K, {p.input(kF32, {5, length}, fill)}, {best, p.output(kI32, {5, 6})});
      p.node(TENON_OP_SOFTMAX, {best}, {p.output(kF32, {5, 6})});
    });
  };
  router("wide_range", 70, uniform(-200, 200));
  router("masked", 70, [](int64_t element, Random& random) {
    return element < 137 ? -kInfinity : uniform()(element, random);
  });
}

struct Experts {
  sdk::Dim tokens = 1;
  int64_t choices = 3;
  int64_t experts = 5;
  int64_t columns = 40;
  int64_t depth = 256;
  std::optional<sdk::Scheme> scheme{};
  TenonType weight_type = kF32;
  TenonType row_type = kF32;
  bool shared_rows = true;
  Fill indices{};  // by default any expert, or one just out of range
  Fill rows = uniform();
  std::vector<uint8_t> blocks{};  // of the weights, repeated; by default they are random
  View view = View::Dense;
  TenonPrecision precision = TENON_PRECISION_MIXED;
  /// What follows the product: a factor for each row, or a second product and SwiGLU.
  enum class Epilogue { None, Weighted, Gated, GatedAndKept } epilogue = Epilogue::None;
};

void multiply_by_index(Problem& p, const Experts& e) {
  const int32_t a = p.input(e.row_type, {e.tokens, e.choices, e.depth}, e.rows, e.view);
  if (e.shared_rows) {
    p[a].strides[1] = 0;
  }
  const Shape shape{e.experts, e.columns, e.depth};
  const Shape result{e.tokens, e.choices, e.columns};
  const int32_t indices =
      p.input(kI32, {e.tokens, e.choices}, e.indices ? e.indices : integers(-1, e.experts), e.view);
  const auto product = [&](bool stored) {
    const int32_t b = e.scheme ? p.quantized(*e.scheme, shape, e.view)
                               : p.input(e.weight_type, shape, uniform(), e.view);
    p.sources[b].blocks = e.blocks;
    return p.node(TENON_OP_INDEXED_MATMUL, {a, p.with_role(b, TENON_ROLE_CONSTANT), indices},
                  {stored ? p.output(e.row_type, result, e.view) : p.internal(result)});
  };
  using enum Experts::Epilogue;
  p.request.precision = e.precision;
  const int32_t first = product(e.epilogue == None || e.epilogue == GatedAndKept);
  if (e.epilogue == Weighted) {
    const int32_t factors = p.input(kF32, result);
    p[factors].strides = {e.choices, 1, 0};
    p.map({first, factors}, {p.output(kF32, result)},
          [](auto&, const Terms& in) { return Terms{in[0] * in[1] + 1}; });
  } else if (e.epilogue != None) {
    p.map({first, product(false)}, {p.output(kF32, result)}, [](auto&, const Terms& in) {
      return Terms{in[0] * apply(TENON_IR_SIGMOID, in[0]) * in[1]};
    });
  }
}

/// Blocks of MXFP4 whose values lie far above f16's range, far below it, and within it.
std::vector<uint8_t> extreme_blocks() {
  std::vector<uint8_t> blocks;
  for (const int exponent : {40, -60, 0}) {
    blocks.push_back(127 + exponent);
    for (int byte = 0; byte < 16; ++byte) {
      blocks.push_back(byte * 37 + exponent);
    }
  }
  return blocks;
}

void add_indexed_matmul_cases(Catalog& catalog) {
  using sdk::Scheme;
  const auto add = [&](const std::string& name, const Experts& experts) {
    catalog.problem(Profile::Hybrid, "hybrid/indexed_matmul/" + name,
                    [=](Problem& p) { multiply_by_index(p, experts); });
  };
  const auto few_and_many = [&](const std::string& name, Experts experts) {
    add(name + "/one_token", experts);
    experts.tokens = 45;
    add(name + "/many_tokens", experts);
  };
  for (const Scheme& scheme :
       {Scheme::gguf(TENON_FORMAT_Q4_K), Scheme::gguf(TENON_FORMAT_Q6_K),
        Scheme::gguf(TENON_FORMAT_Q8_0), Scheme::gguf(TENON_FORMAT_MXFP4),
        Scheme::gguf(TENON_FORMAT_IQ3_S), Scheme::scaled(TENON_TYPE_F8_E4M3, true, 256, kF32),
        Scheme::scaled(TENON_TYPE_F4_E2M1, true, 16, TENON_TYPE_F8_E4M3, kF32)}) {
    few_and_many(scheme.name(), {.scheme = scheme});
  }
  const Scheme q4_k = Scheme::gguf(TENON_FORMAT_Q4_K);
  const Scheme mxfp4 = Scheme::gguf(TENON_FORMAT_MXFP4);
  few_and_many("f32", {});
  few_and_many("bf16", {.weight_type = kBf16, .shared_rows = false});
  few_and_many("all_f16", {.weight_type = kF16, .row_type = kF16});
  few_and_many("odd_sizes", {.columns = 131, .depth = 37, .shared_rows = false});
  few_and_many("transposed", {.columns = 9, .depth = 20, .view = View::Transposed});
  few_and_many("odd_blocks", {.columns = 7, .depth = 96, .scheme = mxfp4});
  few_and_many("deep", {.columns = 9, .depth = 2304, .scheme = q4_k, .shared_rows = false});
  few_and_many("exact", {.scheme = q4_k, .precision = TENON_PRECISION_EXACT});
  few_and_many("beyond_f16", {.scheme = q4_k, .rows = uniform(-1e9, 1e9)});
  few_and_many("far_indices", {.indices = listed({2, INT32_MAX, INT32_MIN, 1 << 24})});
  using enum Experts::Epilogue;
  few_and_many("swiglu", {.scheme = q4_k, .epilogue = Gated});
  few_and_many("swiglu_in_f32", {.columns = 131, .depth = 40, .epilogue = GatedAndKept});
  few_and_many("weighted",
               {.columns = 39, .scheme = mxfp4, .shared_rows = false, .epilogue = Weighted});
  // A plugin may offer further schedules only for weights of some size.
  few_and_many("large", {.choices = 2, .experts = 2, .columns = 264, .depth = 512, .scheme = q4_k});
  few_and_many("weighted_and_packed",
               {.columns = 72, .depth = 320, .scheme = mxfp4, .shared_rows = false, .epilogue = Weighted});
  // About one row for each expert, but more than a tile of 8 for some.
  const Fill skewed = listed({7, 1, 7, -1, 0, 7, 22, 9, 7, 30, 1, 15, 7, 4});
  add("sparse/swiglu", {.tokens = 12, .experts = 30, .depth = 768, .scheme = q4_k, .indices = skewed, .epilogue = Gated});
  add("sparse/weighted", {.tokens = 12, .experts = 30, .depth = 320, .scheme = mxfp4, .shared_rows = false, .indices = skewed, .epilogue = Weighted});
  add("sparse/bf16", {.tokens = 12, .experts = 30, .columns = 21, .depth = 136, .weight_type = kBf16, .indices = skewed});
  add("many_rows", {.tokens = 700, .experts = 40, .columns = 8, .depth = 64, .scheme = mxfp4});
  add("uneven_experts",
      {.tokens = 190, .columns = 16, .scheme = q4_k, .indices = listed({0, 1, 0, 2, 0, 1, 0, 0, 1, 0, 0, 3, 2})});
  add("extreme_scales", {.tokens = 45, .depth = 32, .scheme = mxfp4, .blocks = extreme_blocks()});
  add("one_busy_expert", {.tokens = 150, .scheme = q4_k, .indices = listed({3, 3, 3, 3, 3, 3, 1})});
  add("many_experts", {.tokens = 260, .experts = 300, .columns = 3, .depth = 16});
  add("no_tokens", {.tokens = 0});
  add("no_depth", {.depth = 0});
  for (const sdk::Symbol range : {sdk::Symbol{2, 16}, sdk::Symbol{17, 512}}) {
    catalog.problem(Profile::Hybrid, text("hybrid/indexed_matmul/symbolic/", range.minimum, "_up"),
                    [=](Problem& p) {
                      const sdk::Dim tokens = p.symbol(range, {range.minimum * 4, range.minimum});
                      multiply_by_index(p, {.tokens = tokens, .experts = 40, .scheme = q4_k});
                    });
  }
}

}  // namespace

void add_expert_cases(Catalog& catalog) {
  add_top_k_cases(catalog);
  add_indexed_matmul_cases(catalog);
  catalog.problem(Profile::Hybrid, "hybrid/sum_of_choices", [](Problem& p) {
    const Shape shape{3, 1100, 1};
    const int32_t x = p.input(kF32, {3, 1100, 8}, uniform(), View::Transposed);
    const int32_t sum = p.node(TENON_OP_REDUCE, {x}, {p.internal(shape)},
                               {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}});
    p.map({sum, p.input(kF32, shape)}, {p.output(kF32, shape)},
          [](auto&, const Terms& in) { return Terms{in[0] + in[1]}; });
  });
}

}  // namespace tenon::conformance
