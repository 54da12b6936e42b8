#include "hub/http.hpp"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <filesystem>
#include <memory>

#include "environment.hpp"

namespace tenon::host {
namespace {

template <class Function>
Function* curl_function(const char* name) {
  static void* const library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) {
    throw NetworkError(NetworkError::Kind::Final,
                       "downloads need libcurl.so.4, which is not installed");
  }
  return reinterpret_cast<Function*>(function);
}
#define CURL_CALL(name) curl_function<decltype(name)>(#name)

struct Exchange {
  const HttpRequest& request;
  HttpResponse response{};
  std::exception_ptr failure{};
};

size_t on_header(char* data, size_t /*one*/, size_t count, void* user) {
  HttpResponse& response = static_cast<Exchange*>(user)->response;
  const std::string line(data, count);
  if (line.starts_with("HTTP/")) {
    response.status = std::strtol(line.c_str() + std::min(line.find(' '), count), nullptr, 10);
  } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
    const std::string name = lower_case(line.substr(0, colon));
    const size_t start = std::min(line.find_first_not_of(' ', colon + 1), count);
    response.headers[name] = line.substr(start, line.find_first_of("\r\n", start) - start);
  }
  return count;
}

size_t on_body(char* data, size_t /*one*/, size_t count, void* user) {
  auto& exchange = *static_cast<Exchange*>(user);
  try {
    if (exchange.response.status / 100 == 2) {
      exchange.request.body(exchange.response, {data, count});
    }
    return count;
  } catch (...) {
    exchange.failure = std::current_exception();
    return 0;
  }
}

/// A libcurl that was built elsewhere does not know where this system keeps its certificates.
std::string certificate_file() {
  std::string system;
  for (const char* path :
       {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt"}) {
    system = std::filesystem::exists(path) ? path : system;
  }
  return variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, system);
}

/// "https://host:port"
std::string origin_of(const std::string& url) {
  const size_t slashes = url.find("://");
  return lower_case(
      url.substr(0, url.find_first_of("/?#", slashes == std::string::npos ? 0 : slashes + 3)));
}

NetworkError::Kind kind_of(CURLcode result) {
  switch (result) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      return NetworkError::Kind::Unreachable;
    case CURLE_PARTIAL_FILE:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      return NetworkError::Kind::Broken;
    default:
      return NetworkError::Kind::Final;
  }
}

/// One request to `url`. It returns where the answer redirects to, or nothing.
std::string perform(const std::string& url, Exchange& exchange) {
  const HttpRequest& request = exchange.request;
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(CURL_CALL(curl_easy_init)(),
                                                    CURL_CALL(curl_easy_cleanup));
  const auto set = [&](CURLoption option, auto value) {
    CURL_CALL(curl_easy_setopt)(curl.get(), option, value);
  };
  const auto set_text = [&](CURLoption option, const std::string& value) {
    if (!value.empty()) {
      set(option, value.c_str());
    }
  };
  std::array<char, CURL_ERROR_SIZE> cause{};
  set_text(CURLOPT_URL, url);
  set_text(CURLOPT_USERAGENT, "tenon/" TENON_VERSION);
  set_text(CURLOPT_CAINFO, certificate_file());
  set_text(CURLOPT_CAPATH, variable({"SSL_CERT_DIR"}));
  set_text(CURLOPT_RANGE, request.first_byte > 0 ? std::to_string(request.first_byte) + "-" : "");
  // libcurl reads the other proxy variables by itself.
  set_text(CURLOPT_PROXY, url.starts_with("http:") ? variable({"http_proxy", "HTTP_PROXY"}) : "");
  if (!request.token.empty() && exchange.response.from_origin) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_text(CURLOPT_XOAUTH2_BEARER, request.token);
  }
  set(CURLOPT_NOBODY, request.body ? 0L : 1L);
  set(CURLOPT_CONNECTTIMEOUT, std::min(request.timeout_seconds, 30L));
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.timeout_seconds);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &exchange);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &exchange);
  const CURLcode result = CURL_CALL(curl_easy_perform)(curl.get());
  if (exchange.failure) {
    std::rethrow_exception(exchange.failure);
  }
  if (result != CURLE_OK) {
    curl_off_t connected = 0;
    CURL_CALL(curl_easy_getinfo)(curl.get(), CURLINFO_CONNECT_TIME_T, &connected);
    const bool silent = result == CURLE_OPERATION_TIMEDOUT && connected == 0;
    throw NetworkError(silent ? NetworkError::Kind::Unreachable : kind_of(result),
                       cause[0] != '\0' ? cause.data() : CURL_CALL(curl_easy_strerror)(result));
  }
  const char* next = nullptr;
  CURL_CALL(curl_easy_getinfo)(curl.get(), CURLINFO_REDIRECT_URL, &next);
  return next != nullptr ? next : "";
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

std::optional<int64_t> HttpResponse::number(const std::string& name,
                                            std::string_view prefix) const {
  std::string text = header(name);
  std::erase(text, ' ');
  const size_t start = text.find(prefix);
  int64_t value = -1;
  if (start != std::string::npos) {
    std::from_chars(&text[start + prefix.size()], text.data() + text.size(), value);
  }
  return value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> HttpResponse::wait_seconds() const {
  // It reads `"api";r=0;t=55`: no request remains, for 55 seconds.
  if (const auto reset = number("ratelimit", ";t=");
      reset && status == 429 && number("ratelimit", ";r=") == 0) {
    return reset;
  }
  if (const auto seconds = number("retry-after")) {
    return seconds;
  }
  const time_t date = CURL_CALL(curl_getdate)(header("retry-after").c_str(), nullptr);
  return date >= 0 ? std::optional(std::max<int64_t>(date - std::time(nullptr), 0)) : std::nullopt;
}

// Redirects are followed here, because older releases of libcurl send a token on to another port
// or scheme of the same host.
HttpResponse fetch(const HttpRequest& request) {
  constexpr int kMostRedirects = 10;
  Exchange exchange{request};
  HttpResponse& response = exchange.response;
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    url = perform(url, exchange);
    if (url.empty() || (!request.body && response.headers.contains("x-linked-etag") &&
                        response.headers.contains("x-linked-size"))) {
      return response;
    }
    const std::string origin = origin_of(url);
    if (!origin.starts_with("https://") && !origin.starts_with("http://")) {
      throw NetworkError(NetworkError::Kind::Final, "it redirects to an address that is not HTTP");
    }
    response.from_origin = origin == origin_of(request.url);
    std::erase_if(response.headers,
                  [](const auto& each) { return !each.first.starts_with("x-linked-"); });
  }
  throw NetworkError(NetworkError::Kind::Final, "it redirects without end");
}

std::string percent_encoded(const std::string& text, bool keep_slashes) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      CURL_CALL(curl_easy_escape)(nullptr, text.c_str(), 0), CURL_CALL(curl_free));
  if (!escaped) {
    throw std::bad_alloc();
  }
  std::string encoded = escaped.get();
  for (size_t at = 0; keep_slashes && (at = encoded.find("%2F", at)) != std::string::npos;) {
    encoded.replace(at, 3, "/");
  }
  return encoded;
}

}  // namespace tenon::host
