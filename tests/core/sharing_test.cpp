// What the executables of one context share: constants, and state that the caller owns.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kSide = 256;
constexpr uint64_t kMatrixBytes = kSide * kSide * sizeof(float);

Value matrix_over(const Graph& graph, const Floats& values, const std::string& key,
                  const Shape& shape = {kSide, kSide}) {
  return graph.constant("w",
                        {.shape = shape, .data = std::as_bytes(std::span(values)), .key = key});
}

using Weights = std::function<Value(const Graph&)>;

Graph product_with(const Weights& make, int64_t most_rows = 4) {
  const Graph graph;
  const Value weights = make(graph);
  const Dims shape{graph.symbol("rows", 1, most_rows), weights.shape().back()};
  graph.output("y", linear(graph.input("x", kF32, shape), weights));
  return graph;
}

Floats answer_of(const Context& context, Executable& executable) {
  return executable({Tensor(context, {1, kSide}, noise(kSide, 7))})[0].to_vector<float>();
}

Context folding_device() { return device({"fusion.passes.constant_folding=true"}); }

/// Each graph, compiled beside those before it, answers as it does in a context of its own.
void expect_own_answers(const std::vector<Weights>& all) {
  const Context shared = folding_device();
  std::vector<Executable> kept;
  for (const Weights& make : all) {
    const Context own = folding_device();
    Executable alone(own, product_with(make));
    kept.emplace_back(shared, product_with(make));
    EXPECT_EQ(answer_of(shared, kept.back()), answer_of(own, alone)) << "graph " << kept.size();
  }
}

void expect_held_once(const Context& context, const Weights& make) {
  std::optional<Executable> first(std::in_place, context, product_with(make));
  const uint64_t once = context.memory().used;
  EXPECT_GT(once, 0U);
  std::optional<Executable> second(std::in_place, context, product_with(make, 100));
  EXPECT_EQ(context.memory().used, once);
  const Floats expected = answer_of(context, *first);
  first.reset();
  context.finish();
  EXPECT_EQ(context.memory().used, once);
  EXPECT_TRUE(near(answer_of(context, *second), expected, 1e-3));
  second.reset();
  context.finish();
  EXPECT_EQ(context.memory().used, 0U);
}

TEST(SharedConstants, EqualKeysAreHeldOnceAndFreedWithTheirLastUser) {
  const Floats values = noise(kSide * kSide);
  expect_held_once(device(), [&](const Graph& graph) { return matrix_over(graph, values, "w"); });
}

TEST(SharedConstants, SoIsWhatIsFoldedFromThem) {
  const Floats values = noise(kSide * kSide);
  const auto w = [&](const Graph& graph) { return matrix_over(graph, values, "w"); };
  const Context context = folding_device();
  expect_held_once(context, [&](const Graph& graph) { return w(graph) * 2; });
  expect_held_once(context, [&](const Graph& graph) {
    return quantize(w(graph), Scheme::gguf(TENON_FORMAT_Q8_0));
  });
  expect_held_once(context, [&](const Graph& graph) {
    return concat({slice(w(graph), 0, 128, 128), slice(w(graph), 0, 0, 128)}, 0);
  });
}

TEST(SharedConstants, SoIsWhatTheHostDecodes) {
  const std::vector<std::byte> blocks(kSide * kSide / 32 * 34, std::byte{0x21});
  const Scheme scheme = Scheme::gguf(TENON_FORMAT_Q8_0);
  expect_held_once(base_device(), [&](const Graph& graph) {
    return graph.constant("w",
                          {.shape = {kSide, kSide}, .data = blocks, .scheme = &scheme, .key = "w"});
  });
}

TEST(SharedConstants, SmallOnesNeedNoKey) {
  expect_held_once(device(), [](const Graph& graph) {
    return graph.constant("w", {8, kSide}, noise(8 * kSide));
  });
}

TEST(SharedConstants, AGraphThatOwnsItsElementsSharesThemAmongItsExecutables) {
  const Context context = device();
  const Graph graph = product_with(
      [](const Graph& each) { return each.constant("w", {kSide, kSide}, noise(kSide * kSide)); });
  const Executable first(context, graph);
  const uint64_t once = context.memory().used;
  const Executable second(context, graph);
  EXPECT_EQ(context.memory().used, once);
  EXPECT_GE(second.plan({1}).constant_bytes, kMatrixBytes);
}

TEST(SharedConstants, MemoryThatIsRewrittenBetweenCompilationsIsReadAgain) {
  for (const int64_t rows : {int64_t{8}, kSide}) {
    const Context context = device();
    Floats values = noise(rows * kSide);
    const Graph graph = product_with(
        [&](const Graph& each) { return matrix_over(each, values, "", {rows, kSide}); });
    Executable before(context, graph);
    std::ranges::fill(values, 0.0F);
    Executable after(context, graph);
    EXPECT_EQ(answer_of(context, after), Floats(rows, 0));
    EXPECT_NE(answer_of(context, before), Floats(rows, 0));
  }
}

TEST(SharedConstants, OtherKeysLayoutsAndFoldingsOfOneAddressStayApart) {
  Floats values;
  const auto w = [&](const Graph& graph, unsigned seed = 1) {
    values.resize(kSide * kSide);
    std::ranges::copy(noise(kSide * kSide, seed), values.begin());
    return matrix_over(graph, values, "w" + std::to_string(seed));
  };
  const auto half = [&](const Graph& graph, int64_t start) {
    return slice(w(graph), 0, start, 128);
  };
  expect_own_answers({
      [&](const Graph& g) { return w(g); },
      [&](const Graph& g) { return w(g, 2); },
      [&](const Graph& g) { return transpose(w(g)); },
      [&](const Graph& g) { return transpose(w(g)) * 2; },
      [&](const Graph& g) { return w(g) * 2; },
      [&](const Graph& g) { return w(g) * 3; },
      [&](const Graph& g) { return w(g, 2) * 3; },
      [&](const Graph& g) { return w(g) * g.constant("s", {1}, Floats{4}); },
      [&](const Graph& g) { return w(g) * g.constant("s", {1}, Floats{5}); },
      [&](const Graph& g) { return half(g, 0) * 2; },
      [&](const Graph& g) { return half(g, 128) * 2; },
      [&](const Graph& g) { return concat({half(g, 0), half(g, 128)}, 0); },
      [&](const Graph& g) { return concat({half(g, 128), half(g, 0)}, 0); },
      [&](const Graph& g) { return concat({half(g, 128), half(g, 128)}, 0); },
      [&](const Graph& g) { return cast(w(g), TENON_TYPE_F16); },
      [&](const Graph& g) { return cast(w(g), TENON_TYPE_BF16); },
      [&](const Graph& g) { return quantize(w(g), Scheme::gguf(TENON_FORMAT_Q8_0)); },
      [&](const Graph& g) { return quantize(w(g), Scheme::gguf(TENON_FORMAT_Q4_0)); },
  });
}

TEST(SharedConstants, ACancelledUploadLeavesNothingBehind) {
  const Floats values = noise(kSide * kSide);
  const Graph graph;
  const Value x = graph.input("x", kF32, {1, kSide});
  graph.output("y", linear(linear(x, matrix_over(graph, values, "first")),
                           matrix_over(graph, values, "second")));
  const Context context = device();
  bool cancels = true;
  auto watcher = [&](std::string_view, uint64_t done, uint64_t) { return !cancels || done == 0; };
  context.watch(watcher);
  EXPECT_TRUE(fails_with("cancelled while uploading", [&] { Executable(context, graph); }));
  EXPECT_EQ(context.memory().used, 0U);
  cancels = false;
  const Context own = device();
  Executable again(context, graph);
  Executable alone(own, graph);
  EXPECT_EQ(answer_of(context, again), answer_of(own, alone));
}

TEST(SharedConstants, TheBudgetCountsThemOnce) {
  const Floats values = noise(kSide * kSide);
  const auto keyed = [&](const std::string& key) {
    return product_with([&](const Graph& graph) { return matrix_over(graph, values, key); });
  };
  const Context context = device({"memory_limit=400000"});
  const Executable first(context, keyed("w"));
  const Executable second(context, keyed("w"));
  EXPECT_TRUE(fails_with("the graph needs", [&] { Executable(context, keyed("other")); }));
}

/// Adds its input to the state "total", `times` times over.
Graph accumulator(double times) {
  const Graph graph;
  const Value total = graph.state("total", kF32, {2});
  assign(total, total + graph.input("x", kF32, {2}) * times);
  graph.output("y", total + 0);
  return graph;
}

TEST(CallersState, ExecutablesSeeWhatEachOtherWrote) {
  const Context context = device();
  std::optional<Tensor> total = Tensor(context, {2}, Floats{100, 200});
  const uint64_t before = context.memory().used;
  Executable once(context, accumulator(1), TENON_PRECISION_MIXED, {{"total", *total}});
  Executable tenfold(context, accumulator(10), TENON_PRECISION_MIXED, {{"total", *total}});
  EXPECT_EQ(context.memory().used, before);
  const Tensor x(context, {2}, Floats{1, 2});
  std::vector<Tensor> outputs(1);
  for (int run = 0; run < 4; ++run) {
    once.run({&x, 1}, outputs);
    tenfold.run({&x, 1}, outputs);
  }
  EXPECT_EQ(total->to_vector<float>(), (Floats{144, 288}));
  total.reset();
  EXPECT_EQ(once({x})[0].to_vector<float>(), (Floats{145, 290}));
  EXPECT_EQ(tenfold.state("total").to_vector<float>(), (Floats{145, 290}));
}

TEST(CallersState, ItMayLieBesideAnInputButNotUnderIt) {
  const Context context = device();
  const Tensor all(context, {128}, Floats(128, 1));
  const Tensor total = all.view(256, kF32, {2});
  Executable executable(context, accumulator(1), TENON_PRECISION_MIXED, {{"total", total}});
  EXPECT_EQ(executable({all.view(0, kF32, {2})})[0].to_vector<float>(), (Floats{2, 2}));
  EXPECT_TRUE(fails_with("an input overlaps a state", [&] { executable({total}); }));
}

TEST(CallersState, ATensorThatDoesNotSuitIsRefused) {
  const Context context = device();
  const Graph graph = accumulator(1);
  graph.state("other", kF32, {2});
  const auto refused = [&](std::string_view cause, const Executable::States& states) {
    return fails_with(cause, [&] { Executable(context, graph, TENON_PRECISION_MIXED, states); });
  };
  const Tensor good(context, kF32, {2});
  EXPECT_TRUE(refused("the graph has no state sum", {{"sum", good}}));
  EXPECT_TRUE(refused("is f32[3], and must be f32[2]", {{"total", Tensor(context, kF32, {3})}}));
  EXPECT_TRUE(refused("is i32[2], and must be f32[2]", {{"total", Tensor(context, kI32, {2})}}));
  EXPECT_TRUE(refused("belongs to another context", {{"total", Tensor(device(), kF32, {2})}}));
  EXPECT_TRUE(refused("is missing", {{"total", Tensor()}}));
  EXPECT_TRUE(refused("overlaps the state", {{"total", good}, {"other", good}}));
}

}  // namespace
}  // namespace tenon::test
