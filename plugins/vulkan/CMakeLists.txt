if(NOT TENON_VULKAN_INCLUDE OR NOT TENON_SHADERC_INCLUDE)
  message(NOTICE "The Vulkan plugin is left out: it needs the headers of Vulkan 1.3 and of shaderc")
  return()
endif()

# All that works with no driver, so that tests can generate and compile kernels anywhere.
file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp compile/*.cpp)
add_library(tenon_vulkan_kernels STATIC ${sources})
target_include_directories(tenon_vulkan_kernels PUBLIC .)
target_include_directories(tenon_vulkan_kernels SYSTEM PUBLIC
  "${TENON_VULKAN_INCLUDE}" "${TENON_SHADERC_INCLUDE}")
target_link_libraries(tenon_vulkan_kernels PUBLIC Tenon::gpu ${CMAKE_DL_LIBS})
tenon_open_late(tenon_vulkan_kernels "${TENON_SHADERC_INCLUDE}/../lib")
target_compile_options(tenon_vulkan_kernels PRIVATE $<$<CONFIG:Release>:-Os>)
set_target_properties(tenon_vulkan_kernels PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
tenon_embed_kernels(tenon_vulkan_kernels ${kernels})

# Apart from the entry point, so that tests can make the driver's calls fail.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
list(FILTER sources EXCLUDE REGEX "/plugin\\.cpp$")
add_library(tenon_vulkan_driver STATIC ${sources})
target_link_libraries(tenon_vulkan_driver PUBLIC tenon_vulkan_kernels Threads::Threads)
set_target_properties(tenon_vulkan_driver PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

tenon_add_plugin(vulkan driver/plugin.cpp)
target_link_libraries(tenon_vulkan PRIVATE tenon_vulkan_driver)
target_link_options(tenon_vulkan PRIVATE LINKER:-z,nodelete)  # it keeps the process's VkInstance
