#include "support/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

bool parse_flag(const std::string& value) {
  const std::string word = lower_case(value);
  require(word == "true" || word == "false" || word == "1" || word == "0", "true or false");
  return word == "true" || word == "1";
}

int64_t parse_count(const std::string& value, int64_t most) {
  int64_t count = -1;
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  require(error == std::errc() && *stop == '\0' && count >= 0 && count <= most,
          "a whole number from 0 to ", most);
  return count;
}

TenonLogLevel parse_level(const std::string& value) {
  constexpr std::array<std::string_view, 4> kLevels{"debug", "info", "warning", "error"};
  const auto* found = std::ranges::find(kLevels, lower_case(value));
  require(found != kLevels.end(), "debug, info, warning or error");
  return static_cast<TenonLogLevel>(found - kLevels.begin());
}

uint64_t parse_features(const std::string& value) {
  uint64_t features = 0;
  std::istringstream names(lower_case(value));
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    const auto* found = std::ranges::find(sdk::kFeatureNames, name);
    require(found != sdk::kFeatureNames.end(),
            "features as `tenon devices --json` names them, between commas");
    features |= uint64_t{1} << (found - sdk::kFeatureNames.begin());
  }
  return features;
}

// An empty entry is skipped: elsewhere it would mean the working directory.
void add_plugin_path(Settings& settings, const std::string& value) {
  auto place = settings.plugin_path.begin();
  for (size_t start = 0; start < value.size();) {
    const size_t end = std::min(value.find(':', start), value.size());
    if (end > start) {
      place =
          settings.plugin_path.insert(place, fs::absolute(value.substr(start, end - start))) + 1;
    }
    start = end + 1;
  }
}

struct Definition {
  std::string_view name;
  /// Throws what the value should have been.
  void (*apply)(Settings&, const std::string&);
};

constexpr std::array<Definition, 9> kDefinitions{{
    {"device", [](Settings& s, const std::string& v) { s.device = v; }},
    {"strict", [](Settings& s, const std::string& v) { s.strict = parse_flag(v); }},
    {"threads", [](Settings& s, const std::string& v) { s.threads = parse_count(v, 4096); }},
    {"log_level", [](Settings& s, const std::string& v) { s.log_level = parse_level(v); }},
    {"cache_dir",
     [](Settings& s, const std::string& v) { s.cache_dir = v.empty() ? "" : fs::absolute(v); }},
    {"plugin_path", add_plugin_path},
    {"native_kernels", [](Settings& s, const std::string& v) { s.native_kernels = parse_flag(v); }},
    {"disabled_features",
     [](Settings& s, const std::string& v) { s.disabled_features = parse_features(v); }},
    {"fusion.enabled", [](Settings& s, const std::string& v) { s.fusion_enabled = parse_flag(v); }},
}};

std::string underscored(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

/// Tenon's folder under an XDG base directory, or nothing if the user has no home.
fs::path user_folder(const char* base_variable, const char* under_home) {
  if (const fs::path base = variable(base_variable); base.is_absolute()) {
    return base / "tenon";
  }
  const fs::path home = variable("HOME");
  return home.is_absolute() ? home / under_home / "tenon" : fs::path();
}

void read_variables(Settings& settings) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    if (!line.starts_with("TENON_")) {
      continue;
    }
    const std::string name(line.substr(0, line.find('=')));
    const std::string key = lower_case(name.substr(6));
    const std::string value = variable(name.c_str());
    const auto* known = std::ranges::find(kDefinitions, key, [](const Definition& each) {
      return underscored(std::string(each.name));
    });
    if (!value.empty() && known != kDefinitions.end()) {
      settings.set(std::string(known->name), value, name);
    } else if (!value.empty() && key.starts_with("plugins_")) {
      settings.of_plugins[key.substr(8)] = value;
    }
  }
}

}  // namespace

void Settings::set(const std::string& name, const std::string& value, const std::string& origin) {
  if (name.starts_with("plugins.") && std::ranges::count(name, '.') >= 2) {
    of_plugins[underscored(name.substr(8))] = value;
    return;
  }
  const auto* known = std::ranges::find(kDefinitions, name, &Definition::name);
  if (known == kDefinitions.end()) {
    std::vector<std::string_view> names;
    std::ranges::transform(kDefinitions, std::back_inserter(names), &Definition::name);
    fail(TENON_INVALID_ARGUMENT, origin, ": there is no setting \"", name, "\"; the nearest is \"",
         nearest(name, names), "\"");
  }
  try {
    known->apply(*this, value);
  } catch (const sdk::Error& expected) {
    fail(TENON_INVALID_ARGUMENT, origin, ": ", name, " is \"", value, "\", and must be ",
         expected.what());
  }
}

Settings Settings::load(std::span<const char* const> overrides) {
  Settings settings;
  settings.cache_dir = user_folder("XDG_CACHE_HOME", ".cache");
  const fs::path folder = user_folder("XDG_CONFIG_HOME", ".config");
  std::error_code ignored;
  if (const fs::path named = variable("TENON_CONFIG"); !named.empty()) {
    require(fs::is_regular_file(named, ignored), "TENON_CONFIG names ", named.string(),
            ", which is no file");
    read_settings_file(fs::absolute(named), settings);
  } else if (!folder.empty() && fs::is_regular_file(folder / "tenon.toml", ignored)) {
    read_settings_file(folder / "tenon.toml", settings);
  }
  read_variables(settings);
  for (const char* each : overrides) {
    const std::string line = each != nullptr ? each : "";
    const size_t sign = line.find('=');
    require(sign != std::string::npos, "the setting \"", line, "\" is not of the form name=value");
    settings.set(line.substr(0, sign), line.substr(sign + 1), "the caller's settings");
  }
  return settings;
}

}  // namespace tenon::core
