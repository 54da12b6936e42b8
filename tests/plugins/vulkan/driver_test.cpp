// The driver layer over a real device, with chosen Vulkan calls made to fail.
#include <gtest/gtest.h>

#include <thread>

#include "driver/kernel.hpp"
#include "driver/queue.hpp"

namespace tenon::vulkan {
namespace {

constexpr VkResult kFull = VK_ERROR_OUT_OF_DEVICE_MEMORY;

/// Stands in for a member of DeviceApi, and counts its calls.
template <auto Member, class Function = std::remove_cvref_t<decltype(DeviceApi().*Member)>>
struct Spy;

template <auto Member, class Result, class... Arguments>
struct Spy<Member, Result (*)(Arguments...)> {
  static inline Result (*real)(Arguments...) = nullptr;
  static inline int calls = 0;
  static inline int failing_call = 0;
  static inline VkResult failure = VK_SUCCESS;

  /// The call of that number, from 1, returns `result` and does nothing.
  static void install(Gpu& gpu, VkResult result = VK_SUCCESS, int number = 1) {
    if (gpu.context.vk.*Member != call) {
      real = std::exchange(gpu.context.vk.*Member, call);
    }
    calls = 0;
    failure = result;
    failing_call = result == VK_SUCCESS ? 0 : number;
  }

  static Result call(Arguments... arguments) {
    return ++calls == failing_call ? static_cast<Result>(failure) : real(arguments...);
  }
};

using Submit = Spy<&DeviceApi::vkQueueSubmit>;

template <class Body>
testing::AssertionResult fails(TenonStatus expected, std::string_view words, Body body) {
  std::string message;
  const TenonStatus status = guard(body, [&](const char* cause) { message = cause; });
  if (status == expected && message.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status << ": " << message;
}

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    std::string reason;
    if (guard([&] { open(); }, [&](const char* cause) { reason = cause; }) != TENON_OK) {
      GTEST_SKIP() << reason;
    }
  }

  void open() {
    compiler.emplace();
    api = &Api::shared();
    const auto devices =
        listed<VkPhysicalDevice>("devices", [&](uint32_t* count, VkPhysicalDevice* list) {
          return api->vkEnumeratePhysicalDevices(api->instance, count, list);
        });
    require(!devices.empty(), "there is no Vulkan device");
    hardware.emplace(*api, devices[0], Settings{host}, [](std::string_view) { return false; });
    gpu.emplace(*api, *hardware, *compiler, host);
    queue.emplace(*gpu);
    counter = {gpu->allocate(Purpose::Tensors, sizeof(int32_t))};
    queue->fill(counter, 0, sizeof(int32_t));
    queue->finish();
  }

  /// Each cube adds `step` to the operand.
  gpu::Dispatch adding(int64_t step, int64_t cubes = 1) const {
    gpu::Dispatch dispatch;
    dispatch.name = "adding";
    dispatch.constants = {{"UNITS", 1}, {"STEP", step}};
    dispatch.head = hardware->target.kernel_file("memory");
    dispatch.body = "void main() { atomicAdd(At_bits32(a.sum).value, uint(STEP)); }\n";
    dispatch.addresses = {{"sum", {gpu::Part::Data, 0}, true, true}};
    dispatch.cubes = gpu::launch_constant(cubes);
    return dispatch;
  }

  std::shared_ptr<Binding> bound(gpu::Dispatch dispatch, int64_t persistent_bytes = 0) {
    Request request;
    request.values = {Value::dense(TENON_TYPE_I32, {1})};
    const auto kernel = std::make_shared<PipelineKernel>(
        *gpu, request, Work{{std::move(dispatch)}, 0, persistent_bytes});
    return kernel->bind(std::array{Tensor{counter, {}, {}}}, {}, {});
  }

  int32_t count() {
    int32_t value = 0;
    queue->read(std::as_writable_bytes(std::span(&value, 1)), counter);
    return value;
  }

  void submit_each_cube_alone() {
    hardware->submission.work = 0;
    hardware->submission.compute_units = 1;
  }

  static TenonHost no_services() {
    TenonHost none{};
    none.size = sizeof(none);
    return none;
  }

  const TenonHost services = no_services();
  const Host host{&services};
  std::optional<Compiler> compiler;
  const Api* api = nullptr;
  std::optional<Hardware> hardware;
  std::optional<Gpu> gpu;
  std::optional<BatchQueue> queue;
  Region counter;
};

TEST_F(Driver, ASubmissionThatLacksMemoryIsMadeByTheNextCall) {
  const auto binding = bound(adding(1));
  queue->launch(binding, {});
  Submit::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "submitting", [&] { queue->finish(); }));
  queue->launch(binding, {});
  EXPECT_EQ(count(), 2);
}

TEST_F(Driver, ALostDeviceStaysLost) {
  queue->launch(bound(adding(1)), {});
  Submit::install(*gpu, VK_ERROR_DEVICE_LOST);
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "is lost", [&] { queue->finish(); }));
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "is lost", [&] { BatchQueue(*gpu).finish(); }));
}

TEST_F(Driver, WorkThatTheDriverCannotRecordFailsTheDevice) {
  queue->launch(bound(adding(1)), {});
  Spy<&DeviceApi::vkEndCommandBuffer>::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "out of memory", [&] { queue->finish(); }));
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "out of memory", [&] { count(); }));
}

TEST_F(Driver, WorkThatAReleasedQueueCannotSubmitFailsTheDevice) {
  {
    BatchQueue released(*gpu);
    released.launch(bound(adding(1)), {});
    Submit::install(*gpu, kFull);
  }
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "released queue", [&] { count(); }));
}

TEST_F(Driver, ALaunchThatFailsMidwayKeepsItsBinding) {
  submit_each_cube_alone();
  auto binding = bound(adding(1, 2));
  const std::weak_ptr<Binding> watched = binding;
  Submit::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "submitting", [&] { queue->launch(binding, {}); }));
  binding.reset();
  EXPECT_FALSE(watched.expired());
  EXPECT_EQ(count(), 1);
  EXPECT_TRUE(watched.expired());
}

TEST_F(Driver, HalfALaunchWithPersistentMemoryFailsTheDevice) {
  submit_each_cube_alone();
  const auto binding = bound(adding(1, 2), 256);
  Submit::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "only a part", [&] { queue->launch(binding, {}); }));
}

TEST_F(Driver, AReplayWithPersistentMemoryMayFailOnlyBeforeItStarts) {
  submit_each_cube_alone();
  const auto replay =
      std::make_shared<Recording>(*gpu, std::vector<Launch>{{bound(adding(1, 2), 256), {}}});
  Submit::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "submitting", [&] { queue->replay(replay); }));
  queue->replay(replay);
  EXPECT_EQ(count(), 2);
  Submit::install(*gpu, kFull, 2);
  EXPECT_TRUE(fails(TENON_DEVICE_FAILED, "only a part", [&] { queue->replay(replay); }));
}

TEST_F(Driver, WhatAFailedCallLeavesInItsOutputIsNotDestroyed) {
  static int destroyed = 0;
  gpu->context.vk.vkCreateQueryPool = [](VkDevice device, const VkQueryPoolCreateInfo*,
                                         const VkAllocationCallbacks*, VkQueryPool* pool) {
    *pool = reinterpret_cast<VkQueryPool>(device);
    return kFull;
  };
  gpu->context.vk.vkDestroyQueryPool = [](VkDevice, VkQueryPool, const VkAllocationCallbacks*) {
    ++destroyed;
  };
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "timestamp", [&] { queue->record(true); }));
  EXPECT_EQ(destroyed, 0);
}

TEST_F(Driver, APipelineThatLacksMemoryIsNotACompileError) {
  using Create = Spy<&DeviceApi::vkCreateComputePipelines>;
  Create::install(*gpu, kFull);
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "adding", [&] { bound(adding(3)); }));
  Create::install(*gpu, VK_ERROR_UNKNOWN);
  EXPECT_TRUE(fails(TENON_COMPILE_FAILED, "adding", [&] { bound(adding(3)); }));
  queue->launch(bound(adding(3)), {});
  EXPECT_EQ(count(), 3);
}

TEST_F(Driver, SourceThatNeedsAFeatureThatIsOffNamesIt) {
  gpu::Dispatch doubles = adding(1);
  doubles.body = "void main() { At_bits32(a.sum).value = uint(double(a.sum) / 3.0lf); }\n";
  EXPECT_TRUE(fails(TENON_COMPILE_FAILED, "shaderFloat64", [&] { bound(doubles); }));
}

TEST_F(Driver, AllocationsStopAtTheDevicesCount) {
  constexpr uint64_t kOwnBlock = 64 << 20;
  hardware->properties.limits.maxMemoryAllocationCount = 2;
  auto second = gpu->allocate(Purpose::Tensors, kOwnBlock);
  EXPECT_TRUE(fails(TENON_OUT_OF_MEMORY, "no more such objects",
                    [&] { gpu->allocate(Purpose::Tensors, kOwnBlock); }));
  second.reset();
  EXPECT_EQ(gpu->allocate(Purpose::Tensors, kOwnBlock)->size, kOwnBlock);
}

TEST_F(Driver, BuffersAreAlignedWhereTheDriversOwnAreNot) {
  static const auto real = gpu->context.vk.vkGetBufferDeviceAddress;
  gpu->context.vk.vkGetBufferDeviceAddress = [](VkDevice device,
                                                const VkBufferDeviceAddressInfo* which) {
    return real(device, which) / 256 * 256 + 16;
  };
  constexpr uint64_t kOwnBlock = 64 << 20;
  const Region large{gpu->allocate(Purpose::Tensors, kOwnBlock)};
  EXPECT_EQ(address_of(large) % 256, 0U);
  EXPECT_EQ(address_of(counter) % 256, 0U);
  queue->fill(large, 1, kOwnBlock);
  queue->copy(counter, {large.buffer, kOwnBlock - 4}, 4);
  EXPECT_EQ(count(), 0x01010101);
}

TEST_F(Driver, ALongFillOrCopyIsCutIntoSubmissions) {
  constexpr uint64_t kBytes = (20 << 20) + 4;
  submit_each_cube_alone();
  const Region first{gpu->allocate(Purpose::Tensors, kBytes)};
  const Region second{gpu->allocate(Purpose::Tensors, kBytes)};
  Submit::install(*gpu);
  queue->fill(first, 7, kBytes);
  queue->copy(second, first, kBytes);
  queue->finish();
  EXPECT_EQ(Submit::calls, 6);
  std::vector<std::byte> copied(kBytes);
  queue->read(copied, second);
  EXPECT_TRUE(copied == std::vector(kBytes, std::byte{7}));
}

TEST_F(Driver, AReplayJoinsEarlierWorkOnlyIfBothFitInASubmission) {
  const auto binding = bound(adding(1));
  const auto replay = std::make_shared<Recording>(*gpu, std::vector<Launch>{{binding, {}}});
  for (const auto& [room, submissions] : {std::pair(2.5, 1), {1.5, 2}}) {
    hardware->submission.work = room * replay->parts().front().work;
    Submit::install(*gpu);
    queue->launch(binding, {});
    queue->replay(replay);
    EXPECT_EQ(Submit::calls, submissions);
  }
  EXPECT_EQ(count(), 4);
}

TEST_F(Driver, OneSourceAndItsConstantsHaveOnePipeline) {
  const auto get = [&](int step) {
    return gpu->pipelines.get(Shader(adding(step), hardware->target));
  };
  const std::weak_ptr<const Pipeline> first = get(1);
  EXPECT_NE(get(2), first.lock());
  EXPECT_EQ(get(1), first.lock());
}

TEST_F(Driver, ThreadsGetThePipelinesThatOthersAreBuilding) {
  std::atomic<int> made = 0;
  const auto ask = [&](int step) {
    for (int turn = 0; turn < 6; ++turn) {
      const auto pipeline = gpu->pipelines.get(Shader(adding(step + turn % 2), hardware->target));
      made += pipeline->get() != VK_NULL_HANDLE ? 1 : 0;
    }
  };
  {
    const std::array threads{std::jthread(ask, 1), std::jthread(ask, 2), std::jthread(ask, 3)};
  }
  EXPECT_EQ(made, 18);
}

TEST_F(Driver, ABurstOfWorkLeavesABoundedNumberOfCommandBuffers) {
  using Create = Spy<&DeviceApi::vkCreateCommandPool>;
  using Destroy = Spy<&DeviceApi::vkDestroyCommandPool>;
  submit_each_cube_alone();
  const auto binding = bound(adding(1, 400));
  Create::install(*gpu);
  Destroy::install(*gpu);
  // The device seems to stand still while the host runs ahead.
  const auto progress = std::exchange(gpu->context.vk.vkGetSemaphoreCounterValue,
                                      [](VkDevice, VkSemaphore, uint64_t* value) {
                                        *value = 0;
                                        return VK_SUCCESS;
                                      });
  queue->launch(binding, {});
  gpu->context.vk.vkGetSemaphoreCounterValue = progress;
  EXPECT_EQ(count(), 400);
  EXPECT_GE(Create::calls, 399);
  EXPECT_LE(Create::calls - Destroy::calls, 256);
}

TEST(Listing, AFailureIsNotAnEmptyList) {
  EXPECT_TRUE(fails(TENON_UNAVAILABLE, "lists no extensions: the host is out of memory", [] {
    listed<int>("extensions", [](uint32_t* count, const int*) {
      *count = UINT32_MAX;
      return VK_ERROR_OUT_OF_HOST_MEMORY;
    });
  }));
}

}  // namespace
}  // namespace tenon::vulkan
