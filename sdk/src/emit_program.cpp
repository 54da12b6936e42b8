#include "tenon/sdk/emit_program.hpp"

#include <algorithm>

#include "emit_instruction.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

constexpr std::string_view kCudaPrograms =
#include "programs.cu.inc"
    ;

class Emitter {
 public:
  Emitter(const Request& request, const Node& node, CubeSchedule schedule, Dialect dialect,
          const ProgramNames& names)
      : request_(request),
        node_(node),
        all_(node.expression.instructions),
        schedule_(schedule),
        dialect_(dialect),
        names_(names) {}

  std::string body() {
    const Dim count = count_of(node_);
    const int64_t covered = schedule_.cube_size * schedule_.items * schedule_.vector_width;
    std::string lines =
        text("const ", wide(), " tn_count = ", count.factor,
             count.constant() ? "" : " * " + names_.symbols[count.symbol], ";\n", "const ", wide(),
             " tn_cube = ", names_.cube, ";\n", "const ", wide(),
             " tn_cubes = tn_count == 0 ? 1 : (tn_count - 1) / ", covered, " + 1;\n",
             "const int tn_width = tn_plane_width(", schedule_.cube_size, ");\n");
    const SourceNames sources{.symbols = names_.symbols};
    for (at_ = 0; at_ < all_.size(); ++at_) {
      lines += is_program_opcode(now().opcode)
                   ? statement()
                   : define(emit_operation(node_.expression, now(), dialect_, sources));
    }
    return lines;
  }

 private:
  const Instruction& now() const { return all_[at_]; }
  const Instruction& operand(int number) const { return all_[now().operands[number]]; }
  std::string own() const { return text("t", at_); }
  std::string name(int number) const { return text("t", now().operands[number]); }
  std::string_view wide() const { return compute_type_name(TENON_TYPE_I64, dialect_); }
  std::string define(const std::string& value) const {
    return text("const ", compute_type_name(now().type, dialect_), " ", own(), " = ", value, ";\n");
  }

  std::string declaration() {
    const std::string_view stored = storage_type_name(now().type, dialect_);
    if (now().opcode == TENON_IR_LOCAL) {
      return text(stored, " ", own(), "[", now().immediate, "] = {};\n");
    }
    if (now().opcode == TENON_IR_BUFFER) {
      return text(stored, "* const ", own(), " = (", stored, "*)", names_.buffers[now().immediate],
                  ";\n");
    }
    const int64_t offset = shared_bytes_;
    shared_bytes_ += round_up(now().immediate * type_bytes(now().type), 16);
    return text(stored, "* const ", own(), " = (", stored, "*)((char*)", names_.shared, " + ",
                offset, ");\n");
  }

  /// The memory is read or written in one piece, as wide as its alignment allows.
  std::string vector_access() const {
    const TenonType type = operand(0).type;
    const int64_t length = operand(2).immediate;
    const int64_t base = operand(0).opcode == TENON_IR_BUFFER
                             ? request_.values[operand_of(node_, operand(0))].alignment
                             : 16;
    const std::string piece =
        text("tn_vector<", storage_type_name(type, dialect_), ", ", length, ", ",
             std::min({base, length * type_bytes(type), int64_t{16}}), ">");
    const std::string place = text("*(", piece, "*)(", name(0), " + ", name(1), ")");
    const bool loads = now().opcode == TENON_IR_LOAD_VECTOR;
    std::string lines = text(piece, " ", own(), loads ? " = " + place : "", ";\n");
    for (int64_t lane = 0; lane < length; ++lane) {
      const std::string held = text(name(2), "[", lane, "]");
      const std::string stored = text(own(), ".lanes[", lane, "]");
      lines += loads ? text(held, " = ", emit_widen(type, stored, dialect_), ";\n")
                     : text(stored, " = ", emit_narrow(type, held, dialect_), ";\n");
    }
    return loads ? lines : text(lines, place, " = ", own(), ";\n");
  }

  std::string each() const {
    const auto [cube_size, items, width] = schedule_;
    return text("#pragma unroll\nfor (int ", own(), "_turn = 0; ", own(), "_turn < ", items * width,
                "; ++", own(), "_turn) {\n",
                define(text("((tn_cube * ", items, " + ", own(), "_turn / ", width, ") * ",
                            cube_size, " + tn_unit()) * ", width, " + ", own(), "_turn % ", width)),
                "if (", own(), " >= tn_count) continue;\n");
  }

  std::string tile(int number) const {
    const auto [memory, offset, stride, unused] = operand(number).operands;
    return text("t", memory, " + t", offset, ", t", stride);
  }

  std::string statement() {
    constexpr std::array<std::string_view, 4> kScopes{"unit", "plane", "cube", "device"};
    const std::string element = text(name(0), "[", name(1), "]");
    switch (now().opcode) {
      case TENON_IR_UNIT:
        return define("tn_unit()");
      case TENON_IR_CUBE:
        return define("tn_cube");
      case TENON_IR_CUBE_SIZE:
        return define(text(schedule_.cube_size));
      case TENON_IR_CUBE_COUNT:
        return define("tn_cubes");
      case TENON_IR_PLANE_WIDTH:
        return define("tn_width");
      case TENON_IR_BUFFER:
      case TENON_IR_SHARED:
      case TENON_IR_LOCAL:
        return declaration();
      case TENON_IR_LOAD:
        return define(emit_widen(operand(0).type, element, dialect_));
      case TENON_IR_STORE:
        return text(element, " = ", emit_narrow(operand(0).type, name(2), dialect_), ";\n");
      case TENON_IR_LOAD_VECTOR:
      case TENON_IR_STORE_VECTOR:
        return vector_access();
      case TENON_IR_ATOMIC_ADD:
        return define(text("tn_atomic_add(", element, ", ", name(2), ")"));
      case TENON_IR_ATOMIC_MAXIMUM:
        return define(text("tn_atomic_maximum(", element, ", ", name(2), ")"));
      case TENON_IR_ATOMIC_EXCHANGE:
        return define(text("tn_atomic_exchange(", element, ", ", name(2), ")"));
      case TENON_IR_IF:
        return text("if (", name(0), ") {\n");
      case TENON_IR_ELSE:
        return "} else {\n";
      case TENON_IR_LOOP:
        return text("for (", compute_type_name(now().type, dialect_), " ", own(), " = ", name(0),
                    "; ", own(), " < ", name(1), "; ", own(), " += ", name(2), ") {\n");
      case TENON_IR_EACH:
        return each();
      case TENON_IR_END:
        return "}\n";
      case TENON_IR_SYNC:
        return text("tn_sync_", kScopes[now().immediate - TENON_SCOPE_UNIT], "(tn_width);\n");
      case TENON_IR_ASYNC_FENCE:
        return "tn_async_fence();\n";
      case TENON_IR_PLANE_SUM:
        return define(text("tn_plane_sum(", name(0), ", tn_width)"));
      case TENON_IR_PLANE_MAXIMUM:
        return define(text("tn_plane_maximum(", name(0), ", tn_width)"));
      case TENON_IR_PLANE_SHUFFLE:
        return define(text("tn_plane_shuffle(", name(0), ", ", name(1), ", tn_width)"));
      case TENON_IR_PLANE_BALLOT:
        return define(text("tn_plane_ballot(", name(0), ", tn_width)"));
      case TENON_IR_MATRIX:
        return text("tn_matrix ", own(), " = {};\n");
      case TENON_IR_MATRIX_MULTIPLY: {
        const MatrixShape shape = MatrixShape::of(operand(0));
        return text("tn_multiply_", shape.m, "x", shape.n, "x", shape.k, "_",
                    type_name(operand(1).type), "(", name(0), ", ", tile(1), ", ", tile(2), ");\n");
      }
      case TENON_IR_MATRIX_STORE:
        return text("tn_store_matrix(", name(0), ", ", tile(1), ");\n");
      default:
        return "";  // a tile is written out where it is used
    }
  }

  const Request& request_;
  const Node& node_;
  std::span<const Instruction> all_;
  CubeSchedule schedule_;
  Dialect dialect_;
  const ProgramNames& names_;
  size_t at_ = 0;
  int64_t shared_bytes_ = 0;
};

}  // namespace

std::string_view program_prelude(Dialect /*dialect*/) { return kCudaPrograms; }

std::string emit_program(const Request& request, const Node& program, CubeSchedule schedule,
                         Dialect dialect, const ProgramNames& names) {
  schedule.validate();
  return Emitter(request, program, schedule, dialect, names).body();
}

}  // namespace tenon::sdk
