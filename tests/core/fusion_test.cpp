// Fusion makes fewer launches, and the same answers.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

std::vector<std::string> launches(const Context& context, const Graph& graph) {
  const Executable executable(context, graph);
  std::vector<std::string> ops;
  for (const TenonLaunchInfo* launch :
       std::span(executable.plan().launches, executable.plan().launch_count)) {
    ops.emplace_back(launch->ops);
  }
  return ops;
}

TEST(Fusion, AValueThatOthersNeedIsKept) {
  const Context context = device();
  const Graph graph;
  const Value x = graph.constant("x", {3}, Floats{0, 1, -1});
  const Value s = sigmoid(1.702 * x);
  graph.output("y", x * s);
  graph.output("z", s + 1);
  EXPECT_EQ(launches(context, graph).size(), 1U);
  graph.output("s", s);
  const std::vector<Tensor> outputs = Executable(context, graph)({});
  EXPECT_TRUE(near(outputs[0].to_vector<float>(), {0, 0.8458, -0.1542}, 1e-4));
  EXPECT_TRUE(near(outputs[1].to_vector<float>(), {1.5, 1.8458, 1.1542}, 1e-4));
  EXPECT_TRUE(near(outputs[2].to_vector<float>(), {0.5, 0.8458, 0.1542}, 1e-4));
}

TEST(Fusion, ExpressionsJoinTheOpBetweenThemAcrossReshapes) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {2, 3, 32});
  const Value hidden = gelu(
      linear(x, graph.constant("w", {32, 32}, noise(1024)), graph.constant("b", {32}, noise(32))));
  graph.output("hidden", hidden);
  graph.output("y", softmax(x * 0.5) - 1);
  EXPECT_EQ(launches(device(), graph),
            (std::vector<std::string>{"matmul add gelu", "multiply softmax subtract"}));
}

/// Values of [6, 6] or [36] that share inputs, views, state and outputs at random.
Graph random_graph(unsigned seed) {
  std::mt19937 random(seed);
  Graph graph;
  const Value state = graph.state("state", kF32, {6, 6});
  std::vector<Value> values{graph.constant("a", {6, 6}, noise(36, seed)),
                            graph.constant("b", {6, 6}, noise(36, seed + 1)), state};
  const auto any = [&] {
    return values[values.size() - 1 -
                  random() % std::min<size_t>(values.size(), random() % 2 == 0 ? 3 : 99)];
  };
  const Value rows = graph.constant("rows", {6}, Ints{3, 1, 9, 0, 5, 2});
  const auto next = [&](const Value& a, const Value& b) {
    switch (random() % 16) {
      case 0:
        return a + b;
      case 1:
        return tanh(a) * b;
      case 2:
        return transpose(a);
      case 3:
        return a - slice(b, static_cast<int>(random() % 2), 2, 1);
      case 4:
        return reshape(sin(reshape(a, {4, 9})), {6, 6});
      case 5:
      case 6:
        return matmul(a, b) * 0.25;
      case 7:
        return linear(a, values[random() % 2]);
      case 8:
        return rms_norm(a, {}, 0.5);
      case 9:
        return softmax(a);
      case 10:
        return b - tanh(sum(a, static_cast<int>(random() % 2), true));
      case 11:
        return assign(state, tanh(a));
      case 12:
        return scatter(state, rows, a);
      case 13:
        return concat({slice(a, 0, 4, 2), slice(b, 0, 3, 4, -1)}, 0);
      case 14:
        return reshape(
            rope(reshape(a, {6, 1, 6}), rows, graph.constant("f", {3}, Floats{1, 0.1, 0.01})),
            {6, 6});
      default:
        return gather(a, rows);
    }
  };
  for (int step = 0; step < 24; ++step) {
    const Value a = any();
    values.push_back(next(a, any()));
    if (step == 23 || random() % 6 == 0) {
      graph.output(std::to_string(step), values.back());
    }
  }
  return graph;
}

TEST(Fusion, RandomGraphsGiveTheSameAnswersFusedAndUnfused) {
  const Context fusing = device();
  const Context plain(Runtime({"fusion.enabled=false"}), "cpu");
  // Elsewhere each graph compiles kernels of its own.
  const unsigned count = fusing.device().info->device_class == TENON_CLASS_CPU ? 2000 : 25;
  std::array<size_t, 2> launch_counts{};
  for (unsigned seed = 0; seed < count; ++seed) {
    const Graph graph = random_graph(seed);
    std::array executables{Executable(fusing, graph), Executable(plain, graph)};
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> fused = executables[0]({});
      const std::vector<Tensor> unfused = executables[1]({});
      for (size_t i = 0; i < fused.size(); ++i) {
        ASSERT_TRUE(near(fused[i].to_vector<float>(), unfused[i].to_vector<float>(), 1e-3))
            << "seed " << seed << ", output " << i;
      }
    }
    for (size_t i = 0; i < 2; ++i) {
      launch_counts[i] += executables[i].plan().launch_count;
    }
  }
  EXPECT_LT(launch_counts[0], launch_counts[1] * 3 / 4);
}

}  // namespace
}  // namespace tenon::test
