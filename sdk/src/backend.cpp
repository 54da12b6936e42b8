// The host's services.
#include "tenon/sdk/backend.hpp"

#include <charconv>

#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {

Host::Host(const TenonHost* host) : host_(read_sized(host)) {}

void Host::log(TenonLogLevel level, const std::string& message) const {
  host_.log(host_.context, level, message.c_str());
}

void Host::set_error(const char* message) const { host_.set_error(host_.context, message); }

std::optional<std::string> Host::setting(const char* name) const {
  const char* value = host_.setting != nullptr ? host_.setting(host_.context, name) : nullptr;
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::string> Host::word_setting(const char* name) const {
  std::optional<std::string> value = setting(name);
  for (size_t i = 0; value && i < value->size(); ++i) {
    char& letter = (*value)[i];
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return value;
}

std::optional<int64_t> Host::integer_setting(const char* name) const {
  const std::optional<std::string> value = setting(name);
  if (!value) {
    return std::nullopt;
  }
  int64_t number = 0;
  const char* end = value->data() + value->size();
  const auto [stop, error] = std::from_chars(value->data(), end, number);
  require(error == std::errc() && stop == end, "the setting ", name, " is \"", *value,
          "\", which is no whole number");
  return number;
}

std::optional<std::string> Host::cache_load(std::string_view key) const {
  std::optional<std::string> found;
  const auto keep = [](void* user, const void* bytes, uint64_t count) {
    // A hit that there is no memory for counts as a miss.
    guard(
        [&] {
          static_cast<decltype(found)*>(user)->emplace(static_cast<const char*>(bytes), count);
        },
        [](const char*) {});
  };
  if (host_.cache_load != nullptr) {
    host_.cache_load(host_.context, key.data(), key.size(), keep, &found);
  }
  return found;
}

void Host::cache_store(std::string_view key, std::string_view bytes) const {
  if (host_.cache_store != nullptr) {
    host_.cache_store(host_.context, key.data(), key.size(), bytes.data(), bytes.size());
  }
}

}  // namespace tenon::sdk
