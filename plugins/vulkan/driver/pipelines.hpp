// Compute pipelines, kept in memory and in the host's cache.
#pragma once

#include <cstring>

#include "driver/context.hpp"
#include "plan/shader.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::vulkan {

using Pipeline = Owned<VkPipeline, &DeviceApi::vkDestroyPipeline>;

/// Thread-safe. All pipelines share one layout: push constants, and a uniform buffer for arguments
/// that do not fit there.
class Pipelines {
 public:
  Pipelines(Context& context, const Compiler& compiler, const Host& host)
      : context_(context), compiler_(compiler), host_(host) {
    const VkDescriptorSetLayoutBinding arguments{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    auto set =
        blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    set.bindingCount = 1;
    set.pBindings = &arguments;
    context.check(set_layout_.create(context.vk.vkCreateDescriptorSetLayout, set),
                  "describing the arguments of kernels");
    const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                     context.hardware.target.push_bytes};
    auto whole = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    whole.setLayoutCount = 1;
    whole.pSetLayouts = &set_layout_.get();
    whole.pushConstantRangeCount = 1;
    whole.pPushConstantRanges = &pushed;
    context.check(layout_.create(context.vk.vkCreatePipelineLayout, whole),
                  "describing the arguments of kernels");
  }

  std::shared_ptr<const Pipeline> get(const Shader& shader) {
    const auto make = [&](std::unique_ptr<Pipeline>& added) {
      added = build(shader,
                    *modules_.get(shader.source, [&](Spirv& module) { module = compile(shader); }));
    };
    const auto built = pipelines_.get(shader.whole_source(), make);
    return {built, built->get()};
  }

  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  template <class Range>
  static std::string_view bytes_of(const Range& range) {
    return {reinterpret_cast<const char*>(std::data(range)), std::size(range) * sizeof(range[0])};
  }

  Spirv compile(const Shader& shader) const {
    const std::string key = text("SPIR-V by shaderc ", compiler_.identity(), "\n", shader.source);
    const std::string bytes = host_.cached(key, [&] {
      return std::string(bytes_of(compiler_.compile(shader.name, shader.whole_source())));
    });
    Spirv module(bytes.size() / sizeof(uint32_t));
    std::memcpy(module.data(), bytes.data(), module.size() * sizeof(uint32_t));
    for (const auto& [capability, feature] : context_.hardware.lacking) {
      if (declares(module, capability)) {
        fail(TENON_COMPILE_FAILED, shader.name, " needs the Vulkan feature ", feature,
             ", which is not enabled on ", context_.hardware.properties.deviceName);
      }
    }
    ask_for(module, 32, context_.hardware.f32_controls);
    ask_for(module, 16, context_.hardware.f16_controls);
    return module;
  }

  std::unique_ptr<Pipeline> build(const Shader& shader, const Spirv& module) const {
    const DeviceApi& vk = context_.vk;
    const Hardware& hardware = context_.hardware;
    const VkPhysicalDeviceProperties& properties = hardware.properties;
    const std::string key =
        text("pipeline for ", properties.vendorID, " ", properties.deviceID, " ",
             hardware.target.device.driver, "\n", bytes_of(properties.pipelineCacheUUID),
             bytes_of(shader.constants), bytes_of(module));
    const std::optional<std::string> kept = host_.cache_load(key);
    auto contents = blank<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
    contents.initialDataSize = kept ? kept->size() : 0;
    contents.pInitialData = kept ? kept->data() : nullptr;
    Owned<VkPipelineCache, &DeviceApi::vkDestroyPipelineCache> cache(context_);
    context_.check(cache.create(vk.vkCreatePipelineCache, contents), "creating a pipeline cache");

    auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    code.codeSize = module.size() * sizeof(uint32_t);
    code.pCode = module.data();
    Owned<VkShaderModule, &DeviceApi::vkDestroyShaderModule> loaded(context_);
    context_.check(loaded.create(vk.vkCreateShaderModule, code), text("loading ", shader.name),
                   TENON_COMPILE_FAILED);

    std::vector<VkSpecializationMapEntry> entries;
    for (uint32_t number = 0; number < shader.constants.size(); ++number) {
      entries.push_back({number, number * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)});
    }
    const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                         entries.size() * sizeof(uint32_t),
                                         shader.constants.data()};
    auto whole = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    whole.layout = layout();
    whole.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    whole.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    whole.stage.module = loaded.get();
    whole.stage.pName = "main";
    whole.stage.pSpecializationInfo = &constants;
    auto width = blank<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
    width.requiredSubgroupSize = hardware.target.subgroup_size;
    if (hardware.sets_subgroup_size && hardware.target.subgroup_size > 0) {
      chain(whole.stage, width);
    }
    if (hardware.target.subgroup_size > 0 &&
        shader.constants.at(0) % hardware.target.subgroup_size == 0) {
      whole.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    auto pipeline = std::make_unique<Pipeline>(context_);
    const auto create_one = [&](VkDevice device, const VkComputePipelineCreateInfo* description,
                                const VkAllocationCallbacks* callbacks, VkPipeline* made) {
      return vk.vkCreateComputePipelines(device, cache.get(), 1, description, callbacks, made);
    };
    context_.check(pipeline->create(create_one, whole),
                   text("the driver does not build ", shader.name), TENON_COMPILE_FAILED);

    size_t bytes = 0;
    if (!kept &&
        vk.vkGetPipelineCacheData(context_.device, cache.get(), &bytes, nullptr) == VK_SUCCESS &&
        bytes > sizeof(VkPipelineCacheHeaderVersionOne)) {
      std::string built(bytes, '\0');
      if (vk.vkGetPipelineCacheData(context_.device, cache.get(), &bytes, built.data()) ==
          VK_SUCCESS) {
        host_.cache_store(key, {built.data(), bytes});
      }
    }
    return pipeline;
  }

  Context& context_;
  const Compiler& compiler_;
  const Host& host_;
  Owned<VkDescriptorSetLayout, &DeviceApi::vkDestroyDescriptorSetLayout> set_layout_{context_};
  Owned<VkPipelineLayout, &DeviceApi::vkDestroyPipelineLayout> layout_{context_};
  ModuleCache<Spirv> modules_;
  ModuleCache<std::unique_ptr<Pipeline>> pipelines_;  // of a module and its constants
};

}  // namespace tenon::vulkan
