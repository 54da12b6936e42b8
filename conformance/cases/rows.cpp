// The ops that work along a row: the norms, softmax and RoPE.
#include <cmath>

#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct Rows {
  Shape shape{5, 130};
  TenonType type = kF32;
  Fill fill = uniform(-3, 3);
  View input_view = View::Dense;
  View output_view = View::Dense;
  bool parameters = true;
  bool in_place = false;
};

void row_op(Problem& p, TenonOp op, const Rows& rows) {
  std::vector<int32_t> inputs{p.input(rows.type, rows.shape, rows.fill, rows.input_view)};
  const size_t count = op == TENON_OP_SOFTMAX || !rows.parameters ? 1
                       : op == TENON_OP_RMS_NORM                  ? 2
                                                                  : 3;
  while (inputs.size() < count) {
    inputs.push_back(p.with_role(p.input(rows.type, {rows.shape.back()}), TENON_ROLE_CONSTANT));
  }
  const int32_t y = p.node(op, inputs, {p.output(rows.type, rows.shape, rows.output_view)});
  p[y].alias = rows.in_place ? inputs[0] : kNone;
  if (op != TENON_OP_SOFTMAX) {
    p.request.nodes[0].attributes[TENON_ATTRIBUTE_EPSILON].real = 1e-5;
  }
}

void add_row_op_cases(Catalog& catalog, TenonOp op) {
  const auto add = [&](const std::string& name, const Rows& rows) {
    catalog.problem(Profile::Fused, text(sdk::op_name(op), "/", name),
                    [=](Problem& p) { row_op(p, op, rows); });
  };
  for (const Shape& shape : std::vector<Shape>{{1},
                                               {0, 8},
                                               {4, 0},
                                               {3, 2},
                                               {2, 3, 31},
                                               {9, 32},
                                               {9, 33},
                                               {2, 255},
                                               {3, 1025},
                                               {1, 4096},
                                               {2, 50257},
                                               {1031, 12}}) {
    add(text("f32/", name_of(shape)), {shape});
  }
  for (const TenonType type : {kF16, kBf16}) {
    add(text(type_name(type), "/5x130"), {.type = type});
    add(text(type_name(type), "/large_values"), {{3, 4096}, type, uniform(-60000, 60000)});
  }
  for (const View view : kInputViews) {
    add(text("view/input_", name_of(view)), {.input_view = view});
  }
  for (const View view : kOutputViews) {
    add(text("view/output_", name_of(view)), {.output_view = view});
  }
  add("in_place", {.shape = {16, 2048}, .parameters = false, .in_place = true});
  add("far_from_zero", {.fill = uniform(999, 1001)});
  add("zeros", {.fill = constant(0)});
  add("nan_stays_in_its_row",
      {.shape = {3, 4}, .fill = listed({1, 2, 3, 4, 1, kNan, 3, 4, 4, 3, 2, 1})});
  catalog.problem(Profile::Fused, text(sdk::op_name(op), "/symbolic"), [=](Problem& p) {
    const sdk::Dim rows = p.symbol({1, 64}, {1, 64, 5});
    row_op(p, op, {.shape = {rows, p.symbol({1, 3000}, {3000, 1, 129})}, .parameters = false});
  });
}

struct Rotation {
  TenonType type = kF32;
  sdk::Dim tokens = 7;
  int64_t heads = 3;
  int64_t head_size = 64;
  int64_t pairs = 32;
  TenonType position_type = kI32;
  View view = View::Dense;
  bool in_place = false;
};

void rope(Problem& p, const Rotation& r, bool interleaved) {
  const Shape shape{r.tokens, r.heads * r.head_size};
  const int32_t x = p.input(r.type, shape, uniform(), r.view);
  const int32_t y = p.node(
      TENON_OP_ROPE,
      {x, p.input(r.position_type, {r.tokens}, integers(0, 131071)), rope_frequencies(p, r.pairs)},
      {p.output(r.type, shape, r.view)},
      {{TENON_ATTRIBUTE_HEAD_SIZE, {r.head_size}},
       {TENON_ATTRIBUTE_INTERLEAVED, {interleaved ? 1 : 0}}});
  p[y].alias = r.in_place ? x : kNone;
}

void add_rope_cases(Catalog& catalog, bool interleaved) {
  const std::string prefix = interleaved ? "rope/interleaved/" : "rope/halves/";
  const auto add = [&](std::string_view name, const Rotation& rotation) {
    catalog.problem(Profile::Fused, text(prefix, name),
                    [=](Problem& p) { rope(p, rotation, interleaved); });
  };
  for (const TenonType type : kFloats) {
    add(type_name(type), {type});
  }
  for (const View view : kOutputViews) {
    add(name_of(view), {.view = view});
  }
  add("one_pair", {.head_size = 2, .pairs = 1});
  add("partial", {.head_size = 81, .pairs = 13});
  add("no_tokens", {.tokens = 0});
  add("wide", {.tokens = 33, .heads = 32, .head_size = 128, .pairs = 64, .position_type = kI64});
  add("in_place", {.in_place = true});
  catalog.problem(Profile::Fused, prefix + "symbolic", [=](Problem& p) {
    rope(p, {.tokens = p.symbol({1, 512}, {1, 100})}, interleaved);
  });
}

}  // namespace

int32_t rope_frequencies(Problem& problem, int64_t pairs) {
  const auto fill = [=](int64_t i, Random&) {
    return std::pow(500000.0, -static_cast<double>(i) / static_cast<double>(pairs));
  };
  return problem.with_role(problem.input(kF32, {pairs}, fill), TENON_ROLE_CONSTANT);
}

void add_row_cases(Catalog& catalog) {
  for (const TenonOp op : {TENON_OP_RMS_NORM, TENON_OP_LAYER_NORM, TENON_OP_SOFTMAX}) {
    add_row_op_cases(catalog, op);
  }
  catalog.problem(Profile::Fused, "softmax/masked", [](Problem& p) {
    row_op(p, TENON_OP_SOFTMAX,
           {.shape = {4, 300},
            .fill = listed({-kInfinity, -kInfinity, -kInfinity, 2, -3e38, 1}, 150)});
  });
  catalog.problem(Profile::Fused, "layer_norm/bias_without_weight", [](Problem& p) {
    row_op(p, TENON_OP_LAYER_NORM, {.parameters = false});
    p.request.nodes[0].inputs = {0, kNone, p.input(kF16, {130})};
  });
  add_rope_cases(catalog, false);
  add_rope_cases(catalog, true);
}

}  // namespace tenon::conformance
