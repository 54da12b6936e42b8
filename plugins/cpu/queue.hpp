// A queue that does each piece of work during the call that submits it.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

/// Whether any work of one opening of the device has failed.
class Health {
 public:
  void mark_failed() { failed_ = true; }
  /// Throws TENON_DEVICE_FAILED after a failure.
  void check() const;

 private:
  std::atomic<bool> failed_ = false;
};

struct Replay : sdk::Replay {
  std::vector<sdk::Launch> launches;
};

class Queue : public sdk::Queue {
 public:
  Queue(const Machine& machine, Health& health) : machine_(machine), health_(health) {}

  void write(const sdk::Region& target, std::span<const std::byte> source) override;
  void read(std::span<std::byte> target, const sdk::Region& source) override;
  void copy(const sdk::Region& target, const sdk::Region& source, uint64_t bytes) override;
  void fill(const sdk::Region& target, uint8_t value, uint64_t bytes) override;
  void launch(const std::shared_ptr<sdk::Binding>& binding, sdk::SymbolValues symbols) override;
  std::shared_ptr<sdk::Event> record(bool timed) override;
  void wait(const std::shared_ptr<sdk::Event>& /*event*/) override { health_.check(); }
  void finish() override { health_.check(); }
  void submit_fault() override { health_.mark_failed(); }
  void replay(const std::shared_ptr<sdk::Replay>& replay) override;
  void pack(const sdk::Value& value, sdk::QuantizedParts<const std::byte> source,
            const sdk::Region& target) override;

 private:
  void transfer(std::byte* target, const std::byte* source, uint64_t bytes) const;

  Machine machine_;
  Health& health_;
};

}  // namespace tenon::cpu
