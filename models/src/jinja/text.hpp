// A template's string: valid UTF-8 that knows the origin of each of its bytes.
#pragma once

#include "jinja/budget.hpp"
#include "jinja/characters.hpp"
#include "text/origin.hpp"

namespace tenon::models::jinja {

constexpr size_t kNowhere = std::string_view::npos;

/// Places and counts are in bytes, unless a function says that they are in characters.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view characters, Origin origin = Origin::Template) {
    append(characters, origin);
  }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  Origin origin(size_t at) const { return static_cast<Origin>(origins_[at]); }
  Origin least_trusted() const;

  /// In characters.
  size_t length() const;
  /// Where the character of this index starts; the size, for one past the last.
  size_t start_of(size_t index) const;
  /// The index of the character that starts here.
  size_t index_of(size_t start) const;

  Text& append(std::string_view characters, Origin origin = Origin::Template);
  Text& append(const Text& other, size_t start = 0, size_t count = kNowhere);
  Text part(size_t start, size_t count = kNowhere) const;
  void reserve(size_t bytes);

  /// Calls `each(code, start, bytes)` for each character.
  template <class Each>
  void each_character(Each&& each) const {
    Budget::spend(size() / 2);
    for (size_t at = 0; at < size(); at += character_bytes(bytes_[at])) {
      each(code_at(view(), at), at, character_bytes(bytes_[at]));
    }
  }

 private:
  MeteredString bytes_;
  MeteredString origins_;
  bool ascii_ = true;  // if set, a byte is a character; a part of other text may lack it
};

}  // namespace tenon::models::jinja
