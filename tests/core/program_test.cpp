// Programs as nodes of a graph, and the portable programs of the ladder's third step.
#include "tenon/program.hpp"

#include <numeric>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

using sdk::Memory;
using sdk::Term;

bool has_device_scope(const Context& context) {
  return (context.device().info->features & TENON_FEATURE_DEVICE_MEMORY_SCOPE) != 0;
}

/// y = x + the number of runs so far, which it counts in a state.
Graph counting_graph(bool needs_device_scope) {
  Graph graph;
  const Dim n = graph.symbol("n", 1, 2000);
  const Value x = graph.input("x", kF32, {2, n});
  const Value runs = graph.state("runs", kI32, {1});
  sdk::ProgramBuilder count;
  count.each([&, cell = count.buffer(0, kI32)](Term i) { cell.store(i, cell[i] + 1); });
  launch(graph, count, {"count", {}, {{.state = runs}}, 1});

  sdk::ProgramBuilder k;
  const std::array<Memory, 3> b{k.buffer(0, kF32), k.buffer(1, kI32), k.buffer(2, kF32)};
  k.each([&](Term i) {
    b[2].store(i, b[0][i] + cast(b[1][0], kF32) + cast(k.symbol(n.symbol), kF32) * 100);
  });
  graph.output("y", launch(graph, k,
                           {.name = "add_runs",
                            .inputs = {transpose(x), runs},
                            .outputs = {{kF32, {n, 2}}},
                            .count = TenonDim{2, n.symbol},
                            .needs_device_scope = needs_device_scope})[0]);
  return graph;
}

TEST(Programs, RunAsNodesWithViewsSymbolsAndState) {
  const Context context = device();
  Executable executable(context, counting_graph(has_device_scope(context)));
  EXPECT_EQ(executable({Tensor(context, {2, 1}, Floats{1, 2})})[0].to_vector<float>(),
            (Floats{102, 103}));
  EXPECT_EQ(executable({Tensor(context, {2, 2}, Floats{1, 2, 3, 4})})[0].to_vector<float>(),
            (Floats{203, 205, 204, 206}));
}

TEST(Programs, AreRefusedWithoutTheirFeatureOrMoveToAnotherDevice) {
  const Context masked = device({"disabled_features=device_memory_scope"});
  EXPECT_TRUE(
      fails_with("needs device_memory_scope", [&] { Executable(masked, counting_graph(true)); }));
  const Context context = base_device(false);
  Executable executable(context, counting_graph(false));
  const Tensor x(context, {2, 1}, Floats{1, 2});
  executable({x});
  EXPECT_EQ(executable({x})[0].to_vector<float>(), (Floats{103, 104}));
}

TEST(Programs, AKernelInTheDevicesOwnLanguageIsANodeOrIsRefusedByName) {
  const Context context = device();
  const std::string language =
      context.device().info->language != nullptr ? context.device().info->language : "";
  const auto build = [](const std::string& written_in, uint64_t features) {
    const Graph graph;
    const Dim n = graph.symbol("n", 1, 100);
    const std::string y = written_in == "glsl" ? "tn_place_float(operand1).values" : "operand1";
    const std::string x = written_in == "glsl" ? "tn_place_float(operand0).values" : "operand0";
    const SourceKernel kernel{
        written_in,
        y + "[TN_CAST(int, cube)] = " + x + "[TN_CAST(int, cube)] + TN_CAST(float, symbol0);", "",
        features};
    graph.output(
        "y", 2 * launch(graph, kernel,
                        {"mine", {graph.input("x", kF32, {n})}, {{kF32, {n}}}, n, {1, 1, 1}})[0]);
    return graph;
  };
  EXPECT_TRUE(fails_with("written in metal", [&] { Executable(context, build("metal", 0)); }));
  EXPECT_TRUE(fails_with("needs planes", [&] {
    Executable(device({"disabled_features=planes"}), build(language, TENON_FEATURE_PLANES));
  }));
  if (!language.empty()) {
    EXPECT_EQ(Executable(context, build(language, 0))({Tensor(context, {3}, Floats{1, 2, 3})})[0]
                  .to_vector<float>(),
              (Floats{8, 10, 12}));
  }
}

TEST(Programs, ARayQueryRunsWhereTheDeviceHasThemAndIsRefusedElsewhere) {
  const Graph graph;
  sdk::ProgramBuilder k;
  const Memory scene = k.buffer(0, TENON_TYPE_I64);
  const Memory hits = k.buffer(1, kI32);
  const Memory ray = k.local(kF32, sdk::kRayLength);
  k.each([&](Term i) {
    ray.store(0, cast(i, kF32) * 5);
    ray.store(5, k.real(1));
    ray.store(7, k.real(10));
    hits.store(i, k.ray_query(scene[0], ray));
  });
  graph.output(
      "hits",
      launch(graph, k, {"rays", {graph.input("scene", TENON_TYPE_I64, {1})}, {{kI32, {2}}}, 2})[0]);
  const Floats triangle{-1, -1, 2, 1, -1, 2, 0, 1, 2};
  const Context masked = device({"disabled_features=ray_query"});
  EXPECT_TRUE(fails_with("needs ray_query", [&] { Executable(masked, graph); }));
  EXPECT_TRUE(
      fails_with("needs ray_query", [&] { build_scene(Tensor(masked, {1, 3, 3}, triangle)); }));
  if (const Context context = device();
      (context.device().info->features & TENON_FEATURE_RAY_QUERY) != 0) {
    const Tensor built = build_scene(Tensor(context, {1, 3, 3}, triangle));
    EXPECT_EQ(Executable(context, graph)({built})[0].to_vector<int32_t>(), (Ints{0, -1}));
  }
}

TEST(Programs, AMistakeIsNamedWhenTheNodeIsAdded) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {4});
  sdk::ProgramBuilder k;
  k.buffer(0, kF32).store(0, k.real(1));
  EXPECT_TRUE(fails_with("spoil: %3 = store %0 %2 %1: it writes a read-only buffer",
                         [&] { launch(graph, k, {"spoil", {x}, {{}}, 1}); }));
  EXPECT_TRUE(fails_with("must be a power of two",
                         [&] { launch(graph, k, {"odd", {}, {{}}, 1, {100, 1, 1}}); }));
  EXPECT_TRUE(fails_with("must be a whole state",
                         [&] { launch(graph, k, {"input", {}, {{.state = x}}, 1}); }));
}

TEST(Portable, EachOpGivesWhatItsNativeKernelGives) {
  const Graph graph;
  const Value x = graph.constant("x", {3, 5, 7}, noise(105));
  const Value rows = graph.constant("rows", {3}, Ints{2, 9, 0});
  const Value whole = cast(x * 100, TENON_TYPE_I8);
  const Value state = graph.state("state", TENON_TYPE_F16, {4, 5, 7});
  int count = 0;
  for (const Value& value :
       {tanh(x) * slice(x, 2, 6, 7, -1) + cast(iota(graph, 7), kF32), sum(x, 1), product(x),
        max(x, 0), min(whole), argmax(whole), argmin(select(x > 0.5, x.number(NAN), x)),
        matmul(x, transpose(x)), matmul(whole, transpose(whole)), gather(x, rows, 1),
        scatter(state, rows, x), softmax(x)}) {
    graph.output(std::to_string(++count), cast(value, kF32));
  }
  Executable portable(device({"native_kernels=false"}), graph);
  for (const TenonLaunchInfo* each :
       std::span(portable.plan().launches, portable.plan().launch_count)) {
    EXPECT_EQ(each->native, 0U) << each->ops;
  }
  const std::vector<Tensor> got = portable({});
  const std::vector<Tensor> expected = Executable(device(), graph)({});
  for (size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(near(got[i].to_vector<float>(), expected[i].to_vector<float>())) << "output " << i;
  }
}

TEST(Portable, ALongSumGivesTheSameBitsInOneLaunchAndInTwo) {
  const std::array contexts{
      device({"native_kernels=false"}),
      device({"native_kernels=false", "disabled_features=device_memory_scope"})};
  if (!has_device_scope(contexts[0])) {
    GTEST_SKIP() << "one launch needs device_memory_scope";
  }
  const bool on_cpu = contexts[0].device().info->device_class == TENON_CLASS_CPU;
  const int64_t length = on_cpu ? 20011 : 600011;
  const Graph graph;
  graph.output("sums", sum(graph.input("x", kF32, {2, length})));
  std::vector<Executable> routes;
  std::array<std::array<std::vector<Tensor>, 2>, 2> inputs;
  std::array<std::vector<Tensor>, 2> outputs{std::vector<Tensor>(1), std::vector<Tensor>(1)};
  for (size_t route = 0; route < 2; ++route) {
    EXPECT_EQ(routes.emplace_back(contexts[route], graph).plan().launch_count, route + 1);
    for (unsigned seed = 0; seed < 2; ++seed) {
      inputs[route][seed] = {Tensor(contexts[route], {2, length}, noise(2 * length, seed))};
    }
  }
  // The input alternates, so that a part which is left from the run before is a wrong one.
  for (int run = 0; run < (on_cpu ? 20 : 10000); ++run) {
    routes[0].run(inputs[0][run % 2], outputs[0]);
    routes[1].run(inputs[1][run % 2], outputs[1]);
    ASSERT_EQ(outputs[0][0].to_vector<float>(), outputs[1][0].to_vector<float>()) << "run " << run;
  }
  const Floats last = noise(2 * length, 1);
  EXPECT_NEAR(outputs[0][0].to_vector<float>()[0],
              std::accumulate(last.begin(), last.begin() + length, 0.0), 1e-2);
}

}  // namespace
}  // namespace tenon::test
