// Each kernel family compiles for each tier, and spills nothing at its default schedule.
#include <gtest/gtest.h>

#include <regex>

#include "compile/compiler.hpp"
#include "plan/packing.hpp"
#include "requests.hpp"

namespace tenon::cuda {
namespace {

constexpr Symbol kFewRows{2, 16, 1};
constexpr Symbol kManyRows{17, 512, 1};

class Compiles : public testing::TestWithParam<Tier> {
 protected:
  void SetUp() override {
    try {
      compiler_.emplace();
    } catch (const Error& missing) {
      GTEST_SKIP() << missing.what();
    }
  }

  static Target target() { return {GetParam(), 132}; }

  void check(const Dispatch& dispatch) const {
    const std::string log = compiler_->compile(dispatch, target()).log;
    EXPECT_FALSE(
        std::regex_search(log, std::regex("[1-9][0-9]* bytes (spill|stack)|warning|serialized")))
        << log;
  }

  void check(const Request& request) const {
    const Candidate first = candidates_for(request, target()).at(0);
    for (const Dispatch& dispatch :
         work_for(request, target(), first.id, first.default_schedule()).dispatches) {
      check(dispatch);
    }
  }

 private:
  std::optional<Compiler> compiler_;
};

TEST_P(Compiles, LayerOfOneRow) {
  const Layer layer{Weights::gguf(TENON_FORMAT_Q4_0)};
  check(layer.queries_keys_values());
  check(layer.attention());
  check(layer.residual(layer.hidden));
  check(Layer{{TENON_TYPE_F16}}.gate_and_up());
}

TEST_P(Compiles, LayerOfSeveralRows) {
  check(Layer{Weights::gguf(TENON_FORMAT_Q4_K), kFewRows}.gate_and_up());
  check(matmul_request(TENON_TYPE_BF16, Weights::gguf(TENON_FORMAT_Q4_0), TENON_TYPE_BF16, 16,
                       14336, 4096));
  check(Layer{Weights::gguf(TENON_FORMAT_Q6_K), kManyRows}.gate_and_up());
  check(Layer{{TENON_TYPE_F16}, kManyRows}.residual(4096));
  check(Layer{{}, kManyRows}.attention());
  check(matmul_request(TENON_TYPE_BF16, {TENON_TYPE_BF16}, TENON_TYPE_BF16, 512, 6144, 4096));
  check(matmul_request(TENON_TYPE_BF16, {TENON_TYPE_BF16}, TENON_TYPE_BF16, 512, 4096, 14336));
  check(Layer{Weights::gguf(TENON_FORMAT_Q4_0), kManyRows}.residual(4096));
  check(Layer{Weights::gguf(TENON_FORMAT_Q4_0), Symbol{17, 32, 1}}.gate_and_up());
}

TEST_P(Compiles, ExpertsAndTheDeltaRule) {
  const auto experts = [](TenonFormat format, Symbol rows) {
    return Layer{.weights = Weights::gguf(format), .rows = rows, .width = 2048, .hidden = 768}
        .experts();
  };
  check(experts(TENON_FORMAT_Q4_K, {1, 1, 1}));
  check(experts(TENON_FORMAT_Q4_K, {49, 64, 1}));
  check(experts(TENON_FORMAT_Q6_K, kManyRows));
  check(experts(TENON_FORMAT_MXFP4, {513, 2048, 1}));
  check(Layer{{}, kManyRows}.delta_rule());
}

TEST_P(Compiles, Fp8WithNarrowSums) {
  Request request =
      matmul_request(TENON_TYPE_F8_E4M3, {TENON_TYPE_F8_E4M3}, TENON_TYPE_BF16, 4096, 4096, 4096);
  request.precision = TENON_PRECISION_TF32;
  check(request);
}

TEST_P(Compiles, UnroundedKernels) {
  check(matmul_request(kF32, {}, kF32, 4096, 4096, 4096));
  check(matmul_request(kF32, {}, kF32, 1576, 768, 3072));
  check(matmul_request(kF32, {}, kF32, 197, 64, 197));
  check(matmul_request(kF32, Weights::gguf(TENON_FORMAT_Q3_K), kF32, 1, 4096, 4096));
  check(Layer{Weights::gguf(TENON_FORMAT_IQ4_XS)}.gate_and_up());
  check(Layer{{kF32}, kManyRows}.gate_and_up());
  check(matmul_request(TENON_TYPE_I8, {TENON_TYPE_I8}, TENON_TYPE_I32, 256, 256, 256));
  check(Layer{.weights = {}, .cache = kF32}.attention());
}

TEST_P(Compiles, WithIndicesOf64Bits) {
  const Layer wide{.weights = Weights::gguf(TENON_FORMAT_Q6_K), .width = 8192, .context = 1 << 21};
  check(wide.logits(152064));
  check(wide.embedding(152064));
  check(wide.attention());
}

TEST_P(Compiles, PackingAndGathering) {
  for (const Scheme& scheme :
       {Scheme::gguf(TENON_FORMAT_Q5_1), Scheme::gguf(TENON_FORMAT_Q5_K),
        Scheme::scaled(TENON_TYPE_F8_E4M3, false, 4096, kF32),
        Scheme::scaled(TENON_TYPE_F4_E2M1, false, 16, TENON_TYPE_F8_E4M3, kF32)}) {
    const Request gather = Layer{{kF32, scheme}}.embedding(1024);
    check(pack_dispatch(gather.values[0], target()));
    check(gather);
  }
}

TEST_P(Compiles, RowsAndQuantizing) {
  const Value rows = Value::dense(TENON_TYPE_BF16, {64, 4096});
  const Scheme two_levels = Scheme::scaled(TENON_TYPE_I4, true, 32, TENON_TYPE_F16, kF32);
  check(unary_request({TENON_OP_SOFTMAX}, rows, rows));
  check(unary_request({TENON_OP_LAYER_NORM}, rows, rows));
  check(unary_request({TENON_OP_QUANTIZE}, rows, Value::dense(kF32, rows.shape, two_levels)));
  check(unary_request({.op = TENON_OP_REDUCE,
                       .attributes = {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_ARG_MAXIMUM}}}},
                      Value::dense(kF32, {1, 128256}), Value::dense(TENON_TYPE_I32, {1, 1})));
}

INSTANTIATE_TEST_SUITE_P(Tiers, Compiles, testing::Values(kTuring, kAmpere, kHopper),
                         [](const auto& each) { return text("sm_", each.param); });

}  // namespace
}  // namespace tenon::cuda
