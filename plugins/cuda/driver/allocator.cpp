#include "driver/allocator.hpp"

#include <fstream>
#include <utility>

namespace tenon::cuda {
namespace {

/// The host's unused memory, and the page cache that Linux gives up on demand.
uint64_t available_host_bytes() {
  std::ifstream figures("/proc/meminfo");
  std::string word;
  while (figures >> word && word != "MemAvailable:") {
  }
  uint64_t kibibytes = 0;
  figures >> kibibytes;
  return kibibytes << 10;
}

}  // namespace

Allocator::Allocator(Context& context, CUdevice device)
    : context_(context),
      driver_(context.driver),
      unified_(driver_.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0),
      allocating_(context),
      pool_(context) {
  const Current current(context);
  if (driver_.attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0) {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    context.check(driver_.create_pool(pool_.place(), &properties), "creating a memory pool");
  }
}

Allocator::~Allocator() {
  context_.clean_up([this] {
    reclaim(0);
    for (const auto& [bytes, memory] : spare_pinned_) {
      driver_.free_pinned(memory);
    }
  });
}

CUdeviceptr Allocator::allocate(uint64_t bytes) {
  reclaim();
  CUdeviceptr address = 0;
  CUresult result = try_allocating(address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    reclaim(0);
    result = try_allocating(address, bytes);
  }
  context_.check(result, text("allocating ", bytes, " bytes on the GPU"));
  return address;
}

CUresult Allocator::try_allocating(CUdeviceptr& address, uint64_t bytes) const {
  if (pool_.get() == nullptr) {
    return driver_.allocate(&address, bytes);
  }
  const CUresult result =
      driver_.allocate_in_order(&address, bytes, pool_.get(), allocating_.get());
  // From the end of this wait, any stream may use the memory.
  return result == CUDA_SUCCESS ? driver_.finish_stream(allocating_.get()) : result;
}

void Allocator::release(CUdeviceptr address, uint64_t bytes, bool exported) noexcept {
  const std::scoped_lock lock(mutex_);
  if (exported || pool_.get() == nullptr) {
    // Without the host's memory to note it, it stays allocated.
    guard([&] { held_.push_back(address); }, [](const char*) {});
    held_bytes_ += bytes;
    return;
  }
  context_.streams().after_work([&](CUstream follower) {
    const bool idle = driver_.query_stream(follower) == CUDA_SUCCESS;
    driver_.free_in_order(address, follower);
    // A pool gives its memory back to the driver when a wait returns.
    if (idle) {
      driver_.finish_stream(follower);
    }
    pending_bytes_ = idle ? 0 : pending_bytes_ + bytes;
  });
}

void Allocator::reclaim(uint64_t most_kept) noexcept {
  std::unique_lock lock(mutex_);
  const bool held = held_bytes_ > most_kept;
  const bool pending = pending_bytes_ > most_kept;
  lock.unlock();
  if (held || most_kept == 0) {
    free_held();
  }
  if (pending || most_kept == 0) {
    context_.streams().finish();
    lock.lock();
    pending_bytes_ = 0;
  }
}

void Allocator::free_held() noexcept {
  const std::scoped_lock one_at_a_time(reclaiming_);
  std::unique_lock lock(mutex_);
  const std::vector<CUdeviceptr> held = std::exchange(held_, {});
  held_bytes_ = 0;
  lock.unlock();
  if (held.empty()) {
    return;
  }
  context_.streams().finish();
  if (pool_.get() != nullptr) {
    wait_for_the_gpu();
  }
  for (const CUdeviceptr address : held) {
    driver_.free(address);
  }
  driver_.finish_stream(allocating_.get());
}

/// To free plain memory or pinned memory is the only wait for the whole GPU that CUDA allows beside
/// a capture. Pinned memory can be had even when the GPU is full.
void Allocator::wait_for_the_gpu() const noexcept {
  void* memory = nullptr;
  if (driver_.allocate_pinned(&memory, 1) == CUDA_SUCCESS) {
    driver_.free_pinned(memory);
  }
}

uint64_t Allocator::free_bytes() {
  std::unique_lock lock(mutex_);
  const bool pending = std::exchange(pending_bytes_, 0) > 0;
  const uint64_t held = held_bytes_;
  lock.unlock();
  if (pending) {
    context_.check(context_.streams().finish(), "waiting for released memory");
  }
  size_t free = 0;
  size_t total = 0;
  context_.check(driver_.free_memory(&free, &total), "asking for the free memory");
  // Where the GPU shares the host's memory, the driver leaves out the page cache, which holds the
  // very model that is being loaded.
  const uint64_t available = std::max<uint64_t>(free, unified_ ? available_host_bytes() : 0);
  return std::min<uint64_t>(available + held, total);
}

void* Allocator::allocate_pinned(size_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto spare = spare_pinned_.extract(bytes)) {
      return spare.mapped();
    }
  }
  void* memory = nullptr;
  context_.check(driver_.allocate_pinned(&memory, bytes), "pinning host memory");
  return memory;
}

void Allocator::release_pinned(void* memory, size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  guard([&] { spare_pinned_.emplace(bytes, memory); },
        [&](const char*) { driver_.free_pinned(memory); });
}

DeviceBuffer::DeviceBuffer(Context& context, uint64_t bytes) : context_(context), owned_(true) {
  const Current current(context);
  size = bytes;
  address_ = context.allocator().allocate(std::max<uint64_t>(bytes, 1));
}

DeviceBuffer::DeviceBuffer(Context& context, void* address)
    : context_(context), address_(reinterpret_cast<CUdeviceptr>(address)), owned_(false) {
  if (address_ % 256 != 0) {
    decline("the address is no multiple of 256");
  }
}

DeviceBuffer::~DeviceBuffer() {
  if (owned_) {
    context_.clean_up([this] { context_.allocator().release(address_, size, exported_); });
  }
}

int64_t address_of(const Region& region) {
  return region.buffer ? static_cast<const DeviceBuffer&>(*region.buffer).address() +
                             static_cast<int64_t>(region.offset)
                       : 0;
}

}  // namespace tenon::cuda
