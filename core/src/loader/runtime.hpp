// Finding plugins, and choosing among their devices.
#pragma once

#include "loader/plugin.hpp"
#include "memory/ledger.hpp"
#include "support/fusion_log.hpp"
#include "support/trace.hpp"
#include "tenon/tenon.h"

namespace tenon::core {

/// A device that a plugin offers.
struct Offer {
  const Plugin* plugin = nullptr;
  uint32_t index = 0;
  std::string id;
  TenonDeviceEntry entry{};
  Ledger* ledger = nullptr;
};

struct Rejection {
  std::string path;
  std::string plugin;  // its name, or the one that its file suggests
  std::string reason;
  TenonRejection entry{};
};

/// Immutable once it is made.
class Runtime {
 public:
  explicit Runtime(const TenonRuntimeOptions& options);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  const Settings& settings() const { return settings_; }
  const Log& log() const { return log_; }
  const FusionLog& fusion_log() const { return fusion_log_; }
  const Trace& trace() const { return trace_; }
  /// In the order of automatic choice.
  const std::vector<Offer>& offers() const { return offers_; }
  const std::vector<Rejection>& rejections() const { return rejections_; }
  /// Takes "auto", a plugin's name or a device's id, in either case.
  const Offer& choose(std::string_view name) const;

 private:
  void search(const std::filesystem::path& place, bool named);
  void load(const std::filesystem::path& file);
  void find_hardware();

  Settings settings_;
  Log log_;
  FusionLog fusion_log_;
  Trace trace_;
  std::filesystem::path own_plugins_;
  std::vector<std::filesystem::path> seen_;
  std::vector<std::unique_ptr<Plugin>> plugins_;
  std::vector<Offer> offers_;
  std::deque<Ledger> ledgers_;  // one for each piece of hardware
  std::vector<Rejection> rejections_;
};

}  // namespace tenon::core
