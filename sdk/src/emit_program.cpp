#include "tenon/sdk/emit_program.hpp"

#include <algorithm>

#include "dialects.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

constexpr std::string_view kGlslRays =
#include "rays.glsl.inc"
    ;

class Emitter {
 public:
  Emitter(const Request& request, const Node& node, CubeSchedule schedule, ProgramTarget target,
          const ProgramNames& names)
      : request_(request), node_(node), schedule_(schedule), target_(target), names_(names) {}

  EmittedProgram run() {
    const Dim count = count_of(node_);
    const int64_t covered = schedule_.cube_size * schedule_.items * schedule_.vector_width;
    emitted_.globals = features();
    emitted_.body = text(
        define_wide("tn_count", emit_constant(TENON_TYPE_I64, count.factor, dialect_) +
                                    (count.constant() ? "" : " * " + names_.symbols[count.symbol])),
        define_wide("tn_cube", emit_cast(wide(), names_.cube, dialect_)),
        define_wide("tn_cubes", text("tn_count == 0 ? 1 : (tn_count - 1) / ", covered, " + 1")),
        "const int tn_width = ", std::min(target_.plane_width, schedule_.cube_size), ";\n",
        "if (tn_cube >= tn_cubes) return;\n");
    const SourceNames sources{.symbols = names_.symbols, .gradual = target_.flushes_subnormals};
    for (at_ = 0; at_ < all_.size(); ++at_) {
      emitted_.body += is_program_opcode(now().opcode)
                           ? statement()
                           : define(emit_operation(code_, now(), dialect_, sources));
    }
    return std::move(emitted_);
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

  std::string define_wide(std::string_view variable, const std::string& value) const {
    return text("const ", wide(), " ", variable, " = ", value, ";\n");
  }
  bool glsl() const { return dialect_ == Dialect::Glsl; }

  /// What the dialect needs for the program's matrices and rays.
  std::string features() const {
    const bool rays = code_.uses(TENON_IR_RAY_QUERY);
    const bool matrices = code_.uses(TENON_IR_MATRIX);
    if ((rays && !glsl()) || (matrices && dialect_ == Dialect::OpenCl)) {
      decline(language_of(dialect_), " has no ",
              rays && !glsl() ? "ray queries" : "cooperative matrices");
    }
    const bool uses_bf16 = std::ranges::any_of(all_, [](const Instruction& each) {
      return each.opcode == TENON_IR_TILE && each.type == TENON_TYPE_BF16;
    });
    return !glsl() ? ""
                   : text(matrices ? "#extension GL_KHR_cooperative_matrix : require\n" : "",
                          uses_bf16 ? "#extension GL_EXT_bfloat16 : require\n" : "",
                          rays ? kGlslRays : "");
  }

  /// In GLSL a pointer is an address.
  std::string define_pointer(const std::string& variable, TenonType type, std::string_view space,
                             const std::string& address) const {
    const std::string pointer =
        glsl() ? "uint64_t" : text(space, storage_type_name(type, dialect_), "*");
    return text(glsl() ? "const " + pointer : pointer + " const", " ", variable, " = ",
                emit_cast(pointer, address, dialect_), ";\n");
  }

  std::string declaration() {
    const Spelling& words = spelling(dialect_);
    const std::string_view stored = storage_type_name(now().type, dialect_);
    const std::string array = text(stored, " ", own(), "[", now().immediate, "]");
    if (now().opcode == TENON_IR_LOCAL) {
      const std::string zero =
          now().type == TENON_TYPE_F32 ? emit_opaque("0.0", dialect_) : text(stored, "(0)");
      return !glsl() ? array + " = {0};\n"
                     : text(array, ";\nfor (int i = 0; i < ", now().immediate, "; ++i) ", own(),
                            "[i] = ", zero, ";\n");
    }
    if (now().opcode == TENON_IR_BUFFER) {
      return define_pointer(own(), now().type, words.device_space, names_.buffers[now().immediate]);
    }
    const int64_t offset = emitted_.shared_bytes;
    emitted_.shared_bytes += round_up(now().immediate * type_bytes(now().type), 16);
    if (glsl()) {
      emitted_.globals += text("shared ", array, ";\n");
      return "";
    }
    return define_pointer(own(), now().type, words.shared_space,
                          text("(", words.shared_space, "char*)", names_.shared, " + ", offset));
  }

  /// An array, and the index in it of an element of the instruction `memory`.
  std::pair<std::string, std::string> locate(int32_t memory, const std::string& offset) const {
    const Instruction& declared = all_[memory];
    if (!glsl() || declared.opcode != TENON_IR_BUFFER) {
      return {text("t", memory), glsl() ? text("int(", offset, ")") : offset};
    }
    return {text("tn_place_", storage_type_name(declared.type, dialect_), "(t", memory,
                 " + uint64_t(int64_t(", offset, ") * ", type_bytes(declared.type), ")).values"),
            "0"};
  }
  std::string element(const std::string& offset) const {
    const auto [array, index] = locate(now().operands[0], offset);
    return text(array, "[", index, "]");
  }

  std::string native() {
    std::string lines = text(define_wide("count", "tn_count"), define_wide("cube", "tn_cube"),
                             define_wide("cube_count", "tn_cubes"));
    for (size_t i = 0; i < names_.symbols.size(); ++i) {
      lines += define_wide(text("symbol", i), names_.symbols[i]);
    }
    for (int64_t i = 0; i < std::ssize(names_.buffers); ++i) {
      const TenonType type = request_.values[operand_of(node_, {.immediate = i})].type;
      lines += define_pointer(text("operand", i), type, spelling(dialect_).device_space,
                              names_.buffers[i]);
    }
    emitted_.globals += node_.source->header + "\n";
    return text(lines, node_.source->body, "\n");
  }

  /// The compilers of OpenCL C and GLSL merge neighbouring accesses where they can.
  std::string lane_accesses() const {
    const TenonType type = operand(0).type;
    std::string lines;
    for (int64_t lane = 0; lane < operand(2).immediate; ++lane) {
      const std::string held = text(name(2), "[", lane, "]");
      const std::string stored = element(text(name(1), " + ", lane));
      lines +=
          now().opcode == TENON_IR_LOAD_VECTOR
              ? text(held, " = ",
                     emit_narrow(operand(2).type, emit_widen(type, stored, dialect_), dialect_),
                     ";\n")
              : text(stored, " = ", emit_narrow(type, held, dialect_), ";\n");
    }
    return lines;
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
    const auto [array, index] = locate(memory, text("t", offset));
    return glsl() ? text(array, ", ", index, ", uint(t", stride, ")")
                  : text(array, " + ", index, ", t", stride);
  }

  std::string matrix_operation() const {
    if (now().opcode == TENON_IR_MATRIX) {
      return text("tn_matrix ", own(), " = {};\n");
    }
    if (now().opcode == TENON_IR_MATRIX_STORE) {
      return text("tn_store_matrix(", name(0), ", ", tile(1), ");\n");
    }
    const MatrixShape shape = MatrixShape::of(operand(0));
    return text("tn_multiply_", shape.m, "x", shape.n, "x", shape.k, "_",
                type_name(operand(1).type), "(", name(0), ", ", tile(1), ", ", tile(2), ");\n");
  }

  /// GLSL has a type for each shape, and cannot pass a tile to a function.
  std::string glsl_matrix_operation() const {
    const auto type = [](std::string_view factor, int64_t rows, int64_t columns,
                         std::string_view use) {
      return text("coopmat<", factor, ", gl_ScopeSubgroup, ", rows, ", ", columns, ", gl_MatrixUse",
                  use, ">");
    };
    const auto move = [&](std::string_view function, const std::string& matrix, int number,
                          std::string_view order) {
      return text(function, "(", matrix, ", ", tile(number), ", gl_CooperativeMatrixLayout", order,
                  "Major);\n");
    };
    if (now().opcode == TENON_IR_MATRIX_STORE) {
      return move("coopMatStore", name(0), 1, "Row");
    }
    const auto [m, n, k] = MatrixShape::of(now().opcode == TENON_IR_MATRIX ? now() : operand(0));
    if (now().opcode == TENON_IR_MATRIX) {
      const std::string sums = type("float", m, n, "Accumulator");
      return text(sums, " ", own(), " = ", sums, "(0.0);\n");
    }
    const TenonType stored = operand(1).type;
    const std::string_view factor = stored == TENON_TYPE_F16    ? "float16_t"
                                    : stored == TENON_TYPE_BF16 ? "bfloat16_t"
                                                                : "float";
    return text("{\n", type(factor, m, k, "A"), " left;\n", type(factor, k, n, "B"), " right;\n",
                move("coopMatLoad", "left", 1, "Row"), move("coopMatLoad", "right", 2, "Column"),
                name(0), " = coopMatMulAdd(left, right, ", name(0), ");\n}\n");
  }

  std::string across_plane(std::string_view function, const std::string& operands) const {
    return define(
        text("tn_plane_", function, "_", type_name(now().type), "(", operands, ", tn_width)"));
  }

  std::string statement() {
    constexpr std::array<std::string_view, 4> kScopes{"unit", "plane", "cube", "device"};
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
        return define(emit_widen(operand(0).type, element(name(1)), dialect_));
      case TENON_IR_STORE:
        return text(element(name(1)), " = ", emit_narrow(operand(0).type, name(2), dialect_),
                    ";\n");
      case TENON_IR_LOAD_VECTOR:
      case TENON_IR_STORE_VECTOR:
        return glsl() || dialect_ == Dialect::OpenCl ? lane_accesses() : vector_access();
      case TENON_IR_ATOMIC_ADD:
        return define(text("tn_atomic_add(", element(name(1)), ", ", name(2), ")"));
      case TENON_IR_ATOMIC_MAXIMUM:
        return define(text("tn_atomic_maximum(", element(name(1)), ", ", name(2), ")"));
      case TENON_IR_ATOMIC_EXCHANGE:
        return define(text("tn_atomic_exchange(", element(name(1)), ", ", name(2), ")"));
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
        return across_plane("sum", name(0));
      case TENON_IR_PLANE_MAXIMUM:
        return across_plane("maximum", name(0));
      case TENON_IR_PLANE_SHUFFLE:
        return across_plane("shuffle", text(name(0), ", ", name(1)));
      case TENON_IR_PLANE_BALLOT:
        return define(text("tn_plane_ballot(", name(0), ", tn_width)"));
      case TENON_IR_MATRIX:
      case TENON_IR_MATRIX_MULTIPLY:
      case TENON_IR_MATRIX_STORE:
        return glsl() ? glsl_matrix_operation() : matrix_operation();
      case TENON_IR_RAY_QUERY:
        return define(text("tn_ray_query(", name(0), ", ", name(1), ")"));
      case TENON_IR_NATIVE:
        return native();
      default:
        return "";  // a tile is written out where it is used
    }
  }

  const Request& request_;
  const Node& node_;
  CubeSchedule schedule_;
  ProgramTarget target_;
  const ProgramNames& names_;
  Dialect dialect_ = target_.dialect;
  Expression code_ = target_.plane_width == 0 ? lower_planes(node_.expression, schedule_.cube_size)
                                              : node_.expression;
  std::span<const Instruction> all_ = code_.instructions;
  size_t at_ = 0;
  EmittedProgram emitted_;
};

}  // namespace

std::string_view program_prelude(Dialect dialect) { return spelling(dialect).program_prelude; }

EmittedProgram emit_program(const Request& request, const Node& program, CubeSchedule schedule,
                            ProgramTarget target, const ProgramNames& names) {
  schedule.validate();
  return Emitter(request, program, schedule, target, names).run();
}

}  // namespace tenon::sdk
