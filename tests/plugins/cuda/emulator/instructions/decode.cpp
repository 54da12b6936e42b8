#include "instructions/decode.hpp"

#include <algorithm>

#include "fault.hpp"

namespace tenon::emulator {

Opcode::Opcode(std::string_view text, Instruction& decoded)
    : instruction(decoded), name_(text.substr(0, text.find('.'))) {
  size_t types = 0;
  for (size_t dot = name_.size(); dot < text.size();) {
    const std::string_view word = text.substr(dot + 1, text.find('.', dot + 1) - dot - 1);
    const std::optional<Type> named = Type::named(word);
    if (named && types < instruction.types.size()) {
      instruction.types[types++] = *named;
    } else {
      modifiers_.push_back(word);
    }
    dot += word.size() + 1;
  }
}

bool Opcode::is(Words words) const { return std::ranges::find(words, name_) != words.end(); }

bool Opcode::take(std::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

int Opcode::take_one_of(Words modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (take(modifier)) {
      return static_cast<int>(&modifier - modifiers.begin());
    }
  }
  return -1;
}

std::string_view Opcode::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix)) {
      take(modifier);
      return modifier;
    }
  }
  return {};
}

void Opcode::take_float_modifiers() {
  const int rounding = take_one_of({"rn", "rz", "rm", "rp", "rna"});
  instruction.rounding = static_cast<Rounding>(std::max(rounding, 0));
  instruction.flushes = take("ftz");
  instruction.saturates = take("sat");
  instruction.rectifies = take("relu");
}

Space Opcode::take_space() {
  if (!take_prefixed("shared").empty()) {
    return Space::kShared;
  }
  if (take("global") || take("const")) {
    return Space::kGlobal;
  }
  if (take("local")) {
    return Space::kLocal;
  }
  const Space written = take_prefixed("param").empty() ? Space::kGeneric : Space::kParameter;
  // A variable knows its own space. A function's parameters, for example, lie in local memory.
  for (const Operand& operand : instruction.operands) {
    if (!operand.variables.empty()) {
      return operand.variables[0].space;
    }
  }
  return written;
}

void Opcode::take_memory_hints() {
  const Words hints{"weak", "volatile", "relaxed", "acquire", "release", "acq_rel",
                    "cta",  "cluster",  "gpu",     "sys",     "nc",      "ca",
                    "cg",   "cs",       "lu",      "cv",      "wb",      "wt"};
  std::erase_if(modifiers_, [&](std::string_view word) {
    return word.starts_with("L1::") || word.starts_with("L2::") ||
           std::ranges::find(hints, word) != hints.end();
  });
}

void decode(std::string_view opcode, Instruction& instruction) {
  Opcode words(opcode, instruction);
  for (auto* family : {decode_move, decode_integer, decode_float, decode_bits, decode_comparison,
                       decode_conversion, decode_control, decode_collective, decode_atomic,
                       decode_barrier, decode_mbarrier, decode_copy, decode_mma, decode_wgmma}) {
    instruction.run = family(words);
    if (instruction.run != nullptr) {
      break;
    }
  }
  if (instruction.run == nullptr || !words.is_used_up()) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "unknown instruction ", opcode);
  }
}

}  // namespace tenon::emulator
