// Requests of several nodes, in each form of the SDK's forms.hpp.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

using sdk::Term;

/// A plain type, or a GGUF format.
struct Weights {
  std::string_view name;
  TenonType type = kF32;
  TenonFormat format = 0;
};

constexpr std::array<Weights, 7> kWeights{{{"f32", kF32},
                                           {"f16", kF16},
                                           {"bf16", kBf16},
                                           {"q8_0", kF32, TENON_FORMAT_Q8_0},
                                           {"q4_0", kF32, TENON_FORMAT_Q4_0},
                                           {"q4_k", kF32, TENON_FORMAT_Q4_K},
                                           {"q6_k", kF32, TENON_FORMAT_Q6_K}}};

Term silu(Term x) { return x * apply(TENON_IR_SIGMOID, x); }

/// The parts of a transformer layer, on `rows` rows.
struct Layer {
  Problem& p;
  sdk::Dim rows;
  Weights weights{};
  int64_t width = 256;

  int32_t activations(int64_t columns) const { return p.input(kF32, {rows, columns}); }
  int32_t result(int64_t columns) const { return p.output(kF32, {rows, columns}); }
  int32_t passed(int64_t columns) const { return p.internal({rows, columns}); }
  int32_t constant(TenonType type, const Shape& shape, const Fill& fill,
                   View view = View::Dense) const {
    return p.with_role(p.input(type, shape, fill, view), TENON_ROLE_CONSTANT);
  }
  int32_t bias(int64_t columns) const {
    return constant(kF32, {rows, columns}, uniform(), View::Repeated);
  }

  int32_t norm(TenonOp op, int32_t x, int32_t y) const {
    std::vector<int32_t> inputs{x, constant(kF32, {width}, uniform(0.5, 1.5))};
    if (op == TENON_OP_LAYER_NORM) {
      inputs.push_back(constant(kF32, {width}, uniform()));
    }
    return p.node(op, inputs, {y}, {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}});
  }
  int32_t normed() const { return norm(TENON_OP_RMS_NORM, activations(width), passed(width)); }

  int32_t product(int32_t x, int32_t y, const Weights& kind) const {
    const Shape shape{p[y].size(1), width};
    const int32_t w =
        kind.format == 0
            ? constant(kind.type, shape, uniform(-0.1, 0.1))
            : p.with_role(p.quantized(sdk::Scheme::gguf(kind.format), shape), TENON_ROLE_CONSTANT);
    return p.node(TENON_OP_MATMUL, {x, w}, {y});
  }
  int32_t product(int32_t x, int32_t y) const { return product(x, y, weights); }

  int32_t add(int32_t a, int32_t b, int32_t y) const {
    return p.map({a, b}, {y}, [](auto&, const Terms& in) { return Terms{in[0] + in[1]}; });
  }
};

void queries_keys_values(const Layer& l, bool interleaved, bool biased, const Weights& for_values) {
  Problem& p = l.p;
  const int64_t head = biased ? 64 : 128;
  const int32_t x = l.normed();
  const int32_t positions = p.input(kI32, {l.rows}, shuffled(160));
  const int32_t frequencies = rope_frequencies(p, head / 2);
  const auto project = [&](int64_t columns, const Weights& kind) {
    const int32_t y = l.product(x, l.passed(columns), kind);
    return biased ? l.add(y, l.bias(columns), l.passed(columns)) : y;
  };
  const auto rope = [&](int32_t from, int32_t to) {
    return p.node(TENON_OP_ROPE, {from, positions, frequencies}, {to},
                  {{TENON_ATTRIBUTE_HEAD_SIZE, {head}},
                   {TENON_ATTRIBUTE_INTERLEAVED, {interleaved ? 1 : 0}}});
  };
  const auto keep = [&](int32_t rows) {
    const TenonType type = l.weights.name == "f32" ? kF32 : kF16;
    p.node(TENON_OP_SCATTER, {rows, positions},
           {p.with_role(p.input(type, {150, head}), TENON_ROLE_STATE)});
  };
  const int32_t queries = project(3 * head, l.weights);
  rope(queries, l.result(3 * head));
  const int32_t keys = project(head, l.weights);
  keep(rope(keys, l.passed(head)));
  keep(project(head, for_values));
}

void gate_and_up(const Layer& l, int32_t x, const Weights& for_up) {
  const int32_t gate = l.product(x, l.passed(200));
  const int32_t up = l.product(x, l.passed(200), for_up);
  l.p.map({up, gate}, {l.result(200)},
          [](auto&, const Terms& in) { return Terms{silu(in[1]) * in[0]}; });
}

void residual(const Layer& l, bool in_place) {
  const int32_t skip = l.activations(144);
  const int32_t x = l.activations(l.width);
  const int32_t y = l.product(x, l.passed(144));
  l.p[l.add(skip, y, l.result(144))].alias = in_place ? skip : kNone;
}

using Build = void (*)(const Layer&);

/// Run with every kind of weights.
const std::map<std::string, Build>& layer_parts() {
  static const std::map<std::string, Build> parts{
      {"norm_qkv_rope_cache",
       [](const Layer& l) { queries_keys_values(l, true, false, l.weights); }},
      {"norm_qkv_bias_rope_cache",
       [](const Layer& l) { queries_keys_values(l, false, true, l.weights); }},
      {"norm_swiglu", [](const Layer& l) { gate_and_up(l, l.normed(), l.weights); }},
      {"matmul_residual", [](const Layer& l) { residual(l, false); }},
  };
  return parts;
}

void skip_norm_matmul(const Layer& l) {
  const int32_t sum = l.add(l.activations(l.width), l.activations(l.width), l.result(l.width));
  const int32_t x = l.norm(TENON_OP_RMS_NORM, sum, l.result(l.width));
  l.product(x, l.result(50));
  l.product(x, l.result(96));
}

/// As a router stands beside a shared expert.
void f32_beside_swiglu(const Layer& l) {
  const int32_t sum = l.add(l.activations(l.width), l.activations(l.width), l.result(l.width));
  const int32_t x = l.norm(TENON_OP_RMS_NORM, sum, l.result(l.width));
  l.product(x, l.result(40), kWeights[0]);
  gate_and_up(l, x, l.weights);
}

/// Few columns of a long row, whose norm the chosen experts read too.
void router(const Layer& layer) {
  const Layer l{layer.p, layer.rows, layer.weights, 1300};
  const int32_t sum = l.add(l.activations(l.width), l.activations(l.width), l.result(l.width));
  const int32_t x = l.norm(TENON_OP_RMS_NORM, sum, l.result(l.width));
  const int32_t logits = l.product(x, l.passed(37));
  l.add(logits, l.bias(37), l.result(37));
  l.product(x, l.result(1));
}

void layer_norm_matmul_gelu(const Layer& l) {
  const int32_t x = l.norm(TENON_OP_LAYER_NORM, l.activations(l.width), l.passed(l.width));
  const int32_t y = l.product(x, l.passed(130));
  l.p.map({y, l.bias(130)}, {l.p.output(kF16, {l.rows, 130}, View::Padded)},
          [](auto&, const Terms& in) {
            const Term z = in[0] + in[1];
            return Terms{z * 0.5 * (1 + apply(TENON_IR_ERF, z * 0.70710678))};
          });
}

void expression_each_side(const Layer& l) {
  const int32_t x = l.p.map({l.activations(l.width), l.activations(l.width)}, {l.passed(l.width)},
                            [](auto&, const Terms& in) { return Terms{silu(in[0]) * in[1]}; });
  const int32_t y = l.product(x, l.result(70));
  l.p.map({y}, {l.result(70), l.result(70)}, [](sdk::ExpressionBuilder& b, const Terms& in) {
    return Terms{in[0] + cast(b.coordinate(1) - b.coordinate(0) * 2, kF32), maximum(in[0], 0)};
  });
}

/// Run with f16 and Q4_0 weights.
const std::map<std::string, Build>& variations() {
  static const std::map<std::string, Build> parts{
      {"qkv_mixed_formats",
       [](const Layer& l) { queries_keys_values(l, true, false, kWeights[6]); }},
      {"swiglu_mixed_formats",
       [](const Layer& l) { gate_and_up(l, l.activations(l.width), kWeights[3]); }},
      {"residual_in_place", [](const Layer& l) { residual(l, true); }},
      {"norm_matmul", [](const Layer& l) { l.product(l.normed(), l.result(1001)); }},
      {"skip_norm_matmul", skip_norm_matmul},
      {"f32_beside_swiglu", f32_beside_swiglu},
      {"layer_norm_matmul_gelu", layer_norm_matmul_gelu},
      {"expression_each_side", expression_each_side},
  };
  return parts;
}

void add_matmul_forms(Catalog& catalog, const std::map<std::string, Build>& parts,
                      const Weights& weights) {
  for (const auto& [name, part] : parts) {
    for (const sdk::Symbol range : {sdk::Symbol{1, 1}, sdk::Symbol{2, 16}, sdk::Symbol{17, 512}}) {
      catalog.problem(
          Profile::Fused, text("fused/", name, "/", weights.name, "/", range.maximum, "_rows"),
          [=, build = part](Problem& p) {
            const sdk::Dim rows =
                range.maximum == 1 ? 1 : p.symbol(range, {range.minimum, range.minimum * 8 - 1});
            build({p, rows, weights});
          });
    }
  }
}

void add_row_forms(Catalog& catalog, const Shape& shape) {
  const auto add = [&](std::string_view name, const std::function<void(const Layer&)>& build) {
    catalog.problem(Profile::Fused, text("fused/", name, "/", name_of(shape)),
                    [=](Problem& p) { build({p, shape[0], {}, shape[1].factor}); });
  };
  for (const TenonOp op : {TENON_OP_RMS_NORM, TENON_OP_LAYER_NORM}) {
    for (const TenonType type : {kF32, kBf16}) {
      add(text("skip_", sdk::op_name(op), "/", type_name(type)), [=](const Layer& l) {
        const int32_t sum =
            l.add(l.p.input(type, shape), l.p.input(type, shape), l.p.output(type, shape));
        l.norm(op, sum, l.p.output(type, shape));
      });
    }
    add(text(sdk::op_name(op), "_then_gate"), [=](const Layer& l) {
      const int32_t y = l.norm(op, l.activations(l.width), l.passed(l.width));
      l.p.map({y, l.activations(l.width)}, {l.p.output(kF16, shape)},
              [](auto&, const Terms& in) { return Terms{in[0] * silu(in[1])}; });
    });
  }
  add("scaled_softmax", [=](const Layer& l) {
    const int32_t scores = l.p.map({l.activations(l.width), l.bias(l.width)}, {l.passed(l.width)},
                                   [](auto&, const Terms& in) { return Terms{in[0] * 8 + in[1]}; });
    l.p.node(TENON_OP_SOFTMAX, {scores}, {l.result(l.width)});
  });
  add("distance", [=](const Layer& l) {
    const int32_t squares =
        l.p.map({l.activations(l.width), l.activations(l.width)}, {l.passed(l.width)},
                [](auto&, const Terms& in) { return Terms{(in[0] - in[1]) * (in[0] - in[1])}; });
    const int32_t sum = l.p.node(TENON_OP_REDUCE, {squares}, {l.passed(1)},
                                 {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}});
    l.p.map({sum, l.activations(1)}, {l.result(1)},
            [](auto&, const Terms& in) { return Terms{apply(TENON_IR_SQRT, in[0]) + in[1]}; });
  });
}

}  // namespace

void add_fused_cases(Catalog& catalog) {
  for (const Weights& weights : kWeights) {
    add_matmul_forms(catalog, layer_parts(), weights);
  }
  add_matmul_forms(catalog, variations(), kWeights[1]);
  add_matmul_forms(catalog, variations(), kWeights[4]);
  add_matmul_forms(catalog, {{"router", router}}, kWeights[0]);
  for (const Shape& shape : {Shape{1, 4096}, Shape{37, 131}, Shape{3, 20011}}) {
    add_row_forms(catalog, shape);
  }
  catalog.problem(Profile::Fused, "fused/batched_matmul_scaled", [](Problem& p) {
    const int32_t scores =
        p.node(TENON_OP_MATMUL, {p.input(kF32, {2, 3, 20, 32}), p.input(kF32, {2, 3, 21, 32})},
               {p.internal({2, 3, 20, 21})});
    p.map({scores, p.input(kF32, {2, 3, 20, 21}, uniform(), View::Broadcast)},
          {p.output(kF32, {2, 3, 20, 21})},
          [](auto&, const Terms& in) { return Terms{in[0] * 0.125 + in[1]}; });
  });
}

}  // namespace tenon::conformance
