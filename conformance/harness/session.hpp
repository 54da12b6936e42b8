// A plugin binary behind the raw ABI: loading it, and handles that release themselves.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

#include "harness/choices.hpp"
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
  uint64_t seed = 0;
  double explore_seconds = 0.75;  // for each case that explores
  /// In place of the seed: what a generated case chooses, where it is not the simplest.
  std::optional<Choices::Values> choices{};
};

using Bytes = std::vector<uint8_t>;

template <class Handle>
struct Release {
  void (*release)(Handle*) = nullptr;

  Release() = default;
  Release(void (*function)(Handle*)) : release(function) {}  // NOLINT(google-explicit-constructor)
  void operator()(Handle* handle) const { release(handle); }
};
template <class Handle>
using Owned = std::unique_ptr<Handle, Release<Handle>>;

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

/// Where a quantized operand has its three parts. A plain one has only the first.
using Place = std::array<TenonRegion, 3>;

struct Launch {
  TenonBinding* binding;
  std::vector<int64_t> symbols;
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

  /// These overwrite their arguments' arrays after the call, and give arrays of structs a stride
  /// that a later ABI might have.
  std::vector<sdk::Candidate> propose(const sdk::Request& request) const;
  Kernel prepare(const sdk::Request& request, const sdk::Candidate& candidate,
                 const sdk::Schedule& schedule) const;
  /// The plugin's own choice.
  Kernel prepare(const sdk::Request& request) const;
  Owned<TenonBinding> bind(const Kernel& kernel, const sdk::Request& request,
                           std::span<const Place> operands, TenonRegion scratch,
                           TenonRegion persistent) const;
  void launch(TenonQueue* on, const Launch& launch) const;
  /// Null if the plugin has no replays, or declines this one.
  Owned<TenonReplay> record(const std::vector<Launch>& launches) const;
  void launch(TenonQueue* on, TenonReplay* replay) const;

  /// Keeps a queue busy, so that what follows on it is still pending when the host goes on.
  void occupy(TenonQueue* on, uint64_t bytes = 32 << 20) const;

  /// What a host sends this plugin where it wants that precision.
  TenonPrecision precision_for(TenonPrecision wanted) const;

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
  /// It declines every request that has a symbol, and so gets one request for each size.
  bool fixed_sizes = false;
  Owned<TenonInstance> instance;
  Owned<TenonDevice> device;
  Owned<TenonQueue> queue;
};

/// Runs `body` on several threads at once. Each has its number, and a session with a queue of its
/// own, on the device of `shared` or on one that it opens.
enum class Devices { Shared, Own };
void on_threads(const Session& shared, Devices devices, uint64_t count,
                const std::function<void(const Session&, uint64_t)>& body);

}  // namespace tenon::conformance
