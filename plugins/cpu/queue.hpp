// A queue that does each piece of work during the call that submits it.
#pragma once

#include <chrono>
#include <cstring>

#include "buffer.hpp"
#include "ops/operation.hpp"

namespace tenon::cpu {

/// Whether any work of one opening of the device has failed.
class Health {
 public:
  void mark_failed() { failed_ = true; }
  /// Throws TENON_DEVICE_FAILED after a failure.
  void check() const {
    if (failed_) {
      sdk::fail(TENON_DEVICE_FAILED, "earlier work on this device failed: open the device again");
    }
  }

 private:
  std::atomic<bool> failed_ = false;
};

struct Replay : sdk::Replay {
  std::vector<sdk::Launch> launches;
};

/// The bytes that one thread moves at a time: a huge page, which it is then the only one to fault.
constexpr int64_t kTransferBytes = int64_t{2} << 20;

/// It is reached when it is made.
class Event : public sdk::Event {
 public:
  explicit Event(const Health& health) : health_(health) {}

  void wait() override { health_.check(); }
  double seconds_since(sdk::Event& start) override {
    wait();
    return std::chrono::duration<double>(time_ - static_cast<Event&>(start).time_).count();
  }

 private:
  const Health& health_;
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

class Queue : public sdk::Queue {
 public:
  Queue(const Machine& machine, Health& health) : machine_(machine), health_(health) {}

  void wait(const std::shared_ptr<sdk::Event>& /*event*/) override { health_.check(); }
  void finish() override { health_.check(); }
  void submit_fault() override { health_.mark_failed(); }

  void write(const sdk::Region& target, std::span<const std::byte> source) override {
    transfer(address(target), source.data(), source.size());
  }

  void read(std::span<std::byte> target, const sdk::Region& source) override {
    transfer(target.data(), address(source), target.size());
  }

  void copy(const sdk::Region& target, const sdk::Region& source, uint64_t bytes) override {
    transfer(address(target), address(source), bytes);
  }

  void fill(const sdk::Region& target, uint8_t value, uint64_t bytes) override {
    health_.check();
    machine_.for_ranges(static_cast<int64_t>(bytes), kTransferBytes, [&](Range range, int) {
      std::memset(address(target) + range.first, value, range.count);
    });
  }

  void launch(const std::shared_ptr<sdk::Binding>& binding, sdk::SymbolValues symbols) override {
    health_.check();
    const DefaultFloatMode mode;
    static_cast<Binding&>(*binding).run(symbols);
  }

  std::shared_ptr<sdk::Event> record(bool /*timed*/) override {
    health_.check();
    return std::make_shared<Event>(health_);
  }

  void replay(const std::shared_ptr<sdk::Replay>& replay) override {
    health_.check();
    const DefaultFloatMode mode;
    for (const sdk::Launch& step : static_cast<const Replay&>(*replay).launches) {
      static_cast<Binding&>(*step.binding).run(step.symbols);
    }
  }

  void pack(const sdk::Value& value, sdk::QuantizedParts<const std::byte> source,
            const sdk::Region& target) override {
    health_.check();
    const std::optional<PanelLayout> layout =
        PanelLayout::of_constant(machine_.tier, value, value.layout);
    sdk::require(layout.has_value(), "the layout ", value.layout,
                 " is not one that the plugin chooses for this constant");
    target.require_room(layout->bytes());
    const int64_t row_stride =
        value.scheme ? sdk::round_up(layout->depth(), value.scheme->block) : layout->depth();
    std::byte* packed = address(target);
    machine_.pool.run(layout->panel_count(), [&](int64_t panel, int) {
      layout->pack(source, layout->first_row(panel) * row_stride, row_stride, panel, packed);
    });
    layout->pack_tensor_scale(source.tensor_scale, packed);
  }

 private:
  void transfer(std::byte* target, const std::byte* source, uint64_t bytes) const {
    health_.check();
    machine_.for_ranges(static_cast<int64_t>(bytes), kTransferBytes, [&](Range range, int) {
      std::memcpy(target + range.first, source + range.first, range.count);
    });
  }

  Machine machine_;
  Health& health_;
};

}  // namespace tenon::cpu
