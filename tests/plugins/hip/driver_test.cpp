// The plugin on the emulator, in a process that uses HIP itself.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>

#include <filesystem>

#include "tenon/plugin.h"
#include "tenon/sdk/program_builder.hpp"
#include "tenon/sdk/sized.hpp"

// A function of the emulator's.
#define HIP(name) symbol<decltype(name)>(TENON_HIP_EMULATOR, #name)

namespace tenon::sdk {
namespace {

template <class Function>
Function* symbol(const char* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), name));
}

int module_count() { return symbol<int()>(TENON_HIP_EMULATOR, "tenon_emulated_module_count")(); }

class HipDriver : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(kept_.data()), nullptr);
    setenv("TENON_TEST_HIP_KEEP", kept_.c_str(), 1);
    setenv("TENON_TEST_HIP_COUNT", "2", 1);
    host_.context = &error;
    host_.log = [](void*, TenonLogLevel, const char*) {};
    host_.set_error = [](void* last, const char* now) { *static_cast<std::string*>(last) = now; };
    host_.setting = [](void*, const char* name) -> const char* {
      const std::string_view asked = name;
      return asked == "runtime" || asked == "compiler" ? TENON_HIP_EMULATOR : nullptr;
    };
    host_.cache_load = [](auto...) {};
    host_.cache_store = [](auto...) {};
    uint32_t count = 0;
    ASSERT_EQ(api.instance_create(&host_, &instance, &count), TENON_OK) << error;
    ASSERT_EQ(api.device_create(instance, 0, &device), TENON_OK) << error;
    ASSERT_EQ(api.queue_create(device, &queue), TENON_OK) << error;
  }

  void TearDown() override {
    api.queue_release(queue);
    api.device_release(device);
    api.instance_release(instance);
    std::filesystem::remove_all(kept_);
    EXPECT_EQ(module_count(), 0);
  }

  /// Makes a buffer, writes to it, reads that back and releases it.
  void expect_a_round_trip() {
    TenonBuffer* buffer = nullptr;
    const int written = 7;
    int read = 0;
    ASSERT_EQ(api.buffer_create(device, sizeof(int), &buffer), TENON_OK) << error;
    EXPECT_EQ(api.write(queue, {buffer, 0}, &written, sizeof(int)), TENON_OK) << error;
    EXPECT_EQ(api.read(queue, &read, {buffer, 0}, sizeof(int)), TENON_OK) << error;
    EXPECT_EQ(read, written);
    api.buffer_release(buffer);
  }

  /// A kernel with a source of its own for each number.
  TenonStatus prepare(int64_t number, TenonKernel** kernel) {
    ProgramBuilder k;
    const Memory y = k.buffer(0, TENON_TYPE_I64);
    k.each([&](Term i) { y.store(i, i.constant(number)); });
    const AbiRequest request(Request{
        .values = {Value::dense(TENON_TYPE_I64, {64})},
        .nodes = {{TENON_OP_PROGRAM, {}, {0}, {{TENON_ATTRIBUTE_COUNT, {64}}}, k.program()}}});
    const std::array<int64_t, 3> schedule{64, 1, 1};
    auto info = sized<TenonKernelInfo>();
    return api.prepare(device, request.get(), "program", schedule.data(), schedule.size(), kernel,
                       &info);
  }

  const TenonPlugin& api = *symbol<decltype(tenon_plugin)>(TENON_HIP_PLUGIN, "tenon_plugin")(
      TENON_ABI_MAJOR, TENON_ABI_MINOR);
  std::string error;
  TenonInstance* instance = nullptr;
  TenonDevice* device = nullptr;
  TenonQueue* queue = nullptr;

 private:
  std::string kept_ = testing::TempDir() + "tenon-hip-XXXXXX";
  TenonHost host_ = sized<TenonHost>();
};

TEST_F(HipDriver, LeavesTheThreadsDeviceAndCaptureModeAsTheyWere) {
  hipStreamCaptureMode mode = hipStreamCaptureModeThreadLocal;
  ASSERT_EQ(HIP(hipThreadExchangeStreamCaptureMode)(&mode), hipSuccess);
  ASSERT_EQ(HIP(hipSetDevice)(1), hipSuccess);
  expect_a_round_trip();
  int current = 0;
  ASSERT_EQ(HIP(hipGetDevice)(&current), hipSuccess);
  ASSERT_EQ(HIP(hipThreadExchangeStreamCaptureMode)(&mode), hipSuccess);
  EXPECT_EQ(current, 1);
  EXPECT_EQ(mode, hipStreamCaptureModeThreadLocal);
}

TEST_F(HipDriver, WorksBesideTheApplicationsCaptureAndLeavesItWhole) {
  hipStream_t stream = nullptr;
  hipGraph_t graph = nullptr;
  ASSERT_EQ(HIP(hipStreamCreateWithFlags)(&stream, hipStreamNonBlocking), hipSuccess);
  ASSERT_EQ(HIP(hipStreamBeginCapture)(stream, hipStreamCaptureModeGlobal), hipSuccess);
  expect_a_round_trip();
  EXPECT_EQ(HIP(hipStreamEndCapture)(stream, &graph), hipSuccess);
  EXPECT_EQ(HIP(hipGraphDestroy)(graph), hipSuccess);
  EXPECT_EQ(HIP(hipStreamDestroy)(stream), hipSuccess);
}

TEST_F(HipDriver, RunningOutOfMemoryLeavesNoErrorBehind) {
  auto info = sized<TenonDeviceInfo>();
  ASSERT_EQ(api.device_info(instance, 0, &info), TENON_OK);
  TenonBuffer* buffer = nullptr;
  EXPECT_EQ(api.buffer_create(device, info.memory_bytes, &buffer), TENON_OUT_OF_MEMORY);
  EXPECT_NE(error.find("hipErrorOutOfMemory"), std::string::npos) << error;
  EXPECT_EQ(HIP(hipGetLastError)(), hipSuccess);
  expect_a_round_trip();
}

TEST_F(HipDriver, CodeThatDoesNotLoadIsAFailureToCompile) {
  TenonKernel* kernel = nullptr;
  unsetenv("TENON_TEST_HIP_KEEP");
  setenv("TENON_TEST_HIP_OPTIONS", "-E", 1);  // which leaves text in place of a library
  EXPECT_EQ(prepare(0, &kernel), TENON_COMPILE_FAILED);
  unsetenv("TENON_TEST_HIP_OPTIONS");
  EXPECT_NE(error.find("hipErrorInvalidImage"), std::string::npos) << error;
  expect_a_round_trip();
}

TEST_F(HipDriver, KeepsABoundedNumberOfModulesThatNothingHolds) {
  constexpr int kMostIdle = 512;
  std::vector<TenonKernel*> kernels(kMostIdle + 10);
  for (size_t number = 0; number < kernels.size(); ++number) {
    ASSERT_EQ(prepare(number, &kernels[number]), TENON_OK) << error;
  }
  EXPECT_EQ(module_count(), kernels.size());
  std::for_each(kernels.begin() + 1, kernels.end(), api.kernel_release);
  // A new source, then the oldest, which is held, and the newest of those that are not.
  for (const size_t number : {kernels.size(), size_t{0}, kernels.size() - 1}) {
    TenonKernel* kernel = nullptr;
    ASSERT_EQ(prepare(number, &kernel), TENON_OK) << error;
    api.kernel_release(kernel);
    EXPECT_EQ(module_count(), kMostIdle / 2 + 2);
  }
  api.kernel_release(kernels[0]);
}

}  // namespace
}  // namespace tenon::sdk
