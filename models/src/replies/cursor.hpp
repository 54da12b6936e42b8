// Reads marked text that may not have come whole yet.
#pragma once

#include "replies/format.hpp"

namespace tenon::models {

/// To copy or print a value recurses, so a deeper call counts as malformed.
constexpr int kMostCallLevels = 64;

class Cursor {
 public:
  Cursor(const ReplyFormat& format, std::string_view marked) : format_(&format), rest_(marked) {}

  /// These skip white space first. They take nothing else unless they succeed.
  bool sees(std::string_view markers);
  bool take(std::string_view markers);
  /// An object or an array.
  std::optional<OrderedJson> json();
  /// An object or array of these types, and then the markers. Otherwise not even space is taken.
  std::optional<OrderedJson> json_before(std::string_view markers, unsigned types);
  /// Up to one of the bytes `ends`, which stays. It is never empty.
  std::optional<std::string> word(std::string_view ends);

  /// All that stands before the markers, which are taken too.
  std::optional<std::string> until(std::string_view markers);

  size_t bytes_left() const { return rest_.size(); }
  /// Whether anything has failed only because the text ended.
  bool starved() const { return starved_; }

 private:
  void skip_space();

  const ReplyFormat* format_;
  std::string_view rest_;
  bool starved_ = false;
};

/// One whole JSON value, or Python's True, False or None, which some templates write.
std::optional<OrderedJson> parse_value(std::string_view written);

}  // namespace tenon::models
