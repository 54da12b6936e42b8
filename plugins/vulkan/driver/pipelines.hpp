// Compute pipelines, kept in memory and in the host's cache.
#pragma once

#include <map>

#include "driver/context.hpp"
#include "plan/shader.hpp"

namespace tenon::vulkan {

using Pipeline = Owned<VkPipeline, &DeviceApi::vkDestroyPipeline>;

/// Thread-safe. All pipelines share one layout: push constants, and a uniform buffer for arguments
/// that do not fit there.
class Pipelines {
 public:
  Pipelines(Context& context, const Compiler& compiler, const Host& host);

  /// Valid as long as this object.
  VkPipeline get(const Shader& shader);
  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  /// Made by the first thread that asks. One that fails is tried again by the next.
  template <class Made>
  struct Entry {
    std::mutex making;
    std::optional<Made> made;
  };
  struct Variants {
    Entry<Spirv> module;
    std::map<std::vector<uint32_t>, Entry<std::unique_ptr<Pipeline>>> pipelines;
  };

  Spirv compile(const Shader& shader) const;
  std::unique_ptr<Pipeline> build(const Shader& shader, const Spirv& module) const;

  Context& context_;
  const Compiler& compiler_;
  const Host& host_;
  Owned<VkDescriptorSetLayout, &DeviceApi::vkDestroyDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout, &DeviceApi::vkDestroyPipelineLayout> layout_;
  std::mutex mutex_;
  std::map<std::string, Variants> by_source_;
};

}  // namespace tenon::vulkan
