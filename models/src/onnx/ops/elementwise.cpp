// Arithmetic, comparisons, logic and casts.
#include <cmath>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// By squaring. Above 63 only the exponent's parity matters to the bases that do not overflow.
Term integer_power(Term base, const Term& exponent) {
  const Term bits = minimum(abs(exponent), (exponent & 1) + 62);
  Term result = base.builder->scalar(base.type, 1);
  const Term is_unit = equal(abs(base), 1);
  for (int bit = 1; bit < 64; bit *= 2, base = base * base) {
    result = result * select(not_equal(bits & bit, 0), base, 1);
  }
  return select((0 <= exponent) | is_unit, result, 0);
}

Term pow_op(const Call& c) {
  if (const long double exponent = c[1].number().value_or(0); exponent == 2 || exponent == 3) {
    return raised(exponent == 2 ? c[0] * c[0] : c[0] * c[0] * c[0], c[1].rank());
  }
  const Term base = as_real(c[0]);
  const Term real = map("pow", {base, cast(c[1], base.type)});
  if (is_float(c[0].type)) {
    return real;
  }
  const Term exponent = cast(c[1], TENON_TYPE_I64);
  const Term whole = integer_power(c[0], exponent);
  return is_float(c[1].type)
             ? select(equal(cast(exponent, c[1].type), c[1]), whole, cast(real, c[0].type))
             : whole;
}

Term mod_op(const Call& c) {
  const Term rest = c[0] % c[1];
  return c.flag("fmod")
             ? rest
             : select(not_equal(rest, 0) & not_equal(rest < 0, c[1] < 0), rest + c[1], rest);
}

Term shift_op(const Call& c) {
  const int bits = ElementType::of(c[0].type).bits;
  const Term inside = (0 <= c[1]) & (c[1] < bits);
  if (c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") {
    return select(inside, map("shift_left", {c[0], c[1]}), 0);
  }
  return range_of(c[0].type).first == 0
             ? select(inside, map("shift_right", {c[0], c[1]}), 0)
             : map("shift_right", {c[0], select(inside, c[1], bits - 1)});
}

Term clip_op(const Call& c) {
  const Term above = c.optional(1) ? maximum(c[0], reshape(c[1], {})) : c[0];
  return c.optional(2) ? minimum(above, reshape(c[2], {})) : above;
}

Term is_inf_op(const Call& c) {
  const Term x = as_real(c[0]);
  return equal(x, c.flag("detect_positive", true) ? INFINITY : NAN) |
         equal(x, c.flag("detect_negative", true) ? -INFINITY : NAN);
}

Term cast_to(const Call& c, TenonType type) {
  require(c.flag("saturate", true) || (type != TENON_TYPE_F8_E4M3 && type != TENON_TYPE_F8_E5M2),
          "a cast to FP8 must saturate");
  Term y = c[0].type == type ? c[0] : rounded(c[0], type);
  y.origin = c[0].origin == Term::Origin::Softmax && is_float(type) ? c[0].origin : y.origin;
  return y;
}

Term where_op(const Call& c) {
  Term y = select(c[0], c[1], c[2]);
  y.origin = c[1].number() == 0 && c[2].origin == Term::Origin::Softmax ? c[2].origin : y.origin;
  return y;
}

Results dropout_op(const Call& c) {
  require(!c.optional(2) || c.number(2).value == 0 || (c.optional(1) && c.number(1).value == 0),
          "training is not supported");
  const TenonType mask = c.opset < 10 ? c[0].type : TenonType{TENON_TYPE_BOOL};
  return {c[0], broadcast(c.builder.scalar(mask, 1), c[0].shape)};
}

Term folded(const char* op, const Call& c) {
  Term all = c[0];
  for (size_t i = 1; i < c.inputs.size(); ++i) {
    all = map(op, {all, c[i]});
  }
  return all;
}

}  // namespace

void add_elementwise_ops(OpTable& ops) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [name, op] : Names{{"Neg", "negate"},
                                      {"Abs", "abs"},
                                      {"Not", "not"},
                                      {"BitwiseNot", "not"},
                                      {"Floor", "floor"},
                                      {"Ceil", "ceil"},
                                      {"Round", "round"},
                                      {"Sqrt", "sqrt"},
                                      {"Exp", "exp"},
                                      {"Log", "log"},
                                      {"Sin", "sin"},
                                      {"Cos", "cos"},
                                      {"Tanh", "tanh"},
                                      {"Erf", "erf"},
                                      {"Sigmoid", "sigmoid"}}) {
    ops[name] = {"", [unary = op](const Call& c) { return map(unary, {c[0]}); }};
  }
  for (const auto& [name, op] : Names{{"Add", "add"},
                                      {"Sub", "subtract"},
                                      {"Mul", "multiply"},
                                      {"Div", "divide"},
                                      {"And", "and"},
                                      {"Or", "or"},
                                      {"Xor", "xor"},
                                      {"BitwiseAnd", "and"},
                                      {"BitwiseOr", "or"},
                                      {"BitwiseXor", "xor"},
                                      {"Equal", "equal"},
                                      {"Less", "less"},
                                      {"LessOrEqual", "less_equal"}}) {
    ops[name] = {"", [binary = op](const Call& c) { return map(binary, {c[0], c[1]}); }};
  }
  ops["Greater"] = {"", [](const Call& c) { return c[1] < c[0]; }};
  ops["GreaterOrEqual"] = {"", [](const Call& c) { return c[1] <= c[0]; }};
  ops["Where"] = {"", where_op};
  ops["Min"] = {"", [](const Call& c) { return folded("minimum", c); }};
  ops["Max"] = {"", [](const Call& c) { return folded("maximum", c); }};
  ops["Sum"] = {"", in_f32([](const Call& c) { return folded("add", c); })};
  ops["Mean"] = {"", in_f32([](const Call& c) { return folded("add", c) / c.inputs.size(); })};
  ops["Reciprocal"] = {"", [](const Call& c) { return 1 / c[0]; }};
  ops["Pow"] = {"", in_f32(pow_op)};
  ops["Mod"] = {"fmod", in_f32(mod_op)};
  ops["BitShift"] = {"direction", shift_op};
  ops["Sign"] = {"", [](const Call& c) {
                   return select(equal(c[0], c[0]),
                                 cast(0 < c[0], c[0].type) - cast(c[0] < 0, c[0].type), c[0]);
                 }};
  ops["Not"].first_opset = 1;  // it has never changed
  ops["Clip"] = {"", clip_op};
  ops["IsNaN"] = {"", [](const Call& c) { return not_equal(c[0], c[0]); }};
  ops["IsInf"] = {"detect_positive detect_negative", is_inf_op};
  ops["Cast"] = {"to saturate round_mode", [](const Call& c) { return cast_to(c, c.type("to")); }};
  ops["CastLike"] = {"saturate round_mode", [](const Call& c) { return cast_to(c, c[1].type); }};
  ops["Identity"] = {"", [](const Call& c) { return c[0]; }};
  ops["Dropout"] = {"ratio seed", dropout_op, 2};
}

}  // namespace tenon::models::onnx
