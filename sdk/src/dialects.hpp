// How each dialect spells what the emitters of expressions and of programs write.
#pragma once

#include "tenon/sdk/emit.hpp"

namespace tenon::sdk {

struct Spelling {
  const char* language;
  std::string_view prelude;
  std::string_view program_prelude;
  std::string_view i8;
  std::string_view u8;
  std::string_view i16;
  std::string_view u16;
  std::string_view u32;
  std::string_view i64;
  std::string_view u64;
  std::string_view u64_suffix;
  /// What a pointer to device memory, and one to shared memory, starts with.
  std::string_view device_space{};
  std::string_view shared_space{};
};

const Spelling& spelling(Dialect dialect);

/// The source of an F32 value, in a form that the dialect's compiler can tell nothing about.
///
/// GLSL's compilers fold by the rules of real numbers: x * 0 and x - x become 0, and x / 0
/// anything. So no F32 that they could know reaches an operation as it is.
std::string emit_opaque(const std::string& value, Dialect dialect);

/// The source of the value of an instruction of ir.h, over the variables of earlier ones.
std::string emit_operation(const Expression& expression, const Instruction& instruction,
                           Dialect dialect, const SourceNames& names);

}  // namespace tenon::sdk
