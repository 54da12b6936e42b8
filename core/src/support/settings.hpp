// Settings: from tenon.toml, then TENON_* variables, then the caller. docs/settings.md lists them.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tenon/abi/types.h"

namespace tenon::core {

enum class Strategy { Autotune, Default, Naive };

/// Whether long runs bring the experts that the CPU holds to the device.
enum class Streaming { Auto, Always, Never };

/// What runs on a graph, in this order. The sort runs again after structural fusion.
enum class Pass { Sort, DeadNodes, ConstantFolding, CommonSubexpressions, Recognition, Structural };
constexpr std::array<std::string_view, 6> kPassNames{
    "sort", "dead_nodes", "constant_folding", "common_subexpressions", "recognition", "structural"};

enum class FusionLevel { Disabled, Basic, Medium, Full };

constexpr int64_t kNoLimit = INT64_MAX;

struct FusionSettings {
  bool enabled = true;
  std::array<bool, kPassNames.size()> passes{true, true, true, true, true, true};
  int64_t max_blocks = 5;
  int64_t max_explorations = kNoLimit;
  int64_t max_graph_size = kNoLimit;
  int64_t growth_patience = 32;
  FusionLevel log_level = FusionLevel::Disabled;
  std::filesystem::path log_file;
  bool log_stderr = false;

  bool runs(Pass pass) const {
    return passes[static_cast<size_t>(pass)] && (enabled || pass == Pass::DeadNodes);
  }
};

struct TuningSettings {
  double budget = 2;  // seconds
  bool frozen = false;
  bool exhaustive = false;
  double temperature_limit = 85;
  std::filesystem::path shipped_dir;
  std::map<std::string, std::vector<int64_t>> axes;  // the values to which each is narrowed
};

struct Settings {
  std::string device = "auto";
  bool strict = false;
  int64_t threads = 0;  // 0: as many as the process may use
  uint64_t memory_limit = UINT64_MAX;
  Streaming stream_experts = Streaming::Auto;
  std::filesystem::path trace_file;
  TenonLogLevel log_level = TENON_LOG_WARNING;
  std::filesystem::path cache_dir;                 // empty: nothing is cached
  uint64_t cache_limit = 1 << 30;                  // of each plugin's kernels, and of tuning
  std::vector<std::filesystem::path> plugin_path;  // later sources come first
  Strategy strategy = Strategy::Autotune;
  FusionSettings fusion;
  TuningSettings tuning;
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
