# `./dev` unpacks Debian's headers into .env/hip, which the glob notices.
file(GLOB unpacked CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.env/hip/include")
find_path(TENON_HIP_INCLUDE hip/hiprtc.h HINTS ${unpacked} PATHS ENV ROCM_PATH /opt/rocm
  PATH_SUFFIXES include)
if(NOT TENON_HIP_INCLUDE)
  message(NOTICE "The HIP plugin is left out: it needs HIP's headers, of ROCm 5.2 to 7")
  return()
endif()

# The folder hip/ alone is in reach, since its neighbours may be another compiler's C library.
add_library(tenon_hip_headers INTERFACE)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/include")
file(CREATE_LINK "${TENON_HIP_INCLUDE}/hip" "${CMAKE_CURRENT_BINARY_DIR}/include/hip" SYMBOLIC)
target_include_directories(tenon_hip_headers SYSTEM INTERFACE "${CMAKE_CURRENT_BINARY_DIR}/include")

tenon_add_gpu_plugin(hip)
target_compile_options(tenon_hip_kernels PRIVATE $<$<CONFIG:Release>:-Os>)
target_sources(tenon_hip_driver PRIVATE platform/amd.cpp)
target_compile_definitions(tenon_hip_driver PUBLIC __HIP_PLATFORM_AMD__)
target_link_libraries(tenon_hip_driver PUBLIC tenon_hip_headers)
