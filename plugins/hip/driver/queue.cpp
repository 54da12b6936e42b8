// Queues and events, as HIP's streams and events.
#include <algorithm>

#include "driver/kernel.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::hip {
namespace {

class StreamEvent final : public Event {
 public:
  StreamEvent(Context& context, hipStream_t stream, bool timed)
      : context_(context), event_(context.create_event(timed)), timed_(timed) {
    context.call("recording an event", context.api.hipEventRecord, handle(), stream);
  }

  hipEvent_t handle() const { return event_.get(); }

  void wait() override {
    context_.call("waiting for an event", context_.api.hipEventSynchronize, handle());
  }

  double seconds_since(Event& start) override {
    const auto& first = static_cast<const StreamEvent&>(start);
    require(first.timed_ && timed_, "an event that is no timestamp has no time");
    start.wait();
    wait();
    float milliseconds = 0;
    context_.call("reading timestamps", context_.api.hipEventElapsedTime, &milliseconds,
                  first.handle(), handle());
    return milliseconds / 1000.0;
  }

 private:
  Context& context_;
  Owned<hipEvent_t> event_;
  bool timed_;
};

/// Pinned memory that writes pass through. From other memory, HIP either waits for the stream or
/// reads it after the call. The host fills one half while the GPU drains the other.
class Staging {
 public:
  Staging(Context& context, hipStream_t stream)
      : context_(context),
        stream_(stream),
        memory_(context.create("pinning host memory", context.api.hipHostFree,
                               context.api.hipHostMalloc, 2 * kHalfBytes, hipHostMallocDefault)) {}

  void write(std::byte* target, std::span<const std::byte> source) {
    while (!source.empty()) {
      if (used_ + std::min(source.size(), kHalfBytes) > kHalfBytes) {
        change_halves();
      }
      const size_t count = std::min(source.size(), kHalfBytes);
      std::byte* const pinned = static_cast<std::byte*>(memory_.get()) + half_ * kHalfBytes + used_;
      std::ranges::copy(source.first(count), pinned);
      used_ += round_up(static_cast<int64_t>(count), kAlignment);
      context_.call("writing", context_.api.hipMemcpyAsync, target, pinned, count,
                    hipMemcpyHostToDevice, stream_);
      target += count;
      source = source.subspan(count);
    }
  }

 private:
  static constexpr size_t kHalfBytes = size_t{2} << 20;
  static constexpr int64_t kAlignment = 256;

  void change_halves() {
    auto filled = std::make_unique<StreamEvent>(context_, stream_, false);
    if (other_drained_) {
      other_drained_->wait();
    }
    other_drained_ = std::move(filled);
    half_ = 1 - half_;
    used_ = 0;
  }

  Context& context_;
  hipStream_t stream_;
  Owned<void*> memory_;
  std::unique_ptr<StreamEvent> other_drained_;
  size_t half_ = 0;
  size_t used_ = 0;
};

class StreamQueue final : public SplittingQueue {
 public:
  explicit StreamQueue(Context& context)
      : context_(context), api_(context.api), stream_(context.create_stream()) {}

  void write(const Region& target, std::span<const std::byte> source) override {
    if (!staging_) {
      staging_.emplace(context_, stream_.get());
    }
    staging_->write(DeviceBuffer::address(target), source);
  }

  void read(std::span<std::byte> target, const Region& source) override {
    context_.call("reading", api_.hipMemcpyAsync, target.data(), DeviceBuffer::address(source),
                  target.size(), hipMemcpyDeviceToHost, stream_.get());
    finish();
  }

  void copy(const Region& target, const Region& source, uint64_t bytes) override {
    context_.call("copying", api_.hipMemcpyAsync, DeviceBuffer::address(target),
                  DeviceBuffer::address(source), bytes, hipMemcpyDeviceToDevice, stream_.get());
  }

  void fill(const Region& target, uint8_t value, uint64_t bytes) override {
    context_.call("filling", api_.hipMemsetAsync, DeviceBuffer::address(target), value, bytes,
                  stream_.get());
  }

  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override {
    static_cast<const DeviceBinding&>(*binding).launch(context_, stream_.get(), symbols);
  }

  void replay(const std::shared_ptr<Replay>& graph) override {
    static_cast<const Graph&>(*graph).launch(context_, stream_.get());
  }

  std::shared_ptr<Event> record(bool timed) override {
    return std::make_shared<StreamEvent>(context_, stream_.get(), timed);
  }

  void wait(const std::shared_ptr<Event>& event) override {
    context_.call("making a stream wait", api_.hipStreamWaitEvent, stream_.get(),
                  static_cast<const StreamEvent&>(*event).handle(), 0);
  }

  void finish() override {
    context_.call("waiting for a stream", api_.hipStreamSynchronize, stream_.get());
  }

 private:
  Context& context_;
  const Api& api_;
  Owned<hipStream_t> stream_;
  std::optional<Staging> staging_;
};

}  // namespace

std::shared_ptr<Queue> make_queue(Context& context) {
  return std::make_shared<StreamQueue>(context);
}

}  // namespace tenon::hip
