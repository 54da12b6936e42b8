// Turns the kernel IR into source text. It needs no device.
#pragma once

#include <functional>

#include "tenon/sdk/expression.hpp"

namespace tenon::sdk {

enum class Dialect { Cuda, Hip, OpenCl, Glsl };

/// As TenonDeviceInfo::language has it.
const char* language_of(Dialect dialect);

/// The functions that emitted code calls. It comes first in a kernel's source; in GLSL, after
/// `#version 460`.
std::string_view prelude(Dialect dialect);

/// The source text of what an expression reads.
struct SourceNames {
  std::vector<std::string> inputs{};       // each of its compute type
  std::vector<std::string> coordinates{};  // integers
  std::vector<std::string> symbols{};
  /// For decoders: the unsigned bits of the `bytes` bytes at `offset` of the block.
  std::function<std::string(const std::string& offset, int bytes)> block_bits{};
  /// For decoders: the word of the table with that number, as an int.
  std::function<std::string(const std::string& number)> table_word{};
  /// Starts the name of each variable, so that several expressions can share a scope.
  std::string prefix = "t";
  /// Calls the functions that gpu::Target::flushes_subnormals lists, in place of the hardware's.
  bool gradual = false;
};

struct Emitted {
  std::string statements;
  std::vector<std::string> results;
};

Emitted emit(const Expression& expression, Dialect dialect, const SourceNames& names);

/// The dialect's name for a compute type, and for an element in memory.
std::string_view compute_type_name(TenonType type, Dialect dialect);
std::string_view storage_type_name(TenonType type, Dialect dialect);
/// Source that converts a value to the named type, and source for a constant of a compute type.
std::string emit_cast(std::string_view type, const std::string& value, Dialect dialect);
std::string emit_constant(TenonType type, int64_t bits, Dialect dialect);
/// Source that widens a stored element to its compute type, and that narrows it back.
std::string emit_widen(TenonType type, const std::string& stored, Dialect dialect);
std::string emit_narrow(TenonType type, const std::string& value, Dialect dialect);

}  // namespace tenon::sdk
