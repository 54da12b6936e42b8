// Buffers that keep something else alive, such as the owner of an application's memory.
#pragma once

#include "loader/device.hpp"

namespace tenon::core {

/// The deleter of such a buffer. Work does not keep `kept` alive, so the last holder waits.
struct Keeper {
  void operator()(TenonBuffer* /*unused*/) const { finish(queue.get()); }

  Buffer buffer;
  std::shared_ptr<void> kept;
  std::shared_ptr<TenonQueue> queue;
  decltype(TenonPlugin::queue_finish) finish;
};

/// An equal region that does not keep the memory's owner alive. It is for a cache, which uses the
/// region only while someone else holds the given one.
inline Region without_owner(const Region& region) {
  const Keeper* keeper = std::get_deleter<Keeper>(region.buffer);
  const bool has_owner = keeper != nullptr && keeper->kept.use_count() > 0;
  return {has_owner ? keeper->buffer : region.buffer, region.offset};
}

}  // namespace tenon::core
