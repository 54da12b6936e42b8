// What a ray query searches: one instance of one acceleration structure of triangles.
#pragma once

#include <cstring>

#include "driver/commands.hpp"

namespace tenon::vulkan {

class TriangleScene : public Scene {
 public:
  TriangleScene(Gpu& gpu, const Region& triangles, uint64_t count)
      : gpu_(gpu), bottom_(gpu.context), top_(gpu.context) {
    require(count <= kMostTriangles, "a scene has at most ", kMostTriangles, " triangles");
    auto corners = blank<VkAccelerationStructureGeometryTrianglesDataKHR>(
        VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_TRIANGLES_DATA_KHR);
    corners.vertexFormat = VK_FORMAT_R32G32B32_SFLOAT;
    corners.vertexData.deviceAddress = address_of(triangles);
    corners.vertexStride = 3 * sizeof(float);
    corners.maxVertex = 3 * count - 1;
    corners.indexType = VK_INDEX_TYPE_NONE_KHR;
    bottom_.geometry.geometryType = VK_GEOMETRY_TYPE_TRIANGLES_KHR;
    bottom_.geometry.geometry.triangles = corners;

    VkAccelerationStructureInstanceKHR instance{};
    instance.transform = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
    instance.mask = 0xff;
    instance.flags = VK_GEOMETRY_INSTANCE_TRIANGLE_FACING_CULL_DISABLE_BIT_KHR;
    instance.accelerationStructureReference =
        create(bottom_, VK_ACCELERATION_STRUCTURE_TYPE_BOTTOM_LEVEL_KHR, count);
    staged_instance_ = gpu.allocate(Purpose::Upload, sizeof(instance));
    std::memcpy(staged_instance_->mapped(), &instance, sizeof(instance));
    instance_ = gpu.allocate(Purpose::Tensors, sizeof(instance));

    auto instances = blank<VkAccelerationStructureGeometryInstancesDataKHR>(
        VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_INSTANCES_DATA_KHR);
    instances.data.deviceAddress = instance_->address();
    top_.geometry.geometryType = VK_GEOMETRY_TYPE_INSTANCES_KHR;
    top_.geometry.geometry.instances = instances;
    address = static_cast<int64_t>(create(top_, VK_ACCELERATION_STRUCTURE_TYPE_TOP_LEVEL_KHR, 1));
  }

  /// Building is a stage of its own, which the queue's usual barriers leave out.
  void build(Commands& commands) {
    const auto order_everything = [&] {
      commands.barrier(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                       VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                       VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    };
    commands.copy(*instance_, 0, *staged_instance_, 0, instance_->size);
    for (const Level* level : {&bottom_, &top_}) {
      order_everything();
      const VkAccelerationStructureBuildRangeInfoKHR* range = &level->range;
      gpu_.context.vk.vkCmdBuildAccelerationStructuresKHR(commands.buffer(), 1, &level->building,
                                                          &range);
    }
    order_everything();
  }

  /// Once that work is done.
  void drop_build_memory() {
    bottom_.scratch = top_.scratch = staged_instance_ = instance_ = nullptr;
  }

 private:
  /// Every device with acceleration structures takes this many.
  static constexpr uint64_t kMostTriangles = (1U << 29) - 1;
  /// Of a structure's offset in its buffer, which an aligned address need not have.
  static constexpr int64_t kStructureAlignment = 256;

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
  uint64_t create(Level& level, VkAccelerationStructureTypeKHR type, uint32_t count) {
    Context& context = gpu_.context;
    level.geometry.sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_KHR;
    level.geometry.flags = VK_GEOMETRY_OPAQUE_BIT_KHR;
    level.range.primitiveCount = count;
    level.building.sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_BUILD_GEOMETRY_INFO_KHR;
    level.building.type = type;
    level.building.flags = VK_BUILD_ACCELERATION_STRUCTURE_PREFER_FAST_TRACE_BIT_KHR;
    level.building.geometryCount = 1;
    level.building.pGeometries = &level.geometry;
    auto sizes = blank<VkAccelerationStructureBuildSizesInfoKHR>(
        VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_BUILD_SIZES_INFO_KHR);
    context.vk.vkGetAccelerationStructureBuildSizesKHR(
        context.device, VK_ACCELERATION_STRUCTURE_BUILD_TYPE_DEVICE_KHR, &level.building, &count,
        &sizes);
    level.memory =
        gpu_.allocate(Purpose::Tensors, sizes.accelerationStructureSize + kStructureAlignment);
    level.scratch = gpu_.allocate(Purpose::Tensors, sizes.buildScratchSize);

    auto description = blank<VkAccelerationStructureCreateInfoKHR>(
        VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_CREATE_INFO_KHR);
    description.buffer = level.memory->buffer();
    description.offset =
        round_up(static_cast<int64_t>(level.memory->offset()), kStructureAlignment);
    description.size = sizes.accelerationStructureSize;
    description.type = type;
    context.check(level.structure.create(context.vk.vkCreateAccelerationStructureKHR, description),
                  "creating an acceleration structure");
    level.building.dstAccelerationStructure = level.structure.get();
    level.building.scratchData.deviceAddress = level.scratch->address();
    auto which = blank<VkAccelerationStructureDeviceAddressInfoKHR>(
        VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_DEVICE_ADDRESS_INFO_KHR);
    which.accelerationStructure = level.structure.get();
    return context.vk.vkGetAccelerationStructureDeviceAddressKHR(context.device, &which);
  }

  Gpu& gpu_;
  Level bottom_;
  Level top_;
  std::shared_ptr<Memory> staged_instance_;
  std::shared_ptr<Memory> instance_;
};

}  // namespace tenon::vulkan
