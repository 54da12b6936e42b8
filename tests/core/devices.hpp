// The devices that the core's tests run on, and short ways to run a graph.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "tenon/tenon.hpp"

namespace tenon::test {

using Floats = std::vector<float>;
using Ops = std::vector<std::string>;
using Ints = std::vector<int32_t>;
constexpr TenonType kF32 = TENON_TYPE_F32;
constexpr TenonType kI32 = TENON_TYPE_I32;

/// The build or the bundle that this program belongs to.
inline std::filesystem::path build_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path().parent_path();
}

inline std::filesystem::path test_plugin(const std::string& name) {
  return build_folder() / "tests/plugins" / ("libtenon_" + name + ".so");
}

/// Tests give their data as constants, which must reach the device; and they tune only if they ask.
inline std::vector<std::string> after_plain_settings(std::vector<std::string> settings) {
  settings.insert(settings.begin(), {"fusion.passes.constant_folding=false", "strategy=default"});
  return settings;
}

/// The device under test, in strict mode.
inline Context device(std::vector<std::string> settings = {}) {
  const char* name = std::getenv("TENON_TEST_DEVICE");
  settings.emplace_back("strict=true");
  return Context(Runtime(after_plain_settings(settings)), name != nullptr ? name : "cpu");
}

/// The example plugin, which has only the `base` ops.
inline Context base_device(bool strict = true, Runtime::Log log = nullptr, void* user = nullptr) {
  return Context(Runtime(after_plain_settings({"plugin_path=" + test_plugin("example").string(),
                                               strict ? "strict=true" : "strict=false"}),
                         log, user),
                 "example");
}

inline std::filesystem::path fixed_plugin(const std::string& name) {
  return build_folder() / "tests/plugins/fixed" / ("libtenon_" + name + ".so");
}

/// A plugin that takes no symbol.
inline Context fixed_device(const std::string& name = "fixed",
                            std::vector<std::string> settings = {}) {
  settings.insert(settings.begin(), {"strict=true", "plugin_path=" + fixed_plugin(name).string()});
  return Context(Runtime(after_plain_settings(settings)), name);
}

/// A test of an op that runs as it is on the device under test, and in parts on the example plugin
/// and on a plugin of ABI 1.0 that takes no symbol.
class WholeAndInParts : public testing::TestWithParam<std::string> {
 public:
  static auto devices() { return testing::Values("whole", "base", "padded"); }
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  Context context = GetParam() == "whole"  ? device()
                    : GetParam() == "base" ? base_device()
                                           : fixed_device("fixed_old");
  Graph graph;
};

/// The processor, with no pass that fuses or simplifies.
inline Context unfused_processor() {
  return Context(Runtime(after_plain_settings({"fusion.enabled=false"})), "cpu");
}

/// The ops of each launch.
inline std::vector<std::string> launches(const Executable& executable) {
  std::vector<std::string> ops;
  for (const TenonLaunchInfo* launch :
       std::span(executable.plan().launches, executable.plan().launch_count)) {
    ops.emplace_back(launch->ops);
  }
  return ops;
}
inline std::vector<std::string> launches(const Context& context, const Graph& graph) {
  return launches(Executable(context, graph));
}

/// Keeps what a runtime logs.
struct Journal {
  std::vector<std::string> lines;

  static void write(void* user, TenonLogLevel /*level*/, const char* message) {
    static_cast<Journal*>(user)->lines.emplace_back(message);
  }
  int64_t count(std::string_view part) const {
    return std::ranges::count_if(
        lines, [&](const std::string& line) { return line.find(part) != std::string::npos; });
  }
};

/// An empty folder that goes with the object.
struct Folder {
  Folder() {
    std::string name = testing::TempDir() + "tenon-XXXXXX";
    path = mkdtemp(name.data());
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

inline Floats noise(size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) {
    value = static_cast<float>(random() % 2001) / 1000 - 1;
  }
  return values;
}

/// The value of a graph that has no inputs.
inline Floats evaluate(const Context& context, const Value& value) {
  static int outputs = 0;
  const Graph graph = Graph::of(value);
  graph.output(std::to_string(++outputs), cast(value, kF32));
  return Executable(context, graph)({}).back().to_vector<float>();
}

/// Multiplies a transposed view and checks the product. It returns the kernel that ran.
inline std::string expect_a_product(const Context& context) {
  const Graph graph;
  graph.output("y", matmul(transpose(graph.input("a", kF32, {2, 3})),
                           graph.constant("b", {2, 2}, Floats{1, 0, 1, 1})));
  Executable executable(context, graph);
  EXPECT_EQ(executable({Tensor(context, {2, 3}, Floats{1, 2, 3, 4, 5, 6})})[0].to_vector<float>(),
            (Floats{5, 4, 7, 5, 9, 6}));
  return executable.plan().launches[0]->kernel;
}

/// 156 MiB of ones, reshaped and multiplied by a vector of ones.
inline Floats large_product(const Context& context) {
  const Graph graph;
  const Value ones = graph.constant("ones", {40'960'000}, Floats(40'960'000, 1));
  return evaluate(context, matmul(graph.constant("vector", {1, 1024}, Floats(1024, 1)),
                                  transpose(reshape(ones, {40'000, 1024}))));
}

inline testing::AssertionResult near(const Floats& got, const Floats& expected,
                                     double tolerance = 1e-5) {
  if (got.size() != expected.size()) {
    return testing::AssertionFailure() << got.size() << " values instead of " << expected.size();
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i])))) {
      return testing::AssertionFailure()
             << "value " << i << " is " << got[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

/// Whether `body` throws an error whose text holds `part`.
template <class Body>
testing::AssertionResult fails_with(std::string_view part, Body&& body) {
  try {
    body();
  } catch (const Error& error) {
    return std::string_view(error.what()).find(part) != std::string_view::npos
               ? testing::AssertionSuccess()
               : testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tenon::test
