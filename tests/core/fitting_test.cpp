// Graphs that are too large for their device.
#include <utility>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kWidth = 256;
constexpr int kLayers = 12;

/// Each layer has 256 KiB of weights, or less if quantized, and a state that it adds to.
Graph layers(bool quantized) {
  const Graph graph;
  const Value input = graph.input("x", kF32, {graph.symbol("rows", 1, 4), kWidth});
  Value x = input;
  for (int layer = 0; layer < kLayers; ++layer) {
    Value weights = graph.constant("w", {kWidth, kWidth}, noise(kWidth * kWidth, layer));
    weights = quantized ? quantize(weights, Scheme::gguf(TENON_FORMAT_Q8_0)) : weights;
    const Value total = graph.state("total." + std::to_string(layer), kF32, {1});
    assign(total, total + 1);
    x = x + tanh(linear(rms_norm(x, {}, 1e-5), weights) / 16) * total;
    if (layer == 0) {
      graph.output("early", x);
    }
  }
  graph.output("y", x + input);
  return graph;
}

/// Each layer has 256 KiB of weights that every row reads, and 1 MiB of experts.
Graph layers_with_experts(int64_t most_rows = 4) {
  constexpr int64_t kExperts = 8;
  constexpr int64_t kHidden = 64;
  constexpr int64_t kValues = kExperts * kHidden * kWidth;
  const Graph graph;
  const Value input = graph.input("x", kF32, {graph.symbol("rows", 1, most_rows), kWidth});
  Value x = input;
  for (int layer = 0; layer < 6; ++layer) {
    const Value total = graph.state("total." + std::to_string(layer), kF32, {1});
    assign(total, total + 1);
    const Value dense = graph.constant("w", {kWidth, kWidth}, noise(kWidth * kWidth, layer));
    x = x + tanh(linear(rms_norm(x, {}, 1e-5), dense) / 16) * total;
    const TopK best = top_k(slice(x, 1, 0, kExperts), 2);
    const Value up = graph.constant("up", {kExperts, kHidden, kWidth}, noise(kValues, 10 + layer));
    const Value down =
        graph.constant("down", {kExperts, kWidth, kHidden}, noise(kValues, 20 + layer));
    const Value weights = reshape(softmax(best.values), {-1, 2, 1});
    const Value hidden = tanh(indexed_matmul(x, up, best.indices) / 16);
    x = x + sum(indexed_matmul(hidden, down, best.indices) * weights, 1) / 8;
    if (layer == 0) {
      graph.output("early", x);
    }
  }
  graph.output("y", x + input);
  return graph;
}

class Fitting : public testing::Test {
 protected:
  void TearDown() override {
    unsetenv("TENON_TEST_DONOR");
    unsetenv("TENON_TEST_GPU_BYTES");
    unsetenv("TENON_TEST_SCRATCH_BYTES");
  }

  /// A GPU that computes as the CPU plugin does. That takes a workspace for each thread.
  Context gpu(int64_t bytes, const std::string& setting = "strict=false") {
    setenv("TENON_TEST_DONOR", (build_folder() / "lib/tenon/plugins/libtenon_cpu.so").c_str(), 1);
    setenv("TENON_TEST_GPU_BYTES", std::to_string(bytes).c_str(), 1);
    return Context(Runtime({"strategy=default", "threads=2", setting,
                            "plugin_path=" + test_plugin("first").string()},
                           Journal::write, &journal),
                   "first");
  }

  static Floats outputs_of(const Context& context, Executable& executable, int64_t rows) {
    const std::vector<Tensor> inputs{Tensor(context, {rows, kWidth}, noise(rows * kWidth))};
    std::vector<Tensor> outputs(2);
    for (int run = 0; run < 3; ++run) {
      executable.run(inputs, outputs);
    }
    Floats all = outputs[0].to_vector<float>();
    std::ranges::copy(outputs[1].to_vector<float>(), std::back_inserter(all));
    return all;
  }

  /// Returns how many launches run on the GPU.
  static int64_t expect_same_answers(const Context& context, const Graph& graph, double tolerance) {
    const Context cpu(Runtime({"strategy=default"}), "cpu");
    Executable whole(cpu, graph);
    Executable split(context, graph);
    for (const int64_t rows : {1, 3}) {
      EXPECT_TRUE(near(outputs_of(context, split, rows), outputs_of(cpu, whole, rows), tolerance));
    }
    const TenonPlanInfo& plan = split.plan({1});
    return std::ranges::count_if(std::span(plan.launches, plan.launch_count), [](const auto* each) {
      return std::string_view(each->device) == "first:0" && each->native != 0;
    });
  }

  Journal journal;
};

TEST_F(Fitting, WhatFitsStaysOnTheDeviceAndTheRestRunsOnTheCpu) {
  int64_t fewer = -1;
  for (const int64_t bytes : {100'000, 700'000, 1'500'000, 3'000'000}) {
    journal = {};
    const int64_t on_gpu = expect_same_answers(gpu(bytes), layers(false), 1e-3);
    EXPECT_GT(on_gpu, std::exchange(fewer, on_gpu));
    EXPECT_EQ(journal.count("first:0 has " + std::to_string(bytes) + " bytes free"), 1);
    EXPECT_EQ(journal.count("ops run on cpu:0"), 1);
  }
  journal = {};
  EXPECT_GT(expect_same_answers(gpu(4'000'000), layers(false), 1e-3), fewer);
  EXPECT_TRUE(journal.lines.empty());
}

TEST_F(Fitting, SymbolsThatMultiplyAreNotTakenToBeLargeTogether) {
  const Graph graph;
  const Value x = graph.input(
      "x", kF32, {graph.symbol("tokens", 1, 512), graph.symbol("sequences", 1, 256), 64});
  const Value state = graph.state("cache", kF32, {40'000, 64});
  graph.output("y", tanh(reshape(x, {-1, 64})) + slice(state, 0, 0, 1));
  const Context context = gpu(16'000'000);
  EXPECT_EQ(context.free_memory(), 16'000'000U);
  const Executable executable(context, graph);
  EXPECT_TRUE(journal.lines.empty());
  EXPECT_LE(context.free_memory(), 16'000'000U - 40'000 * 64 * 4);
}

TEST_F(Fitting, TuningNeedsNoCopyOfALargeCache) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {4, 256});
  const Value cache = graph.state("cache", kF32, {80'000, 256});
  const Value weights = graph.constant("w", {256, 256}, noise(256 * 256));
  graph.output("y", gather(scatter(cache, iota(graph, 4), linear(x, weights)), iota(graph, 1)));
  const Context context = gpu(120'000'000, "cache_dir=");
  uint32_t tried = 0;
  Executable(context, graph).tune({}, [&](const TenonTuningReport& report) {
    EXPECT_EQ(std::string_view(report.notes).find("failed"), std::string_view::npos)
        << report.notes;
    tried += std::string_view(report.request).find("scatter") != std::string_view::npos
                 ? report.tried
                 : 0;
  });
  EXPECT_GT(tried, 0U);
}

TEST_F(Fitting, ExpertsGoToTheCpuBeforeAnythingElse) {
  for (const int64_t bytes : {2'500'000, 6'000'000}) {
    journal = {};
    const Context context = gpu(bytes);
    const Graph graph = layers_with_experts();
    expect_same_answers(context, graph, 1e-3);
    EXPECT_EQ(journal.count("ops of experts and tables run on cpu:0"), 1);
    EXPECT_EQ(journal.count("its first"), 0);

    const Executable executable(context, graph);
    const uint64_t once = context.memory().used;
    EXPECT_GT(once, bytes - 1'600'000U);
    EXPECT_NO_THROW(Stream(context).value(executable.state("total.0")));
    const Executable second(context, graph);
    EXPECT_LT(context.memory().used - once, 100U);
  }
}

TEST_F(Fitting, ExpertsAreSummedBeforeTheirResultsTravel) {
  const Executable executable(gpu(2'500'000), layers_with_experts());
  const TenonPlanInfo& plan = executable.plan({4});
  const auto sums_on_cpu = [](const auto* each) {
    return std::string_view(each->device) == "cpu:0" &&
           std::string_view(each->ops).find("sum") != std::string_view::npos;
  };
  EXPECT_EQ(std::ranges::count_if(std::span(plan.launches, plan.launch_count), sums_on_cpu), 6);
}

int64_t streamed_launches(const Executable& executable, int64_t rows) {
  const TenonPlanInfo& plan = executable.plan({rows});
  return std::ranges::count_if(std::span(plan.launches, plan.launch_count), [](const auto* each) {
    return std::string_view(each->reason).ends_with("streamed");
  });
}

TEST_F(Fitting, OnlyLongRunsStreamTheirExpertsToTheDevice) {
  const Graph graph = layers_with_experts(40);
  const Context cpu(Runtime({"strategy=default"}), "cpu");
  Executable whole(cpu, graph);
  const Context context = gpu(6'000'000, "stream_experts=always");
  Executable split(context, graph);
  const uint64_t once = context.memory().used;
  Executable second(context, graph);
  EXPECT_LT(context.memory().used - once, 100U);
  for (const int64_t rows : {40, 1, 33}) {
    const Floats expected = outputs_of(cpu, whole, rows);
    EXPECT_TRUE(near(outputs_of(context, split, rows), expected, 1e-3));
    EXPECT_TRUE(near(outputs_of(context, second, rows), expected, 1e-3));
    EXPECT_EQ(streamed_launches(split, rows) > 0, rows > 1);
  }
}

TEST_F(Fitting, StreamingCanBeRuledOutAndNeverPushesOtherWeightsOut) {
  const Graph graph = layers_with_experts(40);
  EXPECT_EQ(streamed_launches(Executable(gpu(6'000'000, "stream_experts=never"), graph), 40), 0);
  EXPECT_EQ(streamed_launches(Executable(gpu(1'200'000, "stream_experts=always"), graph), 40), 0);
}

TEST_F(Fitting, WhetherToStreamIsMeasured) {
  const Context context = gpu(6'000'000, "log_level=info");
  expect_same_answers(context, layers_with_experts(40), 1e-3);
  EXPECT_EQ(journal.count("streaming an expert to first:0 takes as long as"), 1);
}

TEST_F(Fitting, TheFirstLayersFollowIfTheExpertsAreNotEnough) {
  EXPECT_GT(expect_same_answers(gpu(1'200'000), layers_with_experts(), 1e-3), 0);
  EXPECT_EQ(journal.count("its first"), 1);
  EXPECT_EQ(journal.count("ops of experts and tables run on cpu:0"), 1);
}

TEST_F(Fitting, MostOfTheDevicesMemoryIsUsed) {
  const Context context = gpu(2'000'000);
  const Executable executable(context, layers(false));
  EXPECT_GT(context.memory().used, 1'600'000U);
}

TEST_F(Fitting, RoomIsLeftForLargeRunsAndAllOutputs) {
  const Graph graph;
  Value x = graph.input("x", kF32, {graph.symbol("rows", 1, 256), kWidth});
  for (int layer = 0; layer < 24; ++layer) {
    x = tanh(linear(x, graph.constant("w", {kWidth, kWidth}, Floats(kWidth * kWidth, 0))) + 1);
    if (layer % 4 == 3) {
      graph.output(std::to_string(layer), x);
    }
  }
  const Context context = gpu(6'000'000);
  const Tensor input(context, kF32, {256, kWidth});
  for (const Tensor& output : Executable(context, graph)({input})) {
    EXPECT_TRUE(near(output.to_vector<float>(), Floats(256 * kWidth, std::tanh(1.0F))));
  }
  EXPECT_EQ(journal.count("ops run on cpu:0"), 1);
}

TEST_F(Fitting, RoomIsLeftForTheKernelsWorkspaces) {
  setenv("TENON_TEST_SCRATCH_BYTES", "1000000", 1);
  EXPECT_GT(expect_same_answers(gpu(4'000'000), layers(false), 1e-3), 0);
  EXPECT_EQ(journal.count("ops run on cpu:0"), 1);
}

TEST_F(Fitting, QuantizedWeightsMoveToo) {
  EXPECT_GT(expect_same_answers(gpu(500'000), layers(true), 1e-3), 0);
  EXPECT_EQ(journal.count("ops run on cpu:0"), 1);
}

TEST_F(Fitting, AStateOnTheCpuCanBeReadAndReset) {
  const Context context = gpu(1'500'000);
  Executable executable(context, layers(false));
  outputs_of(context, executable, 1);
  for (const char* name : {"total.0", "total.11"}) {
    const Tensor total = executable.state(name);
    EXPECT_EQ(total.to_vector<float>(), Floats{3});
    total.write(std::span<const float>(Floats{10}));
  }
  outputs_of(context, executable, 1);
  EXPECT_EQ(executable.state("total.0").to_vector<float>(), Floats{13});
  EXPECT_EQ(executable.state("total.11").to_vector<float>(), Floats{13});
  EXPECT_TRUE(fails_with("is on cpu:0 for want of memory",
                         [&] { Stream(context).value(executable.state("total.0")); }));
}

TEST_F(Fitting, ASecondExecutableFitsWhereItsWeightsAlreadyAre) {
  const Context context = gpu(4'000'000, "strict=true");
  const Graph graph = layers(false);
  const Executable first(context, graph);
  EXPECT_GT(expect_same_answers(context, graph, 1e-3), 0);
}

TEST_F(Fitting, ASecondExecutableIsSplitWhereTheFirstWas) {
  for (const bool quantized : {false, true}) {
    const Context context = gpu(quantized ? 500'000 : 2'000'000);
    const Graph graph = layers(quantized);
    const int64_t on_gpu = expect_same_answers(context, graph, 1e-3);
    const Executable first(context, graph);
    const uint64_t once = context.memory().used;
    const Executable second(context, graph);
    EXPECT_LT(context.memory().used - once, 100U);
    EXPECT_EQ(expect_same_answers(context, graph, 1e-3), on_gpu);
  }
}

TEST_F(Fitting, ACallersStateStaysOnTheDeviceWhenItsOpsMove) {
  const Context context = gpu(1'500'000);
  const Tensor total(context, {1}, Floats{10});
  Executable executable(context, layers(false), TENON_PRECISION_MIXED, {{"total.0", total}});
  outputs_of(context, executable, 1);
  EXPECT_EQ(total.to_vector<float>(), Floats{13});
  EXPECT_EQ(journal.count("ops run on cpu:0"), 1);
}

TEST_F(Fitting, StrictModeRefusesBeforeItAllocatesAndTheContextGoesOn) {
  const Context context = gpu(1'500'000, "strict=true");
  bool uploaded = false;
  auto watcher = [&](std::string_view, uint64_t, uint64_t) { return uploaded = true; };
  context.watch(watcher);
  EXPECT_TRUE(fails_with("first:0 has 1500000 bytes free, and the graph needs 314",
                         [&] { Executable(context, layers(false)); }));
  EXPECT_FALSE(uploaded);
  EXPECT_EQ(context.memory().used, 0U);
  EXPECT_GT(expect_same_answers(context, layers(true), 1e-3), 0);
}

TEST_F(Fitting, ACpuThatIsTooSmallAsWellIsNamed) {
  EXPECT_TRUE(fails_with("cpu:0 could not take the rest, with 1000000 bytes free",
                         [&] { Executable(gpu(1 << 30, "memory_limit=1MB"), layers(false)); }));
}

TEST(Plans, TheyLetGoOfTheirLastOutputsWhenNewOnesNeedTheRoom) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {1500, 1});
  graph.output("y", x + graph.input("z", kF32, {1, 1000}));
  const Context context = device({"memory_limit=10MB"});
  Executable executable(context, graph);
  const Tensor rows(context, {1500, 1}, Floats(1500, 1));
  const Tensor columns(context, {1, 1000}, Floats(1000, 2));
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(executable({rows, columns})[0].to_vector<float>().back(), 3);
  }
}

TEST(Plans, OldOnesGiveWayWhenMemoryRunsOutOrThereAreMany) {
  const Graph graph;
  const Dim rows = graph.symbol("rows", 1, 2048);
  const Dim columns = graph.symbol("columns", 1, 2048);
  const Dim others = graph.symbol("others", 1, 2048);
  const Value x = graph.input("x", kF32, {rows, 1}) + graph.input("y", kF32, {1, columns});
  graph.output("z", sum(softmax(x), 1));
  graph.output("w", graph.input("v", kF32, {others}) + 1);
  const auto most_used = [&](const std::string& limit) {
    const Context context = device({"fusion.enabled=false", "threads=2", limit});
    const Executable executable(context, graph);
    uint64_t most = 0;
    uint64_t all = 0;
    for (int64_t i = 0; i < 64; ++i) {
      constexpr std::array<int64_t, 4> kSizes{2048, 512, 16, 1};
      all += executable.plan({kSizes[i / 16], kSizes[i / 4 % 4], kSizes[i % 4]}).temporary_bytes;
      most = std::max(most, context.memory().used);
    }
    EXPECT_LT(context.memory().used, all / 100);
    return most;
  };
  EXPECT_GT(most_used("memory_limit=none"), 100'000'000U);
  EXPECT_GT(most_used("memory_limit=40MB"), 30'000'000U);
}

}  // namespace
}  // namespace tenon::test
