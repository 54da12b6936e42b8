// How this library fails: it throws tenon::Error, as the API that it is built on does.
#pragma once

#include <sstream>

#include "tenon/runtime.hpp"

namespace tenon::models {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream joined;
  (joined << ... << parts);
  return std::move(joined).str();
}

/// A file is damaged, or holds what is not supported.
template <class... Parts>
[[noreturn]] void refuse(const std::string& file, const Parts&... cause) {
  throw Error(TENON_BAD_FILE, text(file, ": ", cause...));
}

template <class... Parts>
void require(bool holds, const Parts&... cause) {
  if (!holds) [[unlikely]] {
    throw Error(TENON_INVALID_ARGUMENT, text(cause...));
  }
}

}  // namespace tenon::models
