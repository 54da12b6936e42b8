// Finding plugins, and choosing among their devices.
#pragma once

#include <deque>
#include <mutex>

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

/// A file that may be a plugin, or a place that cannot be searched.
struct Find {
  std::string path;
  std::string name;  // the plugin's, or the one that its file suggests
  std::unique_ptr<Plugin> plugin{};
  bool started = false;
  std::string reason{};  // why it is not used
  TenonRejection entry{};
  bool leaves_gpu_unused = false;  // it saw one, and did not start
};

/// Thread-safe. To start a plugin wakes its driver, which takes time and memory, so each is started
/// only when an answer depends on it.
class Runtime {
 public:
  explicit Runtime(const TenonRuntimeOptions& options);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  const Settings& settings() const { return settings_; }
  const Log& log() const { return log_; }
  const FusionLog& fusion_log() const { return fusion_log_; }
  const Trace& trace() const { return trace_; }
  /// In the order of automatic choice. Both start every plugin.
  std::vector<const Offer*> offers() const;
  std::vector<const TenonRejection*> rejections() const;
  /// The CPU plugin's device, or else the first processor in that order, or null.
  const Offer* processor() const;
  /// Takes "auto", a plugin's name or a device's id, in either case.
  const Offer& choose(std::string_view name) const;

 private:
  void search(const std::filesystem::path& place, bool named);
  void load(const std::filesystem::path& file);

  // The caller of these holds the mutex.
  void reject(Find& find, std::string reason) const;
  void start(std::string_view name) const;
  /// Starts plugins by rank until one has a device of that class.
  const Offer* first_of_class(TenonDeviceClass wanted) const;
  /// A vendor's plugin that does not know its GPU's matrix instructions yields to one that does.
  const Offer* with_matrices(const Offer* offer) const;
  /// What "auto" means, or null.
  const Offer* best_offer() const;
  void warn_of_unused_gpus(const Offer& chosen) const;
  void find_hardware(Offer& offer) const;
  std::vector<const Offer*> ordered_offers() const;

  Settings settings_;
  Log log_;
  FusionLog fusion_log_;
  Trace trace_;
  std::filesystem::path own_plugins_;
  std::vector<std::filesystem::path> seen_;
  std::vector<std::string> names_by_rank_;
  mutable std::mutex mutex_;
  mutable bool warned_ = false;
  mutable std::deque<Find> finds_;
  mutable std::deque<Offer> offers_;
  mutable std::deque<Ledger> ledgers_;  // one for each piece of hardware
};

}  // namespace tenon::core
