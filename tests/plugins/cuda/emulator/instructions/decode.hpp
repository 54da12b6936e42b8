// From an opcode's text to its handler. Each family of instructions has a file and a decoder.
#pragma once

#include <initializer_list>

#include "machine/instruction.hpp"

namespace tenon::emulator {

/// An opcode's name and modifiers. A decoder takes each modifier that it understands. If any is
/// left over, the instruction is unknown.
class Opcode {
 public:
  using Words = std::initializer_list<std::string_view>;

  /// Puts the opcode's types into the instruction.
  Opcode(std::string_view text, Instruction& decoded);

  bool is(std::string_view word) const { return name_ == word; }
  bool is(Words words) const;
  bool take(std::string_view modifier);
  /// The position in the list of the first one that is there, or -1.
  int take_one_of(Words modifiers);
  /// Takes the first modifier that starts in this way, and returns it. Empty if there is none.
  std::string_view take_prefixed(std::string_view prefix);
  /// Takes `.rn` and its kin, `.ftz`, `.sat` and `.relu`.
  void take_float_modifiers();
  Space take_space();
  /// Takes memory orders, scopes and cache hints. They change nothing where one warp runs at a
  /// time.
  void take_memory_hints();
  bool is_used_up() const { return modifiers_.empty(); }

  Type type(int index = 0) const { return instruction.types.at(index); }
  size_t operand_count() const { return instruction.operands.size(); }

  Instruction& instruction;

 private:
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
};

/// Completes an instruction whose operands are resolved. Throws CUDA_ERROR_ILLEGAL_INSTRUCTION.
void decode(std::string_view opcode, Instruction& instruction);

// Each returns null for an opcode that it does not know.
Handler decode_atomic(Opcode& opcode);
Handler decode_barrier(Opcode& opcode);
Handler decode_bits(Opcode& opcode);
Handler decode_collective(Opcode& opcode);
Handler decode_comparison(Opcode& opcode);
Handler decode_control(Opcode& opcode);
Handler decode_conversion(Opcode& opcode);
Handler decode_copy(Opcode& opcode);
Handler decode_float(Opcode& opcode);
Handler decode_integer(Opcode& opcode);
Handler decode_mbarrier(Opcode& opcode);
Handler decode_mma(Opcode& opcode);
Handler decode_move(Opcode& opcode);
Handler decode_wgmma(Opcode& opcode);

inline void do_nothing(Warp& /*warp*/, const Instruction& /*instruction*/) {}

}  // namespace tenon::emulator
