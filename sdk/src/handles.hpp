// What the ABI's opaque handles are in a plugin built on backend.hpp.
//
// Members are declared from the outermost owner inwards, so that each is destroyed before whatever
// it refers to.
#pragma once

#include "tenon/sdk/backend.hpp"

namespace tenon::sdk::detail {

struct Root {
  Host host;
  std::unique_ptr<Instance> instance;
};

/// One opening of a device.
struct Opening {
  std::shared_ptr<Root> root;
  std::shared_ptr<Device> device;
};

template <class Inner>
struct Handle {
  std::shared_ptr<const Opening> opening;
  std::shared_ptr<Inner> inner;

  const Host& host() const { return opening->root->host; }
};

struct Prepared {
  Request request;
  std::shared_ptr<Kernel> kernel;
};

struct Bound {
  std::shared_ptr<Prepared> prepared;
  std::vector<Tensor> operands;
  std::array<Region, 2> workspace;
  std::shared_ptr<Binding> binding;
};

struct Recorded {
  std::vector<std::shared_ptr<Bound>> bound;
  std::shared_ptr<Replay> replay;
};

/// `kBody` as a function of the ABI, whose first parameter is a handle. What it throws becomes a
/// status.
template <auto kBody, class Owner, class... Rest>
TenonStatus entry(Owner* owner, Rest... rest) {
  if (owner == nullptr) {
    return TENON_INVALID_ARGUMENT;
  }
  return guard([&] { kBody(*owner, rest...); },
               [&](const char* message) { owner->host().set_error(message); });
}

template <class Released>
void release(Released* handle) {
  delete handle;
}

/// Checks a handle that is passed beside `owner`.
template <class Owner, class Inner>
const std::shared_ptr<Inner>& sibling(const Handle<Owner>& owner, const Handle<Inner>* handle,
                                      std::string_view kind) {
  require(handle != nullptr, "the ", kind, " is NULL");
  require(handle->opening == owner.opening, "the ", kind, " belongs to another device");
  return handle->inner;
}

/// The candidate of that id, once the schedule is found to lie on its axes.
Candidate scheduled(Device& device, const Request& request, const char* id,
                    std::span<const int64_t> schedule);
/// Checks that `bytes` bytes lie inside a buffer of `opening`.
Region checked(const Opening& opening, TenonRegion region, uint64_t bytes);
/// Checks a launch's symbols against their ranges, and its operands against their buffers.
void check_launch(const Bound& bound, SymbolValues symbols);
const void* find_extension(TenonDevice* device, const char* name, uint32_t version);

}  // namespace tenon::sdk::detail

struct TenonInstance {
  std::shared_ptr<tenon::sdk::detail::Root> root;

  const tenon::sdk::Host& host() const { return root->host; }
};
struct TenonDevice : tenon::sdk::detail::Handle<tenon::sdk::Device> {};
struct TenonBuffer : tenon::sdk::detail::Handle<tenon::sdk::Buffer> {};
struct TenonQueue : tenon::sdk::detail::Handle<tenon::sdk::Queue> {};
struct TenonEvent : tenon::sdk::detail::Handle<tenon::sdk::Event> {};
struct TenonKernel : tenon::sdk::detail::Handle<tenon::sdk::detail::Prepared> {};
struct TenonBinding : tenon::sdk::detail::Handle<tenon::sdk::detail::Bound> {};
struct TenonReplay : tenon::sdk::detail::Handle<tenon::sdk::detail::Recorded> {};
struct TenonScene : tenon::sdk::detail::Handle<tenon::sdk::Scene> {};
