// UTF-8, normal forms and regular expressions.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace tenon::models {

/// The bytes of the character that starts with `lead`, in valid UTF-8.
inline size_t character_bytes(char lead) {
  const auto byte = static_cast<uint8_t>(lead);
  return byte < 0xc0 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

size_t count_characters(std::string_view characters);

/// The start of some bytes, as UTF-8.
struct Scan {
  enum class Kind { Character, Unfinished, Invalid } kind;
  size_t bytes;
};
Scan scan_character(std::string_view bytes);
/// The length of the longest start that is UTF-8.
size_t valid_bytes(std::string_view bytes);

/// Valid UTF-8 without the white space at its start, or at its end.
std::string_view trim_start(std::string_view characters);
std::string_view trim_end(std::string_view characters);

/// `form` is NFC, NFD, NFKC or NFKD.
std::string normalize(std::string_view characters, std::string_view form);
std::string lowercased(std::string_view characters);

class Regex {
 public:
  /// A pattern is in the syntax of tokenizer.json. A bad one is refused in the name of `file`.
  Regex(const std::string& pattern, bool literal, const std::string& file);

  /// Cuts valid UTF-8 into its matches and what lies between them, in order. No part is empty,
  /// and an empty match only cuts.
  void split(std::string_view subject,
             const std::function<void(std::string_view part, bool matched)>& each) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace tenon::models
