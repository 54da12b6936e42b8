// Turns a program into the body of a kernel. It needs no device.
#pragma once

#include "tenon/sdk/emit.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::sdk {

struct ProgramTarget {
  Dialect dialect = Dialect::Cuda;
  /// The width of the device's planes, of which unit u of a cube is lane u % width. With 0, plane
  /// operations go through shared memory.
  int64_t plane_width = 0;
  /// As in gpu::Target, whose tn_gradual_ functions the program then calls.
  bool flushes_subnormals = false;
};

/// The source text of what a kernel is given.
struct ProgramNames {
  /// The address of each input's, and then each output's, element 0: in OpenCL C a global pointer,
  /// and in GLSL a uint64_t.
  std::vector<std::string> buffers;
  std::vector<std::string> symbols;
  /// The cube's number. A launch has at least `cubes(count)`, and the others return at once.
  std::string cube;
  /// The address of the shared memory, aligned to 16. GLSL declares its own.
  std::string shared;
};

struct EmittedProgram {
  std::string globals;  // stands before the kernel, after `prelude` and `program_prelude`
  std::string body;     // statements that each unit runs
  int64_t shared_bytes = 0;
};

/// The functions that an emitted program calls. The head of kernels/programs.* says which macros a
/// plugin defines before it.
std::string_view program_prelude(Dialect dialect);

/// Rejects an invalid schedule before it emits anything.
EmittedProgram emit_program(const Request& request, const Node& program, CubeSchedule schedule,
                            ProgramTarget target, const ProgramNames& names);

}  // namespace tenon::sdk
