if(NOT TENON_VULKAN_INCLUDE OR NOT TENON_SHADERC_INCLUDE)
  message(NOTICE "The Vulkan plugin is left out: it needs the headers of Vulkan 1.3 and of shaderc")
  return()
endif()

tenon_add_gpu_plugin(vulkan "${TENON_VULKAN_INCLUDE}" "${TENON_SHADERC_INCLUDE}")
target_compile_options(tenon_vulkan_kernels PRIVATE $<$<CONFIG:Release>:-Os>)
target_link_options(tenon_vulkan PRIVATE LINKER:-z,nodelete)  # it keeps the process's VkInstance

# shaderc is opened by its name, through a run path. An install replaces that, and so loads nothing
# from where it was built.
get_filename_component(folder "${TENON_SHADERC_INCLUDE}/../lib" ABSOLUTE)
if(IS_DIRECTORY "${folder}" AND NOT folder MATCHES "^(/usr)?/lib")
  target_link_options(tenon_vulkan_kernels INTERFACE "LINKER:-rpath,${folder}")
endif()
