// In-order queues, with their transfers and events.
#include <algorithm>
#include <vector>

#include "driver/kernel.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::opencl {
namespace {

/// A write up to this size is copied, so that the host need not wait for the queue.
constexpr size_t kMostCopiedBytes = 64 << 10;
constexpr size_t kMostPending = 1024;
/// NVIDIA's driver faults on a fill that reaches further into its buffer.
constexpr uint64_t kReachOfFills = INT32_MAX;

class DeviceEvent final : public Event {
 public:
  DeviceEvent(Context& context, Owned<cl_event> event, bool timed)
      : context_(context), event_(std::move(event)), timed_(timed) {}

  void wait() override {
    context_.check_health();
    cl_event event = handle();
    context_.check_work(context_.api.clWaitForEvents(1, &event), "waiting for an event");
  }

  double seconds_since(Event& start) override {
    const cl_ulong begun = static_cast<DeviceEvent&>(start).nanoseconds();
    return static_cast<double>(static_cast<int64_t>(nanoseconds() - begun)) * 1e-9;
  }

  cl_event handle() const { return event_.get(); }

 private:
  cl_ulong nanoseconds() {
    require(timed_, "the event is no timestamp");
    wait();
    cl_ulong time = 0;
    Context::check(context_.api.clGetEventProfilingInfo(handle(), CL_PROFILING_COMMAND_END,
                                                        sizeof(time), &time, nullptr),
                   "reading a timestamp");
    return time;
  }

  Context& context_;
  Owned<cl_event> event_;
  bool timed_;
};

class DeviceQueue final : public SplittingQueue {
 public:
  explicit DeviceQueue(Context& context)
      : context_(context), api_(context.api), queue_(context.create_queue()) {}
  ~DeviceQueue() override { api_.clFinish(queue_.get()); }

  void write(const Region& target, std::span<const std::byte> source) override {
    forget_finished();
    cl_command_queue queue = handle();
    const bool waits = source.size() > kMostCopiedBytes || pending_.size() >= kMostPending;
    if (!waits) {
      // The copy has its keeper before the driver has its address, as making that can fail.
      const auto copied = std::make_shared<std::vector<std::byte>>(source.begin(), source.end());
      pending_.push_back({own(nullptr), copied});
      source = *copied;
    }
    cl_event event = nullptr;
    const cl_int code =
        api_.clEnqueueWriteBuffer(queue, DeviceBuffer::of(target), waits ? CL_TRUE : CL_FALSE,
                                  DeviceBuffer::offset_of(target), source.size(), source.data(), 0,
                                  nullptr, waits ? nullptr : &event);
    if (!waits && code == CL_SUCCESS) {
      pending_.back().event = own(event);
    } else if (!waits) {
      pending_.pop_back();
    }
    context_.check_work(code, "writing");
  }

  void read(std::span<std::byte> target, const Region& source) override {
    context_.check_work(api_.clEnqueueReadBuffer(handle(), DeviceBuffer::of(source), CL_TRUE,
                                                 DeviceBuffer::offset_of(source), target.size(),
                                                 target.data(), 0, nullptr, nullptr),
                        "reading");
    forget_finished();
  }

  void copy(const Region& target, const Region& source, uint64_t bytes) override {
    context_.check_work(
        api_.clEnqueueCopyBuffer(handle(), DeviceBuffer::of(source), DeviceBuffer::of(target),
                                 DeviceBuffer::offset_of(source), DeviceBuffer::offset_of(target),
                                 bytes, 0, nullptr, nullptr),
        "copying");
  }

  void fill(const Region& target, uint8_t value, uint64_t bytes) override {
    const bool far = DeviceBuffer::offset_of(target) + bytes > kReachOfFills;
    context_.check_work(
        far ? enqueue_far_fill(target, value, bytes) : enqueue_fill(target, value, bytes, nullptr),
        "filling");
  }

  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override {
    cl_command_queue queue = handle();
    bool begun = false;
    for (const Call& call : static_cast<DeviceBinding&>(*binding).calls_for(symbols)) {
      context_.check_launch(call.enqueue(queue), queue, begun);
      begun = begun || call.grid_size[0] > 0;
    }
  }

  void replay(const std::shared_ptr<Replay>& replay) override {
    forget_finished();
    if (Owned<cl_event> event = static_cast<const DeviceReplay&>(*replay).enqueue(handle())) {
      pending_.push_back({std::move(event), replay});
    }
  }

  std::shared_ptr<Event> record(bool timed) override {
    return std::make_shared<DeviceEvent>(context_, mark(timed), timed);
  }

  void wait(const std::shared_ptr<Event>& event) override {
    cl_event awaited = static_cast<const DeviceEvent&>(*event).handle();
    context_.check_work(api_.clEnqueueBarrierWithWaitList(handle(), 1, &awaited, nullptr),
                        "waiting for an event");
  }

  void finish() override {
    // Unlike clFinish, waiting for an event reports work that failed.
    DeviceEvent(context_, mark(false), false).wait();
    forget_finished();
  }

  /// A command that waits for an event which ends in an error.
  void submit_fault() override {
    // PoCL can crash if the error reaches a command while an earlier one is ending.
    finish();
    cl_int code = CL_SUCCESS;
    const Owned<cl_event> doomed = own(api_.clCreateUserEvent(context_.handle(), &code));
    Context::check(code, "creating an event");
    cl_event awaited = doomed.get();
    cl_event event = nullptr;
    code = api_.clEnqueueMarkerWithWaitList(handle(), 1, &awaited, &event);
    DeviceEvent marker(context_, own(event), false);
    Context::check(api_.clSetUserEventStatus(awaited, CL_OUT_OF_RESOURCES), "failing an event");
    context_.check_work(code, "recording an event");
    marker.wait();
  }

 private:
  /// What a command needs until its event is reached.
  struct Pending {
    Owned<cl_event> event;
    std::shared_ptr<void> kept;
  };

  /// A failed device is given no more work: what its driver would do with that is undefined.
  cl_command_queue handle() const {
    context_.check_health();
    return queue_.get();
  }

  Owned<cl_event> own(cl_event event) const { return {event, api_.clReleaseEvent}; }

  Owned<cl_event> mark(bool timed) {
    // Not every driver times a marker on the device, so a timestamp is a command that does work.
    if (timed && !stamped_.buffer) {
      stamped_.buffer = std::make_shared<DeviceBuffer>(context_, sizeof(cl_uint));
    }
    cl_event event = nullptr;
    const cl_int code = timed ? enqueue_fill(stamped_, 0, sizeof(cl_uint), &event)
                              : api_.clEnqueueMarkerWithWaitList(handle(), 0, nullptr, &event);
    Owned<cl_event> owned = own(event);
    context_.check_work(code, "recording an event");
    // Another queue may wait only for what has been submitted.
    context_.check_work(api_.clFlush(handle()), "submitting work");
    return owned;
  }

  cl_int enqueue_fill(const Region& target, uint8_t value, uint64_t bytes, cl_event* event) {
    // Drivers write one pattern at a time, so the widest that fits is the fastest.
    std::array<uint8_t, 16> pattern{};
    pattern.fill(value);
    const size_t width = size_t{1} << std::countr_zero(target.offset | bytes | pattern.size());
    return api_.clEnqueueFillBuffer(handle(), DeviceBuffer::of(target), pattern.data(), width,
                                    DeviceBuffer::offset_of(target), bytes, 0, nullptr, event);
  }

  cl_int enqueue_far_fill(const Region& target, cl_uchar value, uint64_t bytes) {
    constexpr size_t kBytesOfAnItem = 16;
    constexpr size_t kMostItems = 1 << 20;
    const Owned<cl_kernel> kernel = context_.own_kernel("fill");
    cl_mem memory = DeviceBuffer::of(target);
    const cl_ulong start = DeviceBuffer::offset_of(target);
    const cl_ulong end = start + bytes;
    cl_uint number = 0;
    const auto bind = [&](const void* argument, size_t size) {
      Context::check(api_.clSetKernelArg(kernel.get(), number++, size, argument), "filling");
    };
    bind(&memory, sizeof(cl_mem));
    bind(&start, sizeof start);
    bind(&end, sizeof end);
    bind(&value, sizeof value);
    const size_t items = std::min(std::bit_ceil(bytes / kBytesOfAnItem + 1), kMostItems);
    return api_.clEnqueueNDRangeKernel(handle(), kernel.get(), 1, nullptr, &items, nullptr, 0,
                                       nullptr, nullptr);
  }

  void forget_finished() {
    cl_int status = CL_COMPLETE;
    const auto unfinished = std::ranges::find_if(pending_, [&](const Pending& pending) {
      context_.check_work(
          api_.clGetEventInfo(pending.event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                              sizeof(status), &status, nullptr),
          "asking after a command");
      return status != CL_COMPLETE;
    });
    const bool failed = status < CL_COMPLETE;
    pending_.erase(pending_.begin(), unfinished + (failed ? 1 : 0));
    // Even for a lack of memory: the command was accepted, and later work relies on it.
    if (failed) {
      context_.lose(status, "a command");
    }
  }

  Context& context_;
  const Api& api_;
  Owned<cl_command_queue> queue_;
  std::vector<Pending> pending_;
  Region stamped_;
};

}  // namespace

std::shared_ptr<Queue> make_queue(Context& context) {
  return std::make_shared<DeviceQueue>(context);
}

}  // namespace tenon::opencl
