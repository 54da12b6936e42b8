// An opened device with one queue: the plugin ABI with ownership and exceptions.
#pragma once

#include <functional>

#include "loader/runtime.hpp"
#include "tenon/sdk/request.hpp"

namespace tenon::core {

/// Each of these keeps its plugin loaded.
using Buffer = std::shared_ptr<TenonBuffer>;
using Binding = std::shared_ptr<TenonBinding>;
using Event = std::shared_ptr<TenonEvent>;
using Replay = std::shared_ptr<TenonReplay>;

struct Region {
  Buffer buffer;
  uint64_t offset = 0;

  Region operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
  TenonRegion abi() const { return {buffer.get(), offset}; }
  bool operator==(const Region&) const = default;
};

/// A candidate at one schedule.
struct Choice {
  sdk::Candidate candidate;
  sdk::Schedule schedule;

  static Choice default_of(const sdk::Candidate& candidate) {
    return {candidate, candidate.default_schedule()};
  }
  /// "tiled rows=64 stages=3"
  std::string name() const;
};

struct Kernel {
  std::shared_ptr<TenonKernel> handle;
  TenonKernelInfo info{};
  std::string name;  // the candidate and its schedule
};

/// The candidates for a request, or the reason why there are none.
struct Proposal {
  std::vector<sdk::Candidate> candidates{};
  std::string reason{};
  std::vector<sdk::Candidate> lacking{};  // those that need a feature which the device lacks

  bool accepted() const { return !candidates.empty(); }
};

class Device {
 public:
  /// With `stream`, its queue is that stream of the caller's.
  Device(std::shared_ptr<const Runtime> runtime, const Offer& offer,
         std::optional<void*> stream = {});

  const Runtime& runtime() const { return *runtime_; }
  const Offer& offer() const { return *offer_; }
  const std::string& id() const { return offer_->id; }
  const TenonDeviceInfo& info() const { return *offer_->entry.info; }
  uint32_t abi_minor() const { return api_.abi_minor; }

  /// Those that the settings leave.
  uint64_t features() const { return info().features & ~runtime_->settings().disabled_features; }

  /// What is left of the budget, or less where the driver knows of other users.
  uint64_t free_bytes() const;
  /// When memory runs out, it calls `make_room` and tries once more if that says yes.
  Buffer allocate(uint64_t bytes) const;
  std::function<bool()> make_room;
  Buffer allocate_zeros(uint64_t bytes) const;
  void fill(const Region& target, uint8_t value, uint64_t bytes) const;
  void copy(const Region& target, const Region& source, uint64_t bytes) const;
  void write(const Region& target, const void* source, uint64_t bytes) const;
  void read(void* target, const Region& source, uint64_t bytes) const;
  void finish() const;

  /// A buffer that holds the scene's address, and keeps the scene.
  Buffer build_scene(const Region& triangles, uint64_t count) const;

  /// These four decline without the external extension. `owner` is let go once no work needs the
  /// memory.
  Buffer wrap(void* address, uint64_t bytes, std::shared_ptr<void> owner) const;
  void* address_of(const Region& region) const;
  void* stream() const;
  void signal(void* stream) const;
  /// Null unless the device is a CPU that tells its addresses.
  void* host_address(const Region& region) const;

  /// These may be called from several threads at once. Without a choice, `prepare` takes the first
  /// candidate that compiles, at its default schedule.
  Proposal propose(const sdk::Request& request) const;
  Kernel prepare(const sdk::Request& request) const;
  Kernel prepare(const sdk::Request& request, const Choice& choice) const;
  /// At the symbols' maxima. Nothing if the plugin gives none; it throws a decline.
  std::optional<TenonEstimate> estimate(const sdk::Request& request, const Choice& choice) const;
  std::optional<double> temperature() const;
  Binding bind(const Kernel& kernel, std::span<const TenonTensorHandle> tensors,
               const Region& scratch, const Region& persistent) const;
  void launch(const TenonLaunch& launch) const;

  /// Null if the plugin does not replay.
  Replay record(std::span<const TenonLaunch> launches) const;
  void launch(const Replay& replay) const;

  struct Layout {
    uint64_t id = 0;
    uint64_t bytes = 0;
  };
  Layout choose_layout(std::span<const TenonUse> uses) const;
  void pack(const TenonValue& value, sdk::QuantizedParts<const std::byte> source,
            const Region& target) const;

  /// Null if the plugin has no clock.
  Event timestamp() const;
  double seconds_between(const Event& start, const Event& end) const;
  /// The seconds that the device spends on what `submit` submits. It waits.
  double time(const std::function<void()>& submit) const;

 private:
  template <class Handle>
  std::shared_ptr<Handle> own(Handle* handle, void (*release)(Handle*)) const;
  template <class Table>
  const Table* extension(const char* name, uint32_t version) const;
  const TenonExternalExtension& external() const;
  Buffer create_buffer(uint64_t bytes) const;
  /// Work does not keep `kept` alive, so the buffer's last holder waits.
  Buffer keeping(const Buffer& buffer, std::shared_ptr<void> kept) const;
  std::string exceeded_limit(const sdk::Request& request) const;

  std::shared_ptr<const Runtime> runtime_;
  const Offer* offer_;
  const TenonPlugin& api_;
  std::shared_ptr<TenonDevice> device_;
  std::shared_ptr<TenonQueue> queue_;
  const TenonReplayExtension* replay_ = nullptr;
  const TenonPackingExtension* packing_ = nullptr;
  const TenonTimestampExtension* timestamps_ = nullptr;
};

}  // namespace tenon::core
