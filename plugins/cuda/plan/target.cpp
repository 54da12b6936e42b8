#include "plan/target.hpp"

#include "plan/entry.hpp"

namespace tenon::cuda {
namespace {

constexpr KernelFile kKernelFiles[]{
#include "kernel_files.inc"
};

constexpr int kWarpSize = 32;

/// Turing has only the first.
constexpr std::array<TenonMatrixShape, 3> kMatrixShapes{{
    {sizeof(TenonMatrixShape), 16, 8, 8, TENON_TYPE_F16, TENON_TYPE_F32},
    {sizeof(TenonMatrixShape), 16, 8, 16, TENON_TYPE_F16, TENON_TYPE_F32},
    {sizeof(TenonMatrixShape), 16, 8, 16, TENON_TYPE_BF16, TENON_TYPE_F32},
}};

}  // namespace

Target::Target(Tier instructions, int multiprocessor_count)
    : tier(instructions), architecture(instructions) {
  kernel_files = kKernelFiles;
  runs_hybrid_ops = true;
  applies_caps_and_sinks = true;
  attends_ragged_and_fp8 = true;
  dialect = Dialect::Cuda;
  device.language = language_of(dialect);
  device.types = kAllElementTypes;
  device.features = TENON_FEATURE_PLANES | TENON_FEATURE_COOPERATIVE_MATRIX |
                    TENON_FEATURE_ATOMICS | TENON_FEATURE_DEVICE_MEMORY_SCOPE |
                    (tier == kHopper ? TENON_FEATURE_ASYNC_PROXY : 0);
  device.compute_units = multiprocessor_count;
  device.shared_memory_bytes = uint64_t{1024} * (tier == kHopper ? 227 : tier == kAmpere ? 99 : 64);
  device.max_cube_size_x = device.max_units_per_cube = 1024;
  device.max_cubes[0] = INT32_MAX;
  device.max_cubes[1] = device.max_cubes[2] = UINT16_MAX;
  device.min_plane_width = device.max_plane_width = kWarpSize;
  device.matrix_shapes = kMatrixShapes.data();
  device.matrix_shape_count = tier == kTuring ? 1 : kMatrixShapes.size();
  device.matrix_shape_stride = sizeof(TenonMatrixShape);
}

void Target::begin(Source& source) const {
  source.define("TN_TIER", tier);
  source.define("TN_EXACT_DIVISION", 1);
  // A copy of the arguments would move their tensor maps.
  // By reference, NVRTC never finishes compiling some reductions that have many arguments.
  source.define("TN_PARAMETERS",
                source.name() == "reduce" ? "const Arguments a," : "const Arguments& a,");
  source.include("types");
  source.include("sync");
}

void Target::check_arguments(const Dispatch& dispatch) const {
  if (LaunchDetails::of(dispatch).maps.size() * TensorMap::kBytes + dispatch.argument_bytes() >
      kMostParameterBytes) {
    decline("the request has more operands and axes than a kernel's parameters hold");
  }
}

}  // namespace tenon::cuda
