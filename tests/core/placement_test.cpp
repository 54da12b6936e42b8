// The ladder: what a device declines is decomposed, or moves to another device.
#include <functional>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

class Placement : public testing::Test {
 protected:
  Value random(const Shape& shape) {
    size_t count = 1;
    for (const int64_t size : shape) {
      count *= size;
    }
    return graph.constant("random", shape, noise(count, ++seed_));
  }
  Value ints(const Shape& shape, const Ints& values) const {
    return graph.constant("ints", shape, values);
  }
  /// The decomposition on the example plugin against the native kernel.
  testing::AssertionResult decomposes(const Value& value, double tolerance = 1e-5) {
    auto result = near(evaluate(base_device(), value), evaluate(context_, value), tolerance);
    graph = Graph();
    return result;
  }

  Graph graph;

 private:
  Context context_ = device();
  unsigned seed_ = 0;
};

TEST_F(Placement, NormsAndSoftmaxDecompose) {
  EXPECT_TRUE(decomposes(rms_norm(random({2, 3, 37}), random({37}), 1e-5)));
  EXPECT_TRUE(decomposes(layer_norm(transpose(random({37, 3})), {}, random({37}), 1e-5)));
  EXPECT_TRUE(
      decomposes(layer_norm(cast(random({3, 37}), TENON_TYPE_F16), random({37}), {}, 1e-5), 1e-3));
  EXPECT_TRUE(decomposes(
      softmax(random({3, 20}) + graph.constant("mask", {3, 1}, Floats{0, -INFINITY, 5}))));
}

TEST_F(Placement, RopeDecomposes) {
  for (const bool interleaved : {false, true}) {
    for (const int64_t pairs : {8, 3}) {
      EXPECT_TRUE(decomposes(
          rope(random({2, 3, 4, 16}), ints({3}, {0, 7, 900}), abs(random({pairs})), interleaved)));
    }
  }
}

TEST_F(Placement, AttentionDecomposesWithEachOption) {
  const auto attend = [&](const AttentionOptions& options, const Shape& cache = {2, 12, 2, 8}) {
    return attention(random({2, 3, 4, 8}), random(cache), random(cache), options);
  };
  EXPECT_TRUE(decomposes(attend({})));
  EXPECT_TRUE(decomposes(attend({.causal = true, .window = 4, .lengths = ints({2}, {9, 2})})));
  EXPECT_TRUE(
      decomposes(attend({.scale = 2, .lengths = ints({2}, {0, 99}), .mask = random({3, 12})})));
  EXPECT_TRUE(decomposes(
      attend({.causal = true, .lengths = ints({2}, {7, 8}), .pages = ints({2, 2}, {4, 0, 9, 2})},
             {5, 4, 2, 8})));
}

TEST_F(Placement, ThePlanSaysWhyItSteppedDown) {
  graph.output("y", softmax(random({4, 4})));
  const Executable executable(base_device(), graph);
  const TenonPlanInfo& plan = executable.plan();
  ASSERT_GT(plan.launch_count, 1U);
  for (const TenonLaunchInfo* launch : std::span(plan.launches, plan.launch_count)) {
    EXPECT_STREQ(launch->device, "example:0");
    EXPECT_TRUE(
        std::string_view(launch->reason).starts_with("example:0 declined softmax: only a single"))
        << launch->reason;
  }
}

TEST_F(Placement, WhatHasNoPartsMovesToAnotherDeviceUnlessStrict) {
  const Value x = graph.input("x", TENON_TYPE_I8, {graph.symbol("rows", 1, 16), 2});
  graph.output("y", matmul(x + 1, graph.constant("w", {2, 1}, std::vector<int8_t>{100, -100})) * 2);
  EXPECT_TRUE(fails_with("matmul cannot run in strict mode: example:0 declined matmul",
                         [&] { Executable(base_device(), graph); }));

  std::string log;
  const Context context = base_device(
      false,
      [](void* user, TenonLogLevel, const char* line) { *static_cast<std::string*>(user) += line; },
      &log);
  Executable executable(context, graph);
  EXPECT_TRUE(log.starts_with("matmul runs on ")) << log;
  const std::vector<Tensor> inputs{Tensor(context, {3, 2}, std::vector<int8_t>{1, 0, 5, 2, -9, 9})};
  std::vector<Tensor> outputs(1);
  for (int run = 0; run < 3; ++run) {
    executable.run(inputs, outputs);
    EXPECT_EQ(outputs[0].to_vector<int32_t>(), (Ints{200, 600, -3600}));
  }
  const TenonPlanInfo& plan = executable.plan({3});
  ASSERT_EQ(plan.launch_count, 5U);
  EXPECT_STREQ(plan.launches[1]->kernel, "transfer");
  EXPECT_STRNE(plan.launches[2]->device, "example:0");
}

TEST_F(Placement, AnOperandThatFitsAnAllocationButNoBindingMovesAwayWithAWarning) {
  Journal journal;
  const auto mock = [&](const char* strict) {
    return Context(
        Runtime(after_plain_settings(
                    {"plugin_path=" + (test_plugin("mock").parent_path() / "mock").string(),
                     "plugins.mock.scenario=small_bindings", strict}),
                Journal::write, &journal),
        "mock");
  };
  EXPECT_EQ(large_product(mock("strict=false")), Floats(40'000, 1024));
  EXPECT_EQ(journal.count("binds at most 134217728"), 1);
  EXPECT_TRUE(fails_with("binds at most 134217728", [&] { large_product(mock("strict=true")); }));
}

}  // namespace
}  // namespace tenon::test
