// A device's compiled modules, by their source: shared while kernels hold them, and then kept for a
// while.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace tenon::sdk {

/// A new source that finds more modules than this which nothing holds drops the older half.
constexpr size_t kMostIdleModules = 512;

/// Thread-safe.
template <class Module>
class ModuleCache {
 public:
  using Modules = std::vector<std::shared_ptr<Module>>;

  /// A new module is empty, and its first holder calls `load`. If that throws, the next one does.
  /// Other sources load meanwhile, and while `unload` is told of the modules that are dropped.
  std::shared_ptr<Module> get(const std::string& source, const std::function<void(Module&)>& load,
                              const std::function<void(const Modules&)>& unload = {}) {
    std::unique_lock lock(mutex_);
    const auto [place, is_new] = entries_.try_emplace(source);
    Entry& entry = place->second;
    entry.last_use = ++uses_;
    std::shared_ptr<Module> held = entry.module;
    const Modules dropped = is_new ? take_surplus() : Modules{};
    lock.unlock();
    if (unload && !dropped.empty()) {
      unload(dropped);
    }
    const std::scoped_lock loading(entry.loading);
    if (!entry.loaded) {
      load(*held);
      entry.loaded = true;
    }
    return held;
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
    std::mutex loading;
    bool loaded = false;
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
      surplus[i] = entries_.extract(idle[i]).mapped().module;
    }
    return surplus;
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace tenon::sdk
