#include "loader/plugin.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::core {
namespace {

TenonPlugin negotiate(const Library& library) {
  const TenonPlugin* table = library.entry(TENON_ABI_MAJOR, TENON_ABI_MINOR);
  require(table != nullptr, "its tenon_plugin returned NULL");
  require(table->abi_major == TENON_ABI_MAJOR, "it speaks ABI ", table->abi_major, ".",
          table->abi_minor, " and this Tenon ", TENON_ABI_MAJOR, ".", TENON_ABI_MINOR,
          table->abi_major > TENON_ABI_MAJOR ? ": upgrade Tenon" : ": upgrade the plugin");
  require(table->size >= TENON_PLUGIN_REQUIRED_SIZE, "its table has ", table->size,
          " bytes, and the least is ", TENON_PLUGIN_REQUIRED_SIZE);
  for (size_t at = offsetof(TenonPlugin, name); at < TENON_PLUGIN_REQUIRED_SIZE;
       at += sizeof(void*)) {
    uintptr_t member = 0;
    std::memcpy(&member, reinterpret_cast<const std::byte*>(table) + at, sizeof member);
    require(member != 0, "the required member at byte ", at, " of its table is NULL");
  }
  const std::string_view name = table->name;
  require(!name.empty() && name != "auto" &&
              name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos,
          "its name must be of a to z, 0 to 9 and _, and not \"auto\"");
  return sdk::read_sized(table);
}

std::string_view bytes_of(const void* data, uint64_t count) {
  return {static_cast<const char*>(data), count};
}

/// A service has no status to return, and nothing may be thrown through the plugin.
template <class Body>
void quietly(Body&& body) noexcept {
  sdk::guard(body, [](const char*) {});
}

}  // namespace

void check(TenonStatus status, std::string_view who) {
  if (status != TENON_OK) [[unlikely]] {
    const std::string cause = *last_error() != '\0' ? last_error() : text("status ", status);
    set_last_error("");
    fail(status, who, who.empty() ? "" : ": ", cause);
  }
}

Plugin::Plugin(std::filesystem::path path, const Settings& settings, const Log& log)
    : path_(std::move(path)),
      library_(Library::open(path_)),
      api_(negotiate(library_)),
      log_(log),
      cache_(settings.cache_dir.empty() ? "" : settings.cache_dir / "kernels" / api_.name,
             settings.cache_limit),
      host_(services()) {
  const std::string prefix = text(name(), "_");
  for (const auto& [key, value] : settings.of_plugins) {
    if (key.starts_with(prefix)) {
      settings_[key.substr(prefix.size())] = value;
      unread_.insert(key.substr(prefix.size()));
    }
  }
  if (settings.threads > 0) {
    settings_.try_emplace("threads", text(settings.threads));
  }
}

std::string Plugin::fingerprint() const {
  std::unique_lock lock(mutex_);
  checksum_ = checksum_ ? checksum_ : checksum(read_file(path_));
  std::string all = text(api_.version, " ", *checksum_);
  lock.unlock();
  for (const auto& [key, value] : settings_) {
    all += text(" ", key, "=", value);
  }
  return all;
}

Plugin::~Plugin() {
  if (instance_ != nullptr) {
    api_.instance_release(instance_);
  }
}

TenonHost Plugin::services() {
  auto host = sdk::sized<TenonHost>();
  host.context = this;
  host.log = [](void* context, TenonLogLevel level, const char* message) {
    const auto& self = *static_cast<Plugin*>(context);
    quietly([&] { self.log_.write(level, text(self.name(), ": ", message)); });
  };
  host.set_error = [](void*, const char* message) { set_last_error(message); };
  host.setting = [](void* context, const char* name) -> const char* {
    auto& self = *static_cast<Plugin*>(context);
    const auto found = self.settings_.find(std::string_view(name));
    if (found == self.settings_.end()) {
      return nullptr;
    }
    const std::scoped_lock lock(self.mutex_);
    self.unread_.erase(found->first);
    return found->second.c_str();
  };
  host.cache_load = [](void* context, const void* key, uint64_t key_bytes, TenonBytesSink sink,
                       void* user) {
    quietly([&] {
      if (const auto bytes = static_cast<Plugin*>(context)->cache_.load(bytes_of(key, key_bytes))) {
        sink(user, bytes->data(), bytes->size());
      }
    });
  };
  host.cache_store = [](void* context, const void* key, uint64_t key_bytes, const void* bytes,
                        uint64_t count) {
    const auto& self = *static_cast<Plugin*>(context);
    quietly([&] {
      if (!self.cache_.store(bytes_of(key, key_bytes), bytes_of(bytes, count))) {
        self.log_.write(TENON_LOG_INFO, "a compiled kernel was not cached: check cache_dir");
      }
    });
  };
  return host;
}

void Plugin::start() {
  TenonInstance* instance = nullptr;
  uint32_t count = 0;
  set_last_error("");
  check(api_.instance_create(&host_, &instance, &count), "");
  instance_ = instance;
  require(count > 0, "it has no device");
  for (uint32_t index = 0; index < count; ++index) {
    auto info = sdk::sized<TenonDeviceInfo>();
    check(api_.device_info(instance_, index, &info), text("device ", index));
    info.size = sizeof info;
    for (const char** field : {&info.name, &info.driver, &info.pci_address}) {
      *field = *field != nullptr ? *field : "";
    }
    if (info.device_class < TENON_CLASS_DISCRETE || info.device_class > TENON_CLASS_SOFTWARE) {
      info.device_class = TENON_CLASS_SOFTWARE;
    }
    devices_.push_back(info);
  }
  const std::scoped_lock lock(mutex_);
  for (const std::string& key : unread_) {
    log_.write(TENON_LOG_WARNING,
               text("plugins.", name(), ".", key,
                    " is set, and the plugin did not ask for it: check its name"));
  }
}

}  // namespace tenon::core
