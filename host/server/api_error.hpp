// Why a request gets no answer, in OpenAI's form.
#pragma once

#include <stdexcept>

#include "http/http_server.hpp"
#include "server/json_text.hpp"

namespace tenon::host {

constexpr std::string_view kJsonType = "application/json";

struct ApiError : std::runtime_error {
  ApiError(int http_status, const std::string& cause, std::string its_code = "",
           std::string member = "")
      : std::runtime_error(cause),
        status(http_status),
        code(std::move(its_code)),
        param(std::move(member)) {}

  JsonText json() const;

  int status;
  std::string code;
  std::string param;  // the request's member that is at fault
};

/// The exception that is being handled, with the status that suits it.
ApiError current_api_error();
void respond_with(Exchange& exchange, const ApiError& error);
/// A client's text, short enough to quote.
std::string shortened(std::string_view text);

}  // namespace tenon::host
