#include "driver/memory.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

constexpr uint64_t kSmallestBlock = uint64_t{4} << 20;
constexpr uint64_t kLargestSharedBlock = uint64_t{256} << 20;
/// A kernel may read the whole of an aligned vector that a tensor ends in, and the one after it.
constexpr uint64_t kSlack = 32;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

uint64_t padded(uint64_t bytes) {
  return round_up(static_cast<int64_t>(bytes + kSlack), Allocator::kAlignment);
}

bool is_unused(const Block& block) {
  return block.holes.size() == 1 && block.holes.begin()->second == block.bytes;
}

}  // namespace

Memory::Memory(Allocator& allocator, Purpose purpose, uint64_t bytes) : allocator_(allocator) {
  size = bytes;
  std::tie(block_, offset_) = allocator.take(purpose, bytes);
}

/// Noting a hole takes host memory. Without any, the range stays taken until the device closes.
Memory::~Memory() {
  guard([&] { allocator_.give_back(block_, offset_, size); }, [](const char*) {});
}

/// The best first. A discrete GPU's tensors never spill to the host, where they would crawl.
std::vector<uint32_t> Allocator::memory_types(Purpose purpose, uint32_t allowed) const {
  const Hardware& hardware = context_.hardware;
  const bool discrete = hardware.target.device.device_class == TENON_CLASS_DISCRETE;
  const VkMemoryPropertyFlags needed = purpose != Purpose::Tensors ? kMappable
                                       : discrete                  ? kLocal
                                                                   : 0;
  const auto flags = [&](uint32_t type) { return hardware.memory.memoryTypes[type].propertyFlags; };
  const auto merit = [&](uint32_t type) {
    const auto has = [&](VkMemoryPropertyFlags bits) { return (flags(type) & bits) == bits; };
    switch (purpose) {
      case Purpose::Tensors:
        return std::array{has(kLocal), has(kMappable) == hardware.unified, has(kCached)};
      case Purpose::Upload:
        return std::array{!has(kLocal), !has(kCached), false};
      case Purpose::Download:
        return std::array{has(kCached), !has(kLocal), false};
      default:
        return std::array{has(kLocal), !has(kCached), false};
    }
  };
  std::vector<uint32_t> types;
  for (uint32_t type = 0; type < hardware.memory.memoryTypeCount; ++type) {
    const bool ordinary = (flags(type) & ~(kLocal | kMappable | kCached)) == 0;
    if ((allowed >> type & 1) != 0 && (flags(type) & needed) == needed && ordinary) {
      types.push_back(type);
    }
  }
  std::ranges::stable_sort(types, std::greater{}, merit);
  return types;
}

VkResult Allocator::fill(Block& block) {
  const DeviceApi& vk = context_.vk;
  const Hardware& hardware = context_.hardware;
  if (blocks_.size() >= hardware.properties.limits.maxMemoryAllocationCount) {
    return VK_ERROR_TOO_MANY_OBJECTS;
  }
  auto description = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  // A driver aligns a buffer's address only as far as it needs to itself.
  const bool aligns = block.purpose == Purpose::Tensors;
  description.size = block.bytes + (aligns ? kAlignment : 0);
  description.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                      VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                      (block.purpose == Purpose::Arguments ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
                                                           : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
  if (block.purpose == Purpose::Tensors && hardware.target.has(TENON_FEATURE_RAY_QUERY)) {
    description.usage |= VK_BUFFER_USAGE_ACCELERATION_STRUCTURE_STORAGE_BIT_KHR |
                         VK_BUFFER_USAGE_ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_BIT_KHR;
  }
  VkResult result = block.buffer.create(vk.vkCreateBuffer, description);
  if (result != VK_SUCCESS) {
    return result;
  }
  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(context_.device, block.buffer.get(), &needs);
  auto addressable = blank<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  addressable.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto wanted = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  chain(wanted, addressable);
  wanted.allocationSize = needs.size;
  result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : memory_types(block.purpose, needs.memoryTypeBits)) {
    const uint32_t heap = hardware.memory.memoryTypes[type].heapIndex;
    if (result != VK_SUCCESS && needs.size <= hardware.memory.memoryHeaps[heap].size) {
      wanted.memoryTypeIndex = type;
      result = block.memory.create(vk.vkAllocateMemory, wanted);
    }
  }
  if (result == VK_SUCCESS) {
    result = vk.vkBindBufferMemory(context_.device, block.buffer.get(), block.memory.get(), 0);
  }
  if (result != VK_SUCCESS) {
    return result;
  }
  auto which = blank<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  which.buffer = block.buffer.get();
  block.address = vk.vkGetBufferDeviceAddress(context_.device, &which);
  block.start = aligns ? -block.address % kAlignment : 0;
  block.holes[block.start] = block.bytes;
  const auto flags = hardware.memory.memoryTypes[wanted.memoryTypeIndex].propertyFlags;
  if ((flags & kMappable) == kMappable && (hardware.unified || block.purpose != Purpose::Tensors)) {
    void* mapped = nullptr;
    result = vk.vkMapMemory(context_.device, block.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped);
    block.mapped = static_cast<std::byte*>(mapped);
    block.cached = (flags & kCached) != 0;
  }
  return result;
}

/// Shared blocks grow with what is in use. What would fill a quarter of the largest gets its own.
Block& Allocator::add_block(Purpose purpose, uint64_t needed) {
  uint64_t in_use = 0;
  for (const Block& block : blocks_) {
    in_use += block.purpose == purpose ? block.bytes : 0;
  }
  const uint64_t shared =
      std::min(std::clamp(std::bit_floor(in_use), kSmallestBlock, kLargestSharedBlock),
               padded(context_.hardware.target.device.max_allocation_bytes));
  VkResult result = VK_SUCCESS;
  for (const uint64_t bytes :
       {needed >= kLargestSharedBlock / 4 ? needed : std::max(needed, shared), needed}) {
    std::list<Block> added;
    Block& block = added.emplace_back(context_);
    block.purpose = purpose;
    block.bytes = bytes;
    result = fill(block);
    if (result == VK_SUCCESS) {
      blocks_.splice(blocks_.end(), added);
      return block;
    }
    blocks_.remove_if(is_unused);
  }
  context_.check(result == VK_ERROR_DEVICE_LOST ? result : VK_SUCCESS, "allocating");
  fail(TENON_OUT_OF_MEMORY, "allocating ", needed, " bytes: ", result_name(result));
}

std::pair<Block*, uint64_t> Allocator::take(Purpose purpose, uint64_t bytes) {
  const uint64_t most = context_.hardware.target.device.max_allocation_bytes;
  if (purpose == Purpose::Tensors && bytes > most) {
    fail(TENON_OUT_OF_MEMORY, "a buffer of ", bytes, " bytes is larger than the ", most,
         " that the device allocates at once");
  }
  const uint64_t needed = padded(bytes);
  const std::scoped_lock lock(mutex_);
  Block* best = nullptr;
  std::pair<uint64_t, uint64_t> hole{0, UINT64_MAX};
  for (Block& block : blocks_) {
    for (const auto& [offset, size] : block.holes) {
      if (block.purpose == purpose && size >= needed && size < hole.second) {
        best = &block;
        hole = {offset, size};
      }
    }
  }
  if (best == nullptr) {
    best = &add_block(purpose, needed);
    hole = {best->start, best->bytes};
  }
  if (hole.second > needed) {
    best->holes[hole.first + needed] = hole.second - needed;
  }
  best->holes.erase(hole.first);
  return {best, hole.first};
}

void Allocator::give_back(Block* block, uint64_t offset, uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto& holes = block->holes;
  auto hole = holes.emplace(offset, padded(bytes)).first;
  const auto join_next = [&](auto first) {
    const auto next = std::next(first);
    if (next != holes.end() && first->first + first->second == next->first) {
      first->second += next->second;
      holes.erase(next);
    }
  };
  join_next(hole);
  if (hole != holes.begin()) {
    join_next(std::prev(hole));
  }
  // One small unused block of a purpose stays, so that a buffer that comes and goes costs nothing.
  if (is_unused(*block)) {
    const Purpose purpose = block->purpose;
    blocks_.remove_if([&](const Block& each) {
      return each.purpose == purpose && is_unused(each) &&
             (&each != block || each.bytes >= kLargestSharedBlock / 4);
    });
  }
}

}  // namespace tenon::vulkan
