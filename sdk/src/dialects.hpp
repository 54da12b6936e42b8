// How each dialect spells what the emitter writes.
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

}  // namespace tenon::sdk
