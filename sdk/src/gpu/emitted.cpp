// PROGRAM, through the SDK's emitter.
#include "tenon/sdk/emit_program.hpp"
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr std::string_view kMarker = "TN_PROGRAM";

void add_emitted(Plan& plan, const Node& program, CubeSchedule schedule, int64_t plane_width) {
  const Dim count = count_of(program);
  fold_grid(schedule.cubes(plan.request.largest(count)), plan.target.device.max_cubes);
  Source source(plan, "program", schedule.cube_size);
  ProgramNames names{.buffers = {}, .symbols = {}, .cube = "cube_number()", .shared = "tn_shared"};
  for (const int32_t input : program.inputs) {
    names.buffers.push_back(address_of(source, input));
  }
  for (const int32_t output : program.outputs) {
    names.buffers.push_back(address_of(source, output, Touch::Both));
  }
  while (names.symbols.size() < plan.request.symbols.size()) {
    const int64_t symbol = std::ssize(names.symbols);
    names.symbols.push_back(source.wide(text("symbol", symbol), launch_dim({1, symbol})));
  }
  const Dialect dialect = plan.target.dialect;
  const EmittedProgram emitted =
      emit_program(plan.request, program, schedule,
                   {dialect, plane_width, plan.target.flushes_subnormals}, names);
  source.define("SHARED_BYTES", emitted.shared_bytes);
  source.append(program_prelude(dialect));
  source.append(emitted.globals);
  const LaunchInteger cubes = [=](SymbolValues symbols) {
    return schedule.cubes(count.at(symbols));
  };
  std::string& body = source.finish(cubes, emitted.shared_bytes).body;
  body.replace(body.rfind(kMarker), kMarker.size(), emitted.body);
}

}  // namespace

Strategies emitted_strategies(const Plan& plan, const Node& program, int64_t plane_width) {
  return {{program_candidate(program, plan.target.device),
           [&program, plane_width](Plan& planned, const Schedule& schedule) {
             add_emitted(planned, program, CubeSchedule::of(schedule), plane_width);
           }}};
}

}  // namespace tenon::sdk::gpu
