// A kernel launch: its clusters run one after another, and the warps of a cluster take turns.
#pragma once

#include <memory>

#include "machine/module.hpp"

namespace tenon::emulator {

using Extent = std::array<uint32_t, 3>;

struct Launch {
  /// Returns when the kernel has ended. A fault names the kernel and the PTX line.
  void run(GlobalMemory& memory);

  uint32_t thread_count() const { return cta[0] * cta[1] * cta[2]; }

  std::shared_ptr<const Module> code;
  std::string_view name;
  const Function* kernel = nullptr;
  Extent grid{};
  Extent cta{};
  uint32_t cluster_size = 1;  // along x
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
};

}  // namespace tenon::emulator
