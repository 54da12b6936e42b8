// PROGRAM, through the SDK's emitter.
#include "plan/source.hpp"
#include "tenon/sdk/emit_program.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kMostCubes = INT32_MAX;
constexpr int kWarpSize = 32;

/// Turing has only the first.
constexpr std::array<TenonMatrixShape, 3> kMatrixShapes{{
    {sizeof(TenonMatrixShape), 16, 8, 8, TENON_TYPE_F16, TENON_TYPE_F32},
    {sizeof(TenonMatrixShape), 16, 8, 16, TENON_TYPE_F16, TENON_TYPE_F32},
    {sizeof(TenonMatrixShape), 16, 8, 16, TENON_TYPE_BF16, TENON_TYPE_F32},
}};

void add_program(Plan& plan, const Node& node, CubeSchedule schedule) {
  const Dim count = count_of(node);
  const LaunchInteger cubes = [=](const Frame& frame) {
    return schedule.cubes(count.at(frame.symbols));
  };
  Source source(plan, "emitted", static_cast<int>(schedule.cube_size));
  source.flag("kFolded", schedule.cubes(plan.request.largest(count)) > kMostCubes);
  source.argument("cubes", cubes);
  ProgramNames names{.buffers = {}, .symbols = {}, .cube = "block", .shared = "shared_arrays"};
  for (const std::vector<int32_t>* operands : {&node.inputs, &node.outputs}) {
    for (const int32_t operand : *operands) {
      names.buffers.push_back(
          source.argument(text("buffer", names.buffers.size()), plan.address(operand)));
    }
  }
  for (int64_t symbol = 0; symbol < std::ssize(plan.request.symbols); ++symbol) {
    names.symbols.push_back(source.argument(text("symbol", symbol), launch_dim({1, symbol})));
  }
  source.append(program_prelude(Dialect::Cuda));
  const EmittedProgram emitted =
      emit_program(plan.request, node, schedule, {Dialect::Cuda, kWarpSize}, names);
  source.append(emitted.globals);
  source.function("void", "run_program", "long long block, char* shared_arrays", emitted.body);
  source.finish([=](const Frame& frame) { return std::min(cubes(frame), kMostCubes); },
                emitted.shared_bytes);
}

}  // namespace

void Target::describe(TenonDeviceInfo& device) const {
  device.features = TENON_FEATURE_PLANES | TENON_FEATURE_COOPERATIVE_MATRIX |
                    TENON_FEATURE_ATOMICS | TENON_FEATURE_DEVICE_MEMORY_SCOPE |
                    (tier == kHopper ? TENON_FEATURE_ASYNC_PROXY : 0);
  device.shared_memory_bytes = shared_bytes;
  device.max_cube_size_x = device.max_units_per_cube = 1024;
  device.min_plane_width = device.max_plane_width = kWarpSize;
  device.language = language_of(Dialect::Cuda);
  device.compute_units = multiprocessors;
  device.matrix_shapes = kMatrixShapes.data();
  device.matrix_shape_count = tier == kTuring ? 1 : kMatrixShapes.size();
  device.matrix_shape_stride = sizeof(TenonMatrixShape);
}

Strategies program_strategies(const Plan& plan, const Node& node) {
  TenonDeviceInfo device{};
  plan.target.describe(device);
  return {{program_candidate(node, device), [&node](Plan& planned, const Schedule& schedule) {
             add_program(planned, node, CubeSchedule::of(schedule));
           }}};
}

}  // namespace tenon::cuda
