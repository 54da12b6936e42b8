// Settings: from tenon.toml, then TENON_* variables, then the caller. docs/settings.md lists them.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tenon/abi/types.h"

namespace tenon::core {

struct Settings {
  std::string device = "auto";
  bool strict = false;
  int64_t threads = 0;  // 0: as many as the process may use
  TenonLogLevel log_level = TENON_LOG_WARNING;
  std::filesystem::path cache_dir;                 // empty: nothing is cached
  std::vector<std::filesystem::path> plugin_path;  // later sources come first
  bool fusion_enabled = true;
  bool native_kernels = true;
  uint64_t disabled_features = 0;
  /// Each plugin's own, as "<plugin>_<name>": a variable cannot tell a dot from an underscore.
  std::map<std::string, std::string> of_plugins;

  /// Each of `overrides` is "name=value".
  static Settings load(std::span<const char* const> overrides);

  /// `origin` says where the value stands, for errors.
  void set(const std::string& name, const std::string& value, const std::string& origin);
};

/// Applies a TOML file. Relative paths in it start from its folder.
void read_settings_file(const std::filesystem::path& file, Settings& settings);

}  // namespace tenon::core
