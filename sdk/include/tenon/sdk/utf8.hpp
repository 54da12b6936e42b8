// The text of a file that a person saved.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tenon::sdk {

/// By its byte order mark, which Notepad and PowerShell write.
inline bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xfe\xff") || bytes.starts_with("\xff\xfe");
}

/// Converts UTF-16, and leaves other bytes as they are. It throws std::system_error for half of a
/// surrogate pair.
inline std::string as_utf8(std::string_view bytes) {
  if (!is_utf16(bytes)) {
    return std::string(bytes);
  }
  const bool big_endian = bytes.starts_with('\xfe');
  std::u16string units;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    units += static_cast<char16_t>(big_endian ? first << 8 | second : second << 8 | first);
  }
  // A path is the standard library's one converter that is not deprecated.
  const std::u8string text = std::filesystem::path(units).u8string();
  return {text.begin(), text.end()};
}

}  // namespace tenon::sdk
