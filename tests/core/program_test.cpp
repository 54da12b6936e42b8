// Programs as nodes of a graph, and the portable programs of the ladder's third step.
#include "tenon/program.hpp"

#include <numeric>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

using sdk::Memory;
using sdk::Term;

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
  Executable executable(context, counting_graph(true));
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
