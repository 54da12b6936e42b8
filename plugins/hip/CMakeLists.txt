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

# All that is the same on both of HIP's platforms.
file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.hip)
add_library(tenon_hip_kernels STATIC ${sources})
tenon_embed_kernels(tenon_hip_kernels ${kernels})
target_include_directories(tenon_hip_kernels PUBLIC .)
target_link_libraries(tenon_hip_kernels PUBLIC Tenon::gpu)
target_compile_options(tenon_hip_kernels PRIVATE $<$<CONFIG:Release>:-Os>)
set_target_properties(tenon_hip_kernels PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
tenon_add_plugin(hip ${sources} platform/amd.cpp)
target_compile_definitions(tenon_hip PRIVATE __HIP_PLATFORM_AMD__)
target_link_libraries(tenon_hip PRIVATE
  tenon_hip_kernels tenon_hip_headers Threads::Threads ${CMAKE_DL_LIBS})
