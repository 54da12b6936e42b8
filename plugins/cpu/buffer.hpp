// Device memory, which here is the host's.
#pragma once

#include <sys/mman.h>

#include <cstdlib>

#include "tenon/sdk/backend.hpp"

namespace tenon::cpu {

class Buffer : public sdk::Buffer {
 public:
  explicit Buffer(uint64_t bytes) {
    if (bytes < kHugePage) {
      data_ = static_cast<std::byte*>(
          std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment));
      if (data_ == nullptr) {
        out_of_memory(bytes);
      }
      return;
    }
    mapping_bytes_ = bytes + kHugePage;
    mapping_ =
        mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) {
      out_of_memory(bytes);
    }
    void* start = mapping_;
    size_t space = mapping_bytes_;
    data_ = static_cast<std::byte*>(std::align(kHugePage, bytes, start, space));
    // Weights stream through once a token, and with small pages each 4 KiB would miss the TLB.
    madvise(data_, bytes, MADV_HUGEPAGE);
  }

  /// Over the caller's memory. No kernel relies on more alignment than its elements' own.
  explicit Buffer(void* address) : data_(static_cast<std::byte*>(address)), owned_(false) {}

  ~Buffer() override {
    if (mapping_ != nullptr) {
      munmap(mapping_, mapping_bytes_);
    } else if (owned_) {
      std::free(data_);
    }
  }

  void* native() const override { return data_; }

 private:
  static constexpr size_t kAlignment = 256;
  static constexpr size_t kHugePage = size_t{2} << 20;

  [[noreturn]] static void out_of_memory(uint64_t bytes) {
    sdk::fail(TENON_OUT_OF_MEMORY, "the host has no memory for a buffer of ", bytes, " bytes");
  }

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
