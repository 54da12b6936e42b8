// What a program needs of a device, and its schedules.
#include "tenon/sdk/program.hpp"

#include <algorithm>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {
namespace {

void require_matrix_shapes(const Expression& program, const TenonDeviceInfo& device) {
  const std::vector<TenonMatrixShape> listed =
      read_sized(device.matrix_shapes, device.matrix_shape_count, device.matrix_shape_stride);
  for (const Instruction& product : program.instructions) {
    if (product.opcode != TENON_IR_MATRIX_MULTIPLY) {
      continue;
    }
    const MatrixShape shape = MatrixShape::of(program.instructions[product.operands[0]]);
    const TenonType type = program.instructions[product.operands[1]].type;
    if (std::ranges::none_of(listed, [&](const TenonMatrixShape& each) {
          return each.m == shape.m && each.n == shape.n && each.k == shape.k &&
                 each.factor_type == type && each.sum_type == TENON_TYPE_F32;
        })) {
      decline("the device has no ", shape.m, " by ", shape.n, " by ", shape.k, " product of ",
              type_name(type));
    }
  }
}

/// The powers of two from `least` to `most`, or the program's own choice.
Axis axis_of(std::string name, int64_t chosen, int64_t least, int64_t usual, int64_t most) {
  Axis axis{std::move(name), {}, chosen != 0 ? chosen : std::clamp(usual, least, most)};
  for (int64_t value = least; value <= most; value *= 2) {
    if (chosen == 0 || chosen == value) {
      axis.values.push_back(value);
    }
  }
  return axis;
}

}  // namespace

int32_t operand_of(const Node& program, const Instruction& buffer) {
  const auto number = static_cast<size_t>(buffer.immediate);
  return number < program.inputs.size() ? program.inputs[number]
                                        : program.outputs[number - program.inputs.size()];
}

std::pair<TenonScope, TenonScope> sync_scopes(std::span<const Instruction> block) {
  std::optional<std::pair<TenonScope, TenonScope>> found;
  for (const Instruction& each : block) {
    if (const auto scope = static_cast<TenonScope>(each.immediate); each.opcode == TENON_IR_SYNC) {
      found = found ? std::pair(std::min(found->first, scope), std::max(found->second, scope))
                    : std::pair(scope, scope);
    }
  }
  return found.value_or(std::pair(TENON_SCOPE_UNIT, TENON_SCOPE_UNIT));
}

void require_features(uint64_t needed, uint64_t present) {
  if (const auto bit = static_cast<size_t>(std::countr_zero(needed & ~present)); bit < 64) {
    decline("it needs ", bit < kFeatureNames.size() ? kFeatureNames[bit] : "an unknown feature",
            ", which the device lacks");
  }
}

uint64_t required_features(const Node& program) {
  uint64_t features = program.integer(TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE) != 0
                          ? TENON_FEATURE_DEVICE_MEMORY_SCOPE
                          : 0;
  for (const Instruction& each : program.expression.instructions) {
    if (each.opcode >= TENON_IR_ATOMIC_ADD && each.opcode <= TENON_IR_ATOMIC_EXCHANGE) {
      features |= TENON_FEATURE_ATOMICS;
    } else if (each.opcode == TENON_IR_MATRIX) {
      features |= TENON_FEATURE_COOPERATIVE_MATRIX;
    } else if (each.opcode == TENON_IR_RAY_QUERY) {
      features |= TENON_FEATURE_RAY_QUERY;
    } else if (each.opcode == TENON_IR_NATIVE) {
      features |= static_cast<uint64_t>(each.immediate);
    }
  }
  return features;
}

int64_t shared_bytes(const Expression& program) {
  int64_t bytes = 0;
  for (const Instruction& each : program.instructions) {
    bytes +=
        each.opcode == TENON_IR_SHARED ? round_up(each.immediate * type_bytes(each.type), 16) : 0;
  }
  return bytes;
}

std::array<int64_t, 3> fold_grid(int64_t cubes, std::span<const uint32_t, 3> limits) {
  const int64_t rows = divide_up(std::max<int64_t>(cubes, 1), limits[0]);
  const int64_t layers = divide_up(rows, limits[1]);
  if (layers > limits[2]) {
    decline("the device's grid cannot hold ", cubes, " cubes");
  }
  const int64_t height = divide_up(rows, layers);
  return {divide_up(cubes, height * layers), height, layers};
}

void CubeSchedule::validate() const {
  const auto check = [](std::string_view name, int64_t value, int64_t most) {
    require(value > 0 && value <= most && std::has_single_bit(static_cast<uint64_t>(value)), name,
            " is ", value, ", and must be a power of two from 1 to ", most);
  };
  check("the cube size", cube_size, 1024);
  check("the number of items", items, 8);
  check("the vector width", vector_width, 4);
}

Dim count_of(const Node& program) {
  return {program.integer(TENON_ATTRIBUTE_COUNT),
          program.integer(TENON_ATTRIBUTE_COUNT_SYMBOL) - 1};
}

Candidate program_candidate(const Node& program, const TenonDeviceInfo& device) {
  const uint64_t features = required_features(program);
  require_features(features, device.features);
  require_matrix_shapes(program.expression, device);
  if (const std::string_view language = device.language != nullptr ? device.language : "";
      program.source && program.source->language != language) {
    decline("the kernel is written in ", program.source->language, ", and the device takes ",
            language.empty() ? "no source" : language);
  }

  const int64_t chosen = program.integer(TENON_ATTRIBUTE_CUBE_SIZE);
  const int64_t most = std::bit_floor(std::min(device.max_cube_size_x, device.max_units_per_cube));
  const int64_t least =
      (features & TENON_FEATURE_COOPERATIVE_MATRIX) != 0 ? device.max_plane_width : 1;
  if (least > most || (chosen != 0 && (chosen < least || chosen > most))) {
    decline("the program's cubes must have from ", least, " to ", most, " units on this device");
  }
  const CubeSchedule usual;
  Axis cube_size = chosen != 0 ? axis_of("cube_size", chosen, least, chosen, most)
                               : axis_of("cube_size", 0, std::clamp<int64_t>(32, least, most),
                                         usual.cube_size, std::clamp<int64_t>(256, least, most));
  const bool planes = (device.features & TENON_FEATURE_PLANES) != 0;
  if (const int64_t bytes = shared_bytes(
          planes ? program.expression : lower_planes(program.expression, cube_size.default_value));
      static_cast<uint64_t>(bytes) > device.shared_memory_bytes) {
    decline("the program has ", bytes, " bytes of shared memory, and the device ",
            device.shared_memory_bytes);
  }
  return {"program",
          {std::move(cube_size),
           axis_of("items", program.integer(TENON_ATTRIBUTE_ITEMS), 1, usual.items, 8),
           axis_of("vector_width", program.integer(TENON_ATTRIBUTE_VECTOR_WIDTH), 1,
                   usual.vector_width, 4)},
          features};
}

}  // namespace tenon::sdk
