// Compute pipelines, kept in memory and in the host's cache.
#pragma once

#include "driver/context.hpp"
#include "plan/shader.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::vulkan {

using Pipeline = Owned<VkPipeline, &DeviceApi::vkDestroyPipeline>;

/// Thread-safe. All pipelines share one layout: push constants, and a uniform buffer for arguments
/// that do not fit there.
class Pipelines {
 public:
  Pipelines(Context& context, const Compiler& compiler, const Host& host);

  std::shared_ptr<const Pipeline> get(const Shader& shader);
  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  Spirv compile(const Shader& shader) const;
  std::unique_ptr<Pipeline> build(const Shader& shader, const Spirv& module) const;

  Context& context_;
  const Compiler& compiler_;
  const Host& host_;
  Owned<VkDescriptorSetLayout, &DeviceApi::vkDestroyDescriptorSetLayout> set_layout_{context_};
  Owned<VkPipelineLayout, &DeviceApi::vkDestroyPipelineLayout> layout_{context_};
  ModuleCache<Spirv> modules_;
  ModuleCache<std::unique_ptr<Pipeline>> pipelines_;  // of a module and its constants
};

}  // namespace tenon::vulkan
