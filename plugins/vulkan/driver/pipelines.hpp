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
  /// It remembers the `most` pipelines that were last asked for, with their sources and modules.
  Pipelines(Context& context, const Compiler& compiler, const Host& host, size_t most = 512);

  /// A pipeline that is forgotten lives for as long as it is held.
  std::shared_ptr<const Pipeline> get(const Shader& shader);
  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  /// Made by the first thread that asks. One that fails is tried again by the next.
  template <class Made>
  struct Entry {
    std::mutex making;
    std::optional<Made> made;
  };
  using ModuleEntry = Entry<Spirv>;
  using PipelineEntry = Entry<std::shared_ptr<const Pipeline>>;
  struct Variant {
    std::shared_ptr<PipelineEntry> pipeline = std::make_shared<PipelineEntry>();
    uint64_t last_asked = 0;
  };
  struct Variants {
    std::shared_ptr<ModuleEntry> module = std::make_shared<ModuleEntry>();
    std::map<std::vector<uint32_t>, Variant> by_constants;
  };

  std::pair<std::shared_ptr<ModuleEntry>, std::shared_ptr<PipelineEntry>> entries_for(
      const Shader& shader);
  void forget_oldest();
  Spirv compile(const Shader& shader) const;
  std::unique_ptr<Pipeline> build(const Shader& shader, const Spirv& module) const;

  Context& context_;
  const Compiler& compiler_;
  const Host& host_;
  Owned<VkDescriptorSetLayout, &DeviceApi::vkDestroyDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout, &DeviceApi::vkDestroyPipelineLayout> layout_;
  size_t most_;
  std::mutex mutex_;  // of what follows
  std::map<std::string, Variants> by_source_;
  size_t remembered_ = 0;
  uint64_t asked_ = 0;
};

}  // namespace tenon::vulkan
