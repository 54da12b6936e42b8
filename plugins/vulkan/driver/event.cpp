#include "driver/event.hpp"

namespace tenon::vulkan {

void TimelineEvent::stamp(Commands& commands) {
  const DeviceApi& vk = context_.vk;
  auto pool = blank<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
  pool.queryType = VK_QUERY_TYPE_TIMESTAMP;
  pool.queryCount = 1;
  context_.check(query_.create(vk.vkCreateQueryPool, pool), "creating a timestamp");
  vk.vkCmdResetQueryPool(commands.buffer(), query_.get(), 0, 1);
  vk.vkCmdWriteTimestamp(commands.buffer(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, query_.get(), 0);
}

uint64_t TimelineEvent::ticks() {
  require(query_.get() != VK_NULL_HANDLE, "only events of the timestamp extension note their time");
  wait();
  uint64_t value = 0;
  context_.check(context_.vk.vkGetQueryPoolResults(
                     context_.device, query_.get(), 0, 1, sizeof(value), &value, sizeof(value),
                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                 "reading a timestamp");
  return value;
}

double TimelineEvent::seconds_since(Event& start) {
  const Hardware& hardware = context_.hardware;
  const uint64_t earlier = static_cast<TimelineEvent&>(start).ticks();
  // The counter may have fewer than 64 bits, and wrap.
  const uint32_t unused = 64 - hardware.timestamp_bits;
  const int64_t passed = static_cast<int64_t>((ticks() - earlier) << unused) >> unused;
  return static_cast<double>(passed) * hardware.properties.limits.timestampPeriod * 1e-9;
}

}  // namespace tenon::vulkan
