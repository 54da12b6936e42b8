// HTTP through libcurl, which is opened only when something is fetched.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

namespace tenon::host {

/// No answer came, it broke off, or it was a refusal.
struct NetworkError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct HttpResponse {
  long status = 0;
  /// Those of every redirect too, with names in lower case. A later one replaces an earlier one.
  std::map<std::string, std::string> headers;
};

struct HttpRequest {
  std::string url;
  std::string token{};  // sent to the first host only
  long timeout_seconds = 10;
  uint64_t first_byte = 0;
  /// Gets each piece of a successful body. Without it only the headers are asked for.
  std::function<void(const HttpResponse&, std::string_view)> body{};
};

/// Follows redirects, and honours the usual proxy and certificate variables.
HttpResponse fetch(const HttpRequest& request);

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = "");

}  // namespace tenon::host
