// Sets of Unicode characters.
#pragma once

#include <string>
#include <vector>

namespace tenon::models::constraints {

constexpr char32_t kLastCharacter = 0x10ffff;

/// It never holds a surrogate, which UTF-8 cannot encode.
class Characters {
 public:
  struct Range {
    char32_t first;
    char32_t last;
  };

  Characters() = default;
  explicit Characters(std::vector<Range> ranges);
  static Characters of(std::u32string_view members);
  static Characters all() { return Characters({{0, kLastCharacter}}); }

  Characters operator|(const Characters& other) const;
  Characters operator~() const;
  Characters operator-(const Characters& other) const { return ~(~*this | other); }

  bool contains(char32_t character) const;
  bool empty() const { return ranges_.empty(); }
  /// In order, and apart.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

/// Of valid UTF-8.
std::u32string code_points(std::string_view utf8);

}  // namespace tenon::models::constraints
