// Memory, cut from a few large allocations: a driver may allow only 4,096 of them.
#pragma once

#include <list>
#include <map>

#include "driver/context.hpp"

namespace tenon::vulkan {

enum class Purpose : uint8_t {
  Tensors,    // the device's own memory, mapped if that is unified
  Upload,     // host memory that the device reads
  Download,   // cached host memory that the device writes
  Arguments,  // mapped, and on the device if possible
};

/// One allocation of the driver's, under one buffer.
struct Block {
  explicit Block(const Context& context) : memory(context), buffer(context) {}

  Owned<VkDeviceMemory, &DeviceApi::vkFreeMemory> memory;
  Owned<VkBuffer, &DeviceApi::vkDestroyBuffer> buffer;
  Purpose purpose = Purpose::Tensors;
  uint64_t bytes = 0;
  /// The offset in the buffer at which those bytes start. For tensors, it aligns their addresses.
  uint64_t start = 0;
  uint64_t address = 0;
  std::byte* mapped = nullptr;
  bool cached = false;
  std::map<uint64_t, uint64_t> holes;  // offset to bytes
};

class Allocator;

class Memory : public Buffer {
 public:
  Memory(Allocator& allocator, Purpose purpose, uint64_t bytes);
  ~Memory() override;

  static const Memory& of(const Region& region) {
    return static_cast<const Memory&>(*region.buffer);
  }

  VkBuffer buffer() const { return block_->buffer.get(); }
  /// Its start in `buffer`.
  uint64_t offset() const { return offset_; }
  uint64_t address() const { return block_->address + offset_; }
  /// Null if the host cannot reach it.
  std::byte* mapped() const {
    return block_->mapped != nullptr ? block_->mapped + offset_ : nullptr;
  }
  /// Whether the host reads it at full speed.
  bool cached() const { return block_->cached; }

 private:
  Allocator& allocator_;
  Block* block_ = nullptr;
  uint64_t offset_ = 0;
};

/// 0 for a region with no buffer.
inline uint64_t address_of(const Region& region) {
  return region.buffer ? Memory::of(region).address() + region.offset : 0;
}

/// Thread-safe.
class Allocator {
 public:
  static constexpr uint64_t kAlignment = 256;

  explicit Allocator(Context& context) : context_(context) {}

  std::pair<Block*, uint64_t> take(Purpose purpose, uint64_t bytes);
  void give_back(Block* block, uint64_t offset, uint64_t bytes);

 private:
  std::vector<uint32_t> memory_types(Purpose purpose, uint32_t allowed) const;
  VkResult fill(Block& block);
  Block& add_block(Purpose purpose, uint64_t needed);

  Context& context_;
  std::mutex mutex_;
  std::list<Block> blocks_;
};

}  // namespace tenon::vulkan
