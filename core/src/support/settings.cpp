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

int64_t parse_count(const std::string& value, int64_t least, int64_t most = INT32_MAX) {
  int64_t count = -1;
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  require(error == std::errc() && *stop == '\0' && count >= least && count <= most,
          "a whole number from ", least, " to ", most);
  return count;
}

int64_t parse_limit(const std::string& value, int64_t least) {
  try {
    return lower_case(value) == "none" ? kNoLimit : parse_count(value, least);
  } catch (const sdk::Error& expected) {
    fail(TENON_INVALID_ARGUMENT, "\"none\" or ", expected.what());
  }
}

double parse_amount(const std::string& value, std::string_view unit) {
  double amount = -1;
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), amount);
  require(error == std::errc() && *stop == '\0' && amount >= 0, "a number of ", unit,
          ", 0 or more");
  return amount;
}

uint64_t parse_bytes(const std::string& value) {
  const std::map<std::string, double> units{
      {"", 1}, {"mb", 1e6}, {"gb", 1e9}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  double amount = -1;
  std::string unit =
      lower_case(std::from_chars(value.data(), value.data() + value.size(), amount).ptr);
  // The other two are the bytes of a no-break space, as in a size that is copied from a web page.
  std::erase_if(unit, [](char each) { return each == ' ' || each == '\xc2' || each == '\xa0'; });
  if (amount < 0 && unit == "none") {
    return UINT64_MAX;
  }
  require(units.contains(unit) && amount * units.at(unit) >= 1,
          "\"none\" or a size, in bytes or with MB, GB, MiB or GiB");
  return static_cast<uint64_t>(std::min(amount * units.at(unit), 0x1p63));
}

template <class Enumeration>
Enumeration parse_word(const std::string& value, const std::vector<std::string_view>& words) {
  const auto found = std::ranges::find(words, lower_case(value));
  std::string all;
  for (const std::string_view& word : words) {
    all += text(all.empty() ? "" : &word == &words.back() ? " or " : ", ", word);
  }
  require(found != words.end(), all, "; the nearest is \"", nearest(value, words), "\"");
  return static_cast<Enumeration>(found - words.begin());
}

std::vector<int64_t> parse_values(const std::string& value) {
  std::vector<int64_t> values;
  std::istringstream words(value);
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    values.push_back(parse_count(word.substr(0, word.find_last_not_of(' ') + 1), 0));
  }
  require(!values.empty(), "a list of whole numbers");
  return values;
}

fs::path parse_path(const std::string& value) { return value.empty() ? "" : fs::absolute(value); }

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

template <Pass kPass>
void set_pass(Settings& settings, const std::string& value) {
  settings.fusion.passes[static_cast<size_t>(kPass)] = parse_flag(value);
}

using Text = const std::string&;

constexpr auto kDefinitions = std::to_array<Definition>({
    {"device", [](Settings& s, Text v) { s.device = v; }},
    {"strict", [](Settings& s, Text v) { s.strict = parse_flag(v); }},
    {"threads", [](Settings& s, Text v) { s.threads = parse_count(v, 0, 4096); }},
    {"memory_limit", [](Settings& s, Text v) { s.memory_limit = parse_bytes(v); }},
    {"stream_experts",
     [](Settings& s, Text v) {
       s.stream_experts = parse_word<Streaming>(v, {"auto", "always", "never"});
     }},
    {"trace_file", [](Settings& s, Text v) { s.trace_file = parse_path(v); }},
    {"log_level",
     [](Settings& s, Text v) {
       s.log_level = parse_word<TenonLogLevel>(v, {"debug", "info", "warning", "error"});
     }},
    {"cache_dir", [](Settings& s, Text v) { s.cache_dir = parse_path(v); }},
    {"cache_limit", [](Settings& s, Text v) { s.cache_limit = parse_bytes(v); }},
    {"plugin_path", add_plugin_path},
    {"native_kernels", [](Settings& s, Text v) { s.native_kernels = parse_flag(v); }},
    {"disabled_features", [](Settings& s, Text v) { s.disabled_features = parse_features(v); }},
    {"strategy",
     [](Settings& s, Text v) {
       s.strategy = parse_word<Strategy>(v, {"autotune", "default", "naive"});
     }},
    {"fusion.enabled", [](Settings& s, Text v) { s.fusion.enabled = parse_flag(v); }},
    {"fusion.passes.sort", set_pass<Pass::Sort>},
    {"fusion.passes.dead_nodes", set_pass<Pass::DeadNodes>},
    {"fusion.passes.constant_folding", set_pass<Pass::ConstantFolding>},
    {"fusion.passes.common_subexpressions", set_pass<Pass::CommonSubexpressions>},
    {"fusion.passes.recognition", set_pass<Pass::Recognition>},
    {"fusion.passes.structural", set_pass<Pass::Structural>},
    {"fusion.beam_search.max_blocks",
     [](Settings& s, Text v) { s.fusion.max_blocks = parse_count(v, 1); }},
    {"fusion.beam_search.max_explorations",
     [](Settings& s, Text v) { s.fusion.max_explorations = parse_limit(v, 0); }},
    {"fusion.max_graph_size",
     [](Settings& s, Text v) { s.fusion.max_graph_size = parse_limit(v, 1); }},
    {"fusion.growth_patience",
     [](Settings& s, Text v) { s.fusion.growth_patience = parse_limit(v, 1); }},
    {"fusion.logger.level",
     [](Settings& s, Text v) {
       s.fusion.log_level = parse_word<FusionLevel>(v, {"disabled", "basic", "medium", "full"});
     }},
    {"fusion.logger.file", [](Settings& s, Text v) { s.fusion.log_file = parse_path(v); }},
    {"fusion.logger.stderr", [](Settings& s, Text v) { s.fusion.log_stderr = parse_flag(v); }},
    {"tuning.budget", [](Settings& s, Text v) { s.tuning.budget = parse_amount(v, "seconds"); }},
    {"tuning.frozen", [](Settings& s, Text v) { s.tuning.frozen = parse_flag(v); }},
    {"tuning.search",
     [](Settings& s,
        Text v) { s.tuning.exhaustive = parse_word<int>(v, {"pruned", "exhaustive"}) == 1; }},
    {"tuning.temperature_limit",
     [](Settings& s, Text v) { s.tuning.temperature_limit = parse_amount(v, "degrees Celsius"); }},
    {"tuning.shipped_dir", [](Settings& s, Text v) { s.tuning.shipped_dir = parse_path(v); }},
});

constexpr std::string_view kAxes = "tuning.axes.";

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
    } else if (!value.empty() && key.starts_with(underscored(std::string(kAxes)))) {
      settings.set(text(kAxes, key.substr(kAxes.size())), value, name);
    }
  }
}

}  // namespace

void Settings::set(const std::string& name, const std::string& value, const std::string& origin) {
  if (name.starts_with("plugins.") && std::ranges::count(name, '.') >= 2) {
    of_plugins[lower_case(underscored(name.substr(8)))] = value;
    return;
  }
  const auto* known = std::ranges::find(kDefinitions, name, &Definition::name);
  const bool is_axis = name.starts_with(kAxes) && name.size() > kAxes.size();
  if (known == kDefinitions.end() && !is_axis) {
    std::vector<std::string_view> names;
    std::ranges::transform(kDefinitions, std::back_inserter(names), &Definition::name);
    fail(TENON_INVALID_ARGUMENT, origin, ": there is no setting \"", name, "\"; the nearest is \"",
         nearest(name, names), "\"");
  }
  try {
    if (is_axis) {
      tuning.axes[name.substr(kAxes.size())] = parse_values(value);
    } else {
      known->apply(*this, value);
    }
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
