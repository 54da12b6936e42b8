// A loaded PTX module.
#pragma once

#include <optional>
#include <string>

#include "fault.hpp"
#include "machine/instruction.hpp"
#include "machine/memory.hpp"

namespace tenon::emulator {

class Module {
 public:
  /// Throws for bad syntax. An unknown instruction only sets `defect`.
  Module(std::string text, GlobalMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// The line's number and its text, for a message.
  std::string quote(int line) const;

  const std::string ptx;
  Syntax syntax;  // without its statements and scopes
  std::vector<Instruction> instructions;
  std::vector<Register> constants;
  Slot register_count = kFixedSlots;
  std::optional<Fault> defect;  // fails every launch

 private:
  GlobalMemory& memory_;
  uint64_t globals_ = 0;
};

}  // namespace tenon::emulator
