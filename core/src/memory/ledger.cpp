#include "memory/ledger.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace tenon::core {

bool same_hardware(const TenonDeviceInfo& a, const TenonDeviceInfo& b) {
  if (a.device_class >= TENON_CLASS_CPU || b.device_class >= TENON_CLASS_CPU) {
    return a.device_class >= TENON_CLASS_CPU && b.device_class >= TENON_CLASS_CPU;
  }
  const auto has_uuid = [](const TenonDeviceInfo& info) {
    return std::ranges::any_of(info.uuid, [](uint8_t byte) { return byte != 0; });
  };
  // The partitions of one card share its address, and differ in their UUIDs.
  return has_uuid(a) && has_uuid(b)
             ? std::ranges::equal(a.uuid, b.uuid)
             : *a.pci_address != '\0' && std::string_view(a.pci_address) == b.pci_address;
}

void Ledger::take(uint64_t bytes, std::string_view device) {
  uint64_t before = used_;
  do {
    if (bytes > budget_ - before) {
      fail(TENON_OUT_OF_MEMORY, device, " has ", budget_ - before, " of ", budget_,
           " bytes free, and ", bytes,
           " are needed: ", capped_ ? "raise the setting memory_limit, or " : "",
           "use smaller tensors, weights or contexts");
    }
  } while (!used_.compare_exchange_weak(before, before + bytes));
}

}  // namespace tenon::core
