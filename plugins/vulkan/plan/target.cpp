#include "plan/target.hpp"

namespace tenon::vulkan {

Target::Target() {
  static constexpr KernelFile kKernelFiles[]{
#include "kernel_files.inc"
  };
  kernel_files = kKernelFiles;
  runs_hybrid_ops = true;
  applies_caps_and_sinks = true;
  attends_ragged_and_fp8 = true;
  dialect = Dialect::Glsl;
}

void Target::begin(Source& source) const {
  source.define("PLANE", subgroup_size);
  if (has(TENON_FEATURE_DEVICE_MEMORY_SCOPE)) {
    source.define("TN_DEVICE_SCOPE", 1);
  }
  if (rounds_f16) {
    // Without the zero, a driver may drop a rounding that is widened again.
    source.define("tn_narrow_f16(value)",
                  "(packFloat2x16(f16vec2(value, 0.0)) + TN_RUN_TIME_ZERO)");
  }
  if (source.name() != "program") {
    source.include("grid");
  }
  source.include("memory");
  if (flushes_subnormals) {
    source.include("gradual");
  }
  if (flushes_subnormals && (source.name() == "rope" || source.name() == "heads")) {
    source.include("gradual_rotation");
  }
}

/// Kernels move a row of a matrix 16 bytes at a time. The largest shape repays those moves best.
const TenonMatrixShape* Target::matrix_shape() const {
  const auto suits = [](uint32_t size) { return size == 8 || size == 16; };
  const TenonMatrixShape* best = nullptr;
  for (const TenonMatrixShape& shape : matrix_shapes) {
    if (matrices && suits(shape.m) && suits(shape.n) && suits(shape.k) &&
        (best == nullptr || shape.m * shape.n * shape.k > best->m * best->n * best->k)) {
      best = &shape;
    }
  }
  return best;
}

void Target::define_matrix_shape(Source& source) const {
  source.define("M", matrix_shape()->m);
  source.define("N", matrix_shape()->n);
  source.define("K", matrix_shape()->k);
}

}  // namespace tenon::vulkan
