// The plugin under the public API: its settings, its errors, its cache and its limits.
#include <sys/wait.h>
#include <unistd.h>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

/// A runtime that keeps what it logs.
struct Logged {
  explicit Logged(std::vector<std::string> settings)
      : runtime((settings.emplace_back("log_level=debug"), settings),
                [](void* user, TenonLogLevel, const char* line) {
                  *static_cast<std::string*>(user) += std::string(line) + "\n";
                },
                &log) {}

  bool said(std::string_view part) const { return log.find(part) != std::string::npos; }

  std::string log;
  Runtime runtime;
};

std::string rejection(const Runtime& runtime) {
  for (const TenonRejection& each : runtime.rejections()) {
    if (std::string_view(each.path).ends_with("libtenon_opencl.so")) {
      return each.reason;
    }
  }
  return "";
}

Floats column_sums(const Runtime& runtime, int64_t columns, int64_t depth) {
  const Graph graph;
  const Value flat = graph.constant("weights", {columns * depth}, Floats(columns * depth, 1));
  const Value ones = graph.constant("ones", {1, depth}, Floats(depth, 1));
  return evaluate(Context(runtime, "opencl"),
                  matmul(ones, transpose(reshape(flat, {columns, depth}))));
}

TEST(OpenClSettings, ABadOneIsNamedWithWhatItTakes) {
  for (const auto& [setting, words] : {std::pair("disable=dot,plains", "plains: use any of planes"),
                                       {"emulate=planes", "use any of dot, matrices"},
                                       {"plane_width=24", "power of two from 2 to 128"},
                                       {"max_allocation=0", "must be positive"}}) {
    const std::string reason = rejection(Runtime({std::string("plugins.opencl.") + setting}));
    EXPECT_NE(reason.find(words), std::string::npos) << reason;
  }
}

class OpenCl : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = rejection(Runtime()); !reason.empty()) {
      GTEST_SKIP() << reason;
    }
  }
};

TEST_F(OpenCl, ATensorOf156MebibytesIsOneOperand) {
  EXPECT_EQ(column_sums(Runtime({"strict=true"}), 40'000, 1024), Floats(40'000, 1024));
}

TEST_F(OpenCl, ATensorPastTheLargestAllocationMovesAwayAndSaysSo) {
  const std::string cap = "plugins.opencl.max_allocation=134217728";
  const Logged lenient({cap});
  EXPECT_EQ(column_sums(lenient.runtime, 40'000, 1024), Floats(40'000, 1024));
  EXPECT_TRUE(lenient.said("at most 134217728")) << lenient.log;
  EXPECT_TRUE(fails_with("at most 134217728",
                         [&] { column_sums(Runtime({cap, "strict=true"}), 40'000, 1024); }));
}

TEST_F(OpenCl, AForkedChildIsRefusedAndDoesNotHang) {
  const Runtime runtime({"strict=true"});
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    const bool refused = fails_with("child of fork", [&] { column_sums(runtime, 10, 1024); }) &&
                         rejection(Runtime()).find("child of fork") != std::string::npos;
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(column_sums(runtime, 10, 1024), Floats(10, 1024));
}

TEST_F(OpenCl, ASecondRuntimeTakesItsProgramsFromTheCache) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) /
                                       ("tenon-opencl-" + std::to_string(std::random_device()()));
  for (const bool cold : {true, false}) {
    const Logged logged({"strict=true", "cache_dir=" + folder.string()});
    EXPECT_EQ(column_sums(logged.runtime, 10, 1024), Floats(10, 1024));
    EXPECT_EQ(logged.said("compiling matmul_few"), cold) << logged.log;
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tenon::test
