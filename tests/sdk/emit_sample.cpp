// Prints a whole kernel in one dialect, for python/test_dialects.py to compile.
//
// usage: emit_sample LANGUAGE SAMPLE PLANE_WIDTH
#include <iostream>

#include "tenon/sdk/emit_program.hpp"
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::sdk {
namespace {

constexpr TenonType kF32 = TENON_TYPE_F32;
constexpr TenonType kI32 = TENON_TYPE_I32;
constexpr TenonType kI64 = TENON_TYPE_I64;
constexpr int64_t kBuffers = TENON_TYPE_I64;  // buffer n has the type n + 1

Memory buffer_of(ProgramBuilder& k, TenonType type) { return k.buffer(type - 1, type); }

/// Each instruction of ir.h, on each type that it takes.
void arithmetic(ProgramBuilder& k) {
  int64_t place = 0;
  for (TenonType type = 1; type <= kBuffers; ++type) {
    const Memory memory = buffer_of(k, type);
    const Term a = memory[k.unit()];
    const Term b = memory[k.cube() + k.symbol(0)];
    const auto keep = [&](Term result) { memory.store(++place, cast(result, a.type())); };
    for (TenonOpcode opcode = TENON_IR_FLOOR; opcode <= TENON_IR_LESS_EQUAL; ++opcode) {
      try {
        const OpcodeInfo& info = opcode_info(opcode);
        const Instruction instruction{
            opcode,
            info.signature == Signature::Comparison ? TenonType{TENON_TYPE_BOOL} : a.type(),
            {a.index, info.operand_count == 2 ? b.index : kNone, kNone, kNone}};
        verify(instruction, k.instructions());
        keep(k.add(instruction));
      } catch (const Error&) {
        continue;  // there is no such opcode, or not for this type
      }
    }
    for (const TenonType other : {kF32, kI32, kI64, TenonType{TENON_TYPE_BOOL}}) {
      keep(cast(a, other));
    }
    keep(select(equal(a, b), narrow(a, type), a.constant(1)));
    keep(bitcast(bitcast(cast(a, kF32), kI32), kF32));
  }
}

void memory_and_blocks(ProgramBuilder& k) {
  for (TenonType type = 1; type <= kBuffers; ++type) {
    const Memory memory = buffer_of(k, type);
    const Memory shared = k.shared(type, 256);
    const Memory vector = k.local(compute_type(type), 4);
    memory.load_vector(k.unit() * 4, vector);
    shared.store_vector(k.unit() * 4, vector);
    k.sync(TENON_SCOPE_CUBE);
    k.each([&](Term i) {
      k.when(
          i < k.cube_count(), [&] { memory.store(i, shared[k.cube_size() - k.unit()]); },
          [&] { k.loop(i, [&](Term j) { memory.store(j, vector[1]); }); });
    });
  }
  const Memory counters = buffer_of(k, kI32);
  for (const Memory& memory : {counters, k.shared(kI32, 1)}) {
    for (const TenonOpcode opcode :
         {TENON_IR_ATOMIC_ADD, TENON_IR_ATOMIC_MAXIMUM, TENON_IR_ATOMIC_EXCHANGE}) {
      counters.store(k.unit(), memory.atomic(opcode, k.integer(0), k.unit()));
    }
  }
}

void planes(ProgramBuilder& k) {
  for (const TenonType type : {kF32, kI32}) {
    const Memory memory = buffer_of(k, type);
    const Term value = k.plane_shuffle(memory[k.unit()], k.plane_width() - 1);
    memory.store(k.unit(), k.plane_sum(value) + k.plane_maximum(memory[k.unit()]));
  }
  buffer_of(k, kI64).store(k.unit(), k.plane_ballot(k.unit() > 3));
}

void sync(ProgramBuilder& k, TenonScope scope) {
  const Memory memory = buffer_of(k, kF32);
  memory.store(k.unit(), k.real(1));
  k.sync(scope);
  memory.store(k.unit() + 64, memory[k.unit() ^ 1]);
}

void matrices(ProgramBuilder& k, MatrixShape shape) {
  const Term sums = k.matrix(shape);
  const Term stride = k.integer(16);
  k.multiply(sums, buffer_of(k, TENON_TYPE_F16).tile(k.cube() * 256, stride),
             k.shared(TENON_TYPE_F16, 256).tile(k.integer(0), stride));
  k.store(sums, buffer_of(k, kF32).tile(k.integer(0), stride));
}

Node sample(const std::string& name, Dialect dialect) {
  ProgramBuilder k;
  Node node{.op = TENON_OP_PROGRAM, .attributes = {{TENON_ATTRIBUTE_COUNT, {1024}}}};
  const std::map<std::string, std::function<void()>> samples{
      {"arithmetic", [&] { arithmetic(k); }},
      {"memory", [&] { memory_and_blocks(k); }},
      {"planes", [&] { planes(k); }},
      {"sync_unit", [&] { sync(k, TENON_SCOPE_UNIT); }},
      {"sync_plane", [&] { sync(k, TENON_SCOPE_PLANE); }},
      {"sync_cube", [&] { sync(k, TENON_SCOPE_CUBE); }},
      {"sync_device", [&] { sync(k, TENON_SCOPE_DEVICE); }},
      {"async_fence", [&] { k.async_fence(); }},
      {"matrices", [&] { matrices(k, {16, dialect == Dialect::Cuda ? 8 : 16, 16}); }},
      {"rays",
       [&] {
         buffer_of(k, kI32).store(k.unit(),
                                  k.ray_query(buffer_of(k, kI64)[0], k.local(kF32, kRayLength)));
       }},
      {"native", [&] {
         k.make(TENON_IR_NATIVE, TENON_TYPE_NONE);
         node.source = std::make_shared<NativeSource>(NativeSource{
             language_of(dialect), "TN_INLINE float twice(float x) { return x + x; }",
             text(dialect == Dialect::Glsl ? "tn_place_float(operand0).values" : "operand0",
                  "[tn_unit()] = twice(TN_CAST(float, count + cube + cube_count + symbol0));")});
       }}};
  samples.at(name)();
  node.expression = k.program();
  return node;
}

/// The start of a kernel whose buffers all lie at `memory`, and the name of its cube's number.
std::pair<std::string, std::string> entry_point(Dialect dialect) {
  switch (dialect) {
    case Dialect::Cuda:
      return {
          "extern \"C\" __global__ void sample(char* memory, long long size) {\n"
          "extern __shared__ char arrays[];\n",
          "blockIdx.x"};
    case Dialect::Hip:
      return {
          "extern \"C\" __attribute__((global)) void sample(char* memory, long long size) {\n"
          "extern __attribute__((shared)) char arrays[];\n",
          "__builtin_amdgcn_workgroup_id_x()"};
    case Dialect::OpenCl:
      return {"kernel void sample(global char* memory, long size, local char* arrays) {\n",
              "get_group_id(0)"};
    default:
      return {
          "layout(local_size_x = 64) in;\n"
          "layout(push_constant) uniform Arguments { uint64_t memory; int64_t size; };\n"
          "void main() {\n",
          "gl_WorkGroupID.x"};
  }
}

std::string kernel(const std::string& language, const std::string& name, int64_t plane_width) {
  auto dialect = Dialect::Cuda;
  for (const Dialect each : {Dialect::Hip, Dialect::OpenCl, Dialect::Glsl}) {
    dialect = language == language_of(each) ? each : dialect;
  }
  Request request{.symbols = {{1, 64}}, .nodes = {sample(name, dialect)}};
  const auto [start, cube] = entry_point(dialect);
  ProgramNames names{.buffers = {}, .symbols = {"size"}, .cube = cube, .shared = "arrays"};
  for (int32_t i = 0; i < kBuffers; ++i) {
    request.values.push_back(Value::dense(i + 1, {4096}));
    request.nodes[0].outputs.push_back(i);
    names.buffers.push_back(text("memory + ", i << 16));
  }
  validate(request);
  const EmittedProgram emitted =
      emit_program(request, request.nodes[0], {64, 2, 2}, {dialect, plane_width}, names);
  return text(dialect == Dialect::Glsl ? "#version 460\n" : "", prelude(dialect),
              program_prelude(dialect), emitted.globals, start, emitted.body, "}\n");
}

}  // namespace
}  // namespace tenon::sdk

int main(int count, char** arguments) {
  return static_cast<int>(tenon::sdk::guard(
      [&] {
        tenon::sdk::require(count == 4, "usage: emit_sample LANGUAGE SAMPLE PLANE_WIDTH");
        std::cout << tenon::sdk::kernel(arguments[1], arguments[2], std::stoi(arguments[3]));
      },
      [](const char* message) { std::cerr << message << "\n"; }));
}
