// One command buffer, with the barriers and the memory for arguments that its commands need.
#pragma once

#include <deque>

#include "driver/memory.hpp"
#include "driver/pipelines.hpp"
#include "plan/hazards.hpp"

namespace tenon::vulkan {

/// All that the openings of one device share.
struct Gpu {
  Gpu(const Api& api, const Hardware& hardware, const Compiler& compiler, const Host& host)
      : context(api, hardware), allocator(context), pipelines(context, compiler, host) {}
  ~Gpu() { context.drain(); }

  std::shared_ptr<Memory> allocate(Purpose purpose, uint64_t bytes) {
    context.require_alive();
    context.collect();
    return std::make_shared<Memory>(allocator, purpose, bytes);
  }

  Context context;
  Allocator allocator;
  Pipelines pipelines;
};

class Commands {
 public:
  enum class Use : uint8_t { Once, Replay };

  Commands(Gpu& gpu, Use use);

  /// Forgets what it holds, which is no longer under way, and starts again.
  void begin();
  /// It takes no more commands, and may be ended again. A queue's commands have been accepted, so
  /// if the driver loses them the device fails.
  VkCommandBuffer end();
  bool ended() const { return ended_; }
  VkCommandBuffer buffer() const { return buffer_; }

  /// Comes before each command, and orders it after the earlier ones that it depends on.
  void touch(std::span<const Touch> touches);
  void barrier(VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to,
               VkAccessFlags used) {
    const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
    vk_.vkCmdPipelineBarrier(buffer_, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
  }
  void copy(const Memory& target, uint64_t target_offset, const Memory& source,
            uint64_t source_offset, uint64_t bytes);
  /// The offset and the count are multiples of 4.
  void fill(const Memory& target, uint64_t offset, uint8_t value, uint64_t bytes);
  void dispatch(VkPipeline pipeline, std::span<const std::byte> arguments, uint32_t first_workgroup,
                uint32_t workgroups);

  /// The operations and the commands that it holds.
  double work = 0;
  int count = 0;

 private:
  struct ArgumentPage {
    explicit ArgumentPage(Gpu& gpu);

    Memory memory;
    Owned<VkDescriptorPool, &DeviceApi::vkDestroyDescriptorPool> pool;
    VkDescriptorSet set = VK_NULL_HANDLE;
  };

  void bind_arguments(std::span<const std::byte> arguments);

  Gpu& gpu_;
  const DeviceApi& vk_;
  Use use_;
  Owned<VkCommandPool, &DeviceApi::vkDestroyCommandPool> pool_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
  bool ended_ = false;
  VkPipeline bound_ = VK_NULL_HANDLE;
  Hazards hazards_;
  std::deque<ArgumentPage> pages_;
  uint64_t argument_bytes_ = 0;  // taken so far, across the pages
};

/// Where commands go: a queue, or a replay.
class Recorder {
 public:
  /// A command buffer that this much work does not make too long for one submission.
  virtual Commands& room_for(double work) = 0;

  /// How many it has taken in all.
  uint64_t dispatches = 0;

 protected:
  ~Recorder() = default;
};

}  // namespace tenon::vulkan
