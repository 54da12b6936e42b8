// The memory of one piece of hardware, which several plugins may reach.
#pragma once

#include <algorithm>
#include <atomic>
#include <string_view>

#include "tenon/abi/device.h"

namespace tenon::core {

/// By UUID or PCI address. Every processor and software device is the host.
bool same_hardware(const TenonDeviceInfo& a, const TenonDeviceInfo& b);

/// Thread-safe.
class Ledger {
 public:
  /// The budget is the less of the two.
  Ledger(uint64_t memory_bytes, uint64_t limit)
      : budget_(std::min(memory_bytes, limit)), capped_(limit < memory_bytes) {}

  uint64_t budget() const { return budget_; }
  bool capped() const { return capped_; }
  uint64_t used() const { return used_; }
  /// Throws TENON_OUT_OF_MEMORY, and takes nothing, if the bytes do not fit.
  void take(uint64_t bytes, std::string_view device);
  void give_back(uint64_t bytes) { used_ -= bytes; }

 private:
  uint64_t budget_;
  bool capped_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace tenon::core
