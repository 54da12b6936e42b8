// What an application that embeds Tenon controls: memory, cancelling, and its own threads.
#include <atomic>
#include <future>
#include <set>

#include "core/devices.hpp"
#include "tenon/external.hpp"

namespace tenon::test {
namespace {

Graph two_products() {
  Graph graph;
  const Value weights = graph.constant("weights", {64, 64}, Floats(4096, 1));
  graph.output("y", matmul(matmul(graph.input("x", kF32, {1, 64}), weights), weights));
  return graph;
}

TEST(External, MemoryIsSharedBothWaysAndReleasedWhenNothingNeedsIt) {
  const Context context = unfused_processor();
  const auto memory = std::make_shared<Floats>(129, 1);
  {
    Executable executable(context, two_products());
    std::vector<Tensor> outputs{wrap(context, &(*memory)[65], kF32, {1, 64}, memory)};
    executable.run(std::vector{wrap(context, &(*memory)[1], kF32, {1, 64}, memory)}, outputs);
    context.finish();
    EXPECT_EQ(address_of(outputs[0]), &(*memory)[65]);
    EXPECT_EQ(Floats(memory->begin() + 65, memory->end()), Floats(64, 4096));
    EXPECT_GT(memory.use_count(), 1);
    outputs.clear();
    EXPECT_EQ(memory.use_count(), 1);  // although the executable lives
  }
  EXPECT_EQ(memory.use_count(), 1);
  EXPECT_TRUE(fails_with("not aligned", [&] {
    wrap(context, reinterpret_cast<char*>(memory->data()) + 1, kF32, {1}, memory);
  }));
  EXPECT_TRUE(fails_with("shares no memory",
                         [&] { wrap(base_device(), memory->data(), kF32, {1}, memory); }));
  EXPECT_TRUE(fails_with("no streams", [&] { stream_of(context); }));
  EXPECT_EQ(memory.use_count(), 1);
}

TEST(Watching, EachStageCanBeCancelledAndTheContextGoesOn) {
  for (const std::string_view cancelled : {"uploading", "compiling", "running"}) {
    const Context context = device();
    const Tensor x(context, {1, 64}, Floats(64, 1));
    std::set<std::string_view> seen;
    auto watcher = [&](std::string_view stage, uint64_t done, uint64_t total) {
      EXPECT_LT(done, total);
      return !seen.insert(stage).second || stage != cancelled;
    };
    context.watch(watcher);
    std::optional<Executable> executable;
    const auto run = [&] {
      return (executable ? *executable : executable.emplace(context, two_products()))({x})[0];
    };
    // Another thread may compile all the kernels, and then the caller's is not asked.
    if (!fails_with("cancelled while " + std::string(cancelled), run)) {
      EXPECT_EQ(cancelled, "compiling");
      EXPECT_FALSE(seen.contains(cancelled));
    }
    EXPECT_EQ(run().to_vector<float>(), Floats(64, 4096));
  }
}

TEST(Watching, ACancelledSegmentStaysQueued) {
  const Context context = device();
  const Stream stream(context);
  const Value y = stream.value({2}, Floats{1, 2}) * 3;
  auto watcher = [](std::string_view stage, uint64_t, uint64_t) { return stage != "running"; };
  context.watch(watcher);
  EXPECT_TRUE(fails_with("cancelled", [&] { y.tensor(); }));
  context.stop_watching();
  EXPECT_EQ(y.to_vector<float>(), (Floats{3, 6}));
}

TEST(MemoryLimit, IsKeptAndTheContextWorksAfterARefusal) {
  const Context context = device({"memory_limit=1 MiB"});
  EXPECT_EQ(context.memory().budget, 1 << 20);
  std::optional<Tensor> most(std::in_place, context, TENON_TYPE_U8, Shape{1040000});
  EXPECT_EQ(context.memory().used, 1040000);
  EXPECT_TRUE(fails_with("has 8576 bytes free, and the graph needs 16384",
                         [&] { Executable(context, two_products()); }));
  most.reset();
  EXPECT_EQ(context.memory().used, 0);
  EXPECT_EQ(Executable(context, two_products())({Tensor(context, {1, 64}, Floats(64, 1))})[0]
                .to_vector<float>(),
            Floats(64, 4096));
  EXPECT_TRUE(fails_with("or a size", [] { device({"memory_limit=3 apples"}); }));
}

TEST(Threads, SeparateContextsRunAtOnceWithAColdTuner) {
  const Folder cache;
  const Runtime runtime({"cache_dir=" + cache.path.string(), "strict=true", "tuning.budget=0.2"});
  const std::string id = device().device().id;
  const auto weights = std::make_shared<Floats>(4096, 1);
  std::atomic<bool> done = false;
  auto churn = std::async(std::launch::async, [&] {
    while (!done) {
      Context(runtime, id).finish();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  std::vector<std::future<int>> wrong;
  for (int thread = 0; thread < 8; ++thread) {
    wrong.push_back(std::async(std::launch::async, [&, own = static_cast<float>(thread + 1)] {
      const Context context(runtime, id);
      const Graph graph;
      const Value shared =
          graph.constant("weights", {kF32, {64, 64}, std::as_bytes(std::span(*weights)), weights});
      graph.output("y", matmul(graph.input("x", kF32, {4, 64}), shared) + 0);
      Executable executable(context, graph);
      const std::vector inputs{Tensor(context, {4, 64}, Floats(256, own))};
      std::vector<Tensor> outputs(1);
      int count = 0;
      for (int run = 0; run < 500; ++run) {
        executable.run(inputs, outputs);
        count += outputs[0].to_vector<float>() != Floats(256, 64 * own) ? 1 : 0;
      }
      return count;
    }));
  }
  std::ranges::for_each(wrong, &std::future<int>::wait);
  done = true;
  churn.get();
  for (std::future<int>& each : wrong) {
    EXPECT_EQ(each.get(), 0);
  }
}

}  // namespace
}  // namespace tenon::test
