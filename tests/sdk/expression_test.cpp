#include "tenon/sdk/expression.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

TEST(Expression, TheBuilderSharesEqualInstructionsAndDropsUnusedOnes) {
  ExpressionBuilder builder;
  const Term x = builder.input(0, TENON_TYPE_I8);
  builder.input(1);
  EXPECT_EQ(to_string(builder.finish({(x + 3) * (x + 3)})),
            "%0 = input.i32 #0; %1 = constant.i32 #3; %2 = add.i32 %0 %1; %3 = multiply.i32 %2 %2; "
            "give %3");
}

TEST(Expression, TheVerifierNamesTheInstruction) {
  const auto complaint = [](const Instruction& second) -> std::string {
    try {
      verify(Expression{{{.opcode = TENON_IR_INPUT, .type = TENON_TYPE_I32}, second}, {1}});
    } catch (const Error& error) {
      return text(error.status(), ": ", error.what());
    }
    return "";
  };
  EXPECT_EQ(complaint({TENON_IR_NEGATE, TENON_TYPE_I32, {0, -1, -1, -1}}), "");
  EXPECT_EQ(complaint({TENON_IR_EXP, TENON_TYPE_F32, {0, -1, -1, -1}}),
            "2: %1 = exp.f32 %0: exp does not give f32 from (i32)");
  EXPECT_EQ(complaint({TENON_IR_NEGATE, TENON_TYPE_I32, {1, -1, -1, -1}}),
            "2: %1 = negate.i32 %1: operand 0 is no earlier instruction");
  EXPECT_EQ(complaint({999, TENON_TYPE_I32}), "1: the instruction 999 is unknown");
}

TEST(Types, EverySmallFloatSurvivesARoundTripAndTiesGoToEven) {
  for (const TenonType type : {TENON_TYPE_F16, TENON_TYPE_BF16, TENON_TYPE_F8_E4M3,
                               TENON_TYPE_F8_E5M2, TENON_TYPE_F4_E2M1}) {
    const uint32_t sign = 1U << (type_info(type).bits - 1);
    for (uint32_t code = 0; code + 1 < sign && std::isfinite(decode_float(type, code + 1));
         ++code) {
      const float value = decode_float(type, code);
      const float halfway = value + (decode_float(type, code + 1) - value) / 2;
      ASSERT_EQ(encode_float(type, -value), code | sign) << type_name(type);
      ASSERT_EQ(encode_float(type, halfway), code + code % 2) << type_name(type);
    }
  }
}

}  // namespace
}  // namespace tenon::sdk
