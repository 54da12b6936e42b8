// What kernels are made for, and the plugin's strategies. Nothing in this folder needs a driver.
#pragma once

#include "tenon/sdk/gpu/attention.hpp"
#include "tenon/sdk/gpu/product.hpp"

namespace tenon::vulkan {

// NOLINTBEGIN(google-build-using-namespace): the plugin is written in these terms
using namespace sdk;
using namespace sdk::gpu;
// NOLINTEND(google-build-using-namespace)

class Target : public gpu::Target {
 public:
  Target();

  void begin(Source& source) const override;
  Strategies matmul_strategies(const Plan& plan, const Product& product) const override;
  Strategies attention_strategies(const Plan& plan, const Attention& attention) const override;
  Strategies indexed_matmul_strategies(const Plan& plan,
                                       const IndexedProduct& product) const override;
  Strategies convolution_strategies(const Plan& plan, const Windows& windows) const override;

  static const Target& of(const Plan& plan) { return static_cast<const Target&>(plan.target); }

  bool has(uint64_t feature) const { return (device.features & feature) != 0; }
  /// So small a device has little latency to hide. It starts from schedules that compile quickly.
  bool compact() const { return device.compute_units <= 4; }
  /// The shared memory that a workgroup has beside what lane_groups.glsl takes.
  int64_t shared_room(int64_t invocations) const {
    return static_cast<int64_t>(device.shared_memory_bytes) - exchange_bytes(invocations);
  }
  static int64_t exchange_bytes(int64_t invocations) { return 4 * invocations; }
  /// The listed shape that the plugin's own kernels use, or null.
  const TenonMatrixShape* matrix_shape() const;
  /// Defines that shape for matrices.glsl.
  void define_matrix_shape(Source& source) const;

  std::vector<TenonMatrixShape> matrix_shapes;
  /// 0 without subgroups.
  int subgroup_size = 0;
  /// The tiers that the plugin's own kernels use. A driver that only emulates one is better off
  /// without it, though programs may still have its matrices.
  bool dot_products = false;
  bool matrices = false;
  /// Kernels without matrices are then the default, and the tuner may still choose those with them.
  bool slow_matrices = false;
  /// Whether its own conversion to f16 is exactly that of IEEE 754.
  bool rounds_f16 = false;
  uint32_t push_bytes = 128;
};

}  // namespace tenon::vulkan
