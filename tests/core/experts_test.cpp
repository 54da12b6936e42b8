// top_k and indexed_matmul.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

using Experts = WholeAndInParts;
INSTANTIATE_TEST_SUITE_P(, Experts, Experts::devices(), Experts::name);

TEST_P(Experts, TopKPutsNanFirstAndBreaksTiesByIndex) {
  const TopK top = top_k(graph.input("x", kF32, {graph.symbol("rows", 1, 8), 5}), 3);
  graph.output("values", top.values);
  graph.output("indices", top.indices);
  const float low = -INFINITY;
  const Floats x{1, 7, 3, 7, 2, low, low, 4, low, low, 5, NAN, INFINITY, NAN, 0};
  const std::vector<Tensor> got = Executable(context, graph)({Tensor(context, {3, 5}, x)});
  EXPECT_EQ(got[1].to_vector<int32_t>(), (Ints{1, 3, 2, 2, 0, 1, 1, 3, 2}));
  const Floats values = got[0].to_vector<float>();
  EXPECT_EQ(Floats(values.begin(), values.begin() + 6), (Floats{7, 7, 3, 4, low, low}));
  EXPECT_TRUE(std::isnan(values[6]) && std::isnan(values[7]) && values[8] == INFINITY);
}

TEST_P(Experts, TopKTakesRowsOfASymbolicLength) {
  graph.output("indices", top_k(graph.input("x", kF32, {graph.symbol("n", 2, 20)}), 2).indices);
  const Tensor x(context, {3}, Floats{-5, -INFINITY, -INFINITY});
  EXPECT_EQ(Executable(context, graph)({x})[0].to_vector<int32_t>(), (Ints{0, 1}));
}

TEST_P(Experts, EachRowMeetsTheMatrixThatItsIndexPicks) {
  constexpr int64_t kExperts = 5;
  constexpr int64_t kChoices = 3;
  constexpr int64_t kOutputs = 7;
  constexpr int64_t kDepth = 32;
  // Q8_0 holds these exactly, with a scale of 1 / 64.
  Floats weights = noise(kExperts * kOutputs * kDepth);
  std::vector<uint8_t> blocks;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i % kDepth == 0) {
      blocks.insert(blocks.end(), {0x00, 0x24});
    }
    blocks.push_back(static_cast<int8_t>(weights[i] * 64));
    weights[i] = static_cast<float>(static_cast<int8_t>(blocks.back())) / 64;
  }
  const Scheme scheme = Scheme::gguf(TENON_FORMAT_Q8_0);
  const Shape shape{kExperts, kOutputs, kDepth};
  const Dim tokens = graph.symbol("tokens", 1, 40);
  const Value rows = graph.input("x", kF32, {tokens, kChoices, kDepth});
  const Value picks = graph.input("indices", kI32, {tokens, kChoices});
  graph.output("own", indexed_matmul(rows, graph.constant("plain", shape, weights), picks));
  const Value quantized_weights = graph.constant(
      "quantized", {.shape = shape, .data = std::as_bytes(std::span(blocks)), .scheme = &scheme});
  graph.output("shared", indexed_matmul(slice(rows, 1, 0, 1), quantized_weights, picks));
  Executable executable(context, graph, TENON_PRECISION_EXACT);

  for (const int64_t count : {1, 37}) {
    const Floats x = noise(count * kChoices * kDepth, 2);
    Ints indices;
    std::array<Floats, 2> expected;
    for (int64_t row = 0; row < count * kChoices; ++row) {
      const int64_t expert = (row * row + 3) % (kExperts + 2) - 1;  // some are out of range
      indices.push_back(static_cast<int32_t>(expert));
      for (int64_t column = 0; column < kOutputs; ++column) {
        std::array<double, 2> sums{};
        for (int64_t k = 0; expert >= 0 && expert < kExperts && k < kDepth; ++k) {
          const double weight = weights[(expert * kOutputs + column) * kDepth + k];
          sums[0] += weight * x[row * kDepth + k];
          sums[1] += weight * x[(row - row % kChoices) * kDepth + k];
        }
        expected[0].push_back(static_cast<float>(sums[0]));
        expected[1].push_back(static_cast<float>(sums[1]));
      }
    }
    const std::vector<Tensor> got = executable({Tensor(context, {count, kChoices, kDepth}, x),
                                                Tensor(context, {count, kChoices}, indices)});
    EXPECT_TRUE(near(got[0].to_vector<float>(), expected[0]));
    EXPECT_TRUE(near(got[1].to_vector<float>(), expected[1]));
  }
}

TEST_P(Experts, ManyTokensMayBeMultipliedOneChoiceAtATime) {
  const Dim tokens = graph.symbol("tokens", 1, 1 << 24);
  const Value x = graph.input("x", kF32, {tokens, 2, 1});
  graph.output("y", indexed_matmul(x, graph.constant("weights", {3, 1, 1}, Floats{2, 3, 5}),
                                   graph.input("indices", kI32, {tokens, 2})));
  const std::vector<Tensor> inputs{Tensor(context, {2, 2, 1}, Floats{1, 10, 100, 1000}),
                                   Tensor(context, {2, 2}, Ints{2, 0, 1, 3})};
  EXPECT_EQ(Executable(context, graph)(inputs)[0].to_vector<float>(), (Floats{5, 20, 300, 0}));
}

TEST(ExpertOps, GateAndUpAndTheirActivationAreOneLaunch) {
  const Graph graph;
  const Value x = graph.constant("x", {2, 1}, Floats{1, 2});
  const Value indices = graph.constant("indices", {2, 1}, Ints{1, 0});
  const auto product = [&](const Value& rows, const Floats& weights) {
    return indexed_matmul(rows, graph.constant("weights", {2, 1, 1}, weights), indices);
  };
  const Value gate = product(x, {3, -5});
  const Value hidden = maximum(gate, -1) * product(x, {7, 11});
  graph.output("y", product(hidden, {2, 4}) + 1);
  Executable executable(device(), graph);
  EXPECT_EQ(launches(executable),
            (Ops{"indexed_matmul indexed_matmul maximum multiply", "indexed_matmul add"}));
  EXPECT_EQ(executable({})[0].to_vector<float>(), (Floats{-43, 169}));
}

TEST(ExpertOps, TopKRunsOnAStream) {
  const Context context = device();
  const Stream stream(context);
  const TopK top = top_k(stream.value(Tensor(context, {4}, Floats{3, 9, 1, 5})), 2);
  EXPECT_EQ(top.values.to_vector<float>(), (Floats{9, 5}));
  EXPECT_EQ(top.indices.to_vector<int32_t>(), (Ints{1, 3}));
}

TEST(ExpertOps, NameWhatTheyRefuse) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {4, 8});
  const Value weights = graph.input("weights", kF32, {3, 5, 8});
  const Value indices = graph.input("indices", kI32, {4, 2});
  EXPECT_TRUE(fails_with("from 1 to the length of a row", [&] { top_k(x, 9); }));
  EXPECT_TRUE(fails_with("from 1 to the length of a row", [&] { top_k(x, -1); }));
  EXPECT_TRUE(fails_with("must be f32, f16 or bf16", [&] { top_k(indices, 1); }));
  EXPECT_TRUE(fails_with("weights [experts, n, k]", [&] { indexed_matmul(x, x, indices); }));
  EXPECT_TRUE(fails_with("[e, n, k]", [&] { indexed_matmul(x, transpose(weights), indices); }));
  EXPECT_TRUE(fails_with("must be i32", [&] { indexed_matmul(x, weights, x); }));
}

}  // namespace
}  // namespace tenon::test
