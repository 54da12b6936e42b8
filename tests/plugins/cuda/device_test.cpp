// Buffers and queues on a real GPU, beside an application that has a stream of its own.
#include <gtest/gtest.h>

#include <future>

#include "driver/allocator.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::cuda {
namespace {

constexpr uint64_t kSmall = 1 << 20;
constexpr uint64_t kLarge = 512 << 20;  // more than the allocator keeps

/// Keeps a stream busy until it is opened, or for a second.
class Gate {
 public:
  explicit Gate(CUstream stream) {
    const CUhostFn wait = [](void* user) {
      auto& gate = *static_cast<Gate*>(user);
      gate.opened_.get_future().wait_for(std::chrono::seconds(1));
      gate.passed_.set_value();
    };
    const sdk::Library cuda = open_library("libcuda.so.1");
    EXPECT_EQ(cuda.require<decltype(cuLaunchHostFunc)>("cuLaunchHostFunc")(stream, wait, this),
              CUDA_SUCCESS);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    opened_.set_value();
    passing_.wait();
  }

  bool holds() const {
    return passing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

 private:
  std::promise<void> opened_;
  std::promise<void> passed_;
  std::future<void> passing_ = passed_.get_future();
};

class CudaDevice : public testing::Test {
 protected:
  void SetUp() override {
    try {
      driver = Driver::open();
      compiler_.emplace(driver.version / 1000);
    } catch (const Error& missing) {
      GTEST_SKIP() << missing.what();
    }
    CUcontext own = nullptr;
    ASSERT_EQ(driver.retain_context(&own, 0), CUDA_SUCCESS);
    ASSERT_EQ(driver.push_context(own), CUDA_SUCCESS);
    ASSERT_EQ(driver.create_stream(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    ASSERT_EQ(driver.allocate(&memory, kSmall), CUDA_SUCCESS);
    context.emplace(driver, *compiler_, host_, 0, Target(kTuring, 1));
    queue = make_queue(*context);
  }

  Region filled(uint8_t value, uint64_t bytes) {
    Region region{std::make_shared<DeviceBuffer>(*context, bytes), 0};
    queue->fill(region, value, bytes);
    queue->finish();
    return region;
  }

  int first_byte(const Region& region) {
    std::byte value{};
    queue->read({&value, 1}, region);
    return static_cast<int>(value);
  }

  int applications_first_byte() {
    uint8_t value = 0;
    EXPECT_EQ(driver.download(&value, memory, 1, stream), CUDA_SUCCESS);
    EXPECT_EQ(driver.finish_stream(stream), CUDA_SUCCESS);
    return value;
  }

  /// Runs `body` while the application captures a fill, which must then work.
  template <class Body>
  void during_a_capture(Body body) {
    const sdk::Library cuda = open_library("libcuda.so.1");
    ASSERT_EQ(cuda.require<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture_v2")(
                  stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
    ASSERT_EQ(driver.fill(memory, 9, kSmall, stream), CUDA_SUCCESS);
    body();
    CUgraph graph = nullptr;
    CUgraphExec instance = nullptr;
    ASSERT_EQ(cuda.require<decltype(cuStreamEndCapture)>("cuStreamEndCapture")(stream, &graph),
              CUDA_SUCCESS);
    ASSERT_EQ(driver.instantiate_graph(&instance, graph, 0), CUDA_SUCCESS);
    ASSERT_EQ(driver.launch_graph(instance, stream), CUDA_SUCCESS);
    EXPECT_EQ(applications_first_byte(), 9);
  }

 private:
  TenonHost services_ = sdk::sized<TenonHost>();
  Host host_{&services_};
  std::optional<Compiler> compiler_;

 protected:
  Driver driver;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  std::optional<Context> context;
  std::shared_ptr<Queue> queue;
};

TEST_F(CudaDevice, AReleaseDoesNotWaitForTheApplicationsWork) {
  std::vector<Region> regions{filled(1, kSmall), filled(2, kLarge), filled(3, kLarge)};
  regions.back().buffer->native();
  const Gate gate(stream);
  regions.clear();
  queue.reset();
  EXPECT_TRUE(gate.holds());
}

TEST_F(CudaDevice, ReleasedMemoryLastsForTheQueuesWork) {
  Region source = filled(1, kSmall);
  const Region target = filled(0, kSmall);
  const std::shared_ptr<Queue> lent = make_queue(*context, stream);
  {
    const Gate gate(stream);
    lent->copy(target, source, kSmall);
    source = {};
    EXPECT_TRUE(gate.holds());
    source = filled(2, kSmall);
  }
  lent->finish();
  EXPECT_EQ(first_byte(target), 1);
}

TEST_F(CudaDevice, ExportedMemoryLastsForTheApplicationsWork) {
  for (const uint64_t bytes : {kSmall, kLarge}) {
    Region source = filled(1, bytes);
    {
      const Gate gate(stream);
      const auto address = reinterpret_cast<CUdeviceptr>(source.buffer->native());
      ASSERT_EQ(driver.copy(memory, address, kSmall, stream), CUDA_SUCCESS);
      source = {};
      source = filled(2, bytes);
    }
    EXPECT_EQ(applications_first_byte(), 1) << bytes;
  }
}

TEST_F(CudaDevice, ReleasedMemoryCanBeHadAgain) {
  size_t free = 0;
  size_t total = 0;
  ASSERT_EQ(driver.free_memory(&free, &total), CUDA_SUCCESS);
  const uint64_t most = free / 8 * 5;
  for (const bool exported : {true, false, false}) {
    const Region region{std::make_shared<DeviceBuffer>(*context, most), 0};
    if (exported) {
      region.buffer->native();
    }
    queue->fill(region, 1, most);
  }
  const Current current(*context);
  EXPECT_GT(context->allocator().free_bytes(), most);
  CUdeviceptr own = 0;
  ASSERT_EQ(driver.allocate(&own, most), CUDA_SUCCESS);
  driver.free(own);
}

TEST_F(CudaDevice, ReleasingAndClosingLeaveACaptureWhole) {
  during_a_capture([&] {
    EXPECT_EQ(first_byte(filled(1, kSmall)), 1);
    filled(2, kLarge).buffer->native();
    EXPECT_EQ(first_byte(filled(3, kLarge)), 3);
    queue.reset();
    context.reset();
  });
}

TEST_F(CudaDevice, ALentStreamMayBeCapturedBetweenCalls) {
  std::shared_ptr<Queue> lent = make_queue(*context, stream);
  Region region = filled(1, kLarge);
  lent->fill(region, 2, kLarge);
  during_a_capture([&] {
    EXPECT_THROW(lent->fill(region, 3, 1), Error);
    lent->finish();
    EXPECT_EQ(first_byte(region), 2);
    region = {};
    lent.reset();
  });
}

}  // namespace
}  // namespace tenon::cuda
