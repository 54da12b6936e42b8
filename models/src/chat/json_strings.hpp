// For code that reads the brackets of JSON without parsing it.
#pragma once

#include <string_view>

namespace tenon::models {

/// The place of the quote that ends the string which opens at `at`, or the text's size if none
/// does.
inline size_t closing_quote(std::string_view json, size_t at) {
  while (++at < json.size()) {
    if (json[at] == '"') {
      return at;
    }
    at += json[at] == '\\' ? 1 : 0;
  }
  return json.size();
}

}  // namespace tenon::models
