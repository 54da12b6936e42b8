// Global memory. A device address is the host's address of the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace tenon::emulator {

/// Fills memory that nothing has written yet. It is a NaN in every float type.
constexpr std::byte kUnwritten{0xff};

class GlobalMemory {
 public:
  static constexpr uint64_t kCapacity = uint64_t{1} << 30;

  /// Throws CUDA_ERROR_OUT_OF_MEMORY.
  uint64_t allocate(uint64_t bytes);
  /// False unless an allocation starts at the address.
  bool release(uint64_t address);
  uint64_t free_bytes() const { return kCapacity - used_; }

  /// Throws CUDA_ERROR_ILLEGAL_ADDRESS unless one allocation holds all the bytes.
  std::byte* at(uint64_t address, uint64_t bytes) {
    if (!recent_.holds(address, bytes)) [[unlikely]] {
      recent_ = find(address, bytes);
    }
    return reinterpret_cast<std::byte*>(address);
  }

 private:
  struct Allocation {
    bool holds(uint64_t address, uint64_t count) const {
      return address - start < bytes && count <= bytes - (address - start);
    }

    uint64_t start = 0;
    uint64_t bytes = 0;
  };

  Allocation find(uint64_t address, uint64_t bytes) const;

  std::map<uint64_t, Allocation> allocations_;
  Allocation recent_;
  uint64_t used_ = 0;
};

}  // namespace tenon::emulator
