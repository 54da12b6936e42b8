// The plugin over a stand-in for a driver, which counts its objects and fails calls on demand.
#include <gtest/gtest.h>

#include <deque>

#include "driver/kernel.hpp"

namespace tenon::opencl {
namespace {

/// OpenCL's functions carry no context, so the stand-in's state is global.
struct StandIn {
  /// What the next calls of a function return. After these it succeeds.
  std::map<std::string, std::deque<cl_int>> codes;
  std::map<std::string, int> calls;
  std::function<void()> on_create_buffer;
  cl_int command_status = CL_COMPLETE;
  std::array<size_t, 2> grid{};
  size_t objects = 0;
  uint8_t read_byte = 0;
  size_t written_offset = 0;

  cl_int call(const std::string& function) {
    ++calls[function];
    std::deque<cl_int>& planned = codes[function];
    if (planned.empty()) {
      return CL_SUCCESS;
    }
    const cl_int code = planned.front();
    planned.pop_front();
    return code;
  }

  template <class Handle>
  Handle create() {
    ++objects;
    return reinterpret_cast<Handle>(this);
  }
  cl_int enqueue(const std::string& function, cl_event* event) {
    const cl_int code = call(function);
    if (code == CL_SUCCESS && event != nullptr) {
      *event = create<cl_event>();
    }
    return code;
  }
} stand_in;

template <class Handle, class... Arguments>
void creates(Handle (*&function)(Arguments...)) {
  function = [](Arguments...) { return stand_in.create<Handle>(); };
}

template <class Handle>
void releases(cl_int (*&function)(Handle)) {
  function = [](Handle) {
    --stand_in.objects;
    return CL_SUCCESS;
  };
}

Api stand_in_api() {
  Api api;
  creates(api.clCreateContext);
  creates(api.clCreateCommandQueue);
  creates(api.clCreateKernel);
  creates(api.clCreateProgramWithSource);
  releases(api.clReleaseContext);
  releases(api.clReleaseCommandQueue);
  releases(api.clReleaseKernel);
  releases(api.clReleaseProgram);
  releases(api.clReleaseMemObject);
  releases(api.clReleaseEvent);
  api.clCreateBuffer = [](auto...) {
    if (const auto meanwhile = std::exchange(stand_in.on_create_buffer, nullptr)) {
      meanwhile();
    }
    return stand_in.create<cl_mem>();
  };
  api.clBuildProgram = [](auto...) { return stand_in.call("build"); };
  api.clWaitForEvents = [](auto...) { return stand_in.call("wait"); };
  api.clFlush = api.clFinish = [](auto) { return CL_SUCCESS; };
  api.clSetKernelArg = [](auto...) { return CL_SUCCESS; };
  api.clGetProgramInfo = [](auto...) { return CL_INVALID_VALUE; };
  api.clGetProgramBuildInfo = [](auto...) { return CL_INVALID_VALUE; };
  api.clGetKernelWorkGroupInfo = [](auto, auto, auto, auto, void* result, auto) {
    *static_cast<size_t*>(result) = 1024;
    return CL_SUCCESS;
  };
  api.clGetEventInfo = [](auto, auto, auto, void* result, auto) {
    *static_cast<cl_int*>(result) = stand_in.command_status;
    return CL_SUCCESS;
  };
  api.clEnqueueWriteBuffer = [](auto, auto, auto, size_t offset, auto, auto, auto, auto,
                                cl_event* event) {
    stand_in.written_offset = offset;
    return stand_in.enqueue("write", event);
  };
  api.clEnqueueReadBuffer = [](auto, auto, auto, auto, auto, void* target, auto, auto, auto) {
    *static_cast<uint8_t*>(target) = stand_in.read_byte;
    return CL_SUCCESS;
  };
  api.clEnqueueMarkerWithWaitList = [](auto, auto, auto, cl_event* event) {
    return stand_in.enqueue("marker", event);
  };
  api.clEnqueueNDRangeKernel = [](auto, auto, cl_uint axes, auto, const size_t* grid, auto, auto,
                                  auto, auto) {
    stand_in.grid = {grid[0], axes > 1 ? grid[1] : 1};
    return stand_in.call("kernel");
  };
  return api;
}

template <class Body>
TenonStatus status_of(Body&& body) {
  return guard(body, [](const char*) {});
}

class OpenClDriver : public testing::Test {
 protected:
  static constexpr int64_t kUnits = 256;

  void SetUp() override {
    stand_in = {};
    hardware_.limits.memory_bytes = hardware_.limits.max_allocation_bytes = 1000;
    hardware_.limits.shared_memory_bytes = 32 << 10;
    context_.emplace(api_, host_, hardware_);
    queue_ = make_queue(*context_);
  }

  void TearDown() override {
    queue_.reset();
    EXPECT_EQ(context_->allocated_bytes, 0U);
    context_.reset();
    EXPECT_EQ(stand_in.objects, 0U);
  }

  Region allocate(uint64_t bytes) { return {std::make_shared<DeviceBuffer>(*context_, bytes)}; }
  Program build(const std::string& source) { return context_->program("name", source, {}); }
  std::shared_ptr<Binding> bind(size_t dispatches, const char* name = "elements",
                                int64_t cubes = 1) {
    Dispatch dispatch;
    dispatch.name = name;
    dispatch.units = kUnits;
    dispatch.cubes = launch_constant(cubes);
    const Work work{std::vector(dispatches, dispatch)};
    return std::make_shared<DeviceKernel>(*context_, work, Tier{})->bind({}, {}, {});
  }
  TenonStatus launch(const std::shared_ptr<Binding>& binding) {
    return status_of([&] { queue_->launch(binding, {}); });
  }
  TenonStatus write(const Region& target) {
    return status_of([&] { queue_->write(target, std::array<std::byte, 4>{}); });
  }
  TenonStatus finish() {
    return status_of([&] { queue_->finish(); });
  }

  const TenonHost services_{
      sizeof(TenonHost), 0,       nullptr, [](void*, TenonLogLevel, const char*) {},
      nullptr,           nullptr, nullptr, nullptr};
  const Host host_{&services_};
  const Api api_ = stand_in_api();
  Hardware hardware_;
  std::optional<Context> context_;
  std::shared_ptr<Queue> queue_;
};

TEST_F(OpenClDriver, ARefusedCallLeavesTheDeviceWorking) {
  const Region buffer = allocate(4);
  stand_in.codes["write"] = {CL_OUT_OF_HOST_MEMORY, CL_MEM_OBJECT_ALLOCATION_FAILURE};
  EXPECT_EQ(write(buffer), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(status_of([&] { allocate(4); }), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(write(buffer), TENON_OK);
  EXPECT_EQ(finish(), TENON_OK);
}

TEST_F(OpenClDriver, AnAcceptedCommandThatRunsOutOfMemoryFailsTheDevice) {
  const Region buffer = allocate(4);
  ASSERT_EQ(write(buffer), TENON_OK);
  stand_in.command_status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  EXPECT_EQ(write(buffer), TENON_DEVICE_FAILED);
  EXPECT_EQ(finish(), TENON_DEVICE_FAILED);
}

TEST_F(OpenClDriver, AKernelWithoutResourcesFailsTheDeviceOnlyIfItsQueueHasFailed) {
  const auto binding = bind(1);
  stand_in.codes["kernel"] = {CL_OUT_OF_RESOURCES, CL_SUCCESS, CL_OUT_OF_RESOURCES};
  EXPECT_EQ(launch(binding), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(launch(binding), TENON_OK);
  stand_in.codes["wait"] = {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST};
  EXPECT_EQ(launch(binding), TENON_DEVICE_FAILED);
  EXPECT_EQ(finish(), TENON_DEVICE_FAILED);
}

TEST_F(OpenClDriver, WorkThatIsRefusedHalfwayDoesNotSayThatNothingHasChanged) {
  const auto binding = bind(2);
  const auto replay = std::make_shared<DeviceReplay>(*context_, std::vector<Launch>{{binding, {}}});
  stand_in.codes["kernel"] = {CL_SUCCESS, CL_OUT_OF_HOST_MEMORY, CL_SUCCESS, CL_OUT_OF_HOST_MEMORY};
  EXPECT_EQ(launch(binding), TENON_INTERNAL);
  EXPECT_EQ(status_of([&] { queue_->replay(replay); }), TENON_INTERNAL);
  EXPECT_EQ(finish(), TENON_OK);
}

TEST_F(OpenClDriver, AFailedDeviceSaysSoAndIsGivenNothingMore) {
  const Region buffer = allocate(4);
  const auto binding = bind(1);
  stand_in.codes["wait"] = {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST};
  ASSERT_EQ(finish(), TENON_DEVICE_FAILED);
  stand_in.calls.clear();
  EXPECT_EQ(write(buffer), TENON_DEVICE_FAILED);
  EXPECT_EQ(launch(binding), TENON_DEVICE_FAILED);
  EXPECT_EQ(finish(), TENON_DEVICE_FAILED);
  EXPECT_EQ(status_of([&] { allocate(1000); }), TENON_DEVICE_FAILED);
  EXPECT_EQ(status_of([&] { make_queue(*context_); }), TENON_DEVICE_FAILED);
  EXPECT_EQ(status_of([&] { build("new"); }), TENON_DEVICE_FAILED);
  EXPECT_TRUE(stand_in.calls.empty());
}

TEST_F(OpenClDriver, OverlappingAllocationsDoNotTakeTheSameRoom) {
  TenonStatus second = TENON_OK;
  stand_in.on_create_buffer = [&] { second = status_of([&] { allocate(600); }); };
  allocate(600);
  EXPECT_EQ(second, TENON_OUT_OF_MEMORY);
}

TEST_F(OpenClDriver, ABufferStartsAtAnAlignedAddressWhereTheDriversOwnDoesNot) {
  stand_in.read_byte = 0x80;
  allocate(4);
  EXPECT_EQ(stand_in.calls["kernel"], 0) << "a driver that promises enough is not asked";
  hardware_.buffer_padding = kBufferAlignment;
  ASSERT_EQ(write({allocate(8).buffer, 4}), TENON_OK);
  EXPECT_EQ(stand_in.written_offset, 0x80U + 4);
}

TEST_F(OpenClDriver, ABuildWithoutMemoryIsNoFaultOfTheSource) {
  stand_in.codes["build"] = {CL_OUT_OF_HOST_MEMORY, CL_BUILD_PROGRAM_FAILURE};
  EXPECT_EQ(status_of([&] { build("one"); }), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(status_of([&] { build("two"); }), TENON_COMPILE_FAILED);
  EXPECT_EQ(status_of([&] { build("one"); }), TENON_OK);
}

TEST_F(OpenClDriver, OnlyProgramsInUseAndTheLatestOthersStayBuilt) {
  const Program held = build("held");
  const size_t before = stand_in.objects;
  constexpr int kSources = 2 * sdk::kMostIdleModules;
  for (int i = 0; i < kSources; ++i) {
    build(text(i));
    build("frequent");
  }
  EXPECT_LE(stand_in.objects, before + sdk::kMostIdleModules + 1);
  build("held");
  EXPECT_EQ(stand_in.calls["build"], kSources + 2);
}

TEST_F(OpenClDriver, AGridStaysWithinTheDevicesGlobalSize) {
  hardware_.most_global_size = UINT32_MAX;
  constexpr int64_t kCubes = (int64_t{1} << 32) / kUnits;
  EXPECT_EQ(launch(bind(1, "elements", kCubes - 1)), TENON_OK);
  EXPECT_EQ(launch(bind(1, "elements", kCubes)), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(launch(bind(1, "program", kCubes)), TENON_OK);
  EXPECT_EQ(stand_in.grid, (std::array<size_t, 2>{size_t{1} << 31, 2}));
}

}  // namespace
}  // namespace tenon::opencl
