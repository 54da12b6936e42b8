// Transfers, and the pinned host memory through which they pass.
#pragma once

#include <algorithm>

#include "driver/allocator.hpp"
#include "driver/copiers.hpp"

namespace tenon::cuda {

constexpr size_t kSmallBytes = size_t{64} << 10;
constexpr size_t kSlotBytes = size_t{16} << 20;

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
      copiers_.copy(pinned, source.data() + done, bytes);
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
      copiers_.copy(target.data() + done, pinned, bytes);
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
  Copiers copiers_;
};

}  // namespace tenon::cuda
