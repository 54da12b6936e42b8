// Device memory, which here is the host's.
#pragma once

#include "tenon/sdk/backend.hpp"

namespace tenon::cpu {

class Buffer : public sdk::Buffer {
 public:
  explicit Buffer(uint64_t bytes);
  /// Over the caller's memory. No kernel relies on more alignment than its elements' own.
  explicit Buffer(void* address) : data_(static_cast<std::byte*>(address)), owned_(false) {}
  ~Buffer() override;

  void* native() const override { return data_; }

 private:
  std::byte* data_ = nullptr;
  bool owned_ = true;
  void* mapping_ = nullptr;  // null for a small buffer, which comes from the heap
  size_t mapping_bytes_ = 0;
};

/// Null for a region without a buffer.
inline std::byte* address(const sdk::Region& region) {
  return region.buffer ? static_cast<std::byte*>(region.buffer->native()) + region.offset : nullptr;
}

}  // namespace tenon::cpu
