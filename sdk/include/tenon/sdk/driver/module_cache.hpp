// A device's compiled modules, by their source: shared while kernels hold them, and then kept for a
// while.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace tenon::sdk {

/// A new source that finds more modules than this which nothing holds drops the older half.
constexpr size_t kMostIdleModules = 512;

/// Thread-safe. A new module is empty: its first holder fills it, under a lock of the module's own.
template <class Module>
class ModuleCache {
 public:
  using Modules = std::vector<std::shared_ptr<Module>>;

  struct Found {
    std::shared_ptr<Module> module;
    Modules dropped;  // unloading may wait for the device, so it is left to the caller
  };

  Found find_or_add(const std::string& source) {
    const std::scoped_lock lock(mutex_);
    const bool is_new = !entries_.contains(source);
    Entry& entry = entries_[source];
    entry.last_use = ++uses_;
    Found found{entry.module, {}};
    if (is_new) {
      found.dropped = take_surplus();
    }
    return found;
  }

  /// For a destructor: it takes no lock.
  template <class Visit>
  void each(Visit visit) const {
    for (const auto& [source, entry] : entries_) {
      visit(*entry.module);
    }
  }

 private:
  struct Entry {
    std::shared_ptr<Module> module = std::make_shared<Module>();
    uint64_t last_use = 0;
  };

  // Under the lock, a module that only its entry holds cannot gain another holder.
  Modules take_surplus() {
    std::vector<typename decltype(entries_)::iterator> idle;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->second.module.use_count() == 1) {
        idle.push_back(entry);
      }
    }
    if (idle.size() <= kMostIdleModules) {
      return {};
    }
    std::ranges::sort(idle, {}, [](auto entry) { return entry->second.last_use; });
    Modules surplus(idle.size() - kMostIdleModules / 2);
    for (size_t i = 0; i < surplus.size(); ++i) {
      surplus[i] = std::move(entries_.extract(idle[i]).mapped().module);
    }
    return surplus;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace tenon::sdk
