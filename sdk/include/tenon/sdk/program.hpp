// Programs of the kernel IR: checking them, what they need, and their schedules. None of this needs
// a device. abi/program.h says what each instruction means.
#pragma once

#include "tenon/abi/device.h"
#include "tenon/abi/program.h"
#include "tenon/sdk/request.hpp"

namespace tenon::sdk {

constexpr bool is_program_opcode(TenonOpcode opcode) { return opcode >= TENON_IR_UNIT; }

constexpr bool is_plane_opcode(TenonOpcode opcode) {
  return opcode >= TENON_IR_PLANE_SUM && opcode <= TENON_IR_PLANE_BALLOT;
}

/// The F32 values of a ray.
constexpr int64_t kRayLength = 8;

/// The operand that a BUFFER instruction stands for.
int32_t operand_of(const Node& program, const Instruction& buffer);

/// Throws an error that names the first instruction that breaks a rule.
void verify_program(const Request& request, const Node& program);
/// One instruction a line, indented by its blocks.
std::string print_program(const Expression& program);

/// The least and the greatest scope at which these instructions synchronize; both Unit if they do
/// not.
std::pair<TenonScope, TenonScope> sync_scopes(std::span<const Instruction> block);
/// The name of each TENON_FEATURE_ bit, from the lowest.
constexpr std::array<std::string_view, 6> kFeatureNames{
    "planes", "cooperative_matrix", "ray_query", "async_proxy", "atomics", "device_memory_scope"};
/// Declines unless `present` has all the bits of `needed`.
void require_features(uint64_t needed, uint64_t present);
/// The TENON_FEATURE_ bits that a device must have.
uint64_t required_features(const Node& program);
/// The bytes of a cube's SHARED arrays, each aligned to 16.
int64_t shared_bytes(const Expression& program);

/// The same program for a device without planes: runs of up to 32 units meet as whole cubes, and
/// pass their values through 4 more bytes of shared memory a unit.
Expression lower_planes(const Expression& program, int64_t cube_size);

/// The cubes along each axis of a grid that holds at least `cubes`, and not many more. A cube's
/// number is x + y * grid[0] + z * grid[0] * grid[1]. Declines more than the limits allow.
std::array<int64_t, 3> fold_grid(int64_t cubes, std::span<const uint32_t, 3> limits);

struct MatrixShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;

  static MatrixShape of(const Instruction& matrix) {
    return {matrix.immediate & 0xffff, matrix.immediate >> 16 & 0xffff, matrix.immediate >> 32};
  }
};

struct CubeSchedule {
  int64_t cube_size = 64;
  int64_t items = 1;
  int64_t vector_width = 1;

  /// From a schedule of `program_candidate`.
  static CubeSchedule of(const Schedule& schedule) {
    return {schedule[0], schedule[1], schedule[2]};
  }
  /// Rejects an invalid schedule, with the rule that it breaks.
  void validate() const;
  /// The cubes that cover `count` elements.
  int64_t cubes(int64_t count) const {
    return std::max<int64_t>(divide_up(count, cube_size * items * vector_width), 1);
  }
};

/// The number of elements that a program covers.
Dim count_of(const Node& program);
/// The candidate for a program, whose axes are what the program leaves open. Declines one that
/// needs a feature, a matrix shape or more than the device has.
Candidate program_candidate(const Node& program, const TenonDeviceInfo& device);

}  // namespace tenon::sdk
