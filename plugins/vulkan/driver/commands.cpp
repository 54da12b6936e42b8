#include "driver/commands.hpp"

#include <cstring>
#include <utility>

namespace tenon::vulkan {
namespace {

constexpr uint64_t kPageBytes = 64 << 10;

constexpr VkPipelineStageFlags kKernels = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kAllStages = kKernels | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kKernelAccess = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
constexpr VkAccessFlags kAllWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAllAccess = kKernelAccess | kAllWrites | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Commands::ArgumentPage::ArgumentPage(Gpu& gpu)
    : memory(gpu.allocator, Purpose::Arguments, kPageBytes + kMostArgumentBytes),
      pool(gpu.context) {
  Context& context = gpu.context;
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
  auto room = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  room.maxSets = 1;
  room.poolSizeCount = 1;
  room.pPoolSizes = &size;
  context.check(pool.create(context.vk.vkCreateDescriptorPool, room), "creating a descriptor pool");
  const VkDescriptorSetLayout layout = gpu.pipelines.set_layout();
  auto wanted = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  wanted.descriptorPool = pool.get();
  wanted.descriptorSetCount = 1;
  wanted.pSetLayouts = &layout;
  context.check(context.vk.vkAllocateDescriptorSets(context.device, &wanted, &set),
                "creating a descriptor set");
  const VkDescriptorBufferInfo window{memory.buffer(), memory.offset(), kMostArgumentBytes};
  auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
  write.dstSet = set;
  write.descriptorCount = 1;
  write.descriptorType = size.type;
  write.pBufferInfo = &window;
  context.vk.vkUpdateDescriptorSets(context.device, 1, &write, 0, nullptr);
}

Commands::Commands(Gpu& gpu, Use use)
    : gpu_(gpu), vk_(gpu.context.vk), use_(use), pool_(gpu.context) {
  Context& context = gpu.context;
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.flags = use == Use::Once ? VK_COMMAND_POOL_CREATE_TRANSIENT_BIT : 0;
  pool.queueFamilyIndex = context.hardware.queue_family;
  context.check(pool_.create(vk_.vkCreateCommandPool, pool), "creating a command pool");
  auto wanted = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  wanted.commandPool = pool_.get();
  wanted.commandBufferCount = 1;
  context.check(vk_.vkAllocateCommandBuffers(context.device, &wanted, &buffer_),
                "creating a command buffer");
}

void Commands::begin() {
  Context& context = gpu_.context;
  context.check(vk_.vkResetCommandPool(context.device, pool_.get(), 0), "reusing a command buffer");
  auto start = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  start.flags = use_ == Use::Once ? VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
                                  : VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
  context.check(vk_.vkBeginCommandBuffer(buffer_, &start), "starting a command buffer");
  barrier(kAllStages, kAllWrites, kAllStages, kAllAccess);
  hazards_.clear();
  ended_ = false;
  bound_ = VK_NULL_HANDLE;
  argument_bytes_ = 0;
  work = 0;
  count = 0;
}

VkCommandBuffer Commands::end() {
  if (ended_) {
    return buffer_;
  }
  if (use_ == Use::Once || gpu_.context.hardware.unified) {
    barrier(kAllStages, kAllWrites, VK_PIPELINE_STAGE_HOST_BIT,
            VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  }
  const VkResult result = vk_.vkEndCommandBuffer(buffer_);
  if (result != VK_SUCCESS && use_ == Use::Once) {
    gpu_.context.lose(text("the driver could not record queued work: ", result_name(result)));
    gpu_.context.require_alive();
  }
  gpu_.context.check(result, "ending a command buffer");
  ended_ = true;
  return buffer_;
}

void Commands::touch(std::span<const Touch> touches) {
  if (!hazards_.add(touches)) {
    return;
  }
  if (use_ == Use::Replay) {  // it holds nothing but kernels
    barrier(kKernels, VK_ACCESS_SHADER_WRITE_BIT, kKernels, kKernelAccess);
  } else {
    barrier(kAllStages, kAllWrites, kAllStages, kAllAccess);
  }
}

void Commands::copy(const Memory& target, uint64_t target_offset, const Memory& source,
                    uint64_t source_offset, uint64_t bytes) {
  const uint64_t to = target.address() + target_offset;
  const uint64_t from = source.address() + source_offset;
  touch(std::array{Touch{to, to + bytes, true}, Touch{from, from + bytes, false}});
  const VkBufferCopy range{source.offset() + source_offset, target.offset() + target_offset, bytes};
  vk_.vkCmdCopyBuffer(buffer_, source.buffer(), target.buffer(), 1, &range);
  ++count;
}

void Commands::fill(const Memory& target, uint64_t offset, uint8_t value, uint64_t bytes) {
  const uint64_t to = target.address() + offset;
  touch(std::array{Touch{to, to + bytes, true}});
  vk_.vkCmdFillBuffer(buffer_, target.buffer(), target.offset() + offset, bytes,
                      value * 0x01010101U);
  ++count;
}

void Commands::bind_arguments(std::span<const std::byte> arguments) {
  const uint64_t page = argument_bytes_ / kPageBytes;
  const auto offset = static_cast<uint32_t>(argument_bytes_ % kPageBytes);
  if (page == pages_.size()) {
    pages_.emplace_back(gpu_);
  }
  std::memcpy(pages_[page].memory.mapped() + offset, arguments.data(), arguments.size());
  vk_.vkCmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, gpu_.pipelines.layout(), 0,
                              1, &pages_[page].set, 1, &offset);
  argument_bytes_ += round_up(std::ssize(arguments), Allocator::kAlignment);
}

void Commands::dispatch(VkPipeline pipeline, std::span<const std::byte> arguments,
                        uint32_t first_workgroup, uint32_t workgroups) {
  if (std::exchange(bound_, pipeline) != pipeline) {
    vk_.vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  }
  std::array<std::byte, 256> pushed{};
  std::memcpy(pushed.data(), &first_workgroup, sizeof(first_workgroup));
  uint32_t pushed_bytes = kArgumentOffset;
  if (kArgumentOffset + arguments.size() <= gpu_.context.hardware.target.push_bytes) {
    std::ranges::copy(arguments, pushed.begin() + kArgumentOffset);
    pushed_bytes += arguments.size();
  } else {
    bind_arguments(arguments);
  }
  vk_.vkCmdPushConstants(buffer_, gpu_.pipelines.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         pushed_bytes, pushed.data());
  vk_.vkCmdDispatch(buffer_, workgroups, 1, 1);
  ++count;
}

}  // namespace tenon::vulkan
