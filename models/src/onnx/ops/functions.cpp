// Activations, and the functions of real numbers that Tenon has no op for.
#include <numbers>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// The coefficients stand from the highest power down to the constant.
Term polynomial(const Term& x, std::initializer_list<double> coefficients) {
  Term sum;
  for (const double each : coefficients) {
    sum = sum ? sum * x + each : x.builder->scalar(x.type, each);
  }
  return sum;
}

/// Near 0 it takes Taylor's series, as log1p_of does.
Term expm1_of(const Term& x) {
  if (x.type == TENON_TYPE_F64) {
    const Term t = map("tanh", {x / 2});
    return select(abs(x) < 0x1p-60, x, select(abs(x) < 1, 2 * t / (1 - t), exp(x) - 1));
  }
  return select(abs(x) < 0.125, x * polynomial(x, {1 / 120., 1 / 24., 1 / 6., 1 / 2., 1}),
                exp(x) - 1);
}

Term half_exp(const Term& x) { return exp(x - std::numbers::ln2); }

Term with_sign_of(const Term& x, const Term& magnitude) {
  return select(x < 0, -magnitude, magnitude);
}

/// The angle is brought below pi / 16, by its complement and by halving it twice.
Term atan_of(const Term& x) {
  const Term steep = 1 < abs(x);
  Term t = select(steep, 1 / abs(x), abs(x));
  for (int halving = 0; halving < 2; ++halving) {
    t = t / (sqrt(t * t + 1) + 1);
  }
  const Term angle = t * polynomial(t * t, {4 / 9., -4 / 7., 4 / 5., -4 / 3., 4});
  return with_sign_of(x, select(steep, std::numbers::pi / 2 - angle, angle));
}

/// Above this, 1 is lost beside a square.
constexpr double kHuge = 1e8;

Term asinh_of(const Term& x) {
  const Term a = abs(x);
  return with_sign_of(x, select(kHuge < a, log(a) + std::numbers::ln2,
                                log1p_of(a + a * a / (sqrt(a * a + 1) + 1))));
}

Term acosh_of(const Term& x) {
  return select(kHuge < x, log(x) + std::numbers::ln2, log1p_of(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Term softplus_of(const Term& x) { return maximum(x, 0) + log1p_of(exp(-abs(x))); }

Term hard_sigmoid(const Term& x, double alpha, double beta) {
  return minimum(maximum(x * alpha + beta, 0), 1);
}

Term gelu_op(const Call& c) {
  return map(c.choice("approximate", {"none", "tanh"}) == "tanh" ? "gelu_tanh" : "gelu", {c[0]});
}

Term swish_op(const Call& c) {
  const float alpha = c.real("alpha", 1);
  return alpha == 1 ? map("silu", {c[0]}) : c[0] * map("sigmoid", {c[0] * alpha});
}

Term shrink_op(const Call& c) {
  const Term x = cast(c[0], TENON_TYPE_F32);
  const float bias = c.real("bias", 0);
  const float limit = c.real("lambd", 0.5);
  return cast(select(x < -limit, x + bias, select(limit < x, x - bias, 0)), c[0].type);
}

}  // namespace

Term log1p_of(const Term& x) {
  if (x.type == TENON_TYPE_F64) {
    // The quotient makes up for the rounding of the sum.
    const Term sum = x + 1;
    return select(equal(sum, 1) | equal(x, INFINITY), x, log(sum) * (x / (sum - 1)));
  }
  return select(abs(x) < 0.0625, x * polynomial(x, {-1 / 6., 1 / 5., -1 / 4., 1 / 3., -1 / 2., 1}),
                log(x + 1));
}

void add_function_ops(OpTable& ops) {
  const auto function = [&](const char* name, Term (*body)(const Term&)) {
    ops[name] = {"", in_f32([body](const Call& c) { return body(c[0]); })};
  };
  function("Log1p", log1p_of);
  function("Expm1", expm1_of);
  function("Tan", [](const Term& x) { return map("sin", {x}) / map("cos", {x}); });
  function("Atan", atan_of);
  function("Asin", [](const Term& x) { return 2 * atan_of(x / (sqrt((1 - x) * (1 + x)) + 1)); });
  function("Acos", [](const Term& x) { return 2 * atan_of(sqrt((1 - x) / (1 + x))); });
  function("Sinh", [](const Term& x) {
    return select(abs(x) < 1, 0.5 * (expm1_of(x) - expm1_of(-x)), half_exp(x) - half_exp(-x));
  });
  function("Cosh", [](const Term& x) { return half_exp(x) + half_exp(-x); });
  function("Asinh", asinh_of);
  function("Acosh", acosh_of);
  function("Atanh", [](const Term& x) { return 0.5 * (log1p_of(x) - log1p_of(-x)); });
  function("Softplus", softplus_of);
  function("Softsign", [](const Term& x) { return x / (abs(x) + 1); });
  function("Mish", [](const Term& x) { return x * map("tanh", {softplus_of(x)}); });
  function("HardSwish", [](const Term& x) { return x * hard_sigmoid(x, 1 / 6., 0.5); });

  const auto activation = [&](const char* name, std::string_view attributes, Lower lower) {
    ops[name] = {attributes, in_f32(std::move(lower))};
  };
  ops["Relu"] = {"", [](const Call& c) { return maximum(c[0], 0); }};
  activation("LeakyRelu", "alpha",
             [](const Call& c) { return select(c[0] < 0, c[0] * c.real("alpha", 0.01F), c[0]); });
  activation("PRelu", "", [](const Call& c) { return select(c[0] < 0, c[0] * c[1], c[0]); });
  activation("ThresholdedRelu", "alpha",
             [](const Call& c) { return select(c.real("alpha", 1) < c[0], c[0], 0); });
  activation("Elu", "alpha", [](const Call& c) {
    return select(c[0] < 0, expm1_of(c[0]) * c.real("alpha", 1), c[0]);
  });
  activation("Selu", "alpha gamma", [](const Call& c) {
    return select(c[0] < 0, expm1_of(c[0]) * c.real("alpha", 1.67326319F), c[0]) *
           c.real("gamma", 1.05070102F);
  });
  activation("Celu", "alpha", [](const Call& c) {
    return maximum(c[0], 0) + minimum(expm1_of(c[0] / c.real("alpha", 1)) * c.real("alpha", 1), 0);
  });
  activation("HardSigmoid", "alpha beta", [](const Call& c) {
    return hard_sigmoid(c[0], c.real("alpha", 0.2F), c.real("beta", 0.5));
  });
  activation("Gelu", "approximate", gelu_op);
  activation("GeGLU", "approximate", [](const Call& c) { return gelu_op(c) * c[1]; });
  activation("Swish", "alpha", swish_op);
  activation("SwiGLU", "alpha", [](const Call& c) { return swish_op(c) * c[1]; });
  ops["Shrink"] = {"bias lambd", shrink_op};
}

}  // namespace tenon::models::onnx
