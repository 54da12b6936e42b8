# Stand-ins for libcuda.so.1 and libnvrtc.so, which run the CUDA plugin's kernels on the CPU.
file(STRINGS "${TENON_CUDA_INCLUDE}/cuda.h" cuda_version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
math(EXPR cuda_major "${cuda_version} / 1000")
get_property(nvrtc_folder TARGET tenon_cuda PROPERTY TENON_NVRTC_FOLDER)
set(real_nvrtc "${nvrtc_folder}/libnvrtc.so.${cuda_major}")
if(NOT EXISTS "${real_nvrtc}")
  message(STATUS "The CUDA emulator is left out: it needs NVRTC ${cuda_major}")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp instructions/*.cpp machine/*.cpp ptx/*.cpp)
add_library(cuda_emulator SHARED ${sources})
target_include_directories(cuda_emulator PRIVATE .)
# Each instruction rounds by itself and in its own mode. The interpreter is too slow unoptimized.
target_compile_options(cuda_emulator PRIVATE
  -O2 -ffp-contract=off -frounding-math -fno-semantic-interposition)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(cuda_emulator_nvrtc SHARED nvrtc.cpp)
target_compile_definitions(cuda_emulator_nvrtc PRIVATE "TENON_REAL_NVRTC=\"${real_nvrtc}\"")
set_target_properties(cuda_emulator_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION ${cuda_major})
add_dependencies(cuda_emulator cuda_emulator_nvrtc)

foreach(target cuda_emulator cuda_emulator_nvrtc)
  target_include_directories(${target} SYSTEM PRIVATE
    "${TENON_CUDA_INCLUDE}" "${TENON_NVRTC_INCLUDE}")
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" VISIBILITY_INLINES_HIDDEN ON)
endforeach()
