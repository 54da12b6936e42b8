# find_package(TenonSDK) gives tenon_add_plugin(), tenon_embed(), the C headers as Tenon::abi, and
# in a C++ project the helpers as Tenon::sdk and the planning layer for GPUs as Tenon::gpu.
include("${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TenonGpu.cmake")
get_filename_component(TenonSDK_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Tenon::abi)
  add_library(Tenon::abi INTERFACE IMPORTED GLOBAL)
  target_include_directories(Tenon::abi INTERFACE "${TenonSDK_PREFIX}/include")
endif()
if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET Tenon::sdk)
  tenon_add_sdk_library("${TenonSDK_PREFIX}/share/tenon/sdk")
  tenon_add_gpu_library("${TenonSDK_PREFIX}/share/tenon/sdk")
  # Most of a file's time goes into its headers, so this more than halves the first build.
  set_target_properties(tenon_sdk tenon_gpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
endif()
