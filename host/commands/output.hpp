// Results as JSON.
#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

namespace tenon::host {

using Json = nlohmann::ordered_json;

/// A path or a plugin's text may be any bytes: what is not UTF-8 becomes U+FFFD.
inline void print(const Json& result) {
  std::cout << result.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace tenon::host
