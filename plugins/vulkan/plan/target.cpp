#include "plan/target.hpp"

#include <algorithm>

#include "tenon/sdk/emit_program.hpp"

namespace tenon::vulkan {

using namespace gpu;  // NOLINT(google-build-using-namespace)

namespace {

void add_program(Plan& plan, const Node& node, CubeSchedule schedule) {
  const Target& target = Target::of(plan);
  const Dim count = count_of(node);
  if (schedule.cubes(plan.request.largest(count)) > UINT32_MAX) {
    decline("the program may need more than ", UINT32_MAX, " cubes");
  }
  Source source(plan, "program", schedule.cube_size);
  ProgramNames names{.buffers = {}, .symbols = {}, .cube = "tn_own_cube", .shared = ""};
  for (const auto& [operands, touch] :
       {std::pair(&node.inputs, Touch::Read), {&node.outputs, Touch::Both}}) {
    for (const int32_t operand : *operands) {
      names.buffers.push_back(address_of(source, operand, touch));
    }
  }
  for (int64_t symbol = 0; symbol < std::ssize(plan.request.symbols); ++symbol) {
    names.symbols.push_back(source.wide(text("symbol", symbol), dim_word({1, symbol})));
  }
  if (target.has(TENON_FEATURE_DEVICE_MEMORY_SCOPE)) {
    source.define("TN_DEVICE_SCOPE", 1);
  }
  const EmittedProgram emitted =
      emit_program(plan.request, node, schedule, {target.dialect, target.plane_width}, names);
  source.append(program_prelude(target.dialect));
  source.append(emitted.globals);
  source.function("void", "run_program", "int64_t tn_own_cube", emitted.body);
  source.finish([=](SymbolValues symbols) { return schedule.cubes(count.at(symbols)); },
                emitted.shared_bytes);
}

}  // namespace

void Target::begin(Source& source) const {
  source.define("PLANE", plane_width);
  source.include("memory");
}

/// Kernels move a row of a matrix 16 bytes at a time. The largest shape repays those moves best.
const TenonMatrixShape* Target::matrix_shape() const {
  const auto suits = [](uint32_t size) { return size == 8 || size == 16; };
  const TenonMatrixShape* best = nullptr;
  for (const TenonMatrixShape& shape : matrix_shapes) {
    if (suits(shape.m) && suits(shape.n) && suits(shape.k) &&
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

Strategies Target::program_strategies(const Plan& /*plan*/, const Node& program) const {
  return {{program_candidate(program, device), [&program](Plan& plan, const Schedule& schedule) {
             add_program(plan, program, CubeSchedule::of(schedule));
           }}};
}

}  // namespace tenon::vulkan
