if(NOT TARGET tenon_hip)
  return()
endif()

# One library that stands in for both libamdhip64 and libhiprtc.
file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(hip_emulator MODULE ${sources})
target_link_libraries(hip_emulator PRIVATE tenon_hip_headers ${CMAKE_DL_LIBS})
target_link_options(hip_emulator PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
# Fibers jump between stacks, which these two checks would take for an attack.
target_compile_options(hip_emulator PRIVATE -O1 -U_FORTIFY_SOURCE -fcf-protection=none)
string(JOIN " " compile "'${CMAKE_CXX_COMPILER}' -I'${CMAKE_CURRENT_SOURCE_DIR}/emulator'"
  "-std=c++17 -w -march=native -fno-strict-aliasing -fwrapv -fno-exceptions -pipe"
  "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
  "-fPIC -shared -Wl,-Bsymbolic -x c++")
target_compile_definitions(hip_emulator PRIVATE __HIP_PLATFORM_AMD__ "TENON_HOST_COMPILE=\"${compile}\"")
set_target_properties(hip_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

tenon_add_test(hip_tests SOURCES driver_test.cpp
  LIBRARIES Tenon::sdk tenon_hip_headers ${CMAKE_DL_LIBS})
target_compile_definitions(hip_tests PRIVATE __HIP_PLATFORM_AMD__
  TENON_HIP_PLUGIN="$<TARGET_FILE:tenon_hip>" TENON_HIP_EMULATOR="$<TARGET_FILE:hip_emulator>")
add_dependencies(hip_tests tenon_hip hip_emulator)

# The plugin for HIP's NVIDIA platform. It needs CUDA's crt/ headers, which tests/rocm.yml brings.
file(GLOB crt CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.env/rocm/targets/*/include")
file(STRINGS "${TENON_HIP_INCLUDE}/hip/hip_version.h" fits REGEX "MAJOR 5$|MINOR 2$")
find_library(TENON_CUDA_RUNTIME cudart_static)
list(LENGTH fits fits)
if(NOT crt OR NOT fits EQUAL 2 OR NOT TENON_CUDA_RUNTIME OR NOT TARGET tenon_cuda)
  message(STATUS "The HIP plugin's NVIDIA build is left out: it needs HIP 5.2 and CUDA 13 headers")
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/plugins/hip/driver/*.cpp")
tenon_add_plugin(hip_nvidia ${sources} "${PROJECT_SOURCE_DIR}/plugins/hip/platform/nvidia.cpp")
# HIP includes this header of another package, for two functions that the plugin never calls.
file(CONFIGURE OUTPUT include/cuda_profiler_api.h CONTENT
  "extern \"C\" cudaError_t cudaProfilerStart(), cudaProfilerStop();\n")
target_include_directories(tenon_hip_nvidia SYSTEM PRIVATE
  "${TENON_CUDA_INCLUDE}" "${TENON_NVRTC_INCLUDE}" "${crt}" "${CMAKE_CURRENT_BINARY_DIR}/include")
target_compile_definitions(tenon_hip_nvidia PRIVATE __HIP_PLATFORM_NVIDIA__)
target_compile_options(tenon_hip_nvidia PRIVATE -O0)
target_link_libraries(tenon_hip_nvidia PRIVATE
  tenon_hip_kernels tenon_hip_headers "${TENON_CUDA_RUNTIME}" Threads::Threads rt ${CMAKE_DL_LIBS})
# CUDA's runtime leaves handlers behind, for the end of each thread.
target_link_options(tenon_hip_nvidia PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon_hip_nvidia PROPERTIES OUTPUT_NAME tenon_hip
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/nvidia")
