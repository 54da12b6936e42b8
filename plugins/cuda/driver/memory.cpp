#include "driver/memory.hpp"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <thread>

namespace tenon::cuda {
namespace {

constexpr size_t kSmallBytes = size_t{64} << 10;
constexpr size_t kSlotBytes = size_t{16} << 20;
constexpr size_t kBytesPerThread = size_t{2} << 20;

/// One thread copies, and faults a mapped file in, at a fraction of the bus's speed.
void copy_in_parallel(std::byte* target, const std::byte* source, size_t bytes) {
  static const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  const size_t parts = std::clamp<size_t>(bytes / kBytesPerThread, 1, cores);
  const auto copy_part = [=](size_t part) {
    const size_t first = bytes * part / parts;
    std::memcpy(target + first, source + first, bytes * (part + 1) / parts - first);
  };
  std::vector<std::jthread> others;
  for (size_t part = 1; part < parts; ++part) {
    try {
      others.emplace_back(copy_part, part);
    } catch (const std::system_error&) {  // the process may have no more threads
      copy_part(part);
    }
  }
  copy_part(0);
}

}  // namespace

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

void* DeviceBuffer::native() const {
  exported_ = true;
  return reinterpret_cast<void*>(address_);
}

int64_t address_of(const Region& region) {
  return region.buffer ? static_cast<const DeviceBuffer&>(*region.buffer).address() +
                             static_cast<int64_t>(region.offset)
                       : 0;
}

Transfers::Slot::Slot(Context& context, size_t bytes)
    : context_(context), free_(context), bytes_(bytes) {
  context.check(context.driver.create_event(free_.place(), CU_EVENT_DISABLE_TIMING),
                "creating an event");
  memory_ = context.allocator().allocate_pinned(bytes);
}

Transfers::Slot::~Slot() {
  context_.clean_up([this] {
    context_.driver.finish_event(free_.get());
    context_.allocator().release_pinned(memory_, bytes_);
  });
}

std::byte* Transfers::Slot::acquire() {
  context_.check(context_.driver.finish_event(free_.get()), "waiting for a transfer");
  return static_cast<std::byte*>(memory_);
}

void Transfers::Slot::release(CUstream stream) {
  context_.check(context_.driver.record_event(free_.get(), stream), "recording a transfer");
}

Transfers::Slot& Transfers::next_slot() {
  std::optional<Slot>& slot = slots_.at(turn_++ % slots_.size());
  return slot ? *slot : slot.emplace(context_, kSlotBytes);
}

void Transfers::write(int64_t target, std::span<const std::byte> source) {
  const Driver& driver = context_.driver;
  if (source.size() <= kSmallBytes) {
    // The driver is done with pageable memory when it returns, and sends so little of it along with
    // its commands. The caller's memory may be pinned, which it would read later.
    small_write_.assign(source.begin(), source.end());
    context_.check(driver.upload(target, small_write_.data(), source.size(), stream_), "writing");
    return;
  }
  for (size_t done = 0; done < source.size(); done += kSlotBytes) {
    const size_t bytes = std::min(kSlotBytes, source.size() - done);
    Slot& slot = next_slot();
    std::byte* pinned = slot.acquire();
    copy_in_parallel(pinned, source.data() + done, bytes);
    context_.check(driver.upload(target + done, pinned, bytes, stream_), "writing");
    slot.release(stream_);
  }
}

void Transfers::read(std::span<std::byte> target, int64_t source) {
  const Driver& driver = context_.driver;
  for (size_t done = 0; done < target.size(); done += kSlotBytes) {
    const size_t bytes = std::min(kSlotBytes, target.size() - done);
    Slot& slot = bytes > kSmallBytes ? next_slot()
                 : small_read_       ? *small_read_
                                     : small_read_.emplace(context_, kSmallBytes);
    std::byte* pinned = slot.acquire();
    context_.check(driver.download(pinned, source + done, bytes, stream_), "reading");
    context_.check(driver.finish_stream(stream_), "reading");
    copy_in_parallel(target.data() + done, pinned, bytes);
  }
}

}  // namespace tenon::cuda
