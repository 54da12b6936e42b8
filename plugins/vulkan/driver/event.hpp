// A place on the timeline, which may note when the device reached it.
#pragma once

#include "driver/commands.hpp"

namespace tenon::vulkan {

class TimelineEvent : public Event {
 public:
  explicit TimelineEvent(Context& context) : context_(context), query_(context) {}

  /// Has `commands` note the time at which all earlier work is done.
  void stamp(Commands& commands);
  void wait() override { context_.wait(submission); }
  double seconds_since(Event& start) override;

  uint64_t submission = 0;

 private:
  uint64_t ticks();

  Context& context_;
  Owned<VkQueryPool, &DeviceApi::vkDestroyQueryPool> query_;
};

}  // namespace tenon::vulkan
