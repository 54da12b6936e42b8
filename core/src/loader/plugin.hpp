// A plugin that has been loaded, agreed on a version with, and started.
#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "loader/library.hpp"
#include "support/binary_cache.hpp"
#include "support/log.hpp"
#include "support/settings.hpp"

namespace tenon::core {

class Plugin {
 public:
  /// Throws the reason if the library's table cannot be used. Both references outlive the plugin.
  Plugin(std::filesystem::path path, const Settings& settings, const Log& log);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  /// Finds the driver and the devices, or throws the reason why there are none.
  void start();

  const std::string& path() const { return path_; }
  std::string_view name() const { return api_.name; }
  const TenonPlugin& api() const { return api_; }
  /// Its version, a checksum of its file, and its settings.
  std::string fingerprint() const;
  TenonInstance* instance() const { return instance_; }
  const std::deque<TenonDeviceInfo>& devices() const { return devices_; }

 private:
  TenonHost services();

  std::string path_;
  Library library_;
  TenonPlugin api_;
  const Log& log_;
  BinaryCache cache_;
  std::map<std::string, std::string, std::less<>> settings_;
  mutable std::mutex mutex_;  // for the next two
  mutable std::optional<uint64_t> checksum_;
  std::set<std::string> unread_;  // of the user's settings
  TenonHost host_;
  TenonInstance* instance_ = nullptr;
  std::deque<TenonDeviceInfo> devices_;
};

/// Throws the failure of a call into a plugin, with `who` before its cause.
void check(TenonStatus status, std::string_view who);

}  // namespace tenon::core
