// What the runtime says of a GPU.
#pragma once

#include "plan/target.hpp"
#include "platform/api.hpp"

namespace tenon::hip {

/// It holds the text that its target's TenonDeviceInfo points at.
class Hardware : public Object {
 public:
  /// Throws TENON_UNAVAILABLE if a query fails, or the kernels do not suit the GPU.
  Hardware(const Api& api, int number, std::string_view highest_tier);

  const int ordinal;
  const std::string architecture;
  const Tier tier;
  const std::string name;
  const std::string pci_address;
  const std::string driver;
  const HipTarget target;

 private:
  TenonDeviceInfo describe(const Api& api) const;
};

}  // namespace tenon::hip
