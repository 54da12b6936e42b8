#include "driver/settings.hpp"

#include <algorithm>
#include <sstream>

namespace tenon::vulkan {
namespace {

using sdk::text;

std::set<std::string> names(const sdk::Host& host, const char* setting,
                            const std::string& choices) {
  std::set<std::string> named;
  std::string list = host.word_setting(setting).value_or("");
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  for (std::string word; words >> word;) {
    sdk::require(text(" ", choices, ",").find(text(" ", word, ",")) != std::string::npos,
                 "the Vulkan setting ", setting, " names ", word, ": use any of ", choices);
    named.insert(word);
  }
  return named;
}

std::optional<int64_t> positive(const sdk::Host& host, const char* setting) {
  const std::optional<int64_t> value = host.integer_setting(setting);
  sdk::require(value.value_or(1) > 0, "the Vulkan setting ", setting, " must be positive");
  return value;
}

}  // namespace

Settings::Settings(const sdk::Host& host)
    : disabled(names(host, "disable",
                     "planes, dot, matrices, ray_query, device_memory_scope, unified_memory")),
      emulated(names(host, "emulate", "dot, matrices")),
      plane_width(positive(host, "plane_width")),
      compute_units(positive(host, "compute_units")),
      max_allocation(positive(host, "max_allocation")),
      submission_work(positive(host, "submission_work")) {}

std::string Settings::summary() const {
  std::string all = plane_width ? text(", planes of ", *plane_width) : "";
  all += compute_units ? text(", ", *compute_units, " compute units") : "";
  for (const std::string& name : disabled) {
    all += ", no " + name;
  }
  for (const std::string& name : emulated) {
    all += ", emulated " + name;
  }
  return all;
}

}  // namespace tenon::vulkan
