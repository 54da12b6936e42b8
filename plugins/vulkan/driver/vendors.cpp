#include "driver/vendors.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;

/// The operations of a submission, for each compute unit. A small GPU's units run far below their
/// rate, since they wait for memory and share their power with a processor.
double work_of_a_unit(const Identity& gpu) {
  constexpr int64_t kUnitsOfALargeGpu = 32;
  if (gpu.compute_units >= kUnitsOfALargeGpu) {
    return 4e9;
  }
  const bool gcn = gpu.vendor == kAmd && gpu.narrowest_subgroup == 64;
  return gcn ? 5e8 : 2e9;
}

}  // namespace

bool has_slow_matrices(const Identity& gpu) {
  // Intel's subgroups are at least 16 wide from Xe2 on, where its matrices become fast.
  if (gpu.vendor == kIntel) {
    return gpu.narrowest_subgroup < 16;
  }
  // AMD's own drivers list matrices on every GPU. The instructions for them came with RDNA 3, as
  // did the mixed dot product.
  const bool amds_own =
      gpu.driver == VK_DRIVER_ID_AMD_OPEN_SOURCE || gpu.driver == VK_DRIVER_ID_AMD_PROPRIETARY;
  return amds_own && !gpu.mixed_dot;
}

SubmissionLimit::SubmissionLimit(const Identity& gpu)
    : compute_units(gpu.compute_units > 0 ? gpu.compute_units
                    : gpu.discrete        ? 8
                                          : 2),
      work(work_of_a_unit(gpu) * static_cast<double>(compute_units)) {}

}  // namespace tenon::vulkan
