// The passes that simplify a graph, and the setting of each.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

Context folding(std::vector<std::string> settings = {}) {
  settings.insert(settings.begin(), "fusion.passes.constant_folding=true");
  return device(settings);
}

uint64_t transforms(const Executable& executable, std::string_view pass) {
  const std::span passes(executable.plan().passes, executable.plan().pass_count);
  return (*std::ranges::find(passes, pass, &TenonPassInfo::name))->transforms;
}

TEST(Passes, EachReportsItsTransformsAndCanBeSwitchedOff) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {4, 8});
  const Value early = softmax(x);
  sum(x);
  const Value scale = exp(graph.constant("c", {8}, noise(8)));
  const Value normed = x * rsqrt(mean(x * x, -1, true) + 0.5);
  graph.output("y", linear(normed, x * scale) + linear(normed, x * scale) + linear(early, x));
  const Context plain = unfused_processor();
  const Floats expected =
      Executable(plain, graph)({Tensor(plain, {4, 8}, noise(32))})[0].to_vector<float>();
  const Executable all(folding(), graph);
  for (const std::string pass : {"sort", "dead_nodes", "constant_folding", "common_subexpressions",
                                 "recognition", "structural"}) {
    const Context context = folding({"fusion.passes." + pass + "=false"});
    Executable without(context, graph);
    EXPECT_GT(transforms(all, pass), 0U) << pass;
    EXPECT_EQ(transforms(without, pass), 0U) << pass;
    EXPECT_NE(launches(without), launches(all)) << pass;
    EXPECT_TRUE(
        near(without({Tensor(context, {4, 8}, noise(32))})[0].to_vector<float>(), expected, 1e-4))
        << pass;
  }
}

TEST(Passes, TheSortMakesAValueJustBeforeItIsNeeded) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {64, 64});
  std::vector<Value> parts;
  for (int i = 0; i < 8; ++i) {
    parts.push_back(rms_norm(x, {}, i));
  }
  Value y = x;
  for (const Value& part : parts) {
    y = matmul(y, part);
  }
  graph.output("y", y);
  // Of the eight parts, at most two are alive at once.
  EXPECT_LE(Executable(device(), graph).plan().temporary_bytes + 6 * sizeof(float[64][64]),
            Executable(device({"fusion.passes.sort=false"}), graph).plan().temporary_bytes);
}

TEST(Folding, KeepsTheShapeAndTheTypeForEveryType) {
  const Context context = folding();
  for (TenonType type = TENON_TYPE_F32; type <= TENON_TYPE_I64; ++type) {
    const Graph graph;
    const Value folded = cast(graph.constant("c", {1, 2, 2}, Floats{0, 0.5, 0.5, 0}) * 2, type);
    graph.output("y", transpose(folded));
    Executable executable(context, graph);
    const Tensor y = executable({})[0];
    EXPECT_EQ(launches(executable), Ops{"output"}) << tenon_type_name(type);
    EXPECT_EQ(executable.plan().constant_bytes, y.bytes());
    EXPECT_EQ(y.type(), type);
    EXPECT_EQ(y.shape(), (Shape{1, 2, 2}));
    EXPECT_EQ(cast(Stream(context).value(y), kF32).to_vector<float>(), (Floats{0, 1, 1, 0}));
  }
}

TEST(Folding, LeavesStateViewsAndWhatWouldGrow) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {512, 512});
  const Value row = graph.constant("row", {512}, noise(512));
  const Value weights =
      quantized(Scheme::gguf(TENON_FORMAT_Q4_0), 512,
                graph.constant("w", {512, 288}, std::vector<uint8_t>(size_t{512} * 288)));
  const Value counter = graph.state("counter", kF32, {1});
  assign(counter, counter + 1);
  graph.output("y", matmul(matmul(x, dequantize(weights)), reshape(row, {512, 1}) * row));
  const Context context = folding();
  Executable executable(context, graph);
  EXPECT_EQ(transforms(executable, "constant_folding"), 0U);
  EXPECT_EQ(executable.plan().constant_bytes, 512U * (288 + 4));
  for (const float count : {1.0F, 2.0F}) {
    executable({Tensor(context, kF32, {512, 512})});
    EXPECT_EQ(executable.state("counter").to_vector<float>(), Floats{count});
  }
}

TEST(Folding, QuantizesAndJoinsConstantsOnce) {
  const Graph graph;
  const Value half = graph.constant("w", {32, 64}, noise(2048));
  graph.output("y", linear(graph.input("x", kF32, {1, 64}),
                           quantize(concat({half, -half}, 0), Scheme::gguf(TENON_FORMAT_Q8_0))));
  const Executable executable(folding(), graph);
  EXPECT_EQ(launches(executable), Ops{"matmul"});
  EXPECT_LT(executable.plan().constant_bytes, 64U * 68 * 11 / 10);
}

TEST(Subexpressions, EqualScalarConstantsAreOneOperand) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {2});
  const auto scaled = [&](float factor) {
    return exp(x * graph.constant("", {1}, std::vector{factor}));
  };
  graph.output("y", scaled(2) + scaled(2) + scaled(3));
  const Context context = folding({});
  Executable executable(context, graph);
  EXPECT_EQ(transforms(executable, "common_subexpressions"), 2U);
  EXPECT_TRUE(
      near(executable({Tensor(context, {2}, std::vector{0.0F, 1.0F})})[0].to_vector<float>(),
           {3, 2 * std::exp(2.0) + std::exp(3.0)}));
}

TEST(Subexpressions, AReadAfterAWriteIsNotTheSameRead) {
  const Graph graph;
  const Value state = graph.state("state", kF32, {2});
  const Value before = exp(state);
  assign(state, state + 1);
  EXPECT_TRUE(near(evaluate(device(), exp(state) - before), {1.71828, 1.71828}));
}

}  // namespace
}  // namespace tenon::test
