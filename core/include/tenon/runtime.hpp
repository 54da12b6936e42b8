// Errors, runtimes and contexts. Copies of a handle share one object.
#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tenon/tenon.h"

namespace tenon {

class Error : public std::runtime_error {
 public:
  Error(TenonStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  TenonStatus status() const { return status_; }

 private:
  TenonStatus status_;
};

/// Throws the failure of a call of the C API.
inline void check(TenonStatus status) {
  if (status != TENON_OK) {
    throw Error(status, tenon_last_error());
  }
}

namespace detail {

/// Calls `create(arguments..., &object)`, and owns the object.
template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> make(void (*release)(Object*), Create create, Arguments... arguments) {
  Object* object = nullptr;
  check(create(arguments..., &object));
  return {object, release};
}

template <class Container>
uint32_t count(const Container& container) {
  return static_cast<uint32_t>(container.size());
}

inline void release_owner(void* owner) { delete static_cast<std::shared_ptr<const void>*>(owner); }

/// All that `at` gives, up to its first NULL.
template <class Entry, class Object>
std::vector<Entry> list(const Entry* (*at)(const Object*, uint32_t), Object* object) {
  std::vector<Entry> entries;
  while (const Entry* entry = at(object, count(entries))) {
    entries.push_back(*entry);
  }
  return entries;
}

/// Calls `call(arguments..., sink, user)`, and has the sink pass what it gets to `take`. An
/// exception must not cross the C API, so the first one waits until the call has returned.
template <class Take, class Call, class... Arguments>
void with_raw_sink(Take take, Call call, Arguments... arguments) {
  struct Sink {
    Take& take;
    std::exception_ptr thrown;
  } sink{take, nullptr};
  const auto pass = [](void* user, auto... items) {
    Sink& own = *static_cast<Sink*>(user);
    try {
      if (!own.thrown) {
        own.take(items...);
      }
    } catch (...) {
      own.thrown = std::current_exception();
    }
  };
  const TenonStatus status = call(arguments..., pass, &sink);
  if (sink.thrown) {
    std::rethrow_exception(sink.thrown);
  }
  check(status);
}

template <class Item, class Visit, class Call, class... Arguments>
void with_sink(Visit visit, Call call, Arguments... arguments) {
  with_raw_sink([&](const Item* item) { visit(*item); }, call, arguments...);
}

}  // namespace detail

class Runtime {
 public:
  using Log = void (*)(void* user, TenonLogLevel level, const char* message);

  /// Each setting is "name=value".
  explicit Runtime(const std::vector<std::string>& settings = {}, Log log = nullptr,
                   void* log_user = nullptr) {
    std::vector<const char*> texts;
    texts.reserve(settings.size());
    for (const std::string& setting : settings) {
      texts.push_back(setting.c_str());
    }
    const TenonRuntimeOptions options{sizeof options, detail::count(texts), texts.data(), log,
                                      log_user};
    handle_ = detail::make(tenon_runtime_release, tenon_runtime_create, &options);
  }

  std::vector<TenonDeviceEntry> devices() const {
    return detail::list(tenon_runtime_device, get());
  }
  std::vector<TenonRejection> rejections() const {
    return detail::list(tenon_runtime_rejection, get());
  }
  /// An empty name stands for the `device` setting.
  const TenonDeviceEntry& find_device(const std::string& name = "") const {
    const TenonDeviceEntry* device = nullptr;
    check(tenon_runtime_find_device(get(), name.empty() ? nullptr : name.c_str(), &device));
    return *device;
  }
  /// `visit` takes a `const TenonCacheEntry&`.
  template <class Visit>
  void list_cache(TenonCaches caches, Visit visit) const {
    detail::with_sink<TenonCacheEntry>(visit, tenon_cache_list, get(), caches);
  }
  void clear_cache(TenonCaches caches) const { check(tenon_cache_clear(get(), caches)); }
  uint64_t export_cache(const std::string& folder) const {
    uint64_t count = 0;
    check(tenon_cache_export(get(), folder.c_str(), &count));
    return count;
  }

  TenonRuntime* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonRuntime> handle_;
};

class Context {
 public:
  explicit Context(const Runtime& runtime = Runtime(), const std::string& device = "")
      : handle_(detail::make(tenon_context_release, tenon_context_create, runtime.get(),
                             runtime.find_device(device).id)) {}
  /// Another handle of a context of the C API, which the caller still releases.
  static Context share(TenonContext* context) {
    return Context(detail::make(tenon_context_release, tenon_context_share, context));
  }

  const TenonDeviceEntry& device() const { return *tenon_context_device(get()); }
  void finish() const { check(tenon_context_finish(get())); }
  struct Memory {
    uint64_t used;
    uint64_t budget;
  };
  Memory memory() const {
    Memory now{};
    check(tenon_context_memory(get(), &now.used, &now.budget));
    return now;
  }
  uint64_t free_memory() const {
    uint64_t bytes = 0;
    check(tenon_context_free_memory(get(), &bytes));
    return bytes;
  }
  /// `watcher` takes a stage and its two counts, and returns whether to go on. It must not throw,
  /// and lives until `stop_watching` or the context's last use.
  template <class Watcher>
  void watch(Watcher& watcher) const {
    const auto call = [](void* user, const char* stage, uint64_t done, uint64_t total) {
      return (*static_cast<Watcher*>(user))(std::string_view(stage), done, total) ? 1U : 0U;
    };
    check(tenon_context_watch(get(), call, &watcher));
  }
  void stop_watching() const { check(tenon_context_watch(get(), nullptr, nullptr)); }
  void report(const char* stage, uint64_t done, uint64_t total) const {
    check(tenon_context_report(get(), stage, done, total));
  }
  /// The seconds that the device spends on what `submit` submits.
  template <class Submit>
  double time(Submit&& submit) const {
    check(tenon_context_start_timer(get()));
    submit();
    double seconds = 0;
    check(tenon_context_stop_timer(get(), &seconds));
    return seconds;
  }
  TenonContext* get() const { return handle_.get(); }

 private:
  explicit Context(std::shared_ptr<TenonContext> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<TenonContext> handle_;
};

}  // namespace tenon
