#include "plan/target.hpp"

#include <algorithm>

namespace tenon::hip {
namespace {

constexpr KernelFile kKernelFiles[]{
#include "kernel_files.inc"
};

/// What the SDK's programs.hip multiplies.
constexpr TenonMatrixShape kProgramShape{
    sizeof(TenonMatrixShape), 16, 16, 16, TENON_TYPE_F16, TENON_TYPE_F32};

std::string_view name_of(Factor factor) {
  constexpr std::array<std::string_view, 5> kNames{"f32", "f16", "bf16", "i8", "codes"};
  return kNames.at(static_cast<size_t>(factor));
}

}  // namespace

HipTarget::HipTarget(const TenonDeviceInfo& hardware, Tier instructions) : tier(instructions) {
  kernel_files = kKernelFiles;
  runs_hybrid_ops = true;
  applies_caps_and_sinks = true;
  attends_ragged_and_fp8 = true;
  // The SDK's HIP prelude is written in AMD's builtins.
  dialect = tier.nvidia ? Dialect::Cuda : Dialect::Hip;
  device = hardware;
  device.language = language_of(Dialect::Hip);
  device.types = kAllElementTypes;
  device.max_cubes[0] = kGridWidth;
  device.max_cubes[1] = kGridHeight;
  device.max_cubes[2] = 1;
  device.features =
      TENON_FEATURE_PLANES | TENON_FEATURE_ATOMICS | TENON_FEATURE_DEVICE_MEMORY_SCOPE;
  if (tier.matrices != Matrices::None) {
    device.features |= TENON_FEATURE_COOPERATIVE_MATRIX;
    device.matrix_shapes = &kProgramShape;
    device.matrix_shape_count = 1;
    device.matrix_shape_stride = sizeof(kProgramShape);
  }
}

void HipTarget::begin(Source& source) const {
  source.define("PLANE", wave_size());
  source.define("GRID_WIDTH", kGridWidth);
  source.define("TN_EXACT_DIVISION", 1);
  if (tier.nvidia) {
    source.define("TN_NVIDIA", 1);
  }
  if (tier.dot != Dot::None) {
    source.define(tier.dot == Dot::Signed ? "DOT_SIGNED" : "DOT_MIXED_SIGNS", 1);
  }
  source.include("base");
  if (source.name() != "program") {
    source.include("grid");
  }
}

std::string_view HipTarget::fragment_file(Factor factor) const {
  if (tier.matrices == Matrices::Mfma && factor != Factor::Codes) {
    return "mfma";
  }
  const bool narrow = factor != Factor::F32 && factor != Factor::Codes;
  return tier.matrices == Matrices::Wmma && narrow ? "wmma" : "dots";
}

std::string HipTarget::candidate_id(std::string_view op, Factor factor) const {
  return text(op, "_", fragment_file(factor), "_", name_of(factor));
}

void HipTarget::append_fragments(Source& source, Factor factor) const {
  define_factor(source, factor);
  // One step of a lane's own products has enough work to hide its loads, and fills the registers.
  source.define("STEPS_UNROLL", fragment_file(factor) == "dots" ? "NO_UNROLL" : "TN_UNROLL");
  source.append_file(fragment_file(factor));
}

void define_factor(Source& source, Factor factor) {
  source.define("FACTOR", static_cast<int64_t>(factor));
}

std::string entry_name(const Dispatch& dispatch) { return "tenon_" + dispatch.name; }

std::string whole_source(const Dispatch& dispatch, const Target& target) {
  return text(prelude(target.dialect), "#define ENTRY ", entry_name(dispatch), "\n",
              dispatch.constant_macros(), dispatch.head,
              "struct Arguments {\ntn_long grid_workgroups;\n", dispatch.argument_members(), "};\n",
              dispatch.body, target.kernel_file("entry"));
}

void HipTarget::check_arguments(const Dispatch& dispatch) const {
  const size_t bytes = sizeof(int64_t) + dispatch.argument_bytes();
  if (bytes > kMostArgumentBytes) {
    decline("the operands of ", dispatch.name, " take ", bytes,
            " bytes of arguments, and a kernel has ", kMostArgumentBytes);
  }
}

}  // namespace tenon::hip
