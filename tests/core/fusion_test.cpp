// Fusion makes fewer launches, and the same answers.
#include <cstring>
#include <functional>
#include <numeric>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

TEST(Fusion, AValueThatOthersNeedIsKept) {
  const Context context = device();
  const Graph graph;
  const Value x = graph.constant("x", {3}, Floats{0, 1, -1});
  const Value s = sigmoid(1.702 * x);
  graph.output("y", x * s);
  graph.output("z", s + 1);
  EXPECT_EQ(launches(context, graph).size(), 1U);
  const std::vector<Tensor> without = Executable(context, graph)({});
  EXPECT_TRUE(near(without[0].to_vector<float>(), {0, 0.8458, -0.1542}, 1e-4));
  EXPECT_TRUE(near(without[1].to_vector<float>(), {1.5, 1.8458, 1.1542}, 1e-4));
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

/// Checks a graph's launches, and its answers against the unfused processor's.
void expect_fused(const Graph& graph, const Ops& expected) {
  Executable fused(device(), graph);
  EXPECT_EQ(launches(fused), expected);
  const std::vector<Tensor> plain = Executable(unfused_processor(), graph)({});
  const std::vector<Tensor> got = fused({});
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(near(got[i].to_vector<float>(), plain[i].to_vector<float>(), 1e-4))
        << "output " << i;
  }
}

Value data(const Graph& graph, const Shape& shape, unsigned seed = 1) {
  return graph.constant(
      "data", shape,
      noise(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()), seed));
}

void expect_fused(const Value& value, const Ops& expected) {
  Graph::of(value).output("y", value);
  expect_fused(Graph::of(value), expected);
}

TEST(Fusion, EachNamedPatternIsListedAndIsOneLaunch) {
  const std::vector<std::tuple<std::string, std::string, std::function<Value(Value, Value)>>>
      patterns{
          {"NormMatmul", "rms_norm matmul",
           [](const Value& x, const Value& w) { return linear(rms_norm(x, {}, 1e-5), w); }},
          {"SkipNorm", "add rms_norm",
           [](const Value& x, const Value& y) { return rms_norm(x + y, {}, 1e-5); }},
          {"SwiGLU", "silu multiply", [](const Value& x, const Value& y) { return y * silu(x); }}};
  for (const auto& [name, ops, build] : patterns) {
    const Graph graph;
    const Value y = build(data(graph, {8, 8}), data(graph, {8, 8}, 2));
    for (int turn = 0; turn < 2; ++turn) {
      const std::vector<Graph::Opportunity> found = graph.opportunities();
      ASSERT_EQ(found.size(), 1U);
      EXPECT_EQ(found[0].pattern, name);
      EXPECT_EQ(found[0].consumer.id(), y.id());
    }
    expect_fused(y, {ops});
  }
}

TEST(Fusion, ASixteenBitIntermediateTakesNoMemoryAndACastStillRounds) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {64, 256});
  graph.output("y", cast(softmax(cast(x, TENON_TYPE_BF16)), kF32));
  const Context context = device();
  Executable fused(context, graph);
  EXPECT_EQ(fused.plan().launch_count, 1U);
  EXPECT_LT(fused.plan().temporary_bytes, 64U * 256 * 2);
  // Each of these rounds to 256.
  Floats values(size_t{64} * 256, 256);
  values[0] = 256.9F;
  EXPECT_EQ(fused({Tensor(context, {64, 256}, values)})[0].to_vector<float>()[0], 1.0F / 256);
}

TEST(Fusion, ANormThatFeedsTheRightSideIsNoPattern) {
  const Graph graph;
  const Value y = linear(data(graph, {8, 8}), rms_norm(data(graph, {8, 8}, 2), {}, 1e-5));
  EXPECT_TRUE(graph.opportunities().empty());
  expect_fused(y, {"rms_norm", "matmul"});
}

TEST(Fusion, ASumAndANormThatOthersNeedStillFuse) {
  const Graph graph;
  const Value sum = data(graph, {4, 32}) + data(graph, {4, 32}, 2);
  const Value normed = rms_norm(sum, {}, 1e-5);
  graph.output("sum", sum);
  for (const unsigned seed : {3, 4, 5}) {
    graph.output(std::to_string(seed), linear(normed, data(graph, {16, 32}, seed)));
  }
  expect_fused(graph, {"add rms_norm matmul matmul matmul"});
}

TEST(Fusion, TheNormsOfHeadsJoinTheirRopesAndEachOther) {
  const Graph graph;
  const Value positions = graph.constant("positions", {3}, std::vector<int32_t>{7, 0, 2});
  const Value frequencies = data(graph, {6}, 2);
  const auto turned = [&](const Value& heads) {
    return rope(rms_norm(heads, data(graph, {16}, 3), 1e-5), positions, frequencies);
  };
  graph.output("queries", turned(slice(data(graph, {3, 4, 32}), 2, 0, 16)));
  graph.output("keys", turned(data(graph, {3, 2, 16}, 4)));
  expect_fused(graph, {"rms_norm rope rms_norm rope"});
}

TEST(Fusion, ARoutersSoftmaxJoinsItsTopK) {
  const Graph graph;
  expect_fused(softmax(top_k(data(graph, {3, 20}), 4).values), {"top_k softmax"});
}

TEST(Fusion, AGateThatWaitsForAnotherProductsResultDoesNotPartTheProducts) {
  const Graph graph;
  const Value x = data(graph, {4, 32});
  const Value mixed = softmax(linear(x, data(graph, {16, 32}, 2)));
  expect_fused(mixed * linear(x, data(graph, {16, 32}, 3)), {"matmul matmul", "softmax multiply"});
}

TEST(Fusion, AnAddAndANormMayOverwriteTheirInputs) {
  constexpr size_t kCount = size_t{64} * 4096;
  const Context context = device();
  const Graph graph;
  const Value a = graph.state("a", kF32, {64, 4096});
  const Value b = graph.state("b", kF32, {64, 4096});
  assign(b, rms_norm(assign(a, a + b), {}, 0));
  Executable executable(context, graph);
  Floats first(kCount, 1);
  Floats sums(kCount, 3);
  Floats normed(kCount, 0.8485);
  for (size_t i = 1; i < kCount; i += 2) {
    first[i] = 2;
    sums[i] = 4;
    normed[i] = 1.1314;
  }
  const Floats second(kCount, 2);
  for (int run = 0; run < (context.device().info->device_class == TENON_CLASS_SOFTWARE ? 20 : 1000);
       ++run) {
    executable.state("a").write(std::span(first));
    executable.state("b").write(std::span(second));
    executable({});
    const Floats got = executable.state("b").to_vector<float>();
    ASSERT_TRUE(run > 0 || near(got, normed, 1e-4));
    normed = run == 0 ? got : normed;
    ASSERT_EQ(std::memcmp(got.data(), normed.data(), kCount * sizeof(float)), 0) << "run " << run;
    ASSERT_EQ(std::memcmp(executable.state("a").to_vector<float>().data(), sums.data(),
                          kCount * sizeof(float)),
              0);
  }
}

TEST(Fusion, ChainsRunThroughTransposesSlicesAndBroadcasts) {
  const Graph graph;
  const Value turned = transpose(exp(data(graph, {5, 12})));
  const Value stepped = slice(sin(data(graph, {24, 5}, 2)), 0, 23, 12, -2);
  const Value product = turned * stepped;
  expect_fused(product + cos(data(graph, {5}, 3)), {"sin exp multiply cos add"});
}

TEST(Fusion, ABroadcastIsStoredWhereToComputeItAgainCostsMore) {
  const Graph graph;
  Value row = graph.input("row", kF32, {4096});
  for (int i = 0; i < 4; ++i) {
    row = tanh(row);
  }
  graph.output("y", graph.input("x", kF32, {4096, 4096}) + row);
  const Executable executable(device(), graph);
  ASSERT_EQ(launches(executable), (Ops{"tanh tanh tanh tanh", "add"}));
  EXPECT_NE(std::string_view(executable.plan().launches[1]->apart).find("would cost more"),
            std::string::npos);
  EXPECT_EQ(executable.plan().launches[1]->after[0], 0U);
}

TEST(Recognition, FindsNormsHoweverTheyAreWritten) {
  const auto row_mean = [](const Value& x) { return mean(x, -1, true); };
  const std::vector<std::pair<std::string, std::function<Value(Value, Value)>>> ways{
      {"rms_norm",
       [&](const Value& x, const Value& w) { return w * (x * rsqrt(row_mean(x * x) + 1e-3)); }},
      {"rms_norm",
       [&](const Value& x, const Value&) { return x / sqrt(0.5 + row_mean(pow(x, 2))); }},
      {"rms_norm",
       [&](const Value& x, const Value& w) {
         return x * (1 / sqrt(sum(x * x, -1, true) * 0.0625 + 1e-3)) * w;
       }},
      {"layer_norm",
       [&](const Value& x, const Value& w) {
         const Value centred = x - row_mean(x);
         return centred / sqrt(row_mean(centred * centred) + 1e-3) * w + w;
       }},
      {"softmax", [](const Value& x, const Value&) {
         const Value powers = exp(x - max(x, -1, true));
         return powers / sum(powers, -1, true);
       }}};
  for (const auto& [op, build] : ways) {
    const Graph graph;
    expect_fused(build(data(graph, {2, 3, 16}), data(graph, {16}, 2)), {op});
  }
}

TEST(Recognition, LeavesWhatOnlyLooksLikeANorm) {
  const std::vector<std::function<Value(Value, Value)>> ways{
      [](const Value& x, const Value&) { return x * rsqrt(mean(x * x, 0, true) + 1); },
      [](const Value& x, const Value&) { return x * rsqrt(mean(x * x) + 1); },
      [](const Value& x, const Value& y) { return y * rsqrt(mean(x * x, -1, true) + 1); },
      [](const Value& x, const Value&) { return x * rsqrt(sum(x * x, -1, true) / 7 + 1); }};
  for (const auto& build : ways) {
    const Graph graph;
    graph.output("y", build(data(graph, {8, 8}), data(graph, {8, 8}, 2)));
    EXPECT_EQ(std::ranges::count(launches(device(), graph), "rms_norm"), 0);
  }
  const Graph graph;
  const Value x = data(graph, {8, 8});
  expect_fused(x * rsqrt(mean(x * x, -1, true) + 1) * data(graph, {8, 8}, 2),
               {"rms_norm multiply"});
}

TEST(Recognition, FindsAttentionWithSharedKeysAndAMask) {
  for (const int64_t sharing : {1, 3}) {
    for (const bool masked : {false, true}) {
      const Graph graph;
      const Value q = data(graph, {2, 2, sharing, 5, 16});
      const Value k = data(graph, {2, 2, 1, 7, 16}, 2);
      const Value scores = matmul(q, transpose(k)) / 4;
      expect_fused(matmul(softmax(masked ? data(graph, {5, 7}, 3) + scores : scores),
                          data(graph, {2, 2, 1, 7, 8}, 4)),
                   {"attention"});
    }
  }
  const Graph graph;
  const Value x = data(graph, {6, 8});
  expect_fused(matmul(softmax(linear(x, x)), x), {"attention"});
}

TEST(Recognition, FindsAttentionWhateverStandsAroundItsSoftmax) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  using Way = std::function<Value(const Value& scores, const Value& bias, const Value& seen)>;
  const std::vector<Way> ways{
      [](auto& s, auto& bias, auto&) { return softmax((s + bias) * 0.25); },
      [](auto& s, auto& bias, auto&) { return softmax(bias + s * 0.5 / 2 + bias * bias); },
      [](auto& s, auto&, auto& seen) {
        return softmax(select(seen, s / 4, Graph::of(s).number(kHidden)));
      },
      [](auto& s, auto& bias, auto& seen) {
        return softmax(select(seen, Graph::of(s).number(-3e38), s) / 4 + bias);
      },
      [](auto& s, auto& bias, auto&) {
        const Value weights = softmax(s + bias);
        return select(not_equal(weights, weights), Graph::of(s).number(0), weights);
      }};
  for (const Way& way : ways) {
    const Graph graph;
    const Value scores = matmul(data(graph, {2, 3, 5, 16}), data(graph, {2, 3, 16, 7}, 2));
    const Value weights = way(scores, data(graph, {3, 5, 7}, 3), data(graph, {5, 7}, 4) < 0.5);
    graph.output("y", matmul(weights, data(graph, {2, 3, 7, 8}, 5)));
    const Ops found = launches(device(), graph);
    EXPECT_EQ(found.back(), "attention") << &way - ways.data();
    expect_fused(graph, found);
  }
}

TEST(Recognition, LeavesAFillThatASumCannotStandFor) {
  const Graph graph;
  const Value x = data(graph, {6, 8});
  graph.output(
      "y", matmul(softmax(select(data(graph, {6, 6}, 2) < 0, linear(x, x), graph.number(-2))), x));
  EXPECT_EQ(std::ranges::count(launches(device(), graph), "attention"), 0);
}

TEST(Recognition, KeepsAttentionApartIfItsWeightsAreNeeded) {
  const Graph graph;
  const Value x = data(graph, {6, 8});
  const Value weights = softmax(linear(x, x));
  graph.output("weights", weights);
  expect_fused(matmul(weights, x), {"matmul", "softmax", "matmul"});
}

}  // namespace
}  // namespace tenon::test
