#include "hub/http.hpp"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

namespace tenon::host {
namespace {

template <class Function>
Function* curl_function(const char* name) {
  static void* const library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) {
    throw NetworkError("downloads need libcurl.so.4, which is not installed");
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
    std::string name = line.substr(0, colon);
    std::ranges::transform(name, name.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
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

}  // namespace

std::string variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return value;
    }
  }
  return otherwise;
}

HttpResponse fetch(const HttpRequest& request) {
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
  Exchange exchange{request};
  std::array<char, CURL_ERROR_SIZE> cause{};
  set_text(CURLOPT_URL, request.url);
  set_text(CURLOPT_USERAGENT, "tenon/" TENON_VERSION);
  set_text(CURLOPT_CAINFO, certificate_file());
  set_text(CURLOPT_CAPATH, variable({"SSL_CERT_DIR"}));
  set_text(CURLOPT_RANGE, request.first_byte > 0 ? std::to_string(request.first_byte) + "-" : "");
  // libcurl reads the other proxy variables by itself.
  set_text(CURLOPT_PROXY,
           request.url.starts_with("http:") ? variable({"http_proxy", "HTTP_PROXY"}) : "");
  if (!request.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_text(CURLOPT_XOAUTH2_BEARER, request.token);
  }
  set(CURLOPT_NOBODY, request.body ? 0L : 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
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
    throw NetworkError(cause[0] != '\0' ? cause.data() : CURL_CALL(curl_easy_strerror)(result));
  }
  return exchange.response;
}

}  // namespace tenon::host
