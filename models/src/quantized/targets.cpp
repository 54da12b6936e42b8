#include "quantized/targets.hpp"

namespace tenon::models {

void Targets::add(const Config& settings, const char* key, size_t number) {
  constexpr std::string_view kMark = "re:";
  for (const std::string& entry : settings.get_or(key, std::vector<std::string>())) {
    if (!entry.starts_with(kMark)) {
      names_[entry] = number;
      continue;
    }
    limits::kModulePatterns.check(patterns_.size() + 1, settings.file());
    // Like Python's re.match, it must match at the start of a name.
    const std::string pattern = text("\\A(?:", entry.substr(kMark.size()), ").*");
    try {
      patterns_.insert_or_assign(entry, std::pair(Regex(pattern, false, settings.file()), number));
    } catch (const Error&) {
      settings.refuse(key, " has ", Json(entry).dump(), ", which is no valid regular expression");
    }
  }
}

std::optional<size_t> Targets::find(const std::string& name, std::string_view class_name) const {
  if (const auto found = names_.find(name); found != names_.end()) {
    return found->second;
  }
  for (const auto& [entry, pattern] : patterns_) {
    bool matches = false;
    pattern.first.split(name, [&](std::string_view, bool matched) { matches |= matched; });
    if (matches) {
      return pattern.second;
    }
  }
  const auto found = names_.find(class_name);
  return found == names_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tenon::models
