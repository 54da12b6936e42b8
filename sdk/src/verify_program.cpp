// The rules of abi/program.h: the verifier and the printer.
#include <algorithm>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::sdk {
namespace {

constexpr int64_t kMostLocalElements = 1024;
constexpr int64_t kMostSharedElements = 1 << 24;

/// Each letter of `operands` says what one must be: a `v`alue, an `i`ndex, `m`emory, a `t`ile or a
/// matri`x`.
struct InstructionForm {
  TenonOpcode opcode;
  std::string_view name;
  std::string_view operands;
  bool converges = false;  // all units of a cube must reach it together
};

constexpr std::array<InstructionForm, 32> kForms{{
    {TENON_IR_UNIT, "unit", ""},
    {TENON_IR_CUBE, "cube", ""},
    {TENON_IR_CUBE_SIZE, "cube_size", ""},
    {TENON_IR_CUBE_COUNT, "cube_count", ""},
    {TENON_IR_PLANE_WIDTH, "plane_width", ""},
    {TENON_IR_BUFFER, "buffer", ""},
    {TENON_IR_SHARED, "shared", ""},
    {TENON_IR_LOCAL, "local", ""},
    {TENON_IR_LOAD, "load", "mi"},
    {TENON_IR_STORE, "store", "miv"},
    {TENON_IR_LOAD_VECTOR, "load_vector", "mim"},
    {TENON_IR_STORE_VECTOR, "store_vector", "mim"},
    {TENON_IR_ATOMIC_ADD, "atomic_add", "miv"},
    {TENON_IR_ATOMIC_MAXIMUM, "atomic_maximum", "miv"},
    {TENON_IR_ATOMIC_EXCHANGE, "atomic_exchange", "miv"},
    {TENON_IR_IF, "if", "v"},
    {TENON_IR_ELSE, "else", ""},
    {TENON_IR_LOOP, "loop", "iii"},
    {TENON_IR_EACH, "each", ""},
    {TENON_IR_END, "end", ""},
    {TENON_IR_SYNC, "sync", "", true},
    {TENON_IR_ASYNC_FENCE, "async_fence", ""},
    {TENON_IR_PLANE_SUM, "plane_sum", "v", true},
    {TENON_IR_PLANE_MAXIMUM, "plane_maximum", "v", true},
    {TENON_IR_PLANE_SHUFFLE, "plane_shuffle", "vv", true},
    {TENON_IR_PLANE_BALLOT, "plane_ballot", "v", true},
    {TENON_IR_MATRIX, "matrix", ""},
    {TENON_IR_TILE, "tile", "mii"},
    {TENON_IR_MATRIX_MULTIPLY, "matrix_multiply", "xtt", true},
    {TENON_IR_MATRIX_STORE, "matrix_store", "xt", true},
    {TENON_IR_RAY_QUERY, "ray_query", "vm"},
    {TENON_IR_NATIVE, "native", ""},
}};

/// An instruction of ir.h takes values.
InstructionForm form_of(TenonOpcode opcode) {
  if (const auto* found = std::ranges::find(kForms, opcode, &InstructionForm::opcode);
      found != kForms.end()) {
    return *found;
  }
  const OpcodeInfo& info = opcode_info(opcode);
  return {opcode, info.name, std::string_view("vvvv").substr(0, info.operand_count)};
}

bool is_memory(TenonOpcode opcode) { return opcode >= TENON_IR_BUFFER && opcode <= TENON_IR_LOCAL; }

char kind_of(const Instruction& instruction) {
  if (is_memory(instruction.opcode)) {
    return 'm';
  }
  if (instruction.opcode == TENON_IR_TILE || instruction.opcode == TENON_IR_MATRIX) {
    return instruction.opcode == TENON_IR_TILE ? 't' : 'x';
  }
  return instruction.type == TENON_TYPE_NONE ? '-' : 'v';
}

class Verifier {
 public:
  Verifier(const Request& request, const Node& node) : request_(request), node_(node) {}

  void run() {
    for (at_ = 0; at_ < all_.size(); ++at_) {
      const InstructionForm form = form_of(now().opcode);
      check_operands(form);
      that(!form.converges || converged(),
           "it stands under control flow that differs within the cube");
      if (is_program_opcode(now().opcode)) {
        const TenonType type = check_meaning();
        that(now().type == type, text("its type must be ", type_name(type)));
      } else {
        check_pure();
      }
      visible_[at_] = true;
      uniform_[at_] = is_uniform();
      track_blocks();
    }
    require(blocks_.empty(), "the block of %", blocks_.empty() ? 0 : blocks_.back().start,
            " has no end");
  }

 private:
  struct Block {
    size_t start;
    bool uniform;
  };

  const Instruction& now() const { return all_[at_]; }
  const Instruction& operand(int number) const { return all_[now().operands[number]]; }
  bool converged() const { return std::ranges::all_of(blocks_, &Block::uniform); }
  void that(bool holds, std::string_view rule) const {
    if (!holds) {
      fail(TENON_INVALID_ARGUMENT, "%", at_, " = ", to_string(now()), ": ", rule);
    }
  }

  void check_operands(const InstructionForm& form) const {
    for (size_t i = 0; i < 4; ++i) {
      const auto number = static_cast<size_t>(now().operands[i]);
      if (i >= form.operands.size()) {
        that(now().operands[i] == kNone, text("it takes ", form.operands.size(), " operands"));
        continue;
      }
      that(number < at_ && visible_[number], text("operand ", i, " is not in sight"));
      const char wanted = form.operands[i];
      that(kind_of(all_[number]) == (wanted == 'i' ? 'v' : wanted) &&
               (wanted != 'i' || is_index(all_[number].type)),
           text("operand ", i, " is of the wrong kind"));
    }
  }

  void check_pure() const {
    const TenonOpcode opcode = now().opcode;
    that(opcode != TENON_IR_INPUT && opcode != TENON_IR_COORDINATE &&
             opcode != TENON_IR_BLOCK_LOAD && opcode != TENON_IR_TABLE_LOAD,
         "it belongs in an expression");
    that(
        opcode != TENON_IR_SYMBOL || static_cast<size_t>(now().immediate) < request_.symbols.size(),
        "there is no such symbol");
    verify(now(), all_.first(at_));
  }

  void require_writable(const Instruction& memory) const {
    that(memory.opcode != TENON_IR_BUFFER || memory.immediate >= std::ssize(node_.inputs),
         "it writes a read-only buffer");
  }

  TenonType check_declaration() const {
    const int64_t size = now().immediate;
    that(blocks_.empty(), "it must stand outside all blocks");
    that(!type_info(now().type).scheme_only, "it needs an element type");
    switch (now().opcode) {
      case TENON_IR_BUFFER:
        that(size >= 0 && size < std::ssize(node_.inputs) + std::ssize(node_.outputs),
             "the node has no such operand");
        return request_.values[operand_of(node_, now())].type;
      case TENON_IR_SHARED:
        that(size > 0 && size <= kMostSharedElements,
             text("its length must be from 1 to ", kMostSharedElements));
        return now().type;
      case TENON_IR_LOCAL:
        that(size > 0 && size <= kMostLocalElements,
             text("its length must be from 1 to ", kMostLocalElements));
        return compute_type(now().type);
      default:
        return TENON_TYPE_F32;
    }
  }

  TenonType check_access() const {
    const TenonOpcode opcode = now().opcode;
    const TenonType element = compute_type(operand(0).type);
    if (opcode == TENON_IR_LOAD) {
      return element;
    }
    if (opcode != TENON_IR_LOAD_VECTOR) {
      require_writable(operand(0));
    }
    that(operand(2).type == element, text("its memory takes ", type_name(element)));
    if (opcode == TENON_IR_LOAD_VECTOR || opcode == TENON_IR_STORE_VECTOR) {
      that(operand(2).opcode == TENON_IR_LOCAL &&
               (operand(2).immediate == 2 || operand(2).immediate == 4) &&
               operand(0).opcode != TENON_IR_LOCAL,
           "it moves a local array of 2 or 4 from or to other memory");
    } else if (opcode != TENON_IR_STORE) {
      that(operand(0).type == TENON_TYPE_I32 && operand(0).opcode != TENON_IR_LOCAL,
           "it takes a buffer or a shared array of i32");
      return TENON_TYPE_I32;
    }
    return TENON_TYPE_NONE;
  }

  TenonType check_plane() const {
    const TenonType type = operand(0).type;
    if (now().opcode == TENON_IR_PLANE_BALLOT) {
      that(type == TENON_TYPE_BOOL, "it takes a bool");
      return TENON_TYPE_I64;
    }
    that(type == TENON_TYPE_F32 || type == TENON_TYPE_I32, "it takes an f32 or an i32");
    that(now().opcode != TENON_IR_PLANE_SHUFFLE || operand(1).type == TENON_TYPE_I32,
         "its lane must be an i32");
    return type;
  }

  /// Returns the type that the instruction must have.
  TenonType check_meaning() const {
    const TenonOpcode opcode = now().opcode;
    if (opcode < TENON_IR_BUFFER || opcode == TENON_IR_EACH) {
      return opcode == TENON_IR_CUBE || opcode == TENON_IR_CUBE_COUNT || opcode == TENON_IR_EACH
                 ? TENON_TYPE_I64
                 : TENON_TYPE_I32;
    }
    if (is_memory(opcode) || opcode == TENON_IR_MATRIX) {
      return check_declaration();
    }
    if (opcode <= TENON_IR_ATOMIC_EXCHANGE) {
      return check_access();
    }
    if (is_plane_opcode(opcode)) {
      return check_plane();
    }
    switch (opcode) {
      case TENON_IR_IF:
        that(operand(0).type == TENON_TYPE_BOOL, "its condition must be a bool");
        break;
      case TENON_IR_LOOP:
        that(operand(1).type == operand(0).type && operand(2).type == operand(0).type,
             "its three operands must have one type");
        return operand(0).type;
      case TENON_IR_SYNC:
        if (now().immediate < TENON_SCOPE_UNIT || now().immediate > TENON_SCOPE_DEVICE) {
          decline("the scope ", now().immediate, " is unknown");
        }
        break;
      case TENON_IR_TILE:
        that(operand(0).opcode != TENON_IR_LOCAL, "a tile cannot lie in a local array");
        return operand(0).type;
      case TENON_IR_MATRIX_MULTIPLY:
        that(operand(1).type == operand(2).type, "its tiles must have one type");
        break;
      case TENON_IR_MATRIX_STORE:
        that(operand(1).type == TENON_TYPE_F32, "its tile must hold f32");
        require_writable(all_[operand(1).operands[0]]);
        break;
      case TENON_IR_RAY_QUERY:
        that(operand(0).type == TENON_TYPE_I64, "its scene must be an i64");
        that(operand(1).opcode == TENON_IR_LOCAL && operand(1).type == TENON_TYPE_F32 &&
                 operand(1).immediate == kRayLength,
             "its ray must be a local array of 8 f32");
        return TENON_TYPE_I32;
      case TENON_IR_NATIVE:
        that(all_.size() == 1 && node_.source, "it must stand alone, in a node with a source");
        break;
      default:
        break;
    }
    return TENON_TYPE_NONE;
  }

  /// Whether all units of a cube get one value. Without a race, they load one from one place.
  bool is_uniform() const {
    const TenonOpcode opcode = now().opcode;
    const bool own = opcode == TENON_IR_UNIT || opcode == TENON_IR_LOCAL ||
                     opcode == TENON_IR_EACH || opcode >= TENON_IR_PLANE_SUM ||
                     (opcode >= TENON_IR_ATOMIC_ADD && opcode <= TENON_IR_ATOMIC_EXCHANGE);
    return !own && std::ranges::all_of(now().operands, [&](int32_t each) {
      return each == kNone || uniform_[each];
    });
  }

  void track_blocks() {
    const TenonOpcode opcode = now().opcode;
    if (opcode == TENON_IR_IF || opcode == TENON_IR_LOOP || opcode == TENON_IR_EACH) {
      blocks_.push_back({at_, uniform_[at_]});
    } else if (opcode == TENON_IR_ELSE || opcode == TENON_IR_END) {
      that(!blocks_.empty() &&
               (opcode == TENON_IR_END || all_[blocks_.back().start].opcode == TENON_IR_IF),
           "no block of its kind is open");
      std::fill(visible_.begin() + static_cast<ptrdiff_t>(blocks_.back().start),
                visible_.begin() + static_cast<ptrdiff_t>(at_), false);
      blocks_.back().start = at_;
      blocks_.resize(blocks_.size() - (opcode == TENON_IR_END ? 1 : 0));
    }
  }

  const Request& request_;
  const Node& node_;
  std::span<const Instruction> all_ = node_.expression.instructions;
  std::vector<bool> visible_ = std::vector<bool>(all_.size());
  std::vector<bool> uniform_ = visible_;
  std::vector<Block> blocks_;
  size_t at_ = 0;
};

}  // namespace

void verify_program(const Request& request, const Node& program) {
  for (const std::vector<int32_t>* operands : {&program.inputs, &program.outputs}) {
    for (const int32_t operand : *operands) {
      require(operand != kNone && !request.values[operand].internal() &&
                  request.values[operand].layout == 0,
              "program: each of its operands needs memory that is not packed");
    }
  }
  const Dim count = count_of(program);
  require(count.factor >= 0 && count.symbol >= kNone && count.symbol < std::ssize(request.symbols),
          "program: its count is negative, or names a missing symbol");
  const auto chosen = [&](TenonAttributeKey key) {
    return program.integer(key) != 0 ? program.integer(key) : 1;
  };
  CubeSchedule{chosen(TENON_ATTRIBUTE_CUBE_SIZE), chosen(TENON_ATTRIBUTE_ITEMS),
               chosen(TENON_ATTRIBUTE_VECTOR_WIDTH)}
      .validate();
  Verifier(request, program).run();
}

std::string to_string(const Instruction& instruction) {
  std::string line(form_of(instruction.opcode).name);
  line += instruction.type == TENON_TYPE_NONE ? "" : text(".", type_name(instruction.type));
  for (const int32_t operand : instruction.operands) {
    line += operand == kNone ? "" : text(" %", operand);
  }
  const bool counts = instruction.immediate != 0 || instruction.opcode < TENON_IR_CAST ||
                      instruction.opcode == TENON_IR_BUFFER;
  return counts ? text(line, " #", instruction.immediate) : line;
}

std::string print_program(const Expression& program) {
  std::string lines;
  size_t depth = 0;
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const TenonOpcode opcode = program.instructions[i].opcode;
    depth -= depth > 0 && (opcode == TENON_IR_ELSE || opcode == TENON_IR_END) ? 1 : 0;
    lines +=
        text(std::string(2 * depth, ' '), "%", i, " = ", to_string(program.instructions[i]), "\n");
    depth += opcode >= TENON_IR_IF && opcode <= TENON_IR_EACH ? 1 : 0;
  }
  return lines;
}

}  // namespace tenon::sdk
