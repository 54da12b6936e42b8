// What the CUDA kernels are made for. Nothing in this folder needs a driver.
#pragma once

#include "tenon/sdk/gpu/source.hpp"

namespace tenon::cuda {

// NOLINTBEGIN(google-build-using-namespace): the plugin is written in these terms
using namespace sdk;
using namespace sdk::gpu;
// NOLINTEND(google-build-using-namespace)

/// The instructions that kernels may use.
enum Tier : uint8_t { kTuring = 75, kAmpere = 80, kHopper = 90 };

class Target final : public gpu::Target {
 public:
  /// With the least shared memory that any device of the tier offers.
  Target(Tier instructions, int multiprocessor_count);

  static const Target& of(const Plan& plan) { return static_cast<const Target&>(plan.target); }

  void begin(Source& source) const override;
  Strategies matmul_strategies(const Plan& plan, const gpu::Product& shared) const override;
  Strategies attention_strategies(const Plan& planned, const Attention& op) const override;
  Strategies indexed_matmul_strategies(const Plan& planned,
                                       const IndexedProduct& product) const override;
  Strategies linear_attention_strategies(const Plan& planned, const Node& node) const override;
  Strategies convolution_strategies(const Plan& plan, const Windows& windows) const override;
  void check_arguments(const Dispatch& dispatch) const override;
  Strategies row_strategies(const Plan& planned, const RowForm& form) const override;
  bool reads_layout(const Value& value) const override;
  std::string load_packed(Source& source, int32_t value, const Run& run,
                          const std::string& array) const override;

  int64_t multiprocessors() const { return device.compute_units; }
  /// The most that one CTA may have.
  int64_t shared_bytes() const { return static_cast<int64_t>(device.shared_memory_bytes); }

  Tier tier;
  int architecture;  // that kernels are compiled for: sm_86 runs kAmpere's
};

}  // namespace tenon::cuda
