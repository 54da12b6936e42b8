// HTTP through libcurl, which is opened only when something is fetched.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

namespace tenon::host {

/// The hub did not give what was asked for.
struct NetworkError : std::runtime_error {
  enum class Kind {
    Final,        // asking again would not help
    Unreachable,  // no connection was made
    Broken,       // the answer broke off, or is not what was asked for
    Busy,         // the status says to come back later
  };
  NetworkError(Kind its_kind, const std::string& cause, std::optional<int64_t> wait = {})
      : std::runtime_error(cause), kind(its_kind), wait_seconds(wait) {}

  Kind kind;
  std::optional<int64_t> wait_seconds;  // if the server names a time
};

struct HttpResponse {
  long status = 0;
  /// With names in lower case. The X-Linked headers of redirects count too.
  std::map<std::string, std::string> headers;
  /// Whether it comes from the scheme, host and port that were asked, and not from a redirect's.
  bool from_origin = true;

  /// Empty if it is absent.
  std::string header(const std::string& name) const;
  /// The whole number that follows `prefix` in a header.
  std::optional<int64_t> number(const std::string& name, std::string_view prefix = "") const;
  /// The seconds that RateLimit or Retry-After asks for.
  std::optional<int64_t> wait_seconds() const;
};

struct HttpRequest {
  std::string url;
  std::string token{};  // sent only to the scheme, host and port of `url`
  long timeout_seconds = 10;
  uint64_t first_byte = 0;
  /// Gets each piece of a successful body. Without it only the headers are asked for, and a
  /// redirect that states the file's hash and size is the answer.
  std::function<void(const HttpResponse&, std::string_view)> body{};
};

/// Follows redirects, and honours the usual proxy and certificate variables.
HttpResponse fetch(const HttpRequest& request);

/// For a part of a URL's path. Slashes stay only with `keep_slashes`.
std::string percent_encoded(const std::string& text, bool keep_slashes);

}  // namespace tenon::host
