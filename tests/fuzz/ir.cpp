// What the verifier lets through can be printed, lowered and emitted, and an expression evaluated.
#include "targets.hpp"
#include "tenon/sdk/emit_program.hpp"
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/evaluate.hpp"

namespace tenon::fuzz {
namespace {

constexpr int32_t kOperands = TENON_TYPE_I64;  // operand n has the type n + 1
constexpr std::array kDialects{sdk::Dialect::Cuda, sdk::Dialect::Hip, sdk::Dialect::OpenCl,
                               sdk::Dialect::Glsl};

/// Eight bytes each: the opcode, the type, how far back each operand stands (0 for none), and the
/// immediate as a byte and its shift. A shift of 64 or more takes it from eight more bytes.
sdk::Expression decode(std::string_view input) {
  sdk::Expression code;
  for (std::array<uint8_t, 8> bytes{}; input.size() >= bytes.size();) {
    input.remove_prefix(input.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
    sdk::Instruction instruction{bytes[0], bytes[1]};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      instruction.operands[i] = bytes[2 + i] == 0 ? sdk::kNone
                                                  : static_cast<int32_t>(code.instructions.size()) -
                                                        static_cast<int8_t>(bytes[2 + i]);
    }
    if (bytes[7] < 64) {
      instruction.immediate = int64_t{static_cast<int8_t>(bytes[6])} << bytes[7];
    } else {
      input.remove_prefix(
          input.copy(reinterpret_cast<char*>(&instruction.immediate), sizeof(int64_t)));
    }
    code.instructions.push_back(instruction);
  }
  return code;
}

void as_program(sdk::Request request) {
  sdk::Node& node = request.nodes[0];
  node.op = TENON_OP_PROGRAM;
  node.attributes = {{TENON_ATTRIBUTE_COUNT, {1024}}};
  std::swap(node.inputs, node.outputs);
  sdk::validate(request);
  sdk::print_program(node.expression);
  sdk::required_features(node);
  const sdk::ProgramNames names{std::vector<std::string>(kOperands, "memory"), {"size"}, "c", "s"};
  for (const sdk::Dialect dialect : kDialects) {
    try {
      sdk::emit_program(request, node, {64, 2, 2}, {dialect, dialect == kDialects[0] ? 32 : 0},
                        names);
    } catch (const sdk::Error& error) {
      if (error.status() != TENON_DECLINED) {
        throw;
      }
    }
  }
}

void as_expression(sdk::Request request) {
  sdk::Node& node = request.nodes[0];
  const std::vector<sdk::Instruction>& instructions = node.expression.instructions;
  node.expression.results = {static_cast<int32_t>(instructions.size()) - 1};
  node.outputs = {kOperands};
  request.values.push_back(sdk::Value::dense(TENON_TYPE_F32, {4096}));
  sdk::validate(request);
  sdk::to_string(request);
  for (const sdk::Dialect dialect : kDialects) {
    sdk::emit(node.expression, dialect,
              {std::vector<std::string>(kOperands, "x"), {"i"}, {"size"}});
  }
  const std::vector<sdk::Scalar> inputs(kOperands, {1});
  const std::array<int64_t, 1> small{3};
  std::vector<sdk::Scalar> values(instructions.size());
  sdk::evaluate(node.expression, {inputs, small, small}, values);
}

}  // namespace

void ir(std::string_view input) {
  sdk::Request request{.symbols = {{1, 64}}, .nodes = {{.op = TENON_OP_MAP}}};
  request.nodes[0].expression = decode(input.substr(input.empty() ? 0 : 1));
  for (int32_t i = 0; i < kOperands; ++i) {
    request.values.push_back(sdk::Value::dense(i + 1, {4096}));
    request.nodes[0].inputs.push_back(i);
  }
  (input.starts_with('P') ? as_program : as_expression)(std::move(request));
}

}  // namespace tenon::fuzz
