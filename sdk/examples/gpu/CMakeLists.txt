cmake_minimum_required(VERSION 3.25)
project(ExampleGpuPlugin LANGUAGES CXX)

if(NOT TARGET Tenon::sdk)
  find_package(TenonSDK REQUIRED)
endif()
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

tenon_add_plugin(example_gpu plugin.cpp)
tenon_embed_kernels(tenon_example_gpu
  kernels/base.cl kernels/each_unit.cl kernels/matmul.cl kernels/reduce.cl)
target_include_directories(tenon_example_gpu SYSTEM PRIVATE "${OPENCL_HEADERS}")
target_link_libraries(tenon_example_gpu PRIVATE Tenon::gpu ${CMAKE_DL_LIBS})
