// The host's services, and the sharing of open devices.
#include "tenon/sdk/backend.hpp"

#include <charconv>

#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {

std::string in_lower_case(std::string letters) {
  for (char& letter : letters) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return letters;
}

Host::Host(const TenonHost* host) : host_(read_sized(host)) {}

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

std::optional<int64_t> Host::positive_setting(const char* name) const {
  const std::optional<int64_t> value = integer_setting(name);
  require(value.value_or(1) > 0, "the setting ", name, " must be positive");
  return value;
}

std::set<std::string> Host::list_setting(const char* name, std::string_view choices) const {
  const std::string list = word_setting(name).value_or("");
  std::set<std::string> words;
  for (size_t start = list.find_first_not_of(", "); start != std::string::npos;) {
    const size_t end = list.find_first_of(", ", start);
    const std::string word = list.substr(start, end - start);
    require(text(" ", choices, ",").find(text(" ", word, ",")) != std::string::npos, "the setting ",
            name, " names ", word, ": use any of ", choices);
    words.insert(word);
    start = list.find_first_not_of(", ", end);
  }
  return words;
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

std::string Host::cached(std::string_view key, const std::function<std::string()>& make) const {
  std::optional<std::string> bytes = cache_load(key);
  if (!bytes) {
    cache_store(key, bytes.emplace(make()));
  }
  return std::move(*bytes);
}

std::shared_ptr<Device> DeviceList::open(uint32_t index) {
  const std::scoped_lock lock(opening_);
  std::shared_ptr<Device> device = devices[index].opened.lock();
  if (!device) {
    devices[index].opened = device = devices[index].open();
  }
  return device;
}

}  // namespace tenon::sdk
