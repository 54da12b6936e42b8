// How the parts of the engine fail. The parser or the interpreter adds the place.
#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>

namespace tenon::models::jinja {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Joins the parts into one line of bounded length.
[[noreturn]] void fail_with(std::initializer_list<std::string_view> parts);

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  fail_with({std::string_view(parts)...});
}

}  // namespace tenon::models::jinja
