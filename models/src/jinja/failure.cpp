#include "jinja/failure.hpp"

#include <algorithm>

#include "jinja/characters.hpp"

namespace tenon::models::jinja {

void fail_with(std::initializer_list<std::string_view> parts) {
  constexpr size_t kMostBytes = 1000;  // of a part, which may quote a whole message
  std::string cause;
  for (const std::string_view part : parts) {
    if (part.size() <= kMostBytes) {
      cause += part;
    } else {
      cause.append(part.substr(0, previous_start(part, kMostBytes))).append("...");
    }
  }
  std::ranges::replace_if(cause, [](unsigned char byte) { return byte < ' '; }, ' ');
  throw Failure(cause);
}

}  // namespace tenon::models::jinja
