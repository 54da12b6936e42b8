// A plugin binary behind the raw ABI: loading it, and handles that release themselves.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

#include "tenon/plugin.h"
#include "tenon/sdk/request.hpp"

namespace tenon::conformance {

/// The plugin broke the contract.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The plugin declined, or lacks what a case is about.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Target {
  std::string plugin;
  uint32_t device = 0;
  std::map<std::string, std::string> settings;
  std::filesystem::path cache;
  bool default_schedules = false;
};

using Bytes = std::vector<uint8_t>;
template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

/// What the plugin last gave to `set_error` on this thread. Reading it clears it.
std::string take_error();
/// Throws Unsupported for a decline, and Failure for any other error.
void check(TenonStatus status, std::string_view call);
/// Throws Failure unless a call returned the error `due`, and gave a cause of its own.
void check_refused(TenonStatus status, TenonStatus due, std::string_view call);

/// The host's side of the ABI.
TenonHost host_for(const Target& target);

struct Kernel {
  Owned<TenonKernel> handle;
  TenonKernelInfo info;
};

/// A loaded library with an instance, a device and a queue.
class Session {
 public:
  explicit Session(const Target& target);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  Owned<TenonBuffer> allocate(uint64_t bytes) const;
  Owned<TenonBuffer> upload(const Bytes& bytes) const;
  Bytes download(TenonBuffer* buffer, uint64_t bytes, uint64_t offset = 0) const;
  Owned<TenonQueue> create_queue() const;
  Owned<TenonEvent> record(TenonQueue* on) const;

  std::vector<sdk::Candidate> propose(const TenonRequest* request) const;
  Kernel prepare(const TenonRequest* request, const sdk::Candidate& candidate,
                 const sdk::Schedule& schedule) const;

  /// Null if the plugin does not offer it.
  template <class Table>
  const Table* find_extension(const char* name, uint32_t version) const {
    return static_cast<const Table*>(
        api.extension != nullptr ? api.extension(device.get(), name, version) : nullptr);
  }
  /// Throws Unsupported if the plugin does not offer it.
  template <class Table>
  const Table& extension(const char* name, uint32_t version) const {
    const auto* table = find_extension<Table>(name, version);
    if (table == nullptr) {
      throw Unsupported(std::string("the plugin does not offer ") + name);
    }
    if (table->size < sizeof(Table)) {
      throw Failure(std::string("the table of ") + name + " is too short");
    }
    return *table;
  }

  const Target& target;
  TenonHost host;
  std::unique_ptr<void, int (*)(void*)> library;
  decltype(&tenon_plugin) entry = nullptr;
  TenonPlugin api{};
  uint32_t device_count = 0;
  TenonDeviceInfo info{};
  Owned<TenonInstance> instance{nullptr, nullptr};
  Owned<TenonDevice> device{nullptr, nullptr};
  Owned<TenonQueue> queue{nullptr, nullptr};
};

}  // namespace tenon::conformance
