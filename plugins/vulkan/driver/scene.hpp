// What a ray query searches: one instance of one acceleration structure of triangles.
#pragma once

#include "driver/commands.hpp"

namespace tenon::vulkan {

class TriangleScene : public Scene {
 public:
  TriangleScene(Gpu& gpu, const Region& triangles, uint64_t count);

  void build(Commands& commands);
  /// Once that work is done.
  void drop_build_memory();

 private:
  struct Level {
    explicit Level(Context& context) : structure(context) {}

    VkAccelerationStructureGeometryKHR geometry{};
    VkAccelerationStructureBuildGeometryInfoKHR building{};
    VkAccelerationStructureBuildRangeInfoKHR range{};
    std::shared_ptr<Memory> scratch;
    std::shared_ptr<Memory> memory;
    Owned<VkAccelerationStructureKHR, &DeviceApi::vkDestroyAccelerationStructureKHR> structure;
  };

  /// Creates the level's structure for its geometry, and returns its address.
  uint64_t create(Level& level, VkAccelerationStructureTypeKHR type, uint32_t count);

  Gpu& gpu_;
  Level bottom_;
  Level top_;
  std::shared_ptr<Memory> staged_instance_;
  std::shared_ptr<Memory> instance_;
};

}  // namespace tenon::vulkan
