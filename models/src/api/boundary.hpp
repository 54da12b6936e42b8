// What every function of the C API does at its boundary.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "error.hpp"
#include "text/unicode.hpp"

namespace tenon::models {

/// A cause may quote a damaged file, and must be UTF-8 all the same.
inline void set_cause(std::string_view cause) noexcept {
  std::array<char, 4096> shown{};
  const std::string_view whole(shown.data(), cause.copy(shown.data(), shown.size() - 1));
  for (size_t at = 0; (at += valid_bytes(whole.substr(at))) < whole.size();) {
    shown[at] = '?';
  }
  tenon_set_last_error(shown.data());
}

/// Runs `body` unless one of `pointers` is null, and turns what it throws into a status.
template <class Body>
TenonStatus api_call(std::initializer_list<const void*> pointers, Body&& body) noexcept {
  try {
    require(std::ranges::count(pointers, nullptr) == 0, "a required argument is NULL");
    body();
    return TENON_OK;
  } catch (const std::bad_alloc&) {
    set_cause("the host is out of memory");
    return TENON_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    set_cause(error.what());
    if (const auto* known = dynamic_cast<const Error*>(&error)) {
      return known->status();
    }
    return dynamic_cast<const std::system_error*>(&error) != nullptr ? TENON_BAD_FILE
                                                                     : TENON_INTERNAL;
  }
}

/// The caller's struct, with zeros for the members that it lacks.
template <class Struct>
Struct completed(const Struct* given) {
  Struct whole{};
  if (given != nullptr) {
    std::memcpy(&whole, given, std::min<size_t>(given->size, sizeof whole));
  }
  return whole;
}

}  // namespace tenon::models
