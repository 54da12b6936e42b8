// The ops that take and give bytes, as ONNX Runtime's quantizer writes them.
#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

Term real(const Term& x) { return cast(x, TENON_TYPE_F32); }

/// A scale or a zero point. One with several values lies before `behind` more axes.
Term parameter(const Term& given, int behind = 0) {
  return given.count() == 1 ? reshape(real(given), {})
         : given.rank() > 1 ? real(given)
                            : reshape(real(given), joined(given.shape, Dims(behind, 1)));
}

const Term& bytes(const Call& c, size_t number) {
  require(c[number].type == TENON_TYPE_I8 || c[number].type == TENON_TYPE_U8, "input ", number,
          " must be i8 or u8");
  return c[number];
}

/// Input `number`, whose scale and zero point follow it.
Term decoded(const Call& c, size_t number) {
  const Term codes = real(bytes(c, number));
  return (c.optional(number + 2) ? codes - parameter(c[number + 2]) : codes) *
         parameter(c[number + 1]);
}

/// `steps` is in units of the result's scale. Input `zero` is the result's zero point.
Term encoded(const Call& c, const Term& steps, size_t zero) {
  const TenonType type = bytes(c, c.optional(zero) ? zero : 0).type;
  const Term whole = map("round", {steps});
  const auto [least, most] = range_of(type);
  return cast(minimum(maximum(c.optional(zero) ? whole + parameter(c[zero]) : whole, least), most),
              type);
}

Term qlinear_matmul_op(const Call& c) {
  const Term sums = c.as("MatMulInteger", {bytes(c, 0), bytes(c, 3), c[2], c[5]})[0];
  return encoded(c, real(sums) * (parameter(c[1], 1) * parameter(c[4]) / parameter(c[6])), 7);
}

Term qlinear_conv_op(const Call& c) {
  Term sums = c.as("ConvInteger", {bytes(c, 0), bytes(c, 3), c[2], c[5]})[0];
  const int spatial = sums.rank() - 2;
  sums = c.optional(8) ? sums + reshape(c[8], joined({c[8].count()}, Dims(spatial, 1))) : sums;
  return encoded(c, real(sums) * (parameter(c[1]) * parameter(c[4], spatial) / parameter(c[6])), 7);
}

Term qlinear_gemm_op(const Call& c) {
  const auto side = [&](size_t number, const char* flag) {
    return c.flag(flag) ? moved(bytes(c, number), -1, -2) : bytes(c, number);
  };
  Term sums = c.as("MatMulInteger", {side(0, "transA"), side(3, "transB"), c[2], c[5]})[0];
  sums = c.optional(6) ? sums + c[6] : sums;
  const Term scale = parameter(c[1]) * parameter(c[4]) * c.real("alpha", 1);
  return c.optional(7) ? encoded(c, real(sums) * (scale / parameter(c[7])), 8) : real(sums) * scale;
}

Term matmul_to_float_op(const Call& c) {
  const Term sums =
      c.as("MatMulInteger", {bytes(c, 0), bytes(c, 1), c.optional(4), c.optional(5)})[0];
  const Term y = real(sums) * (parameter(c[2], 1) * parameter(c[3]));
  return cast(c.optional(6) ? y + real(c[6]) : y, c[2].type);
}

Term dynamic_matmul_op(const Call& c) {
  const Results a = c.as("DynamicQuantizeLinear", {c[0]});
  return c.as("com.microsoft.MatMulIntegerToFloat",
              {a[0], c[1], a[1], c[2], a[2], c.optional(3), c.optional(4)})[0];
}

/// Its inputs are the codes, scale and zero point of each operand, then the result's two.
Op on_decoded(const char* op, std::string_view attributes, size_t operands = 1) {
  return {attributes, [op, operands](const Call& c) {
            const bool channels_last = c.flag("channels_last");
            Terms values;
            for (size_t i = 0; i < operands; ++i) {
              values.push_back(channels_last ? moved(decoded(c, 3 * i), -1, 1) : decoded(c, 3 * i));
            }
            const Term y = c.as(op, values)[0] / parameter(c[3 * operands]);
            return encoded(c, channels_last ? moved(y, 1, -1) : y, 3 * operands + 1);
          }};
}

Term qlinear_concat_op(const Call& c) {
  Terms parts;
  for (size_t number = 2; number < c.inputs.size(); number += 3) {
    parts.push_back(encoded(c, decoded(c, number) / parameter(c[0]), 1));
  }
  return c.as("Concat", parts)[0];
}

}  // namespace

void add_quantized_ops(OpTable& ops) {
  ops["QLinearMatMul"] = {"", qlinear_matmul_op};
  ops["QLinearConv"] = {ops.at("Conv").attributes, qlinear_conv_op};
  ops["com.microsoft.QGemm"] = {"alpha transA transB", qlinear_gemm_op};
  ops["com.microsoft.MatMulIntegerToFloat"] = {"", matmul_to_float_op};
  ops["com.microsoft.DynamicQuantizeMatMul"] = {"", dynamic_matmul_op};
  ops["com.microsoft.QLinearAdd"] = on_decoded("Add", "", 2);
  ops["com.microsoft.QLinearMul"] = on_decoded("Mul", "", 2);
  ops["com.microsoft.QLinearSigmoid"] = on_decoded("Sigmoid", "");
  ops["com.microsoft.QLinearLeakyRelu"] = on_decoded("LeakyRelu", "alpha");
  ops["com.microsoft.QLinearGlobalAveragePool"] = on_decoded("GlobalAveragePool", "channels_last");
  ops["com.microsoft.QLinearAveragePool"] =
      on_decoded("AveragePool",
                 "auto_pad ceil_mode kernel_shape pads strides count_include_pad channels_last");
  ops["com.microsoft.QLinearConcat"] = {"axis", qlinear_concat_op};
}

}  // namespace tenon::models::onnx
