// Queues and events, as CUDA's streams and events.
#include <algorithm>

#include "driver/kernel.hpp"
#include "driver/transfers.hpp"
#include "plan/packing.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kPackingSliceBytes = int64_t{16} << 20;

class StreamEvent : public Event {
 public:
  StreamEvent(Context& context, CUstream stream, bool timed)
      : context_(context), event_(context), timed_(timed) {
    const unsigned flags = timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    context.check(context.driver.create_event(event_.place(), flags), "creating an event");
    context.check(context.driver.record_event(event_.get(), stream), "recording an event");
  }

  CUevent get() const { return event_.get(); }

  void wait() override {
    const Current current(context_);
    context_.check(context_.driver.finish_event(get()), "waiting for an event");
  }

  double seconds_since(Event& start) override {
    auto& earlier = static_cast<StreamEvent&>(start);
    require(timed_ && earlier.timed_, "only events of the timestamp extension note their time");
    earlier.wait();
    wait();
    const Current current(context_);
    float milliseconds = 0;
    context_.check(context_.driver.elapsed_time(&milliseconds, earlier.get(), get()), "timing");
    return milliseconds * 1e-3;
  }

 private:
  Context& context_;
  Owned<CUevent, &Driver::destroy_event> event_;
  bool timed_;
};

class StreamQueue : public Queue {
 public:
  StreamQueue(Context& context, std::optional<CUstream> given)
      : context_(context),
        driver_(context.driver),
        stream_(context, given),
        transfers_(context, stream_.get()) {}

  void* native() const override { return stream_.share(); }

  void write(const Region& target, std::span<const std::byte> source) override {
    const Submission submission(stream_);
    transfers_.write(address_of(target), source);
  }

  void read(std::span<std::byte> target, const Region& source) override {
    const Submission submission(stream_);
    transfers_.read(target, address_of(source));
  }

  void copy(const Region& target, const Region& source, uint64_t bytes) override {
    const Submission submission(stream_);
    context_.check(driver_.copy(address_of(target), address_of(source), bytes, stream_.get()),
                   "copying");
  }

  void fill(const Region& target, uint8_t value, uint64_t bytes) override {
    const Submission submission(stream_);
    context_.check(driver_.fill(address_of(target), value, bytes, stream_.get()), "filling");
  }

  /// The first kernel waits for all earlier work, which may still be writing its constants.
  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override {
    const Submission submission(stream_, Current::kOnlyLaunches);
    bool overlaps = false;
    for (const auto& [loaded, addresses] : static_cast<const DeviceBinding&>(*binding).calls) {
      overlaps |= loaded.launch(context_, addresses, symbols, stream_.get(), overlaps);
    }
  }

  std::shared_ptr<Event> record(bool timed) override {
    const Submission submission(stream_);
    return std::make_shared<StreamEvent>(context_, stream_.get(), timed);
  }

  void wait(const std::shared_ptr<Event>& event) override {
    const Submission submission(stream_);
    context_.check(driver_.stream_wait(stream_.get(), static_cast<StreamEvent&>(*event).get(), 0),
                   "ordering two queues");
  }

  void finish() override { stream_.finish(); }

  void replay(const std::shared_ptr<Replay>& recorded) override {
    const Submission submission(stream_, Current::kOnlyLaunches);
    static_cast<const Graph&>(*recorded).launch(stream_.get());
  }

  void submit_fault() override {
    Plan plan({}, context_.target);
    const LoadedDispatch fault(context_, Source(plan, "fault", 1).finish(launch_constant(1)));
    const Submission submission(stream_);
    fault.launch(context_, {}, {}, stream_.get(), false);
  }

  /// Slice by slice, the plain rows go to the device, where a kernel rearranges them.
  void pack(const Value& value, QuantizedParts<const std::byte> source,
            const Region& target) override {
    if (value.layout == kSplitLayout) {
      write_split_blocks(*this, value, source.data, target);
      return;
    }
    const LoadedDispatch kernel(context_, pack_dispatch(value, context_.target));
    target.require_room(packed_bytes(value));
    const PlainRowBytes row = plain_row_bytes(value);
    const int64_t rows = packed_rows(value);
    const int64_t slice_rows =
        std::max<int64_t>(kPackingSliceBytes / (row.data + row.scales) / kStripRows, 1) *
        kStripRows;
    const Tensor plain = plain_slice(row, std::min(slice_rows, rows));
    const Addresses addresses = kernel.find(std::array{plain, Tensor{target, {}, {}}});
    const Submission submission(stream_);
    const auto upload = [&](const Region& to, const std::byte* from, int64_t first, int64_t bytes) {
      if (bytes > 0) {
        require(from != nullptr, "a part of the constant to be packed is NULL");
        transfers_.write(address_of(to), {from + first, static_cast<size_t>(bytes)});
      }
    };
    if (const TenonType type = value.scheme->tensor_scale_type; type != TENON_TYPE_NONE) {
      upload(plain.tensor_scale, source.tensor_scale, 0, type_bytes(type));
    }
    for (int64_t first = 0; first < rows; first += slice_rows) {
      const int64_t count = std::min(slice_rows, rows - first);
      upload(plain.data, source.data, first * row.data, count * row.data);
      upload(plain.scales, source.scales, first * row.scales, count * row.scales);
      const std::array<int64_t, 2> symbols{first, count};
      kernel.launch(context_, addresses, symbols, stream_.get(), false);
    }
  }

 private:
  /// Room for so many plain rows, which lasts until the next call.
  Tensor plain_slice(const PlainRowBytes& row, int64_t rows) {
    constexpr int64_t kAlignment = 256;
    const int64_t scales = kAlignment + round_up(rows * row.data, kAlignment);
    const auto bytes = static_cast<uint64_t>(scales + rows * row.scales);
    if (!plain_ || plain_->size < bytes) {
      plain_.reset();
      plain_ = std::make_shared<DeviceBuffer>(context_, bytes);
    }
    return {{plain_, kAlignment}, {plain_, static_cast<uint64_t>(scales)}, {plain_, 0}};
  }

  Context& context_;
  const Driver& driver_;
  mutable Stream stream_;
  Transfers transfers_;
  std::shared_ptr<DeviceBuffer> plain_;
};

}  // namespace

std::shared_ptr<Queue> make_queue(Context& context, std::optional<CUstream> given) {
  return std::make_shared<StreamQueue>(context, given);
}

}  // namespace tenon::cuda
