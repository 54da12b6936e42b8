// The check that a kernel passes before it is stored as a winner.
#pragma once

#include "tuning/workbench.hpp"

namespace tenon::core {

/// What a group must give on made-up operands, at sampled rows.
class Reference {
 public:
  /// It comes from `judge`, the CPU. Where that is null, declines or would take too long, it comes
  /// from the device's own default.
  Reference(const Device& device, const Device* judge, const Graph& graph, const Group& group);

  /// How the kernel's results differ, or "".
  std::string fault_of(const Kernel& kernel) const;

 private:
  const Device& device_;
  const Graph& graph_;
  const Group& group_;
  std::map<StorageId, Bytes> expected_;
};

}  // namespace tenon::core
