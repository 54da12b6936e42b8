#include "loader/device.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "loader/keeper.hpp"
#include "support/error.hpp"
#include "tenon/abi/pinning.h"
#include "tenon/sdk/program.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::core {

namespace {

std::vector<int64_t> maxima_of(const sdk::Request& request) {
  std::vector<int64_t> maxima;
  std::ranges::transform(request.symbols, std::back_inserter(maxima), &sdk::Symbol::maximum);
  return maxima;
}

/// The deleter of a pinned buffer, by which such a buffer is known.
struct Pinned {
  void* address;
  std::function<void(TenonBuffer*)> release;

  void operator()(TenonBuffer* buffer) const { release(buffer); }
};

}  // namespace

std::string Choice::name() const {
  std::string joined = candidate.id;
  for (size_t i = 0; i < schedule.size(); ++i) {
    joined += text(" ", candidate.axes[i].name, "=", schedule[i]);
  }
  return joined;
}

template <class Handle>
std::shared_ptr<Handle> Device::own(Handle* handle, void (*release)(Handle*)) const {
  return {handle, [release, runtime = runtime_](Handle* owned) { release(owned); }};
}

template <class Table>
const Table* Device::extension(const char* name, uint32_t version) const {
  const auto* table = static_cast<const Table*>(
      api_.extension != nullptr ? api_.extension(device_.get(), name, version) : nullptr);
  return table != nullptr && table->size >= sizeof(Table) ? table : nullptr;
}

Device::Device(std::shared_ptr<const Runtime> runtime, const Offer& offer,
               std::optional<void*> stream)
    : runtime_(std::move(runtime)), offer_(&offer), api_(offer.plugin->api()) {
  TenonDevice* device = nullptr;
  check(api_.device_create(offer.plugin->instance(), offer.index, &device), id());
  device_ = own(device, api_.device_release);
  TenonQueue* queue = nullptr;
  check(
      stream ? external().wrap_stream(device, *stream, &queue) : api_.queue_create(device, &queue),
      id());
  queue_ = own(queue, api_.queue_release);
  replay_ = extension<TenonReplayExtension>(TENON_REPLAY_EXTENSION, TENON_REPLAY_VERSION);
  packing_ = extension<TenonPackingExtension>(TENON_PACKING_EXTENSION, TENON_PACKING_VERSION);
  timestamps_ =
      extension<TenonTimestampExtension>(TENON_TIMESTAMP_EXTENSION, TENON_TIMESTAMP_VERSION);
}

uint64_t Device::free_bytes() const {
  const auto* table = extension<TenonMemoryExtension>(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION);
  uint64_t reported = 0;
  const bool known = table != nullptr && table->free_bytes(device_.get(), &reported) == TENON_OK;
  return std::min(offer_->ledger->budget() - offer_->ledger->used(), known ? reported : UINT64_MAX);
}

Buffer Device::allocate(uint64_t bytes) const {
  try {
    return create_buffer(bytes);
  } catch (const sdk::Error& error) {
    if (error.status() != TENON_OUT_OF_MEMORY || !make_room || !make_room()) {
      throw;
    }
  }
  return create_buffer(bytes);
}

Buffer Device::create_buffer(uint64_t bytes) const {
  Ledger& ledger = *offer_->ledger;
  ledger.take(bytes, id());
  TenonBuffer* buffer = nullptr;
  const TenonStatus status = api_.buffer_create(device_.get(), bytes, &buffer);
  ledger.give_back(status == TENON_OK ? 0 : bytes);
  check(status, id());
  return {buffer,
          [release = api_.buffer_release, runtime = runtime_, &ledger, bytes](TenonBuffer* owned) {
            release(owned);
            ledger.give_back(bytes);
          }};
}

Buffer Device::allocate_source(uint64_t bytes, const Device& processor) const {
  const auto* pinning =
      extension<TenonPinningExtension>(TENON_PINNING_EXTENSION, TENON_PINNING_VERSION);
  if (pinning == nullptr || processor.free_bytes() < bytes) {
    return processor.allocate(bytes);
  }
  Ledger& ledger = *processor.offer_->ledger;
  ledger.take(bytes, processor.id());
  TenonBuffer* buffer = nullptr;
  void* address = nullptr;
  if (pinning->create(device_.get(), bytes, &buffer, &address) != TENON_OK) {
    ledger.give_back(bytes);
    return processor.allocate(bytes);  // the system limits how much may be pinned
  }
  return {buffer, Pinned{address, [release = api_.buffer_release, runtime = runtime_, &ledger,
                                   bytes](TenonBuffer* owned) {
                           release(owned);
                           ledger.give_back(bytes);
                         }}};
}

void* Device::source_address(const Buffer& source, const Device& processor) {
  const auto* pinned = std::get_deleter<Pinned>(source);
  return pinned != nullptr ? pinned->address : processor.address_of({source});
}

void Device::send(const Region& target, const Buffer& source, const void* address,
                  uint64_t bytes) const {
  if (std::get_deleter<Pinned>(source) != nullptr) {
    copy(target, {source}, bytes);
  } else {
    write(target, address, bytes);
  }
}

Buffer Device::keeping(const Buffer& buffer, std::shared_ptr<void> kept) const {
  return {buffer.get(), Keeper{buffer, std::move(kept), queue_, api_.queue_finish}};
}

const TenonExternalExtension& Device::external() const {
  const auto* table =
      extension<TenonExternalExtension>(TENON_EXTERNAL_EXTENSION, TENON_EXTERNAL_VERSION);
  if (table == nullptr) {
    sdk::decline(id(), " shares no memory and no streams with its application");
  }
  return *table;
}

Buffer Device::wrap(void* address, uint64_t bytes, std::shared_ptr<void> owner) const {
  TenonBuffer* buffer = nullptr;
  check(external().wrap_memory(device_.get(), address, bytes, &buffer), id());
  return keeping(own(buffer, api_.buffer_release), std::move(owner));
}

void* Device::address_of(const Region& region) const {
  void* address = nullptr;
  check(external().address(region.buffer.get(), &address), id());
  return static_cast<std::byte*>(address) + region.offset;
}

void* Device::host_address(const Region& region) const {
  const bool tells = info().device_class == TENON_CLASS_CPU &&
                     extension<TenonExternalExtension>(TENON_EXTERNAL_EXTENSION,
                                                       TENON_EXTERNAL_VERSION) != nullptr;
  return tells ? address_of(region) : nullptr;
}

void* Device::stream() const {
  void* stream = nullptr;
  check(external().stream(queue_.get(), &stream), id());
  return stream;
}

void Device::signal(void* stream) const {
  TenonQueue* queue = nullptr;
  check(external().wrap_stream(device_.get(), stream, &queue), id());
  const auto foreign = own(queue, api_.queue_release);
  TenonEvent* event = nullptr;
  check(api_.event_record(queue_.get(), &event), id());
  check(api_.queue_wait(queue, own(event, api_.event_release).get()), id());
}

Buffer Device::allocate_zeros(uint64_t bytes) const {
  Buffer buffer = allocate(bytes);
  fill({buffer}, 0, bytes);
  return buffer;
}

void Device::fill(const Region& target, uint8_t value, uint64_t bytes) const {
  check(api_.fill(queue_.get(), target.abi(), value, bytes), id());
}

void Device::copy(const Region& target, const Region& source, uint64_t bytes) const {
  check(api_.copy(queue_.get(), target.abi(), source.abi(), bytes), id());
}

Buffer Device::build_scene(const Region& triangles, uint64_t count) const {
  sdk::require_features(TENON_FEATURE_RAY_QUERY, features());
  const auto* scenes = extension<TenonSceneExtension>(TENON_SCENE_EXTENSION, TENON_SCENE_VERSION);
  if (scenes == nullptr) {
    sdk::decline(id(), " builds no scenes");
  }
  TenonScene* made = nullptr;
  int64_t address = 0;
  check(scenes->create(queue_.get(), triangles.abi(), count, &made, &address), id());
  const std::shared_ptr<TenonScene> scene = own(made, scenes->release);
  const Buffer buffer = allocate(sizeof address);
  write({buffer}, &address, sizeof address);
  return keeping(buffer, scene);
}

void Device::write(const Region& target, const void* source, uint64_t bytes) const {
  check(api_.write(queue_.get(), target.abi(), source, bytes), id());
}

void Device::read(void* target, const Region& source, uint64_t bytes) const {
  check(api_.read(queue_.get(), target, source.abi(), bytes), id());
}

void Device::finish() const { check(api_.queue_finish(queue_.get()), id()); }

std::string Device::exceeded_limit(const sdk::Request& request) const {
  for (const sdk::Node& node : request.nodes) {
    if (const uint32_t minor = sdk::first_abi_minor(node); minor > abi_minor()) {
      return text("it needs ABI 1.", minor, ", and the plugin has 1.", abi_minor());
    }
  }
  if ((info().types >> TENON_TYPE_F64 & 1) == 0 && request.uses(TENON_TYPE_F64)) {
    return "the device has no f64";
  }
  const std::vector<int64_t> largest = maxima_of(request);
  for (const sdk::Value& value : std::span(request.values).first(request.operand_count())) {
    if (value.scheme && !value.scheme->decoder.table.empty() && api_.ir_version < 2) {
      return text(value.scheme->name(), " has a codebook, which needs version 2 of the kernel IR");
    }
    const sdk::Geometry geometry = value.at(largest);
    const int64_t elements =
        geometry.count() == 0 ? 0 : geometry.span().second - geometry.span().first + 1;
    const int64_t bytes =
        value.scheme ? sdk::divide_up(elements, value.scheme->block) * value.scheme->block_bytes
                     : elements * sdk::type_bytes(value.type);
    if (static_cast<uint64_t>(bytes) > info().max_binding_bytes) {
      return text("an operand spans ", bytes, " bytes",
                  largest.empty() ? "" : " at the maxima of its symbols",
                  ", and the device binds at most ", info().max_binding_bytes);
    }
  }
  return "";
}

Proposal Device::propose(const sdk::Request& request) const {
  Proposal proposal{{}, exceeded_limit(request)};
  if (!proposal.reason.empty()) {
    return proposal;
  }
  const auto keep = [](void* user, const TenonCandidate* candidate) {
    auto& kept = static_cast<Proposal*>(user)->candidates;
    sdk::guard([&] { kept.push_back(sdk::Candidate::from_abi(candidate)); }, [](const char*) {});
  };
  const TenonStatus status =
      api_.propose(device_.get(), sdk::AbiRequest(request, abi_minor()).get(), keep, &proposal);
  if (status == TENON_DECLINED) {
    return {{}, last_error()};
  }
  check(status, id());
  proposal.reason = "it gave no candidate";
  for (sdk::Candidate& each : std::exchange(proposal.candidates, {})) {
    const bool runs = sdk::guard([&] { sdk::require_features(each.features, features()); },
                                 [&](const char* cause) { proposal.reason = cause; }) == TENON_OK;
    (runs ? proposal.candidates : proposal.lacking).push_back(std::move(each));
  }
  return proposal;
}

Kernel Device::prepare(const sdk::Request& request, const Choice& choice) const {
  Kernel kernel{nullptr, sdk::sized<TenonKernelInfo>(), choice.name()};
  TenonKernel* handle = nullptr;
  check(api_.prepare(device_.get(), sdk::AbiRequest(request, abi_minor()).get(),
                     choice.candidate.id.c_str(), choice.schedule.data(),
                     static_cast<uint32_t>(choice.schedule.size()), &handle, &kernel.info),
        choice.candidate.id);
  kernel.handle = own(handle, api_.kernel_release);
  return kernel;
}

Kernel Device::prepare(const sdk::Request& request) const {
  const Proposal proposal = propose(request);
  std::string failure = proposal.reason;
  for (const sdk::Candidate& candidate : proposal.candidates) {
    try {
      return prepare(request, Choice::default_of(candidate));
    } catch (const sdk::Error& error) {
      if (error.status() != TENON_COMPILE_FAILED && error.status() != TENON_DECLINED) {
        fail(error.status(), id(), ": ", error.what());
      }
      failure = error.what();
      runtime_->log().write(TENON_LOG_WARNING, text(id(), " could not prepare ", failure));
    }
  }
  fail(TENON_COMPILE_FAILED, id(), " has no kernel for ", sdk::op_name(request.nodes[0].op), ": ",
       failure);
}

std::optional<TenonEstimate> Device::estimate(const sdk::Request& request,
                                              const Choice& choice) const {
  const auto* table =
      extension<TenonEstimateExtension>(TENON_ESTIMATE_EXTENSION, TENON_ESTIMATE_VERSION);
  if (table == nullptr) {
    return std::nullopt;
  }
  const std::vector<int64_t> symbols = maxima_of(request);
  auto result = sdk::sized<TenonEstimate>();
  check(table->estimate(device_.get(), sdk::AbiRequest(request, abi_minor()).get(),
                        choice.candidate.id.c_str(), choice.schedule.data(),
                        static_cast<uint32_t>(choice.schedule.size()), symbols.data(),
                        static_cast<uint32_t>(symbols.size()), &result),
        "");
  return result;
}

std::optional<double> Device::temperature() const {
  const auto* table =
      extension<TenonTemperatureExtension>(TENON_TEMPERATURE_EXTENSION, TENON_TEMPERATURE_VERSION);
  double celsius = 0;
  return table != nullptr && table->read(device_.get(), &celsius) == TENON_OK
             ? std::optional(celsius)
             : std::nullopt;
}

Binding Device::bind(const Kernel& kernel, std::span<const TenonTensorHandle> tensors,
                     const Region& scratch, const Region& persistent) const {
  TenonBinding* binding = nullptr;
  check(api_.bind(kernel.handle.get(), tensors.data(), static_cast<uint32_t>(tensors.size()),
                  sizeof(TenonTensorHandle), scratch.abi(), persistent.abi(), &binding),
        id());
  return own(binding, api_.binding_release);
}

void Device::launch(const TenonLaunch& launch) const {
  check(api_.launch(queue_.get(), launch.binding, launch.symbols, launch.symbol_count), id());
}

Replay Device::record(std::span<const TenonLaunch> launches) const {
  if (replay_ == nullptr) {
    return nullptr;
  }
  TenonReplay* replay = nullptr;
  const TenonStatus status =
      replay_->record(device_.get(), launches.data(), static_cast<uint32_t>(launches.size()),
                      sizeof(TenonLaunch), &replay);
  if (status == TENON_DECLINED) {
    return nullptr;
  }
  check(status, id());
  return own(replay, replay_->release);
}

void Device::launch(const Replay& replay) const {
  check(replay_->launch(queue_.get(), replay.get()), id());
}

Device::Layout Device::choose_layout(std::span<const TenonUse> uses) const {
  Layout layout;
  if (packing_ != nullptr) {
    check(packing_->choose(device_.get(), uses.data(), static_cast<uint32_t>(uses.size()),
                           sizeof(TenonUse), &layout.id, &layout.bytes),
          id());
  }
  return layout;
}

void Device::pack(const TenonValue& value, sdk::QuantizedParts<const std::byte> source,
                  const Region& target) const {
  check(packing_->pack(queue_.get(), &value, source.data, source.scales, source.tensor_scale,
                       target.abi()),
        id());
}

Event Device::timestamp() const {
  if (timestamps_ == nullptr) {
    return nullptr;
  }
  TenonEvent* event = nullptr;
  check(timestamps_->record(queue_.get(), &event), id());
  return own(event, api_.event_release);
}

double Device::time(const std::function<void()>& submit) const {
  if (const Event start = timestamp()) {
    submit();
    return seconds_between(start, timestamp());
  }
  finish();
  const auto start = std::chrono::steady_clock::now();
  submit();
  finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Device::seconds_between(const Event& start, const Event& end) const {
  double seconds = 0;
  check(timestamps_->elapsed(start.get(), end.get(), &seconds), id());
  return seconds;
}

}  // namespace tenon::core
