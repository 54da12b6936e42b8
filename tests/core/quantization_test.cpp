// Quantized values in graphs, on each step of the ladder.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

using Bytes = std::vector<uint8_t>;

std::vector<Scheme> writable_schemes() {
  std::vector<Scheme> schemes{Scheme::gguf(TENON_FORMAT_Q8_0), Scheme::gguf(TENON_FORMAT_Q4_0),
                              Scheme::nvfp4()};
  size_t turn = 0;
  for (const TenonType values : {TENON_TYPE_I8, TENON_TYPE_I4, TENON_TYPE_I2, TENON_TYPE_F8_E4M3,
                                 TENON_TYPE_F8_E5M2, TENON_TYPE_F4_E2M1}) {
    for (const TenonType scales : {TENON_TYPE_NONE, TENON_TYPE_F32, TENON_TYPE_F16, TENON_TYPE_BF16,
                                   TENON_TYPE_E8M0, TENON_TYPE_F8_E4M3}) {
      ++turn;
      schemes.push_back(Scheme::scaled(
          values, std::array{0, 16, 32, 8, 0}[turn % 5], scales,
          scales == TENON_TYPE_NONE || turn % 4 == 0 ? kF32 : TenonType{TENON_TYPE_NONE},
          turn % 7 < 4));
    }
  }
  return schemes;
}

/// Rows of 45, which end inside a block: ordinary ones, zeros, tiny ones, and one that is not
/// finite.
Floats awkward_rows() {
  Floats values = noise(size_t{6} * 45);
  for (size_t i = 0; i < 45; ++i) {
    values[45 + i] *= 300;
    values[90 + i] = 0;
    values[135 + i] *= 1e-11F;
    values[180 + i] *= 1e-25F;
  }
  values[230] = NAN;
  values[231] = -INFINITY;
  return values;
}

/// The bytes of each part of the quantized rows, and of their decoding.
std::vector<Bytes> bytes_of(const Context& context, const Scheme& scheme) {
  const Graph graph;
  const Value x = quantize(graph.constant("x", {2, 3, 45}, awkward_rows()), scheme);
  graph.output("values", values_of(x));
  if (scheme.scale_type != TENON_TYPE_NONE) {
    graph.output("scales", scales_of(x));
  }
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    graph.output("tensor_scale", tensor_scale_of(x));
  }
  graph.output("decoded", dequantize(x));
  std::vector<Bytes> all;
  for (const Tensor& tensor : Executable(context, graph)({})) {
    tensor.read(std::span(all.emplace_back(tensor.bytes())));
  }
  return all;
}

TEST(Quantization, EachStepOfTheLadderWritesAndReadsTheSameBytes) {
  const Context processor = unfused_processor();
  const Context portable(Runtime(after_plain_settings({"native_kernels=false", "strict=true"})),
                         "cpu");
  const std::vector<Scheme> schemes = writable_schemes();
  const Context native = device();
  for (size_t i = 0; i < schemes.size(); ++i) {
    const std::vector<Bytes> expected = bytes_of(processor, schemes[i]);
    EXPECT_EQ(bytes_of(portable, schemes[i]), expected) << "scheme " << i;
    if (i % 6 == 2) {
      EXPECT_EQ(bytes_of(native, schemes[i]), expected) << "scheme " << i;
      EXPECT_EQ(bytes_of(base_device(false), schemes[i]), expected) << "scheme " << i;
    }
  }
}

TEST(Quantization, ZeroAndTinyRowsGetFiniteScales) {
  Floats rows;
  for (const float value : {0.0F, 1e-11F, 1e-25F, 1e-38F}) {
    rows.insert(rows.end(), 256, value);
  }
  const Context context = device();
  for (const Scheme& scheme : writable_schemes()) {
    const Graph graph;
    // A scale that is not finite decodes to what is not finite, even from a code of zero.
    const Floats decoded = evaluate(context, quantize(graph.constant("x", {4, 256}, rows), scheme));
    for (size_t i = 0; i < decoded.size(); ++i) {
      ASSERT_LE(std::abs(decoded[i]), i < 256 ? 0 : 1e-6) << i << " of type " << scheme.value_type;
    }
  }
}

TEST(Quantization, ASubnormalScaleIsKept) {
  const Graph graph;
  const Value x = graph.constant("x", {1, 32}, Floats(32, 0.001F));
  EXPECT_TRUE(near(evaluate(device(), quantize(x, Scheme::gguf(TENON_FORMAT_Q8_0))),
                   Floats(32, 0.000999F), 5e-7));
}

TEST(Quantization, WhatIsNotFiniteSparesItsNeighbours) {
  const Floats rows = awkward_rows();
  const Graph graph;
  const Floats decoded = evaluate(
      device(), quantize(graph.constant("x", {6, 45}, rows), Scheme::gguf(TENON_FORMAT_Q8_0)));
  EXPECT_EQ(decoded[230], 0);
  EXPECT_LT(decoded[231], -0.8);
  EXPECT_TRUE(
      near({decoded.begin() + 232, decoded.end()}, {rows.begin() + 232, rows.end()}, 0.005));
}

TEST(Quantization, PartsGivenAsInputsAreMultipliedWithoutACopy) {
  const Context context = device();
  const Graph graph;
  const Value codes = graph.input("codes", TENON_TYPE_U8, {2, 3});
  const Value weights = quantized(Scheme::scaled(TENON_TYPE_I8, 0, kF32), 3, codes,
                                  graph.input("scales", kF32, {2, 1}));
  graph.output("y", linear(graph.constant("x", {1, 3}, Floats{1, 1, 1}), weights));
  Executable executable(context, graph);
  EXPECT_EQ(launches(executable), std::vector<std::string>{"matmul"});
  EXPECT_TRUE(near(executable({Tensor(context, {2, 3}, Bytes{1, 2, 3, 255, 254, 0}),
                               Tensor(context, {2, 1}, Floats{0.5, 2})})[0]
                       .to_vector<float>(),
                   {3, -6}, 0.01));
}

TEST(Quantization, EitherFactorOrBothMayBeQuantizedUnderEachStrategy) {
  const Scheme rows = Scheme::scaled(TENON_TYPE_I8, 0, kF32);
  for (const int sides : {1, 2, 3}) {
    const auto product = [&](const Graph& graph, bool quantizes) {
      const Value a = graph.constant("a", {5, 64}, noise(320));
      const Value b = graph.constant("b", {7, 64}, noise(448, 2));
      return linear(quantizes && sides != 1 ? quantize(a, rows) : a,
                    quantizes && sides != 2 ? quantize(b, Scheme::gguf(TENON_FORMAT_Q8_0)) : b);
    };
    const Floats exact = evaluate(unfused_processor(), product(Graph(), false));
    EXPECT_TRUE(near(evaluate(device(), product(Graph(), true)), exact, 0.05));
    EXPECT_TRUE(near(evaluate(device({"strategy=naive"}), product(Graph(), true)), exact, 0.05));
  }
}

TEST(Quantization, TheNaiveStrategyDequantizesFirstAndThePlanSaysSo) {
  const Graph graph;
  graph.output("y", linear(graph.input("x", kF32, {1, 32}),
                           quantized(Scheme::gguf(TENON_FORMAT_Q4_0), 32,
                                     graph.input("w", TENON_TYPE_U8, {4, 18}))));
  const Executable executable(device({"strategy=naive"}), graph);
  ASSERT_EQ(launches(executable), (std::vector<std::string>{"dequantize", "matmul"}));
  EXPECT_NE(std::string_view(executable.plan().launches[0]->reason)
                .find("naive strategy dequantizes first"),
            std::string::npos);
}

TEST(Quantization, BadInputIsNamed) {
  const Graph graph;
  const Value codes = graph.input("codes", TENON_TYPE_U8, {4, 32});
  const Value scales = graph.input("scales", TENON_TYPE_F8_E4M3, {4, 3});
  const Value x = graph.input("x", kF32, {4, 64});
  EXPECT_TRUE(fails_with("must be f8_e4m3[4, 4], not scales f8_e4m3[4, 3]",
                         [&] { quantized(Scheme::nvfp4(), 64, codes, scales); }));
  EXPECT_TRUE(fails_with("must be u8[4, 36], not codes u8[4, 32]",
                         [&] { quantized(Scheme::gguf(TENON_FORMAT_Q4_0), 64, codes); }));
  EXPECT_TRUE(fails_with("can be read, but not written",
                         [&] { quantize(x, Scheme::gguf(TENON_FORMAT_Q4_K)); }));
  EXPECT_TRUE(fails_with("format 99", [&] { quantize(x, Scheme::gguf(99)); }));
  EXPECT_TRUE(fails_with("has no scales",
                         [&] { scales_of(quantize(x, Scheme::gguf(TENON_FORMAT_Q4_0))); }));
  EXPECT_TRUE(fails_with("whole quantized value", [&] { values_of(x); }));
}

TEST(Matmul, AnOutputThatOverlapsAFactorIsNamed) {
  const Context context = device();
  const Graph graph;
  const Value a = graph.input("a", kF32, {8, 8});
  graph.output("c", matmul(a, graph.input("b", kF32, {8, 8})));
  const std::vector<Tensor> factors{Tensor(context, kF32, {8, 8}), Tensor(context, kF32, {8, 8})};
  std::vector<Tensor> outputs{factors[1]};
  EXPECT_TRUE(fails_with("the output c f32[8, 8] overlaps the input b f32[8, 8]",
                         [&] { Executable(context, graph).run(factors, outputs); }));
}

TEST(Matmul, BatchesThatShareARightSideFoldWithoutACopy) {
  const Context context = device({"cache_dir="});
  const Graph graph;
  const Value left = graph.constant("a", {6, 1, 16}, noise(96));
  const Value right = graph.constant("b", {1, 16, 4}, noise(64, 2));
  const Value folded = matmul(left, right);
  EXPECT_EQ(folded.shape().size(), 3U);
  graph.output("y", folded);
  Executable executable(context, graph);
  executable.tune({}, [](const TenonTuningReport& report) {
    EXPECT_STREQ(report.request, "matmul f32[6, 16] f32[4, 16]");
  });
  EXPECT_EQ(executable.plan().launch_count, 1U);
  EXPECT_TRUE(near(executable({})[0].to_vector<float>(),
                   evaluate(context, matmul(reshape(left, {6, 16}), reshape(right, {16, 4})))));
}

}  // namespace
}  // namespace tenon::test
