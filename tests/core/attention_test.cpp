// Attention with sinks, a soft cap or ragged queries, and over a cache of a window or in FP8.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

using AttentionVariants = WholeAndInParts;
INSTANTIATE_TEST_SUITE_P(, AttentionVariants, AttentionVariants::devices(),
                         AttentionVariants::name);

TEST_P(AttentionVariants, ASinkTakesItsShareOfTheCappedScores) {
  const Dim tokens = graph.symbol("tokens", 1, 8);
  const Value q = graph.input("q", kF32, {1, tokens, 2, 1});
  const Value k = graph.input("k", kF32, {1, tokens, 1, 1});
  const Value sinks = graph.constant("sinks", {2}, Floats{1.5, -INFINITY});
  graph.output("y", attention(q, k, k + 1, {.causal = true, .sinks = sinks, .soft_cap = 2}));

  const Floats queries{1, 2, -3, 0.5, 4, -1};
  const Floats keys{0.5, -1, 3};
  Floats expected;
  for (size_t row = 0; row < queries.size(); ++row) {
    double total = row % 2 == 0 ? std::exp(1.5) : 0;
    double sum = 0;
    for (size_t key = 0; key <= row / 2; ++key) {
      const double weight = std::exp(2 * std::tanh(queries[row] * keys[key] / 2));
      total += weight;
      sum += weight * (keys[key] + 1);
    }
    expected.push_back(static_cast<float>(sum / total));
  }
  const std::vector<Tensor> inputs{Tensor(context, {1, 3, 2, 1}, queries),
                                   Tensor(context, {1, 3, 1, 1}, keys)};
  EXPECT_TRUE(near(Executable(context, graph)(inputs)[0].to_vector<float>(), expected));
}

TEST_P(AttentionVariants, APageThatRepeatsIsARingOfKeys) {
  constexpr int64_t kRing = 6;
  constexpr int64_t kContext = 24;
  constexpr int64_t kStep = 3;
  const Value x = graph.input("x", kF32, {kStep, 1, 4});
  const Value length = graph.input("length", kI32, {1});
  const Value positions = iota(graph, kStep) + length - kStep;
  const auto attend = [&](const char* name, int64_t room, const Value& pages) {
    const Value cache =
        scatter(graph.state(name, kF32, {room, 1, 4}), positions % static_cast<double>(room), x);
    const Value keys = reshape(cache, {1, room, 1, 4});
    graph.output(name, attention(reshape(x, {1, kStep, 1, 4}), keys, slice(keys, 3, 0, 2),
                                 {.causal = true, .window = 4, .lengths = length, .pages = pages}));
  };
  attend("whole", kContext, {});
  attend("ring", kRing, broadcast(graph.constant("page", {1}, Ints{0}), {1, kContext / kRing}));
  Executable executable(context, graph);
  for (int32_t end = kStep; end <= kContext; end += kStep) {
    const std::vector<Tensor> got = executable(
        {Tensor(context, {kStep, 1, 4}, noise(kStep * 4, end)), Tensor(context, {1}, Ints{end})});
    EXPECT_TRUE(near(got[1].to_vector<float>(), got[0].to_vector<float>()));
  }
}

TEST_P(AttentionVariants, RaggedSequencesGetWhatEachGetsAlone) {
  constexpr int64_t kQueries = 6;
  const Ints starts{0, 1, 1, 4};
  const Value q = graph.input("q", kF32, {1, graph.symbol("tokens", 1, 8), 2, 4});
  const Value fixed = graph.input("fixed", kF32, {1, kQueries, 2, 4});
  const Value cache = graph.constant("cache", {5, 3, 1, 4}, noise(60, 1));
  const Value lengths = graph.constant("lengths", {4}, Ints{5, 2, 6, 1});
  const Value pages = graph.constant("pages", {4, 2}, Ints{4, 0, 1, 1, 2, 3, 1, 0});
  for (const bool causal : {true, false}) {
    const AttentionOptions options{.causal = causal,
                                   .window = 3,
                                   .lengths = lengths,
                                   .pages = pages,
                                   .starts = graph.constant("starts", {4}, starts)};
    graph.output(causal ? "ragged causal" : "ragged", attention(q, cache, cache, options));
    std::vector<Value> parts;
    for (const int64_t i : {0, 2, 3}) {
      const int64_t count = (i == 3 ? kQueries : starts[i + 1]) - starts[i];
      parts.push_back(attention(slice(fixed, 1, starts[i], count), cache, cache,
                                {.causal = causal,
                                 .window = 3,
                                 .lengths = slice(lengths, 0, i, 1),
                                 .pages = slice(pages, 0, i, 1)}));
    }
    graph.output(causal ? "alone causal" : "alone", concat(parts, 1));
  }
  const Tensor queries(context, {1, kQueries, 2, 4}, noise(kQueries * 8, 2));
  const std::vector<Tensor> got = Executable(context, graph)({queries, queries});
  EXPECT_TRUE(near(got[0].to_vector<float>(), got[1].to_vector<float>()));
  EXPECT_TRUE(near(got[2].to_vector<float>(), got[3].to_vector<float>()));
}

TEST_P(AttentionVariants, AnFp8CacheHoldsTheRoundedKeys) {
  const Value x = graph.input("x", kF32, {3, 1, 16});
  const Value q = reshape(x, {1, 3, 1, 16});
  const Value cache =
      reshape(scatter(graph.state("cache", TENON_TYPE_F8_E4M3, {3, 1, 16}), iota(graph, 3), x),
              {1, 3, 1, 16});
  const Value rounded = cast(cast(q, TENON_TYPE_F8_E4M3), kF32);
  graph.output("narrow", attention(q, cache, cache, {.causal = true}));
  graph.output("wide", attention(q, rounded, rounded, {.causal = true}));
  const std::vector<Tensor> got = Executable(
      context, graph, TENON_PRECISION_EXACT)({Tensor(context, {3, 1, 16}, noise(48, 3))});
  EXPECT_TRUE(near(got[0].to_vector<float>(), got[1].to_vector<float>()));
}

TEST(AttentionOp, NamesWhatItRefuses) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {1, 3, 2, 4});
  const Value three = graph.input("three", kF32, {3});
  EXPECT_TRUE(fails_with("one sink for each", [&] { attention(x, x, x, {.sinks = three}); }));
  EXPECT_TRUE(fails_with("soft cap must be", [&] { attention(x, x, x, {.soft_cap = -1}); }));
  EXPECT_TRUE(fails_with("needs lengths, pages",
                         [&] { attention(x, x, x, {.starts = cast(three, kI32)}); }));
}

}  // namespace
}  // namespace tenon::test
