// The tuner, on a mock device whose clock is made up, and on the device under test.
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <future>
#include <thread>

#include "core/devices.hpp"
#include "tenon/sdk/program_builder.hpp"
#include "tuning/space.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

sdk::Candidate program_with(TenonOpcode opcode, bool needs_device_scope = false) {
  TenonDeviceInfo able{};
  able.features = UINT64_MAX;
  able.max_cube_size_x = able.max_units_per_cube = 1024;
  able.max_plane_width = 32;
  return sdk::program_candidate(
      {.op = TENON_OP_PROGRAM,
       .attributes = {{TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE, {needs_device_scope ? 1 : 0}}},
       .expression = {{{opcode}}, {}}},
      able);
}

std::vector<core::Point> space(const sdk::Candidate& candidate,
                               const core::Constraints& constraints = {},
                               const core::Narrowing& narrowing = {}) {
  return core::space_of({&candidate, 1}, narrowing, constraints, {});
}

int64_t pruned_for(const std::vector<core::Point>& points, std::string_view reason) {
  return std::ranges::count_if(points, [&](const core::Point& point) {
    return reason.empty() ? point.pruned.empty() : point.pruned.find(reason) != std::string::npos;
  });
}

TEST(Space, ThePortableConstraintsLeave48SortedSchedules) {
  const std::vector<core::Point> points = space(program_with(TENON_IR_UNIT));
  EXPECT_EQ(points.size(), 48U);
  EXPECT_EQ(pruned_for(points, ""), 48);
  EXPECT_EQ(std::ranges::adjacent_find(points, std::greater_equal(), &core::Point::schedule),
            points.end());
  EXPECT_EQ(points.front().schedule, (sdk::Schedule{32, 1, 1}));
  EXPECT_EQ(points.back().schedule, (sdk::Schedule{256, 8, 4}));
}

TEST(Space, EachRulePrunesWithItsReason) {
  const sdk::Candidate plain = program_with(TENON_IR_UNIT);
  EXPECT_EQ(pruned_for(space(plain, {.cube_size_x = 128}), "limit of 128"), 12);
  EXPECT_EQ(pruned_for(space(plain, {.units_per_cube = 64}), "limit of 64"), 24);
  EXPECT_EQ(pruned_for(space(plain, {.plane_width = 64}), "plane width"), 12);
  sdk::Candidate odd = plain;
  odd.axes[0].values = {64, 64, 100};
  EXPECT_EQ(space(odd).size(), 24U);
  EXPECT_EQ(pruned_for(space(odd), "power of two"), 12);
  const std::vector<sdk::Candidate> all{plain, program_with(TENON_IR_MATRIX),
                                        program_with(TENON_IR_RAY_QUERY),
                                        program_with(TENON_IR_UNIT, true)};
  for (const char* feature : {"cooperative_matrix", "ray_query", "device_memory_scope"}) {
    EXPECT_EQ(pruned_for(core::space_of(all, {}, {}, {}), feature), 48) << feature;
  }
}

TEST(Space, AUserMayNarrowItAndTheDefaultRemains) {
  const std::vector<core::Point> points =
      space(program_with(TENON_IR_UNIT), {}, {{"cube_size", {128}}, {"items", {2, 4}}});
  EXPECT_EQ(points.size(), 2U * 3U + 1U);
  EXPECT_EQ(points[0].schedule, (sdk::Schedule{64, 1, 1}));
}

/// While it lives, a file's permissions hold for this thread even if it is root's.
class WithoutPrivileges {
 public:
  WithoutPrivileges() {
    syscall(SYS_capget, &header_, before_.data());
    auto fewer = before_;
    fewer[0].effective &= ~(1U << CAP_DAC_OVERRIDE);
    syscall(SYS_capset, &header_, fewer.data());
  }
  WithoutPrivileges(const WithoutPrivileges&) = delete;
  WithoutPrivileges& operator=(const WithoutPrivileges&) = delete;
  ~WithoutPrivileges() { syscall(SYS_capset, &header_, before_.data()); }

 private:
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> before_{};
};

class Tuning : public testing::Test {
 protected:
  /// A new runtime, as a new process would have.
  Runtime runtime(const std::string& scenario, std::vector<std::string> settings = {}) {
    journal.lines.clear();
    settings.insert(settings.begin(),
                    {"plugin_path=" + (test_plugin("mock").parent_path() / "mock").string(),
                     "plugins.mock.scenario=" + scenario, "cache_dir=" + cache.path.string(),
                     "log_level=debug", "strategy=autotune", "tuning.budget=600"});
    return Runtime(settings, Journal::write, &journal);
  }
  Context mock(const std::string& scenario, const std::vector<std::string>& settings = {}) {
    return Context(runtime(scenario, settings), "mock");
  }

  /// Ones [m, k] from the left side's element `skipped` on, times ones [k, n].
  static Graph product(int64_t m, int64_t k, int64_t n, int64_t skipped = 0,
                       TenonType type = kF32) {
    Graph graph;
    const Value left = slice(graph.input("left", kF32, {m, k + 8}), 1, skipped, k);
    graph.output("y", cast(matmul(cast(left, type),
                                  cast(graph.constant("right", {k, n}, Floats(k * n, 1)), type)),
                           kF32));
    return graph;
  }
  /// The kernel that ran, once the result has been checked.
  static std::string run(const Context& context, int64_t m, int64_t k, int64_t n,
                         int64_t skipped = 0, TenonType type = kF32) {
    Executable executable(context, product(m, k, n, skipped, type));
    EXPECT_EQ(
        executable({Tensor(context, {m, k + 8}, Floats(m * (k + 8), 1))})[0].to_vector<float>(),
        Floats(m * n, static_cast<float>(k)));
    return executable.plan().launches[0]->kernel;
  }
  std::vector<fs::path> entries() const {
    const fs::directory_iterator files(cache.path / "tuning");
    return {begin(files), end(files)};
  }

  static constexpr const char* kUsual = "tiled tile=32 split=2";
  static constexpr const char* kBest = "tiled tile=128 split=4";
  Folder cache;
  Journal journal;
};

TEST_F(Tuning, FindsTheBestWithFewTrialsAndSaysWhatItPruned) {
  std::map<std::string, uint32_t> samples;
  for (const char* search : {"pruned", "exhaustive"}) {
    fs::remove_all(cache.path);
    Executable(mock("", {std::string("tuning.search=") + search}), product(4, 8, 4))
        .tune({}, [&](const TenonTuningReport& report) {
          EXPECT_STREQ(report.winner, kBest);
          EXPECT_EQ(report.schedules, 43U);
          EXPECT_DOUBLE_EQ(std::round(report.default_seconds / report.winner_seconds * 10), 25);
          samples[search] = report.tried;
        });
  }
  EXPECT_LT(samples["pruned"], samples["exhaustive"]);
  for (const char* reason : {"power of two", "512 units is above", "shared memory", "plane width",
                             "ray_query", "cannot fill"}) {
    EXPECT_EQ(journal.count(reason), 1) << reason;
  }
}

TEST_F(Tuning, StopsAtOnceNearTheRoofline) {
  EXPECT_EQ(run(mock("ideal"), 4, 8, 4), kUsual);
  EXPECT_EQ(journal.count("near the roofline"), 1);
}

TEST_F(Tuning, KeepsToTheAxesThatAUserLeaves) {
  EXPECT_EQ(run(mock("", {"tuning.axes.tile=32, 64"}), 4, 8, 4), "tiled tile=64 split=4");
}

TEST_F(Tuning, ASecondRunTunesNothing) {
  EXPECT_EQ(run(mock(""), 4, 8, 4), kBest);
  EXPECT_EQ(run(mock(""), 4, 8, 4), kBest);
  EXPECT_EQ(journal.count("prepares"), 1);
  EXPECT_EQ(run(mock("", {"strategy=default"}), 4, 8, 4), kUsual);
}

TEST_F(Tuning, CanWaitUntilAfterTheFirstRuns) {
  Executable executable(mock(""), product(4, 8, 4));
  check(tenon_executable_defer_tuning(executable.get(), 1));
  EXPECT_STREQ(executable.plan().launches[0]->kernel, kUsual);
  check(tenon_executable_defer_tuning(executable.get(), 0));
  EXPECT_STREQ(executable.plan().launches[0]->kernel, kBest);
}

TEST_F(Tuning, AnExpectedRunCompilesWhileLargeConstantsAreUploaded) {
  std::atomic<int> prepared = 0;
  const auto count = [](void* user, TenonLogLevel, const char* message) {
    *static_cast<std::atomic<int>*>(user) += std::strstr(message, "prepares") != nullptr ? 1 : 0;
  };
  const std::string folder = test_plugin("mock").parent_path() / "mock";
  const Context context(Runtime({"plugin_path=" + folder, "log_level=debug",
                                 "plugins.mock.scenario=roomy", "cache_dir=" + cache.path.string()},
                                count, &prepared),
                        "mock");
  auto slow_upload = [&](std::string_view stage, uint64_t, uint64_t) {
    for (int waits = 0; stage == "uploading" && prepared == 0 && waits < 6000; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return true;
  };
  context.watch(slow_upload);
  const Graph graph;
  const Value left = graph.input("left", kF32, {graph.symbol("rows", 1, 64), 8192});
  graph.output("y", linear(left, graph.constant("right", {8192, 8192}, Floats(8192UL * 8192, 1))));
  const std::array<int64_t, 1> expected{4};
  const Executable executable(context, graph, TENON_PRECISION_MIXED, {}, expected);
  EXPECT_EQ(prepared, 1);
  {
    const Executable warm(context, graph, TENON_PRECISION_MIXED, {}, expected);
  }
  EXPECT_EQ(prepared, 1);
}

TEST_F(Tuning, AWinnerIsNotUsedWhereItIsInvalidInItsBucket) {
  const Context context = mock("aligned");
  for (const int64_t depth : {128, 8}) {
    EXPECT_EQ(run(context, 64, depth, 64), "aligned");
    EXPECT_EQ(run(context, 64, depth == 8 ? 7 : 126, 64), "plain");
    EXPECT_EQ(run(context, 64, depth, 64, 1), "plain");
    run(context, 64, depth, 64, 0, TENON_TYPE_F16);
    run(context, 1, depth, 64);
    EXPECT_EQ(run(context, 1, depth == 8 ? 7 : 126, 64), "plain");
  }
  journal.lines.clear();
  EXPECT_EQ(run(context, 60, 120, 56), "aligned");
  EXPECT_EQ(journal.count("prepares"), 1);
}

TEST_F(Tuning, TrialsLeaveStateAlone) {
  const std::string cache_dir = "cache_dir=" + cache.path.string();
  for (const Context& context : {mock(""), device({"strategy=autotune", cache_dir}),
                                 device({"strategy=autotune", cache_dir})}) {
    const Graph graph;
    const Value c = graph.state("c", kF32, {4, 4});
    assign(c,
           c + matmul(graph.input("a", kF32, {4, 4}), graph.constant("b", {4, 4}, Floats(16, 1))));
    Executable executable(context, graph);
    const Floats ones(16, 1);
    executable.state("c").write(std::span(ones));
    executable({Tensor(context, {4, 4}, ones)});
    executable.tune({}, [](const TenonTuningReport&) {});
    EXPECT_EQ(executable.state("c").to_vector<float>(), Floats(16, 5));
  }
}

TEST_F(Tuning, ACandidateThatFailsOrIsWrongIsDroppedAndNeverStored) {
  EXPECT_EQ(run(mock("traps"), 33, 17, 65), "plain");
  EXPECT_EQ(journal.count("dropped fails: fails: it does not compile"), 1);
  EXPECT_EQ(journal.count("dropped skips: it is wrong"), 1);
  EXPECT_EQ(run(mock("traps"), 33, 17, 65), "plain");
  EXPECT_EQ(journal.count("prepares"), 1);
  EXPECT_EQ(run(mock("traps"), 1, 17, 65), "plain");
}

TEST_F(Tuning, WhatAVisitorThrowsReachesItsCaller) {
  const Context context = mock("");
  run(context, 8, 8, 8);
  const Runtime runtime({"cache_dir=" + cache.path.string()});
  EXPECT_THROW(runtime.list_cache(TENON_CACHE_TUNING,
                                  [](const TenonCacheEntry&) { throw std::domain_error("mine"); }),
               std::domain_error);
}

TEST_F(Tuning, FusedAndUnfusedCompete) {
  const Graph graph;
  graph.output(
      "y", tanh(linear(graph.input("x", kF32, {4, 8}), graph.constant("w", {4, 8}, noise(32)))));
  EXPECT_EQ(launches(mock("unfused", {"strategy=default"}), graph).size(), 1U);
  const Context context = mock("unfused");
  Executable tuned(context, graph);
  EXPECT_EQ(launches(tuned), (std::vector<std::string>{"matmul", "tanh"}));
  const Context plain = unfused_processor();
  EXPECT_TRUE(
      near(tuned({Tensor(context, {4, 8}, noise(32, 2))})[0].to_vector<float>(),
           Executable(plain, graph)({Tensor(plain, {4, 8}, noise(32, 2))})[0].to_vector<float>()));
}

TEST_F(Tuning, AStaleOrDamagedCacheIsRebuilt) {
  const auto rebuilds = [&] {
    const bool right = expect_a_product(mock("")) == kBest;
    return right && journal.count("prepares") > 1 && expect_a_product(mock("")) == kBest &&
           journal.count("prepares") == 1;
  };
  EXPECT_TRUE(rebuilds());
  setenv("MOCK_DRIVER", "2", 1);
  EXPECT_TRUE(rebuilds());
  unsetenv("MOCK_DRIVER");
  for (const fs::path& file : entries()) {
    fs::resize_file(file, fs::file_size(file) / 2);
  }
  EXPECT_TRUE(rebuilds());
  for (const fs::path& file : entries()) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(-1, std::ios::end).put('8');
  }
  EXPECT_TRUE(rebuilds());
}

TEST_F(Tuning, TheCacheKeepsToItsLimit) {
  const Context context = mock("", {"cache_limit=4000"});
  for (int64_t rows = 1; rows <= 12; ++rows) {
    for (const int64_t depth : {32, 64}) {
      run(context, rows, depth, 64);
    }
  }
  uint64_t bytes = 0;
  for (const fs::path& entry : entries()) {
    bytes += fs::file_size(entry);
  }
  EXPECT_GT(bytes, 2000U);
  EXPECT_LE(bytes, 4000U + 4000 / 8);
}

TEST_F(Tuning, ACacheThatCannotBeWrittenCostsOnlyTime) {
  std::ofstream(cache.path / "tuning") << "a file where the folder should be";
  const Context context = mock("");
  EXPECT_EQ(expect_a_product(context), kBest);
  journal.lines.clear();
  EXPECT_EQ(expect_a_product(context), kBest);
  EXPECT_EQ(journal.count("prepares"), 0);
}

TEST_F(Tuning, AReadOnlyCacheStillServes) {
  expect_a_product(mock(""));
  const std::vector<fs::path> before = entries();
  for (const fs::path& path : before) {
    fs::permissions(path, fs::perms::owner_read);
  }
  fs::permissions(cache.path / "tuning", fs::perms::owner_read | fs::perms::owner_exec);
  {
    const WithoutPrivileges plain;
    EXPECT_EQ(expect_a_product(mock("")), kBest);
    EXPECT_EQ(journal.count("prepares"), 1);
    EXPECT_EQ(run(mock(""), 64, 64, 64), kBest);
  }
  EXPECT_EQ(entries(), before);
  fs::permissions(cache.path / "tuning", fs::perms::owner_all);
}

TEST_F(Tuning, SeveralWritersLeaveWholeEntries) {
  std::vector<std::future<std::string>> writers;
  for (int i = 0; i < 3; ++i) {
    writers.push_back(std::async(std::launch::async, [context = mock("", {"log_level=error"})] {
      return expect_a_product(context);
    }));
  }
  for (std::future<std::string>& writer : writers) {
    EXPECT_EQ(writer.get(), kBest);
  }
  EXPECT_EQ(entries().size(), 2U);
  runtime("").list_cache(TENON_CACHE_TUNING, [](const TenonCacheEntry& entry) {
    EXPECT_STRNE(entry.description, "damaged");
  });
}

TEST_F(Tuning, AnExportedCacheServesAFrozenApplication) {
  const Folder shipped;
  run(mock(""), 4, 8, 4);
  EXPECT_EQ(runtime("").export_cache(shipped.path), 2U);
  runtime("").clear_cache(TENON_CACHE_TUNING);
  EXPECT_EQ(run(mock("", {"tuning.frozen=true"}), 4, 8, 4), kUsual);
  EXPECT_EQ(
      run(mock("", {"tuning.frozen=true", "tuning.shipped_dir=" + shipped.path.string()}), 4, 8, 4),
      kBest);
  EXPECT_EQ(journal.count("prepares"), 1);
  EXPECT_TRUE(entries().empty());
}

TEST_F(Tuning, PausesWhileTheDeviceIsHotOrThrottled) {
  EXPECT_EQ(run(mock("hot"), 4, 8, 4), kBest);
  EXPECT_EQ(journal.count("paused: the device is above 85"), 1);
  fs::remove_all(cache.path);
  run(mock("hot", {"tuning.temperature_limit=96"}), 4, 8, 4);
  EXPECT_EQ(journal.count("paused"), 0);
  EXPECT_EQ(run(mock("throttled"), 4, 8, 4), kBest);
  EXPECT_GT(journal.count("paused: the default has slowed down"), 0);
}

TEST_F(Tuning, TheBudgetGoesToTheCostliestAndTuneDoesTheRest) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {4, 8});
  for (const int64_t columns : {4, 64, 16}) {
    graph.output(std::to_string(columns),
                 linear(tanh(x + static_cast<double>(columns)),
                        graph.constant("w", {columns, 8}, noise(columns * 8))));
  }
  // The calibration alone compiles for longer than this budget.
  const std::vector<std::string> settings{"tuning.budget=0.05", "fusion.passes.structural=false"};
  launches(mock("slow_compiler", settings), graph);
  EXPECT_EQ(journal.count("prepares tiled"), 1 + 3);
  launches(mock("slow_compiler", settings), graph);
  EXPECT_EQ(journal.count("prepares tiled"), 3);

  std::vector<std::string> order;
  Executable(mock("", settings), graph).tune({}, [&](const TenonTuningReport& report) {
    order.emplace_back(report.request);
    EXPECT_STREQ(report.winner, kBest);
  });
  EXPECT_EQ(order,
            (std::vector<std::string>{"matmul f32[4, 8] f32[64, 8]", "matmul f32[4, 8] f32[16, 8]",
                                      "matmul f32[4, 8] f32[4, 8]"}));
}

TEST_F(Tuning, TuneFinishesWhatABudgetCutShort) {
  const Graph graph = product(4, 8, 4);
  Executable executable(mock("slow_compiler", {"tuning.budget=0.05"}), graph);
  EXPECT_STREQ(executable.plan().launches[0]->kernel, kUsual);
  for (const uint32_t cached : {0, 1}) {
    executable.tune({}, [&](const TenonTuningReport& report) { EXPECT_EQ(report.cached, cached); });
    EXPECT_STREQ(executable.plan().launches[0]->kernel, kBest);
  }
}

TEST_F(Tuning, RealKernelsPassTheirCheckAndGiveTheSameAnswers) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {70, 256});
  const Value normed = rms_norm(x, {}, 1e-5);
  for (const Scheme& scheme : {Scheme::gguf(TENON_FORMAT_Q4_0), Scheme::nvfp4()}) {
    graph.output(
        std::to_string(scheme.format),
        x + linear(normed, quantize(graph.constant("w", {256, 256}, noise(65536)), scheme)));
  }
  const std::vector<std::string> settings{"cache_dir=" + cache.path.string(),
                                          "fusion.passes.constant_folding=true"};
  const Context context = device(settings);
  const Tensor input(context, {70, 256}, noise(size_t{70} * 256));
  Executable executable(context, graph);
  const Floats before = executable({input})[0].to_vector<float>();
  executable.tune({}, [](const TenonTuningReport& report) {
    EXPECT_GT(report.tried, 0U);
    EXPECT_EQ(std::string_view(report.notes).find("wrong"), std::string::npos) << report.notes;
    EXPECT_EQ(std::string_view(report.notes).find("failed"), std::string::npos) << report.notes;
  });
  EXPECT_TRUE(near(executable({input})[0].to_vector<float>(), before, 0.2));
}

}  // namespace
}  // namespace tenon::test
