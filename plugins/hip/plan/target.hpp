// What the HIP kernels are made for. Nothing in this folder needs a runtime or HIP's headers.
#pragma once

#include "plan/tier.hpp"
#include "tenon/sdk/gpu/source.hpp"

namespace tenon::hip {

// NOLINTBEGIN(google-build-using-namespace): the plugin is written in these terms
using namespace sdk;
using namespace sdk::gpu;
// NOLINTEND(google-build-using-namespace)

/// The workgroups in a row of a grid. AMD counts a row's threads in 32 bits.
constexpr int64_t kGridWidth = 1 << 21;
constexpr int64_t kGridHeight = 65535;
/// Of the matmul and attention kernels.
constexpr int64_t kWorkgroupSize = 256;

/// As kernels/factors.hip has them.
enum class Factor : uint8_t { F32, F16, BF16, I8, Codes };

class HipTarget final : public Target {
 public:
  /// `hardware` has the device's limits. Its features are set from the tier.
  HipTarget(const TenonDeviceInfo& hardware, Tier instructions);

  void begin(Source& source) const override;
  Strategies matmul_strategies(const Plan& plan, const Product& product) const override;
  Strategies attention_strategies(const Plan& plan, const Attention& attention) const override;
  void check_arguments(const Dispatch& dispatch) const override;

  int64_t wave_size() const { return device.max_plane_width; }
  /// A kernel's name for a candidate, such as "matmul_mfma_bf16".
  std::string candidate_id(std::string_view op, Factor factor) const;
  /// Adds the fastest fragments for such factors.
  void append_fragments(Source& source, Factor factor) const;

  Tier tier;

 private:
  std::string_view fragment_file(Factor factor) const;
};

void define_factor(Source& source, Factor factor);

}  // namespace tenon::hip
