// A queue that does each piece of work during the call that submits it.
#pragma once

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

std::shared_ptr<sdk::Queue> make_queue(const Machine& machine, Health& health);

}  // namespace tenon::cpu
