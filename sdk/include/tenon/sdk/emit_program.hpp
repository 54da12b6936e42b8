// Turns a program into the body of a kernel. It needs no device.
#pragma once

#include "tenon/sdk/emit.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::sdk {

/// The source text of what a kernel is given.
struct ProgramNames {
  /// The address of each input's, and then each output's, element 0.
  std::vector<std::string> buffers;
  std::vector<std::string> symbols;
  /// The cube's number, however the grid is folded. The launch has `cubes(count)` of them.
  std::string cube;
  /// The address of `shared_bytes(program)` bytes of shared memory, aligned to 16.
  std::string shared;
};

/// The functions that an emitted program calls. It follows `prelude`.
std::string_view program_prelude(Dialect dialect);

/// Statements that each unit runs. Rejects an invalid schedule before it emits anything.
std::string emit_program(const Request& request, const Node& program, CubeSchedule schedule,
                         Dialect dialect, const ProgramNames& names);

}  // namespace tenon::sdk
