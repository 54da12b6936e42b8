// The host code, on a stand-in for the driver that keeps count and runs nothing.
#include <gtest/gtest.h>

#include "driver/allocator.hpp"
#include "driver/kernel.hpp"

namespace tenon::cuda {
namespace {

constexpr int kDeclaredSharedBytes = 1024;
constexpr uint64_t kUnusedBytes = 4096;
constexpr uint64_t kTotalBytes = 1 << 20;  // any host has that much available

struct StandIn {
  CUresult result = CUDA_SUCCESS;  // of opening, allocating, loading and waiting
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool application_captures = false;
  bool capture_spoiled = false;
  bool has_pools = true;
  bool integrated = false;
  bool busy = false;
  int waits = 0;        // for a busy GPU
  int whole_waits = 0;  // for the application's work too
  int allocations = 0;
  bool freed_early = false;  // on a stream that does not wait for the queues
  bool followed = false;
  bool unloaded_while_busy = false;
  int retained = 0;
  int pushed = 0;
  int mode_exchanges = 0;
  int loads = 0;
  int modules = 0;
} stand_in;

CUresult unsafe_call() {
  if (stand_in.application_captures && stand_in.mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    stand_in.capture_spoiled = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return stand_in.result;
}

CUresult counted(int& count, int change, CUresult result = CUDA_SUCCESS) {
  count += result == CUDA_SUCCESS ? change : 0;
  return result;
}

void stand_in_for_memory(Driver& driver) {
  driver.device_attribute = [](int* value, CUdevice_attribute what, CUdevice) {
    *value =
        (what == CU_DEVICE_ATTRIBUTE_INTEGRATED ? stand_in.integrated : stand_in.has_pools) ? 1 : 0;
    return CUDA_SUCCESS;
  };
  driver.create_pool = [](CUmemoryPool* pool, auto) {
    *pool = reinterpret_cast<CUmemoryPool>(&stand_in);
    return CUDA_SUCCESS;
  };
  driver.allocate = [](auto...) { return counted(stand_in.allocations, 1, unsafe_call()); };
  driver.allocate_in_order = [](auto...) {
    return counted(stand_in.allocations, 1, unsafe_call());
  };
  driver.free = [](auto) {
    ++stand_in.whole_waits;
    return counted(stand_in.allocations, -1);
  };
  driver.free_in_order = [](auto...) {
    stand_in.freed_early = stand_in.freed_early || (stand_in.busy && !stand_in.followed);
    return counted(stand_in.allocations, -1);
  };
  driver.free_pinned = [](auto) { return counted(stand_in.whole_waits, 1); };
  driver.free_memory = [](size_t* free, size_t* total) {
    *free = kUnusedBytes;
    *total = kTotalBytes;
    return CUDA_SUCCESS;
  };
}

Driver stand_in_driver() {
  Driver driver;
#define TENON_SUCCEED(member, function, suffix) \
  driver.member = [](auto...) { return CUDA_SUCCESS; };
  TENON_DRIVER_FUNCTIONS(TENON_SUCCEED)
#undef TENON_SUCCEED
  driver.retain_context = [](auto...) { return counted(stand_in.retained, 1, stand_in.result); };
  driver.release_context = [](auto) { return counted(stand_in.retained, -1); };
  driver.push_context = [](auto) { return counted(stand_in.pushed, 1); };
  driver.pop_context = [](auto) { return counted(stand_in.pushed, -1); };
  driver.exchange_capture_mode = [](CUstreamCaptureMode* mode) {
    std::swap(*mode, stand_in.mode);
    return counted(stand_in.mode_exchanges, 1);
  };
  stand_in_for_memory(driver);
  driver.finish_stream = [](auto) {
    if (std::exchange(stand_in.followed, false)) {
      stand_in.waits += std::exchange(stand_in.busy, false) ? 1 : 0;
    }
    return unsafe_call();
  };
  driver.query_stream = [](auto) { return stand_in.busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; };
  driver.stream_wait = [](auto...) {
    stand_in.followed = true;
    return CUDA_SUCCESS;
  };
  driver.finish_event = [](auto) { return unsafe_call(); };
  driver.launch = [](auto...) {
    stand_in.busy = true;
    return CUDA_SUCCESS;
  };
  driver.load_module = [](CUmodule* loaded, const void*) {
    const CUresult result = unsafe_call();
    *loaded = result == CUDA_SUCCESS ? reinterpret_cast<CUmodule>(&stand_in) : nullptr;
    ++stand_in.loads;
    return counted(stand_in.modules, 1, result);
  };
  driver.unload_module = [](auto) {
    stand_in.unloaded_while_busy = stand_in.unloaded_while_busy || stand_in.busy;
    return counted(stand_in.modules, -1);
  };
  driver.module_function = [](CUfunction* function, CUmodule, const char*) {
    *function = reinterpret_cast<CUfunction>(&stand_in);
    return CUDA_SUCCESS;
  };
  driver.function_attribute = [](int* bytes, CUfunction_attribute, CUfunction) {
    *bytes = kDeclaredSharedBytes;
    return CUDA_SUCCESS;
  };
  return driver;
}

/// Its cache has every kernel, so nothing is compiled.
Host host_with_a_full_cache() {
  TenonHost host{};
  host.size = sizeof(host);
  host.cache_load = [](void*, const void*, uint64_t, TenonBytesSink sink, void* user) {
    sink(user, "code", 4);
  };
  return Host(&host);
}

Dispatch numbered(size_t number, int shared_bytes = 0) {
  Dispatch dispatch;
  dispatch.name = "kernel";
  dispatch.body = text(number);
  dispatch.cubes = launch_constant(1);
  dispatch.shared_bytes = shared_bytes;
  return dispatch;
}

class CudaDriver : public testing::Test {
 protected:
  void SetUp() override {
    stand_in = {};
    try {
      compiler_.emplace();
    } catch (const Error& missing) {
      GTEST_SKIP() << missing.what();
    }
    open();
  }

  void TearDown() override {
    context.reset();
    EXPECT_EQ(stand_in.retained, 0);
    EXPECT_EQ(stand_in.pushed, 0);
    EXPECT_EQ(stand_in.modules, 0);
    EXPECT_EQ(stand_in.allocations, 0);
    EXPECT_FALSE(stand_in.freed_early);
    EXPECT_EQ(stand_in.mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT_FALSE(stand_in.unloaded_while_busy);
  }

  void open() { context.emplace(driver_, *compiler_, host_, 0, Target(kHopper, 132)); }

  /// The status of `body` while the driver answers with `result`.
  template <class Body>
  static TenonStatus status_under(CUresult result, Body body) {
    stand_in.result = result;
    const TenonStatus status = guard(body, [](const char*) {});
    stand_in.result = CUDA_SUCCESS;
    return status;
  }

  TenonStatus allocating_under(CUresult result) {
    return status_under(result, [&] { const DeviceBuffer buffer(*context, 1); });
  }

  std::optional<Context> context;

 private:
  Driver driver_ = stand_in_driver();
  Host host_ = host_with_a_full_cache();
  std::optional<Compiler> compiler_;
};

TEST_F(CudaDriver, WorksOnAfterRunningOutOfMemoryOrRefusingCode) {
  EXPECT_EQ(allocating_under(CUDA_ERROR_OUT_OF_MEMORY), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(allocating_under(CUDA_SUCCESS), TENON_OK);
  const auto load = [&] { context->module_for(numbered(0)); };
  EXPECT_EQ(status_under(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, load), TENON_COMPILE_FAILED);
  EXPECT_EQ(status_under(CUDA_SUCCESS, load), TENON_OK);
}

TEST_F(CudaDriver, ALostContextStaysLost) {
  constexpr auto kContainedFault = static_cast<CUresult>(226);
  for (const CUresult result :
       {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_DEINITIALIZED,
        kContainedFault, CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE}) {
    open();
    EXPECT_EQ(allocating_under(result), TENON_DEVICE_FAILED) << result;
    EXPECT_EQ(allocating_under(CUDA_SUCCESS), TENON_DEVICE_FAILED) << result;
  }
}

TEST_F(CudaDriver, AGpuThatItsComputeModeWithholdsIsUnavailable) {
  for (const CUresult result : {CUDA_ERROR_DEVICE_UNAVAILABLE, CUDA_ERROR_UNKNOWN}) {
    EXPECT_EQ(status_under(result, [&] { open(); }), TENON_UNAVAILABLE) << result;
  }
}

TEST_F(CudaDriver, AllocatesLoadsAndWaitsBesideTheApplicationsCapture) {
  stand_in.application_captures = true;
  EXPECT_EQ(allocating_under(CUDA_SUCCESS), TENON_OK);
  context->module_for(numbered(0));
  const std::shared_ptr<Queue> queue = make_queue(*context);
  queue->record(false)->wait();
  queue->finish();
  EXPECT_FALSE(stand_in.capture_spoiled);
}

TEST_F(CudaDriver, ReleasesBuffersAndQueuesWithoutWaiting) {
  for (const bool has_pools : {true, false}) {
    stand_in.has_pools = has_pools;
    open();
    stand_in.whole_waits = 0;
    {
      const std::shared_ptr<Queue> queue = make_queue(*context);
      const DeviceBuffer plain(*context, 1024);
      const DeviceBuffer exported(*context, 1024);
      exported.native();
      stand_in.busy = true;
    }
    EXPECT_EQ(stand_in.waits, 0);
    EXPECT_EQ(stand_in.whole_waits, 0);
    EXPECT_EQ(stand_in.allocations, has_pools ? 1 : 2);
    context->clean_up([&] { context->allocator().reclaim(0); });
    EXPECT_EQ(stand_in.allocations, 0);
    stand_in.waits = 0;
  }
}

TEST_F(CudaDriver, FreesWhatItHoldsBeforeItRunsOutOfMemory) {
  DeviceBuffer(*context, 1024).native();
  ASSERT_EQ(stand_in.allocations, 1);
  EXPECT_EQ(allocating_under(CUDA_ERROR_OUT_OF_MEMORY), TENON_OUT_OF_MEMORY);
  EXPECT_EQ(stand_in.allocations, 0);
}

TEST_F(CudaDriver, ThePageCacheIsFreeOnlyOnUnifiedMemory) {
  EXPECT_EQ(context->allocator().free_bytes(), kUnusedBytes);
  stand_in.integrated = true;
  open();
  EXPECT_EQ(context->allocator().free_bytes(), kTotalBytes);
}

TEST_F(CudaDriver, ALaunchLeavesTheCaptureModeAlone) {
  const DeviceKernel kernel(*context, {{numbered(0)}});
  const std::shared_ptr<Binding> binding = kernel.bind({}, {}, {});
  const std::shared_ptr<Queue> queue = make_queue(*context);
  stand_in.mode_exchanges = 0;
  queue->launch(binding, {});
  EXPECT_TRUE(stand_in.busy);
  EXPECT_EQ(stand_in.mode_exchanges, 0);
}

TEST_F(CudaDriver, CountsTheSharedMemoryThatASourceDeclares) {
  const auto loading = [&](int bytes) {
    return status_under(CUDA_SUCCESS, [&] { LoadedDispatch(*context, numbered(0, bytes)); });
  };
  const int room = context->target.shared_bytes() - kDeclaredSharedBytes;
  EXPECT_EQ(loading(room), TENON_OK);
  EXPECT_EQ(loading(room + 1), TENON_DECLINED);
}

TEST_F(CudaDriver, UnloadsOnlyOldModulesThatNothingHolds) {
  const std::shared_ptr<Queue> queue = make_queue(*context);  // it stands for the launches' stream
  const LoadedDispatch held(*context, numbered(0));
  constexpr size_t kSources = 3 * sdk::kMostIdleModules;
  for (size_t number = 1; number < kSources; ++number) {
    LoadedDispatch(*context, numbered(number)).launch(*context, {}, {}, nullptr, false);
    context->module_for(numbered(1));
    ASSERT_LE(stand_in.modules, sdk::kMostIdleModules + 2);
  }
  EXPECT_EQ(context->module_for(numbered(0)), held.code);
  EXPECT_EQ(stand_in.loads, kSources);
  context->module_for(numbered(2));
  EXPECT_EQ(stand_in.loads, kSources + 1);
}

}  // namespace
}  // namespace tenon::cuda
