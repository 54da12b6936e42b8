// A standard kernel of one size on a device: ready to launch, and with a result to check.
#pragma once

#include "harness/bound.hpp"
#include "speed/kernels.hpp"

namespace tenon::conformance {

/// It runs as the core would run it untuned: the plugin's own choice of kernel, at the default
/// precision, with its constants packed.
class Workload {
 public:
  Workload(const Session& session, const StandardKernel& kernel, int64_t size);

  void submit() const;
  void poison_result() const;
  /// Throws Failure at the first wrong element.
  void verify_result() const;

 private:
  /// Packs it if the plugin wants that, and then gives the request its layout.
  Owned<TenonBuffer> place_input(int32_t operand, std::span<const uint8_t> tile);
  TenonRegion result() const { return {buffers_.back().get(), 0}; }

  const Session& session_;
  sdk::Request request_;
  reference::Array expected_;  // for the tile
  std::vector<Owned<TenonBuffer>> buffers_;
  std::optional<Bound> bound_;  // unless it is a transfer
};

}  // namespace tenon::conformance
