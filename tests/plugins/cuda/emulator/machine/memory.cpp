#include "machine/memory.hpp"

#include <algorithm>
#include <cstdlib>

#include "fault.hpp"

namespace tenon::emulator {

uint64_t GlobalMemory::allocate(uint64_t bytes) {
  constexpr uint64_t kAlignment = 256;
  // A gap follows each allocation, so that an overrun does not land in the next one.
  const uint64_t padded = (bytes / kAlignment + 2) * kAlignment;
  void* memory = bytes <= free_bytes() ? std::aligned_alloc(kAlignment, padded) : nullptr;
  if (memory == nullptr) {
    throw Fault{CUDA_ERROR_OUT_OF_MEMORY, ""};
  }
  std::fill_n(static_cast<std::byte*>(memory), bytes, kUnwritten);
  const auto address = reinterpret_cast<uint64_t>(memory);
  allocations_[address] = {address, bytes};
  used_ += bytes;
  return address;
}

bool GlobalMemory::release(uint64_t address) {
  const auto released = allocations_.extract(address);
  if (released.empty()) {
    return false;
  }
  used_ -= released.mapped().bytes;
  recent_ = {};
  std::free(reinterpret_cast<void*>(address));
  return true;
}

GlobalMemory::Allocation GlobalMemory::find(uint64_t address, uint64_t bytes) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: ", bytes, " bytes at global address 0x",
         std::hex, address, ", which is below every allocation");
  }
  const Allocation& before = std::prev(after)->second;
  if (!before.holds(address, bytes)) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: ", bytes, " bytes at offset ",
         address - before.start, " of an allocation of ", before.bytes, " bytes");
  }
  return before;
}

}  // namespace tenon::emulator
