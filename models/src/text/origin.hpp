// Who wrote a byte of a prompt. It decides which added tokens the byte may be part of.
#pragma once

#include <cstdint>

namespace tenon::models {

/// From the most trusted to the least.
enum class Origin : uint8_t {
  Template,     // any token
  Application,  // or the model: no special token
  User          // or a tool: neither a special token nor one of the template's markers
};

}  // namespace tenon::models
