// The pinning extension. A device offers it by deriving from `Pinning` too.
#pragma once

#include "tenon/sdk/backend.hpp"

namespace tenon::sdk {

class Pinning {
 public:
  virtual ~Pinning() = default;

  /// Host memory that the device's queues copy from. `Buffer::native` gives its address.
  virtual std::shared_ptr<Buffer> allocate_pinned(uint64_t bytes) = 0;
};

}  // namespace tenon::sdk
