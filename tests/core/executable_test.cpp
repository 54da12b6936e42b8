// Running: symbols, state, replay, memory and threads.
#include <dlfcn.h>

#include <atomic>
#include <future>
#include <set>

#include "core/devices.hpp"

// Libraries carry their own operator new, so allocations are counted where they all end.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* __libc_malloc(size_t);
namespace {
thread_local std::vector<void*>* callers = nullptr;  // it has room, or is full
}
extern "C" void* malloc(size_t bytes) {
  if (callers != nullptr && callers->size() < callers->capacity()) {
    callers->push_back(__builtin_return_address(0));
  }
  return __libc_malloc(bytes);
}
#define TENON_COUNTS_ALLOCATIONS
#endif

namespace tenon::test {
namespace {

class Running : public testing::Test {
 protected:
  Context context = device();
  Graph graph;
};

TEST_F(Running, OneExecutableServesEverySizeOfItsSymbols) {
  const Dim batch = graph.symbol("batch", 0, 3);
  const Dim length = graph.symbol("length", 1, 600);
  const Value x = graph.input("x", kF32, {batch, length, 2});
  const Value both = concat({x, -x}, 2);
  graph.output("y", mean(matmul(both, graph.constant("w", {4}, Floats{3, 2, 1, 1})), 1));
  graph.output("second", slice(permute(x, {2, 0, 1}), 0, 1, 1));
  Executable executable(context, graph);
  for (const auto& [b, l] : {std::pair(1, 1), {2, 7}, {3, 16}, {0, 5}, {2, 17}, {3, 600}, {2, 9}}) {
    const Floats values = noise(size_t{2} * b * l);
    Floats means(b);
    Floats seconds;
    for (int i = 0; i < b * l; ++i) {
      means[i / l] +=
          (2 * values[2 * i] + seconds.emplace_back(values[2 * i + 1])) / static_cast<float>(l);
    }
    const std::vector<Tensor> outputs = executable({Tensor(context, {b, l, 2}, values)});
    EXPECT_TRUE(near(outputs[0].to_vector<float>(), means)) << b << " by " << l;
    EXPECT_EQ(outputs[1].shape(), (Shape{1, b, l}));
    EXPECT_EQ(outputs[1].to_vector<float>(), seconds);
  }
}

TEST_F(Running, AReplayFollowsNewTensorsAndSparesOtherMemory) {
  const Context unfused = device({"fusion.enabled=false"});
  graph.output("y", (graph.input("x", kF32, {2}) + 1) * 2);
  Executable executable(unfused, graph);
  ASSERT_EQ(executable.plan().launch_count, 2U);
  std::vector<Tensor> inputs{Tensor(unfused, {2}, Floats{1, 2})};
  std::vector<Tensor> outputs(1);
  for (int run = 0; run < 3; ++run) {
    executable.run(inputs, outputs);
    EXPECT_EQ(outputs[0].to_vector<float>(), (Floats{4, 6}));
  }
  // The core pools nothing but a stream's spare buffers, which go with the stream.
  EXPECT_EQ((Stream(unfused).value({2}, Floats{1, 2}) + 1).to_vector<float>(), (Floats{2, 3}));
  inputs[0] = {};
  const Tensor sevens(unfused, {64}, Floats(64, 7));
  inputs[0] = Tensor(unfused, {2}, Floats{5, 6});
  for (int run = 0; run < 3; ++run) {
    executable.run(inputs, outputs);
    EXPECT_EQ(outputs[0].to_vector<float>(), (Floats{12, 14}));
  }
  inputs[0].write(std::span<const float>(Floats{0, 1}));
  executable.run(inputs, outputs);
  EXPECT_EQ(outputs[0].to_vector<float>(), (Floats{2, 4}));
  EXPECT_EQ(sevens.to_vector<float>(), Floats(64, 7));
}

TEST_F(Running, ATensorCopiesWithinItself) {
  const Tensor tensor(context, {5}, Floats{1, 2, 3, 4, 5});
  tensor.copy_within(12, 4, 8);
  EXPECT_EQ(tensor.to_vector<float>(), (Floats{1, 2, 3, 2, 3}));
  EXPECT_TRUE(fails_with("overlap", [&] { tensor.copy_within(0, 4, 8); }));
  EXPECT_TRUE(fails_with("do not fit in f32[5]", [&] { tensor.copy_within(16, 0, 8); }));
  EXPECT_TRUE(fails_with("do not fit", [&] { tensor.copy_within(0, UINT64_MAX, 2); }));
}

TEST_F(Running, StateAdvancesOnceARun) {
  const Value count = graph.state("count", kF32, {1});
  graph.output("before", count);
  graph.output("after", sum(assign(count, count + 1)));
  Executable executable(context, graph);
  std::vector<Tensor> outputs(2);
  for (const float expected : {1.0F, 2.0F, 3.0F, 4.0F}) {
    executable.run({}, outputs);
    EXPECT_EQ(outputs[0].to_vector<float>(), Floats{expected - 1});
    EXPECT_EQ(outputs[1].to_vector<float>(), Floats{expected});
  }
  executable.state("count").write(std::span<const float>(Floats{10}));
  EXPECT_EQ(executable({})[1].to_vector<float>(), Floats{11});
}

TEST_F(Running, AStateMayBeAssignedAViewOfItself) {
  const Value state = graph.state("square", kF32, {40, 40});
  assign(state, transpose(state) + 0);
  Executable executable(context, graph);
  const Floats values = noise(1600);
  executable.state("square").write(std::span(values));
  executable({});
  EXPECT_EQ(executable.state("square").to_vector<float>()[1], values[40]);
  executable({});
  EXPECT_EQ(executable.state("square").to_vector<float>(), values);
}

TEST_F(Running, ARepeatedRunAllocatesNothing) {
#ifdef TENON_COUNTS_ALLOCATIONS
  const Value x = graph.input("x", kF32, {graph.symbol("rows", 1, 8), 64});
  graph.output(
      "y", softmax(linear(rms_norm(x, {}, 1e-5), graph.constant("w", {64, 64}, noise(4096)))) + x);
  Executable executable(context, graph);
  const std::vector<Tensor> inputs{Tensor(context, {4, 64}, noise(256))};
  std::vector<Tensor> outputs(1);
  // What a GPU's driver allocates is beyond Tenon.
  const bool all_count = context.device().info->device_class == TENON_CLASS_CPU;
  const auto counts = [&](void* caller) {
    Dl_info place{};
    return all_count || dladdr(caller, &place) == 0 ||
           std::filesystem::path(place.dli_fname).filename().string().starts_with("libtenon");
  };
  const auto allocations_of = [&](int runs) {
    std::vector<void*> seen;
    seen.reserve(1 << 18);
    const auto stop = [](std::vector<void*>*) { callers = nullptr; };
    std::unique_ptr<std::vector<void*>, decltype(stop)> watching(callers = &seen);
    for (int run = 0; run < runs; ++run) {
      executable.run(inputs, outputs);
      context.finish();
    }
    watching.reset();
    EXPECT_TRUE(runs == 2 || seen.size() < seen.capacity()) << "some allocations went unseen";
    const std::multiset<void*> all(seen.begin(), seen.end());
    size_t total = 0;
    for (auto next = all.begin(); next != all.end(); next = all.upper_bound(*next)) {
      total += counts(*next) ? all.count(*next) : 0;
    }
    return total;
  };
  EXPECT_GT(allocations_of(2), 0U);
  EXPECT_EQ(allocations_of(20), 0U);
#else
  GTEST_SKIP() << "a sanitizer owns malloc";
#endif
}

TEST_F(Running, TemporariesShareMemoryAndConstantsAreHeldOnce) {
  const Value w = graph.constant("w", {256, 256}, noise(65536));
  Value x = gather(w, graph.input("rows", kI32, {64}));
  for (int layer = 0; layer < 40; ++layer) {
    x = linear(x, w);
  }
  graph.output("y", x);
  graph.constant("unused", {65536}, noise(65536));
  const Executable executable(context, graph);
  EXPECT_LT(executable.plan().temporary_bytes, 10U * 64 * 256 * 4);
  EXPECT_LE(executable.plan().constant_bytes, 65536 * 4 * 1.05);
}

TEST_F(Running, HostMemoryIsLetGoWithTheGraph) {
  auto values = std::make_shared<Floats>(Floats{1, 2});
  const std::weak_ptr<Floats> watched = values;
  graph.output(
      "y", graph.constant(
               "c", {.shape = {2}, .data = std::as_bytes(std::span(*values)), .owner = values}) *
               2);
  values.reset();
  EXPECT_FALSE(watched.expired());
  Executable executable(context, graph);
  graph = Graph();
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(executable({})[0].to_vector<float>(), (Floats{2, 4}));
}

TEST_F(Running, AVectorOf64BitElementsIsNotTakenForAShape) {
  const std::vector<int64_t> elements{4, 5, 6};
  const Tensor tensor(context, {3}, elements);
  EXPECT_EQ(tensor.shape(), Shape{3});
  EXPECT_EQ(tensor.to_vector<int64_t>(), elements);
}

TEST_F(Running, WrongTensorsAreNamed) {
  const Dim n = graph.symbol("n", 1, 4);
  const Value a = graph.input("a", kF32, {n});
  graph.output("y", a + graph.input("b", kF32, {n}));
  Executable executable(context, graph);
  const Tensor two(context, kF32, {2});
  const Tensor five(context, kF32, {5});
  EXPECT_TRUE(fails_with("has 2 inputs, and 1 were given", [&] { executable({two}); }));
  EXPECT_TRUE(fails_with("the input b is missing", [&] { executable({two, {}}); }));
  EXPECT_TRUE(fails_with("the input b is f32[5], and must be f32[n] with n = 2",
                         [&] { executable({two, five}); }));
  EXPECT_TRUE(
      fails_with("the input a is i32[2]", [&] { executable({Tensor(context, kI32, {2}), two}); }));
  EXPECT_TRUE(fails_with("n is 5, and must be from 1 to 4", [&] { executable({five, five}); }));
  EXPECT_TRUE(
      fails_with("another context", [&] { executable({two, Tensor(device(), kF32, {2})}); }));
  std::vector<Tensor> same{two};
  EXPECT_TRUE(fails_with("the output y f32[2] overlaps",
                         [&] { executable.run(std::vector{two, two}, same); }));
  EXPECT_TRUE(fails_with("has 8 bytes, and 12 were given",
                         [&] { two.write(std::span<const float>(Floats(3))); }));
  EXPECT_TRUE(fails_with("does not fit in f32[2]", [&] { two.view(0, kF32, {3}); }));
  EXPECT_TRUE(fails_with("bytes", [&] { Tensor(context, kF32, {int64_t{1} << 50}); }));
  EXPECT_EQ(tenon_executable_run(nullptr, nullptr, 0, nullptr, 0), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(executable({two, two})[0].to_vector<float>(), Floats(2, 0));
}

TEST_F(Running, ContextsWorkOnThreadsAtOnce) {
  const Runtime runtime;
  const std::string id = context.device().id;
  const Floats ones(4096, 1);
  std::atomic<bool> done = false;
  auto churn = std::async(std::launch::async, [&] {
    while (!done) {
      Context(runtime, id).finish();
    }
  });
  const auto count_wrong = [&](float value) {
    const Context own(runtime, id);
    const Graph product;
    const Value w =
        product.constant("w", {.shape = {64, 64}, .data = std::as_bytes(std::span(ones))});
    product.output("y", max(matmul(product.input("x", kF32, {4, 64}), w)));
    Executable executable(own, product);
    const std::vector<Tensor> inputs{Tensor(own, {4, 64}, Floats(256, value))};
    std::vector<Tensor> outputs(1);
    int wrong = 0;
    for (int run = 0; run < 500; ++run) {
      executable.run(inputs, outputs);
      wrong += outputs[0].to_vector<float>() == Floats(4, 64 * value) ? 0 : 1;
    }
    return wrong;
  };
  std::vector<std::future<int>> threads;
  for (int thread = 1; thread <= 8; ++thread) {
    threads.push_back(std::async(std::launch::async, count_wrong, thread));
  }
  for (std::future<int>& thread : threads) {
    thread.wait();
  }
  done = true;
  churn.get();
  for (std::future<int>& thread : threads) {
    EXPECT_EQ(thread.get(), 0);
  }
}

}  // namespace
}  // namespace tenon::test
