// Transfers, and the pinned host memory through which they pass.
#pragma once

#include <algorithm>
#include <cstring>
#include <system_error>
#include <thread>

#include "driver/allocator.hpp"

namespace tenon::cuda {

constexpr size_t kSmallBytes = size_t{64} << 10;
constexpr size_t kSlotBytes = size_t{16} << 20;
constexpr size_t kBytesPerThread = size_t{2} << 20;

/// One thread copies, and faults a mapped file in, at a fraction of the bus's speed.
inline void copy_in_parallel(std::byte* target, const std::byte* source, size_t bytes) {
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

/// The transfers of one stream. The caller has made the context current.
class Transfers {
 public:
  Transfers(Context& context, CUstream stream) : context_(context), stream_(stream) {}

  void write(int64_t target, std::span<const std::byte> source) {
    const Driver& driver = context_.driver;
    if (source.size() <= kSmallBytes) {
      // The driver is done with pageable memory when it returns, and sends so little of it along
      // with its commands. The caller's memory may be pinned, which it would read later.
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

  void read(std::span<std::byte> target, int64_t source) {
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

 private:
  class Slot {
   public:
    Slot(Context& context, size_t bytes) : context_(context), free_(context), bytes_(bytes) {
      context.check(context.driver.create_event(free_.place(), CU_EVENT_DISABLE_TIMING),
                    "creating an event");
      memory_ = context.allocator().allocate_pinned(bytes);
    }

    ~Slot() {
      context_.clean_up([this] {
        context_.driver.finish_event(free_.get());
        context_.allocator().release_pinned(memory_, bytes_);
      });
    }

    /// Waits until the stream is done with it.
    std::byte* acquire() {
      context_.check(context_.driver.finish_event(free_.get()), "waiting for a transfer");
      return static_cast<std::byte*>(memory_);
    }

    void release(CUstream stream) {
      context_.check(context_.driver.record_event(free_.get(), stream), "recording a transfer");
    }

   private:
    Context& context_;
    Owned<CUevent, &Driver::destroy_event> free_;
    size_t bytes_;
    void* memory_ = nullptr;
  };

  /// Large transfers take turns between two slots, which are made at first need.
  Slot& next_slot() {
    std::optional<Slot>& slot = slots_.at(turn_++ % slots_.size());
    return slot ? *slot : slot.emplace(context_, kSlotBytes);
  }

  Context& context_;
  CUstream stream_;
  std::vector<std::byte> small_write_;
  std::optional<Slot> small_read_;
  std::array<std::optional<Slot>, 2> slots_;
  size_t turn_ = 0;
};

}  // namespace tenon::cuda
