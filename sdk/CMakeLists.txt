include(cmake/TenonPlugin.cmake)
include(cmake/TenonGpu.cmake)

add_library(tenon_abi INTERFACE)
add_library(Tenon::abi ALIAS tenon_abi)
target_include_directories(tenon_abi INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
set_target_properties(tenon_abi PROPERTIES EXPORT_NAME headers)

tenon_add_sdk_library("${CMAKE_CURRENT_SOURCE_DIR}")
tenon_add_gpu_library("${CMAKE_CURRENT_SOURCE_DIR}")

# The package holds sources, not a library: a plugin may be built by any compiler.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TenonSDKConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY include/ DESTINATION include COMPONENT sdk)
install(DIRECTORY src kernels examples DESTINATION share/tenon/sdk COMPONENT sdk)
install(DIRECTORY cmake/ DESTINATION share/cmake/TenonSDK COMPONENT sdk)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/TenonSDKConfigVersion.cmake"
  DESTINATION share/cmake/TenonSDK COMPONENT sdk)
