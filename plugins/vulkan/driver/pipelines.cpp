#include "driver/pipelines.hpp"

#include <cstring>

namespace tenon::vulkan {
namespace {

template <class Range>
std::string_view bytes_of(const Range& range) {
  return {reinterpret_cast<const char*>(std::data(range)), std::size(range) * sizeof(range[0])};
}

}  // namespace

Pipelines::Pipelines(Context& context, const Compiler& compiler, const Host& host)
    : context_(context), compiler_(compiler), host_(host), set_layout_(context), layout_(context) {
  const VkDescriptorSetLayoutBinding arguments{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                               VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  auto set =
      blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = 1;
  set.pBindings = &arguments;
  context.check(
      context.vk.vkCreateDescriptorSetLayout(context.device, &set, nullptr, set_layout_.place()),
      "describing the arguments of kernels");
  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   context.hardware.target.push_bytes};
  auto whole = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  whole.setLayoutCount = 1;
  whole.pSetLayouts = &set_layout_.get();
  whole.pushConstantRangeCount = 1;
  whole.pPushConstantRanges = &pushed;
  context.check(context.vk.vkCreatePipelineLayout(context.device, &whole, nullptr, layout_.place()),
                "describing the arguments of kernels");
}

VkPipeline Pipelines::get(const Shader& shader) {
  std::unique_lock lock(mutex_);
  Variants& variants = by_source_[shader.source];
  auto& pipeline = variants.pipelines[shader.constants];
  lock.unlock();
  {
    const std::scoped_lock making(variants.module.making);
    if (!variants.module.made) {
      variants.module.made = compile(shader);
    }
  }
  const std::scoped_lock making(pipeline.making);
  if (!pipeline.made) {
    pipeline.made = build(shader, *variants.module.made);
  }
  return (*pipeline.made)->get();
}

Spirv Pipelines::compile(const Shader& shader) const {
  const std::string key = text("SPIR-V by shaderc ", compiler_.identity(), "\n", shader.source);
  Spirv module;
  if (const std::optional<std::string> kept = host_.cache_load(key)) {
    module.resize(kept->size() / sizeof(uint32_t));
    std::memcpy(module.data(), kept->data(), module.size() * sizeof(uint32_t));
  } else {
    module = compiler_.compile(shader.name, shader.whole_source());
    host_.cache_store(key, bytes_of(module));
  }
  ask_for(module, 32, context_.hardware.f32_controls);
  ask_for(module, 16, context_.hardware.f16_controls);
  return module;
}

std::unique_ptr<Pipeline> Pipelines::build(const Shader& shader, const Spirv& module) const {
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
  context_.check(vk.vkCreatePipelineCache(context_.device, &contents, nullptr, cache.place()),
                 "creating a pipeline cache");

  auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = module.size() * sizeof(uint32_t);
  code.pCode = module.data();
  Owned<VkShaderModule, &DeviceApi::vkDestroyShaderModule> loaded(context_);
  context_.check(vk.vkCreateShaderModule(context_.device, &code, nullptr, loaded.place()),
                 text("loading ", shader.name));

  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t number = 0; number < shader.constants.size(); ++number) {
    entries.push_back({number, number * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)});
  }
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       entries.size() * sizeof(uint32_t), shader.constants.data()};
  auto whole = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  whole.layout = layout();
  whole.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  whole.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  whole.stage.module = loaded.get();
  whole.stage.pName = "main";
  whole.stage.pSpecializationInfo = &constants;
  auto width = blank<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  width.requiredSubgroupSize = hardware.target.plane_width;
  if (hardware.sets_plane_width && hardware.target.plane_width > 0) {
    chain(whole.stage, width);
  }
  if (hardware.target.plane_width > 0 &&
      shader.constants.at(0) % hardware.target.plane_width == 0) {
    whole.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  auto pipeline = std::make_unique<Pipeline>(context_);
  const VkResult result = vk.vkCreateComputePipelines(context_.device, cache.get(), 1, &whole,
                                                      nullptr, pipeline->place());
  if (result != VK_SUCCESS) {
    fail(TENON_COMPILE_FAILED, "the driver does not build ", shader.name, ": ",
         result_name(result));
  }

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

}  // namespace tenon::vulkan
