#include "environment.hpp"

#include <algorithm>
#include <cstdlib>

namespace tenon::host {
namespace {

/// With a leading ~ and each $NAME or ${NAME} replaced, as huggingface_hub does: a Dockerfile or an
/// .env file leaves them to the program.
std::filesystem::path expanded(std::string path) {
  if (path == "~" || path.starts_with("~/")) {
    path.replace(0, 1, variable({"HOME"}, "~"));
  }
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const size_t brace = path[at + 1] == '{' ? 1 : 0;
    const size_t start = at + 1 + brace;
    size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') {
      ++end;
    }
    const char* value = std::getenv(path.substr(start, end - start).c_str());
    if (value == nullptr || (brace == 1 && path[end] != '}')) {
      ++at;
      continue;
    }
    path.replace(at, end + brace - at, value);
    at += std::string_view(value).size();
  }
  return path;
}

std::string hub_home() { return variable({"HF_HOME"}, user_caches() / "huggingface"); }

}  // namespace

std::string variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return value;
    }
  }
  return otherwise;
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char each) { return std::tolower(each); });
  return text;
}

bool switched_on(const char* name) {
  const std::string value = lower_case(variable({name}));
  return value == "1" || value == "on" || value.starts_with('y') || value.starts_with('t');
}

std::filesystem::path settings_file() {
  return variable({"TENON_CONFIG"}, variable({"XDG_CONFIG_HOME"}, variable({"HOME"}) + "/.config") +
                                        "/tenon/tenon.toml");
}

std::filesystem::path user_caches() {
  return variable({"XDG_CACHE_HOME"}, variable({"HOME"}, ".") + "/.cache");
}

std::string hub_endpoint() {
  const std::string address = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  return address.substr(0, address.find_last_not_of('/') + 1);
}

std::filesystem::path hub_cache_folder() {
  return expanded(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() + "/hub"));
}

std::filesystem::path hub_token_file() {
  return expanded(variable({"HF_TOKEN_PATH"}, hub_home() + "/token"));
}

}  // namespace tenon::host
