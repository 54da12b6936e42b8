#include "server/api_error.hpp"

#include "tenon/runtime.hpp"

namespace tenon::host {

JsonText ApiError::json() const {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? JsonText() : JsonText(text);
  };
  const char* type = status >= 500 ? "server_error" : "invalid_request_error";
  return JsonText::object({{"error", JsonText::object({{"message", what()},
                                                       {"type", type},
                                                       {"param", or_null(param)},
                                                       {"code", or_null(code)}})}});
}

ApiError current_api_error() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    const std::string cause = error.what();
    switch (error.status()) {
      case TENON_INVALID_ARGUMENT:
        // Clients shorten a conversation when they see this code.
        return {400, cause,
                cause.find("the context holds") != cause.npos ? "context_length_exceeded" : ""};
      case TENON_DEVICE_FAILED:
        return {503, cause, "device_lost"};
      case TENON_OUT_OF_MEMORY:
        return {503, cause, "out_of_memory"};
      default:
        return {500, cause};
    }
  } catch (const std::bad_alloc&) {
    return {503, "the host is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void respond_with(Exchange& exchange, const ApiError& error) {
  if (error.status == 503) {
    exchange.response_headers.emplace_back("Retry-After", "1");
  } else if (error.status == 401) {
    exchange.response_headers.emplace_back("WWW-Authenticate", "Bearer");
  }
  exchange.respond(error.status, kJsonType, error.json().text());
}

std::string shortened(std::string_view text) {
  constexpr size_t kMostBytes = 80;
  return std::string(text.substr(0, kMostBytes)) + (text.size() > kMostBytes ? "..." : "");
}

}  // namespace tenon::host
