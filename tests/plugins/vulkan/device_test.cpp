// The plugin under the public API: missing and software drivers, and tensors past the limits.
#include <optional>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

/// Sets a variable for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) {
      before_ = before;
    }
    setenv(name, value, 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// The id of a Vulkan device of this class, or with 0 of any.
std::string vulkan_device(const Runtime& runtime, TenonDeviceClass wanted = 0) {
  for (const TenonDeviceEntry& device : runtime.devices()) {
    if (device.plugin == std::string("vulkan") &&
        (wanted == 0 || device.info->device_class == wanted)) {
      return device.id;
    }
  }
  return "";
}

std::string vulkan_rejection(const Runtime& runtime) {
  for (const TenonRejection& rejection : runtime.rejections()) {
    if (std::string_view(rejection.path).ends_with("libtenon_vulkan.so")) {
      return rejection.reason;
    }
  }
  return "";
}

// It comes first, since a process keeps the drivers that it has once found.
TEST(VulkanWithoutADriver, GivesItsReasonAndLeavesTheCpuWorking) {
  const Variable drivers("VK_DRIVER_FILES", "/nonexistent/icd.json");
  const Variable old_name("VK_ICD_FILENAMES", "/nonexistent/icd.json");
  const Variable added("VK_ADD_DRIVER_FILES", "");
  const Runtime runtime;
  EXPECT_EQ(vulkan_device(runtime), "");
  EXPECT_NE(vulkan_rejection(runtime).find("install"), std::string::npos)
      << vulkan_rejection(runtime);
  expect_a_product(Context(runtime, "cpu"));
  EXPECT_TRUE(fails_with("install", [&] { Context(runtime, "vulkan"); }));
}

TEST(VulkanSettings, ABadOneIsNamedWithItsChoices) {
  const std::string reason = vulkan_rejection(Runtime({"plugins.vulkan.disable=plains"}));
  EXPECT_NE(reason.find("plains: use any of planes"), std::string::npos) << reason;
}

class Vulkan : public testing::Test {
 protected:
  void SetUp() override {
    if (const Runtime runtime; vulkan_device(runtime).empty()) {
      GTEST_SKIP() << vulkan_rejection(runtime);
    }
  }
};

TEST_F(Vulkan, ASoftwareDriverIsUsedOnlyWhenNamed) {
  const Runtime runtime;
  const std::string software = vulkan_device(runtime, TENON_CLASS_SOFTWARE);
  if (!software.empty()) {
    expect_a_product(Context(runtime, software));
  }
  EXPECT_NE(runtime.find_device("auto").info->device_class, TENON_CLASS_SOFTWARE);
}

TEST_F(Vulkan, ManyRuntimesInTurnAllFindTheDevice) {
  for (int turn = 0; turn < 70; ++turn) {
    expect_a_product(Context(Runtime(after_plain_settings({"strict=true"})), "vulkan"));
  }
}

TEST_F(Vulkan, ATensorMayBeLargerThanADescriptorsRange) {
  EXPECT_EQ(large_product(Context(Runtime({"strict=true"}), "vulkan")), Floats(40'000, 1024));
}

TEST_F(Vulkan, ATensorLargerThanAnAllocationMovesAwayWithAWarning) {
  const std::string limit = "plugins.vulkan.max_allocation=" + std::to_string(128 << 20);
  std::string warnings;
  const auto note = [](void* user, TenonLogLevel, const char* message) {
    *static_cast<std::string*>(user) += message;
  };
  EXPECT_EQ(large_product(Context(Runtime({limit}, note, &warnings), "vulkan")),
            Floats(40'000, 1024));
  EXPECT_NE(warnings.find("at most 134217728"), std::string::npos) << warnings;
  EXPECT_TRUE(fails_with("at most 134217728", [&] {
    large_product(Context(Runtime({limit, "strict=true"}), "vulkan"));
  }));
}

TEST_F(Vulkan, TemporariesMayBeLargerThanAnAllocationTogetherOrAlone) {
  for (const auto& [limit, strict] : {std::pair("1500000", "true"), {"500000", "false"}}) {
    const Context context(Runtime({std::string("plugins.vulkan.max_allocation=") + limit,
                                   std::string("strict=") + strict, "strategy=default"}),
                          "vulkan");
    const Graph graph;
    const Value a = graph.input("a", kF32, {256, 1});
    const Value x = matmul(a, graph.input("b", kF32, {1, 1024}));
    graph.output("y", linear(x, softmax(x)));
    const std::vector<Tensor> inputs{Tensor(context, {256, 1}, Floats(256, 2)),
                                     Tensor(context, {1, 1024}, Floats(1024, 3))};
    EXPECT_EQ(Executable(context, graph)(inputs)[0].to_vector<float>(), Floats(65536, 6));
  }
}

/// Each run after the second is a replay.
void expect_a_chain_of_products(const std::string& setting) {
  constexpr int64_t kSize = 512;
  const Context context(Runtime({setting, "strict=true"}), "vulkan");
  const Graph graph;
  Value x = graph.input("x", kF32, {1, kSize});
  for (int layer = 0; layer < 8; ++layer) {
    x = matmul(x, graph.constant("w", {kSize, kSize}, Floats(kSize * kSize, 2.0F / kSize)));
  }
  graph.output("y", x);
  Executable executable(context, graph);
  const std::vector<Tensor> inputs{Tensor(context, kF32, {1, kSize})};
  std::vector<Tensor> outputs{Tensor(context, kF32, {1, kSize})};
  for (const float start : {1, 2, 3, 4}) {
    const Floats values(kSize, start);
    inputs[0].write(std::span(values));
    executable.run(inputs, outputs);
    EXPECT_EQ(outputs[0].to_vector<float>(), Floats(kSize, 256 * start));
  }
}

TEST_F(Vulkan, AModelMayBeLargerThanAnAllocation) {
  expect_a_chain_of_products("plugins.vulkan.max_allocation=1500000");
}

TEST_F(Vulkan, WorkIsCutIntoShortSubmissionsWithinADispatchToo) {
  expect_a_chain_of_products("plugins.vulkan.submission_work=3000000");
}

}  // namespace
}  // namespace tenon::test
